"""Keep a session's gist up to date, without ever overwriting what a person wrote in it."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from backstory.core.ids import digest, gist_id
from backstory.core.records import Record, Seal
from backstory.core.sessions import Session, Turn
from backstory.core.strings import printable
from backstory.gist.draft import Draft, Gist, advance, compose
from backstory.gist.templating import Templates
from backstory.privacy.redact import redact
from backstory.store import Store

_VERSION = 4  # raise it with any change to a draft's fields, so that saved ones are made again


class _Saved(Struct):
    version: int
    after: int  # the draft covers the turns after this one
    draft: Draft


def is_written(store: Store, session: Session) -> bool:
    saved = _saved(store, gist_id(session.id))
    return saved is not None and saved.draft.turns == session.turns


def write_gist(
    store: Store, templates: Templates, session: Session, latest: Sequence[Turn]
) -> None:
    """`latest` are the session's last turns, if they are at hand; the rest are in the archive."""
    id = gist_id(session.id)
    old = store.record(id)
    by_model = old is not None and old.written_by != "rules"
    # Rules would word a model's bullets anew, and what was superseded or closed would come back.
    seal = _seal_to_keep(old, whole=by_model and store.statuses().has_changes(id))
    if (by_model and seal.turns == session.turns) or seal.kept_turns >= session.turns:
        return
    saved = _saved(store, id)
    if saved is None or saved.after != seal.kept_turns or saved.draft.turns > session.turns:
        saved = _Saved(_VERSION, seal.kept_turns, Draft())
    seen = max(saved.draft.turns, saved.after)
    at_hand = seen + len(latest) == session.turns
    saved.draft = advance(saved.draft, latest if at_hand else store.turns(id, seen))
    if gist := compose(saved.draft, session.origin):
        store.put_record(_record(old, seal, gist, session, templates))
    store.put_state("draft", id, msgspec.json.encode(saved))


def write_gist_anew(
    store: Store, templates: Templates, old: Record, session: Session, turns: Sequence[Turn]
) -> None:
    """From all of a session's turns, keeping none of the old gist's words."""
    if gist := compose(advance(Draft(), turns), session.origin):
        store.put_record(_record(old, Seal(""), gist, session, templates))
    else:
        store.discard(old.id)


def _saved(store: Store, id: str) -> _Saved | None:
    with suppress(ValueError):  # missing, or from another version: the archive has it all
        saved = msgspec.json.decode(store.state("draft", id) or b"", type=_Saved)
        return saved if saved.version == _VERSION else None
    return None


def _seal_to_keep(old: Record | None, *, whole: bool) -> Seal:
    """Once a person has edited a gist, all that it holds by then is theirs."""
    if old is None:
        return Seal("")
    seal = old.seal or Seal("")
    if seal.hash == digest(old.title, old.body) and not whole:
        return seal
    return replace(seal, kept_chars=len(old.body), kept_turns=seal.turns)


def _record(
    old: Record | None, seal: Seal, gist: Gist, session: Session, templates: Templates
) -> Record:
    origin = session.origin
    title = printable(redact(gist.title))
    kept = old.body[: seal.kept_chars] if old else ""
    values = {
        "title": f"Later: {title}" if kept else title,
        "opening": str(gist.opening) if gist.opening and not kept else None,
        "decisions": list(map(str, gist.decisions)),
        "threads": list(map(str, gist.threads)),
        "stopped": list(map(str, gist.stopped)),
        "artefacts": list(map(str, gist.artefacts)),
        "project": session.project,
        "session_id": session.id,
        "client": origin.client,
        "branch": origin.branch,
        "started_at": session.started_at,
    }
    written = templates.render("stop" if session.stopped else "pre_compact", values)
    # Redacted again, since joining sentences can bring a name and its secret together.
    body = f"{kept}\n\n{printable(redact(written)).strip()}".lstrip("\n").rstrip()
    record = old or Record(
        id=gist_id(session.id),
        type="gist",
        title=title,
        project=session.project,
        occurred_at=session.started_at,
        written_by="rules",
        body=body,
    )
    title = record.title if kept else title
    return replace(
        record,
        title=title,
        written_by="rules",
        updated_at=session.updated_at,
        session_id=session.id,
        client=origin.client,
        branch=origin.branch,
        automated=origin.automated,
        metadata=record.metadata | session.metadata,
        highlights=gist.highlights,
        seal=replace(seal, hash=digest(title, body), turns=session.turns),
        body=body,
    )
