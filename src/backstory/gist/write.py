"""Keep a session's gist up to date, without ever overwriting what a person wrote in it."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from jinja2 import StrictUndefined, Template
from jinja2.sandbox import SandboxedEnvironment
from msgspec import Struct
from msgspec.structs import replace

from backstory.core.bullets import Bullet
from backstory.core.ids import digest, gist_id
from backstory.core.records import DECISIONS, STOPPED, THREADS, Record, Seal
from backstory.core.sessions import Session, Turn
from backstory.core.statuses import Statuses
from backstory.core.strings import printable
from backstory.gist.draft import Draft, Gist, advance, begin, compose
from backstory.local.files import decode, read_file
from backstory.local.problems import log_problem
from backstory.privacy.redact import redact
from backstory.store import Store

_OURS = os.path.join(os.path.dirname(__file__), "templates")

_VERSION = 9  # raise it with any change to a draft's fields, so that saved ones are made again


class Templates:
    def __init__(self, home: str, folders: Sequence[str]) -> None:
        self._home, self._folders = home, folders
        self._broken: set[str] = set()

    def render(self, event: str, values: dict[str, Any]) -> str:
        for path in (os.path.join(folder, f"{event}.md") for folder in self._folders):
            try:
                if path not in self._broken and (data := read_file(path)):
                    return _compile(data).render(values)
            except Exception as error:  # a template can raise anything, and must not cost a gist
                self._broken.add(path)
                line = f" at line {error.lineno}" if hasattr(error, "lineno") else ""
                log_problem(
                    self._home,
                    f"The template {path} fails{line}: {error}. "
                    "The built-in one is used until it is mended.",
                )
        return _compile(read_file(os.path.join(_OURS, f"{event}.md"))).render(values)


@lru_cache(maxsize=8)
def _compile(data: bytes) -> Template:
    # Unseen spaces after a tag would keep its line, as a blank one amid the bullets.
    source = re.sub(r"%}[ \t]+\n", "%}\n", decode(data))
    # Sandboxed, since a template can come with an export that someone else made.
    jinja = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    return jinja.from_string(source)


class _Saved(Struct):
    version: int
    after: int  # the draft covers the turns after this one
    draft: Draft


def is_written(store: Store, session: Session) -> bool:
    saved = _saved(store, gist_id(session.id))
    return saved is not None and saved.draft.turns == session.turns


class Written(Struct, frozen=True, kw_only=True):
    """The parts of a gist that a model wrote."""

    by: str
    title: str
    decisions: tuple[Bullet, ...]
    threads: tuple[Bullet, ...]
    stopped: tuple[Bullet, ...]
    highlights: tuple[str, ...]


def written_by_model(gist: Record) -> Written | None:
    """What a model wrote in it, below any part that a person has made theirs."""
    if gist.written_by == "rules":
        return None
    after = _seal_to_keep(gist).kept_turns

    def lines(section: str) -> tuple[Bullet, ...]:
        return tuple(b for b in gist.bullets(section) if after < (b.turn or 0) <= gist.learned)

    written = Written(
        by=gist.written_by,
        title=gist.title,
        decisions=lines(DECISIONS),
        threads=lines(THREADS),
        stopped=tuple(bullet for bullet in lines(STOPPED) if bullet.is_stated),
        highlights=gist.highlights,
    )
    return written if written.decisions or written.threads or written.stopped else None


def write_gist(
    store: Store, templates: Templates, session: Session, latest: Sequence[Turn]
) -> None:
    """`latest` are the session's last turns, if they are at hand; the rest are in the archive."""
    old = store.record(gist_id(session.id))
    written, learned = (written_by_model(old), old.learned) if old else (None, 0)
    if old is None or learned < session.turns:
        _write(store, templates, session, latest, written, learned)


def write_learned_gist(
    store: Store, templates: Templates, session: Session, written: Written, learned: int
) -> None:
    """A model has read the session up to the turn `learned`."""
    _write(store, templates, session, (), written, learned)
    if (gist := store.record(gist_id(session.id))) and gist.seal and gist.learned < learned:
        store.put_record(replace(gist, seal=replace(gist.seal, learned=learned)))  # a person's


