"""An observation as a record: one sentence, its triggers, and dated evidence from each session."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from backstory.core.bullets import Bullet
from backstory.core.ids import Address, digest
from backstory.core.records import EVIDENCE, ObservationKind, Record, Seal

STATEMENT_CHARS = 400

_QUOTED = 12  # the latest lines of evidence that are written out


def evidence(at: datetime, bullet: Bullet) -> Bullet:
    return Bullet(f"{at:%Y-%m-%d} {bullet}")


def observation(
    id: str,
    project: str,
    kind: ObservationKind,
    statement: str,
    lines: Sequence[Bullet],
    *,
    times: Iterable[datetime],
    written_by: str = "rules",
    triggers: Iterable[str] = (),
    files: Iterable[str] = (),
) -> Record:
    """`lines` are its evidence, oldest first."""
    times = list(times)
    sources = _sources(lines)
    record = Record(
        id=id,
        type="observation",
        kind=kind,
        title=statement,
        project=project,
        occurred_at=min(times),
        updated_at=max(times),
        written_by=written_by,
        sources=sources,
        sessions=_sessions(sources),
        triggers=tuple(dict.fromkeys(triggers)),
        files=tuple(dict.fromkeys(files)),
        body=_body(statement, lines),
    )
    return replace(record, seal=Seal(digest(record.title, record.body)))


def confirmed(old: Record, at: datetime, lines: Sequence[Bullet]) -> Record:
    """With more evidence. If a person has edited it, only its count and its sources change."""
    sources = tuple(dict.fromkeys(old.sources + _sources(lines)))
    new = replace(
        old, sources=sources, sessions=_sessions(sources), updated_at=max(old.latest_at, at)
    )
    if old.seal is None or old.is_edited:
        return new
    known = [bullet.line for bullet in old.bullets(EVIDENCE)]
    all = sorted(dict.fromkeys([*known, *map(str, lines)]), key=lambda line: line[:10])
    body = _body(old.title, list(map(Bullet, all)))
    return replace(new, body=body, seal=replace(old.seal, hash=digest(old.title, body)))


def reworded(old: Record, statement: str) -> Record:
    """In a person's words. Its seal no longer fits, so only the person changes them again."""
    return replace(old, title=statement, body=_body(statement, old.bullets(EVIDENCE)))


def replacing(old: Record, new: Record) -> tuple[Record, Record]:
    reasons = new.supersedes | {old.id: "A later session says otherwise."}
    return replace(old, superseded_by=new.id), replace(new, supersedes=reasons)


def _body(statement: str, lines: Sequence[Bullet]) -> str:
    return "\n".join([statement, "", "## Evidence", *(f"- {line}" for line in lines[-_QUOTED:])])


def _sources(lines: Sequence[Bullet]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(line.cites[-1]) for line in lines))


def _sessions(sources: Sequence[str]) -> int:
    return len({Address.parse(source).base for source in sources})
