"""Retain a note or a conversation, and import files."""

import json
import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from backstory.core import time
from backstory.core.errors import InvalidInput
from backstory.core.events import Conversation, Note, Revised
from backstory.core.filters import Filter, check_name
from backstory.core.ids import gist_id, note_id
from backstory.core.nested import METADATA_CHARS, excess
from backstory.core.records import Record, captured_note_id, title_of
from backstory.core.results import ImportResult, Retained
from backstory.core.sessions import Batch, Origin
from backstory.core.strings import encodable
from backstory.home import Home
from backstory.home.bank import EMBEDDED_IN_PASSING, Bank
from backstory.local.layout import GLOBAL
from backstory.local.processes import start_worker
from backstory.privacy.redact import redact, redact_within
from backstory.privacy.tombstones import of_record
from backstory.store import Store

NOTE_CHARS = 1_000_000


def retain(
    home: Home,
    text: str,
    *,
    bank_id: str | None = None,
    project: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    occurred_at: datetime | None = None,
    idempotency_key: str | None = None,
) -> Retained:
    """Keep a note, word for word but for its secrets. With no project it holds in all.

    A key that was used before in this bank returns the first note's id, if the text is the same.
    """
    place = home.locate(bank_id, project, create=True)
    bank, writer = place.bank, "agent" if home.caller.is_agent else "user"
    with bank.policy.redacting():
        note = make_note(text, place.project, metadata, occurred_at, idempotency_key, writer)
    id = _keep_note(bank, note, once=occurred_at is None and idempotency_key is None)
    if idempotency_key is not None:
        bank.read(lambda store: _check_same(store, note))
    if home.caller.checkout:  # a program's call starts no process
        _sync_if_automatic(bank)
    return Retained(id=id)


def retain_conversation(
    home: Home,
    messages: Iterable[Any],
    *,
    session_id: str,
    bank_id: str | None = None,
    project: str | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> Retained:
    """Archive a conversation and write its gist. Sending it again adds only what is new.

    Messages are plain conversation lines, or those of OpenAI, Anthropic, Gemini, LangChain or
    pydantic-ai, as objects or as dicts.
    """
    bank = home.locate(bank_id, project).bank
    with bank.policy.redacting():
        event = make_conversation(messages, session_id, project, metadata)
    known = bank.read(lambda store: store.session(gist_id(session_id)))
    if known and project not in (None, known.project):
        raise InvalidInput(
            f"The session {session_id!r} is in the project {known.project}. A session's id "
            "must be unique in its bank, so give this conversation another."
        )
    bank.submit(event)
    bank.embed(Filter(session_id=session_id))
    return Retained(id=gist_id(session_id))


def import_(
    home: Home,
    *paths: str | os.PathLike[str],
    bank_id: str | None = None,
    project: str | None = None,
) -> ImportResult:
    """Import files, folders or an export. One that cannot be read is named in the result."""
    from backstory.retain.imports import import_files  # the readers are slow to import

    return import_files(home, paths, bank_id=bank_id, project=project, embed=True)


def _keep_note(bank: Bank, note: Record, *, once: bool) -> str:
    """With `once`, a note that says the same stands in for it."""

    def twin_of(store: Store) -> Record | None:
        id = store.search.twin(note)
        return store.record(id) if id else None

    event = Note(record=note, once=once)
    bank.policy.check(bank.caller, event)
    if once and (twin := bank.read(twin_of)):
        # Said again, it is the latest word on its subject. An agent cannot say it for the person.
        if not bank.caller.is_agent or twin.written_by == note.written_by:
            writer = note.written_by if twin.written_by == "agent" else twin.written_by
            again = replace(twin, updated_at=note.occurred_at, written_by=writer)
            bank.submit(Revised(record=again, before=twin))
        bank.note_use([twin.id], note.occurred_at)
        return twin.id
    bank.submit(event)
    bank.embed(Filter(types=("note",)), EMBEDDED_IN_PASSING)
    first = bank.read(twin_of) if once else None  # another caller may have got there
    return (first or note).id


def _check_same(store: Store, note: Record) -> None:
    if (kept := store.record(note.id)) is None:
        gone = store.tombstones().get(note.id)
        if gone and gone.checksum in (0, of_record(note, gone.at).checksum):
            return  # a late retry
        raise InvalidInput("The note with this idempotency key was forgotten. Use another key.")
    if (kept.body, kept.project, kept.metadata) != (note.body, note.project, note.metadata):
        raise InvalidInput(
            f"This idempotency key belongs to {kept.id}, which is another note. "
            "Use another key, or change that note with `update`."
        )


def _sync_if_automatic(bank: Bank) -> None:
    state = bank.backend.sync_state(bank.name)
    if state and (link := state.link()) and link.auto:
        start_worker(bank.layout.home, bank.name)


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
    messages: Iterable[Any],
    session_id: str,
    project: str | None,
    metadata: Mapping[str, Any] | None,
) -> Conversation:
    if not isinstance(session_id, str) or not session_id.strip() or not session_id.isprintable():
        raise InvalidInput(
            f"{session_id!r} cannot be a session's id. Use text that can be printed."
        )
    origin = Origin(session_id=session_id)
    from backstory.clients.messages import read_messages  # slow to import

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
