"""Roll a project's gists up by period, in a model's words or else in the gists' own.

The periods and their ids follow from the gists alone, in UTC, so they are the same on every machine
and in whatever order the sessions arrived.
"""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta

from msgspec.structs import replace

from backstory.core import time
from backstory.core.bullets import OVERTAKEN, Bullet
from backstory.core.ids import digest
from backstory.core.records import ARTEFACTS, DECISIONS, Record, Seal
from backstory.core.strings import count
from backstory.gist.artefacts import TRUNKS
from backstory.llm import grounding
from backstory.llm.grounding import Entry, Line, VerifiedLine
from backstory.llm.model import BadReply, Model, ModelUnavailable

_FEWEST = 5  # gists in a period
_BUSY = 15  # with this many, a period ends with its day rather than its week
_RECENT = 3  # periods that a model sums up even if it wrote none of their gists
_MATERIAL = 1 / 3  # the share of new or changed gists for which a model is asked again
_PROMPT_BYTES = 8000

_TITLES, _LINES = 12, 6
_TOPIC_CHARS, _ARTEFACT_CHARS = 52, 160

_HISTORY = re.compile(r"Branch |Commit\b|PR #|\d+ earlier commit")
_PATHS = re.compile(r"([^\s,{}]*)\{([^{}]*)\}|([^\s,{}]*[./][^\s,{}]+)")
_PR = re.compile(r"\bPR (#\d+)")

_SYSTEM = f"""\
You sum up one period of a project, for someone who joins it months later. Write in the language \
of the entries.
The topic names the main work in at most six words, with no dates. Give up to four lines on what \
was worked on, and up to {_LINES} decisions and discoveries that still matter, the most important \
first. Where entries conflict, the later one holds. Say nothing of what is left to do.
Reply as JSON: {{"topic": "…", "work": [LINE], "decisions": [LINE]}}. {grounding.LINES}"""


@dataclass(frozen=True)
class Summary:
    decisions: list[Line]
    topic: str = ""
    work: list[Line] = field(default_factory=list)


@dataclass(frozen=True)
class _Prose:
    """A model's words. Each part is empty where nothing could be verified."""

    topic: str = ""
    work: Sequence[Bullet] = ()
    decisions: Sequence[Bullet] = ()
    by: str = "rules"


def summarize(
    project: str, gists: Sequence[Record], existing: Sequence[Record], model: Model | None
) -> list[Record]:
    """The summaries that are new or changed, given all of a project's gists and summaries."""
    ours = {s.id: s for s in existing if s.seal and not s.is_edited and not s.superseded_by}
    theirs = {s.id: s for s in existing if s.id not in ours}
    covered = {id for summary in theirs.values() for id in summary.sources}
    periods = _periods(project, [gist for gist in gists if gist.id not in covered], theirs)

    changed = [_emptied(old) for old in ours.values() if old.sources and old.id not in periods]
    # The newest first, in case the model's daily cap runs out.
    for age, (id, period) in enumerate(reversed(periods.items())):
        old = ours.get(id) or _blank(id, project, period)
        # The seal has a digest of the period, and then one of each gist that a model has read.
        _, *read = (old.seal.of if old.seal else "").split(" ")
        versions = list(map(_version, period))
        made_of, prose = digest(*versions), None
        if model and _is_worth_a_call(period, age, unread=len(set(versions) - set(read))):
            try:
                prose, read = _ask(period, model), versions
            except BadReply:
                read = versions
            except ModelUnavailable:
                model = None
        seal = " ".join([made_of, *read])
        if old.seal is None or old.seal.of != seal:
            new = _written(old, period, prose or _still_true(old, period))
            changed.append(replace(new, seal=Seal(digest(new.title, new.body), of=seal)))
    return changed


def _periods(project: str, gists: list[Record], taken: Collection[str]) -> dict[str, list[Record]]:
    """By id, oldest first. Each quarter starts afresh, so that a change to one moves no other."""
    in_order = sorted(gists, key=lambda gist: (gist.occurred_at, gist.id))
    found: dict[str, list[Record]] = {}
    for quarter, its_gists in itertools.groupby(in_order, _quarter):
        periods = _weeks(its_gists)
        if len(periods[-1]) < _FEWEST:
            rest = periods.pop()
            if periods and quarter != _quarter(in_order[-1]):  # or else they wait for more
                periods[-1] += rest
        ids = ("s" + digest(project, quarter, str(n), length=9) for n in itertools.count())
        found |= dict(zip((id for id in ids if id not in taken), periods, strict=False))
    return found