def _write(
    store: Store,
    templates: Templates,
    session: Session,
    latest: Sequence[Turn],
    written: Written | None,
    learned: int,
) -> None:
    id = gist_id(session.id)
    old = store.record(id)
    seal = replace(_seal_to_keep(old), learned=learned)
    if seal.kept_turns >= session.turns:
        return
    saved = _saved(store, id)
    if saved is None or saved.after != seal.kept_turns or saved.draft.turns > session.turns:
        saved = _Saved(_VERSION, seal.kept_turns, begin(session.origin))
    seen = max(saved.draft.turns, saved.after)
    at_hand = seen + len(latest) == session.turns
    saved.draft = advance(saved.draft, latest if at_hand else store.turns(id, seen))
    if gist := compose(saved.draft, session.origin):
        if written and old:
            gist = _joined(gist, written, old, store.statuses(), seal, session.turns)
        record = _record(old, seal, gist, session, templates)
        store.put_record(replace(record, written_by=written.by if written else "rules"))
    store.put_state("draft", id, msgspec.json.encode(saved))


def _joined(
    by_rules: Gist, written: Written, old: Record, statuses: Statuses, seal: Seal, turns: int
) -> Gist:
    """A model's lines for the turns that it has read, and those of the rules for the rest."""

    def lines(section: str, own: Sequence[Bullet], others: Sequence[Bullet]) -> tuple[Bullet, ...]:
        # What was closed or superseded stays in the file, and does not come back in other words.
        outdated = [b for b in old.bullets(section) if statuses.outdated(old.id, "gist", f"- {b}")]
        settled = {bullet.turn for bullet in outdated if not bullet.is_stated}
        all = [*outdated, *(bullet for bullet in own if bullet.turn not in settled)]
        all += [bullet for bullet in others if (bullet.turn or 0) > seal.learned]
        later = {bullet.id: bullet for bullet in all if (bullet.turn or 0) > seal.kept_turns}
        return tuple(sorted(later.values(), key=lambda bullet: bullet.turn or 0))

    stopped = by_rules.stopped
    if written.stopped and seal.learned == turns:  # in place of the last request and answer
        stopped = (*written.stopped, *(b for b in stopped if not b.quotations))
    return replace(
        by_rules,
        title=written.title or by_rules.title,
        decisions=lines(DECISIONS, written.decisions, by_rules.decisions),
        threads=lines(THREADS, written.threads, by_rules.threads),
        stopped=stopped,
        highlights=written.highlights or by_rules.highlights,
    )


def write_gist_anew(
    store: Store, templates: Templates, old: Record, session: Session, turns: Sequence[Turn]
) -> None:
    """From all of a session's turns, keeping none of the old gist's words."""
    if gist := compose(advance(begin(session.origin), turns), session.origin):
        store.put_record(_record(old, Seal(""), gist, session, templates))
    else:
        store.discard(old.id)


def drop_fallen_lines(store: Store, old: Record, session: Session, turns: Sequence[Turn]) -> None:
    """Take what rests on turns that no longer stand out of an edited gist.

    Only lines that are still as they were generated go. What the person wrote or reworded stays.
    """
    fallen = {turn.number: " ".join(turn.text.split()) for turn in turns if not turn.stands}
    seal = _seal_to_keep(old)
    gist = compose(
        advance(begin(session.origin), list(store.turns(old.id))[: seal.kept_turns]), session.origin
    )
    generated = (*gist.decisions, *gist.threads, *gist.stopped, *gist.artefacts) if gist else ()
    known = {bullet.id for bullet in generated} | old.quotations.keys()

    def goes(bullet: Bullet | None) -> bool:
        if not bullet or bullet.turn not in fallen:
            return False
        is_verbatim = bool(bullet.quotations) and bullet.words in fallen[bullet.turn]
        return is_verbatim or bullet.id in known

    lines = old.body[: seal.kept_chars].split("\n")
    kept = "\n".join(line for line in lines if not goes(Bullet.parse(line))) or f"# {old.title}"
    # The part after theirs is written anew from the archive.
    seal = replace(seal, hash=digest(old.title, kept), kept_chars=len(kept), turns=seal.kept_turns)
    store.put_record(replace(old, body=kept, seal=seal))


def _saved(store: Store, id: str) -> _Saved | None:
    with suppress(ValueError):  # missing, or from another version: the archive has it all
        saved = msgspec.json.decode(store.state("draft", id) or b"", type=_Saved)
        return saved if saved.version == _VERSION else None
    return None


def _seal_to_keep(old: Record | None) -> Seal:
    """Once a person has edited a gist, all that it holds by then is theirs."""
    if old is None:
        return Seal("")
    seal = old.seal or Seal("")
    if seal.hash == digest(old.title, old.body):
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
        quotations=_quotations(old if kept else None, gist),
        seal=replace(seal, hash=digest(title, body), turns=session.turns),
        body=body,
    )


def _quotations(kept: Record | None, gist: Gist) -> dict[str, tuple[str, ...]]:
    bullets = [*(kept.bullets() if kept else ()), *gist.decisions, *gist.threads, *gist.stopped]
    return {b.id: tuple(map(str, b.evidence)) for b in bullets if b.evidence}
