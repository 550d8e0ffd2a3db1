"""Check and redact what a caller hands over, and make it ready for the inbox."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from backstory.clients import read_messages
from backstory.core import time
from backstory.core.errors import InvalidInput
from backstory.core.events import Conversation
from backstory.core.filters import check_name
from backstory.core.ids import note_id
from backstory.core.nested import METADATA_CHARS, excess
from backstory.core.records import Record, captured_note_id, title_of
from backstory.core.sessions import Batch, Origin
from backstory.core.strings import encodable
from backstory.local.layout import GLOBAL
from backstory.privacy.redact import redact, redact_within

NOTE_CHARS = 1_000_000


def make_note(
    text: str,
    project: str | None,
    metadata: Mapping[str, Any] | None,
    occurred_at: datetime | None,
    idempotency_key: str | None,
    written_by: str,
) -> Record:
    if not isinstance(text, str) or not text.strip():
        raise InvalidInput("There is nothing to remember. Give the note some text.")
    if len(text) > NOTE_CHARS:
        raise InvalidInput(
            f"The note has {len(text):,} characters, and the limit is {NOTE_CHARS:,}. Split it."
        )
    if occurred_at and not (isinstance(occurred_at, datetime) and 1 < occurred_at.year < 9999):
        raise InvalidInput(f"{occurred_at!r} cannot be a note's time. Give a datetime.")
    if not isinstance(idempotency_key, str | None):
        raise InvalidInput(f"{idempotency_key!r} cannot be an idempotency key. Give text.")
    # As its file will read.
    body = redact(encodable(text).replace("\r\n", "\n").replace("\r", "\n").lstrip("\n").rstrip())
    at = time.given_or_now(occurred_at)
    project, checked = _project(project), _metadata(metadata)
    id = (
        captured_note_id(project, body, at, checked)
        if idempotency_key is None
        else note_id(idempotency_key)
    )
    return Record(
        id=id,
        type="note",
        title=title_of(body),
        project=project,
        occurred_at=at,
        written_by=written_by,
        metadata=checked,
        body=body,
    )


def make_conversation(
    messages: Iterable[Mapping[str, Any]],
    session_id: str,
    project: str | None,
    metadata: Mapping[str, Any] | None,
) -> Conversation:
    if not isinstance(session_id, str) or not session_id.strip() or not session_id.isprintable():
        raise InvalidInput(
            f"{session_id!r} cannot be a session's id. Use text that can be printed."
        )
    if isinstance(messages, str | Mapping) or not isinstance(messages, Iterable):
        raise InvalidInput('Give a list of messages, each like {"role": "user", "content": "…"}.')
    origin = Origin(session_id=session_id)
    return Conversation(
        batch=Batch(origin=origin, turns=read_messages(messages), from_start=True),
        project=_project(project),
        at=time.now().timestamp(),
        metadata=_metadata(metadata),
    )


def _project(name: str | None) -> str:
    return GLOBAL if name is None else check_name("project", name)


def _metadata(metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    if fault := excess(metadata, METADATA_CHARS):
        raise InvalidInput(f"The metadata {fault}. Put long text in the memory itself.")
    try:
        text = json.dumps(dict(metadata or {}), allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"Metadata must be a dict that JSON can hold: {error}.") from None
    if len(text) > METADATA_CHARS:
        raise InvalidInput(
            f"The metadata has {len(text):,} characters as JSON, and the limit is "
            f"{METADATA_CHARS:,}. Put long text in the memory itself."
        )
    return dict(redact_within(json.loads(encodable(text))))