def _weeks(gists: Iterable[Record]) -> list[list[Record]]:
    """Calendar weeks, a quiet one joined to the next and a busy one cut between days."""
    periods: list[list[Record]] = [[]]
    for day, of_day in itertools.groupby(gists, lambda gist: _day(gist.occurred_at)):
        size = len(periods[-1])
        if size >= _BUSY or (size >= _FEWEST and _is_over(periods[-1], day)):
            periods.append([])
        periods[-1] += of_day
    return periods


def _quarter(gist: Record) -> str:
    day = _day(gist.occurred_at)
    return f"{day.year} {(day.month - 1) // 3}"


def _is_over(period: list[Record], today: date) -> bool:
    monday = today - timedelta(days=today.weekday())
    return _day(period[-1].occurred_at) < monday


def _day(at: datetime) -> date:
    return at.astimezone(UTC).date()


def _version(gist: Record) -> str:
    return digest(gist.id, gist.title, gist.body, str(gist.latest_at.timestamp()), length=6)


def _is_worth_a_call(period: list[Record], age: int, unread: int) -> bool:
    """An imported history would otherwise spend the cap for days."""
    is_wanted = age < _RECENT or any(gist.written_by != "rules" for gist in period)
    return is_wanted and _is_over(period, _day(time.now())) and unread > _MATERIAL * len(period)


def _ask(period: list[Record], model: Model) -> _Prose | None:
    """None if no line could be verified. Raises ModelUnavailable."""
    reply = grounding.ask(model, _SYSTEM, _entries(period), Summary, most=_PROMPT_BYTES)
    work, decisions = (
        [_bullet(line) for line in reply.lines(lines)[:_LINES]]
        for lines in (reply.value.work, reply.value.decisions)
    )
    topic = grounding.plain(reply.value.topic, _TOPIC_CHARS).lstrip("# ")
    return _Prose(topic, work, decisions, model.name) if work or decisions else None


def _entries(period: list[Record]) -> list[Entry]:
    """Every session's best line before any session's next, so that a small model sees them all."""
    return [
        Entry(str(bullet.source), _dated(gist.occurred_at), bullet.text, rank)
        for gist in period
        for rank, bullet in enumerate([Bullet(gist.title, gist.id), *_decisions(gist)])
    ]


def _bullet(line: VerifiedLine) -> Bullet:
    cited = "".join(f" [{id}]" for id in dict.fromkeys(q.entry.id for q in line.quotations))
    evidence = tuple(Bullet.quoting("", q.text, q.entry.id) for q in line.quotations)
    return Bullet(f"{line.text}{cited}", evidence=evidence)


def _still_true(old: Record, period: list[Record]) -> _Prose:
    """What a model wrote before, as far as the gists still bear it out."""
    if not old.quotations:
        return _Prose()
    entries = _entries(period)

    def holds(quotation: Bullet) -> bool:
        cited = (entry for entry in entries if entry.id in map(str, quotation.cites))
        return any(grounding.stands_in(quotation.words, entry.text) for entry in cited)

    work, decisions = (
        [line for line in old.bullets(key) if line.evidence and all(map(holds, line.evidence))]
        for key in ("what-was-worked-on", DECISIONS)
    )
    # The topic may rest on a line that is gone.
    is_whole = len(work + decisions) == len(old.quotations)
    topic = old.title.rpartition(" (")[0] if is_whole else ""
    return _Prose(topic, work, decisions, old.written_by) if work or decisions else _Prose()


def _blank(id: str, project: str, period: list[Record]) -> Record:
    at = period[0].occurred_at
    return Record(
        id=id, type="summary", title="", project=project, occurred_at=at, written_by="", body=""
    )


def _emptied(old: Record) -> Record:
    """Nothing shows it. A deleted one would come back with the next sync."""
    title = f"Emptied summary ({_span(old.occurred_at, old.latest_at)})"
    body = f"# {title}"
    return replace(
        old, title=title, body=body, sources=(), quotations={}, seal=Seal(digest(title, body))
    )


def _written(old: Record, period: list[Record], prose: _Prose) -> Record:
    span = _span(period[0].occurred_at, period[-1].occurred_at)
    title = f"{prose.topic} ({span})" if prose.topic else span
    parts = {
        "What was worked on": list(map(str, prose.work)) or _titles(period),
        "Decisions and discoveries": list(map(str, prose.decisions)) or _best_decisions(period),
        "Artefacts": _artefacts(period),
    }
    written = ["\n- ".join([f"## {heading}", *lines]) for heading, lines in parts.items() if lines]
    return replace(
        old,
        title=title,
        occurred_at=period[0].occurred_at,
        updated_at=max(gist.latest_at for gist in period),
        written_by=prose.by,
        sources=tuple(gist.id for gist in period),
        quotations={b.id: tuple(map(str, b.evidence)) for b in (*prose.work, *prose.decisions)},
        body="\n\n".join([f"# {title}", *written]),
    )


def _dated(at: datetime) -> str:
    day = _day(at)
    return f"{day.day} {day:%b %Y}"


def _span(start: datetime, end: datetime) -> str:
    first, last = _day(start), _day(end)
    if first >= last:
        return _dated(end)
    if first.month != last.month:
        return f"{first.day} {first:%b} – {_dated(end)}"
    return f"{first.day}–{_dated(end)}"


def _decisions(gist: Record) -> list[Bullet]:
    """The best first."""
    ranks = {id: rank for rank, id in enumerate(gist.highlights)}
    found = [bullet for bullet in gist.bullets(DECISIONS) if OVERTAKEN not in bullet.label]
    return sorted(found, key=lambda bullet: ranks.get(bullet.id, len(ranks)))


def _by_effort(period: list[Record]) -> list[Record]:
    """Those of which most came first. Sessions that share a title count once."""
    ranked = sorted(
        period, key=lambda gist: -len(gist.bullets(DECISIONS) + gist.bullets(ARTEFACTS))
    )
    first: dict[str, Record] = {}
    for gist in ranked:
        first.setdefault(gist.title, gist)
    return list(first.values())


def _titles(period: list[Record]) -> list[str]:
    shown = {gist.id for gist in _by_effort(period)[:_TITLES]}
    lines = [f"{_dated(g.occurred_at)}: {g.title} [{g.id}]" for g in period if g.id in shown]
    rest = len(period) - len(lines)
    return lines + [f"And {count(rest, 'more session')}"] * bool(rest)


def _best_decisions(period: list[Record]) -> list[str]:
    """Every session's best before any session's next, in the order in which they were made."""
    best: dict[str, Bullet] = {}
    for of_rank in itertools.zip_longest(*(_decisions(gist)[:2] for gist in _by_effort(period))):
        for bullet in filter(None, of_rank):
            best.setdefault(bullet.words, bullet)
    chosen = sorted(list(best.values())[:_LINES], key=lambda bullet: bullet.turn or 0)
    return [
        Bullet.citing(
            f"{_dated(gist.occurred_at)}{',' if bullet.label else ':'} {bullet.text}", bullet.source
        ).line
        for gist in period
        for bullet in chosen
        if bullet.record == gist.id
    ]


def _artefacts(period: list[Record]) -> list[str]:
    lines = [bullet.line for gist in period for bullet in gist.bullets(ARTEFACTS)]
    files = Counter(path for line in lines if not _HISTORY.match(line) for path in _paths(line))
    branches = Counter(gist.branch for gist in period if gist.branch and gist.branch not in TRUNKS)
    lists = {
        "Main files": [path for path, _ in files.most_common(5)],
        "Branches": [name for name, _ in branches.most_common(3)],
        "PRs": list(dict.fromkeys(_PR.findall(" ".join(lines)))),
    }
    return [
        f"{label}: {', '.join(shown)}"
        for label, names in lists.items()
        if (shown := _fitting(names, _ARTEFACT_CHARS))
    ]


def _paths(line: str) -> Iterator[str]:
    for folder, names, path in _PATHS.findall(line):
        yield from (folder + name for name in (names or path).split(", "))


def _fitting(names: Iterable[str], room: int) -> list[str]:
    return [name for name in names if (room := room - len(name) - 2) >= 0]
