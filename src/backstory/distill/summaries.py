"""Roll a project's gists up into summaries, in a model's words or else in the gists' own."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from backstory.core.bullets import OVERTAKEN, Bullet
from backstory.core.ids import digest
from backstory.core.records import Record, Seal
from backstory.core.strings import count, one_line, shorten
from backstory.distill.grouping import (
    ALIKE,
    LEAST,
    Group,
    Reading,
    Space,
    dot,
    nearest,
    place,
    salient,
)
from backstory.gist.artefacts import is_supporting
from backstory.llm import BadReply, Model, ModelUnavailable, grounding
from backstory.llm.grounding import Entry, Line, VerifiedLine
from backstory.text.topics import overlap

_ASKED = "+"  # ends a seal's digest once a model has answered, however poorly: it is asked once
_FEWEST = 2  # a summary left with fewer gists is absorbed

_SYSTEM = f"""\
You sum up several sessions of one project, for someone who joins it months later.
The topic names their subject in at most six words, with no dates. Give up to three lines on what \
was worked on, and up to five decisions and discoveries that still matter, the most important \
first. Where entries conflict, the later one holds. Say nothing of what is left to do.
Reply as JSON: {{"topic": "…", "work": [LINE], "decisions": [LINE]}}. {grounding.LINES}"""
_MODEL_WORK_CHARS, _MODEL_DECISION_CHARS = 650, 1100

_TOPIC_CHARS = 76
_NAME_CHARS = 52
_MORE = " and more"
_CHATTY = re.compile(
    r"[?…]$|\b(?:i|we|you|me|our|your?|this|that|these|it|is|are|was|do|does|can|should|why|how)\b",
    re.IGNORECASE,
)
_WORD = re.compile(r"\b[^\W\d_]{4,20}\b(?!['’])")
_TICKET = re.compile(r"^(?:[a-z]{2,5}[ -])?\d+:? ", re.IGNORECASE)
_VERB = re.compile(
    r"^(?:(?:add|implement|fix|create|update|improve|review)(?:e?d)? )(?:(?:the|an?) )?",
    re.IGNORECASE,
)

_WORK_CHARS, _DECISION_CHARS, _ARTEFACT_CHARS = 480, 1050, 160
_PASSING = re.compile(r"\b(?:tests?|lint\w*|failing|lines? \d+)\b")
_SAME = 0.6  # the overlap from which a line repeats another


@dataclass(frozen=True)
class Summary:
    decisions: list[Line]
    topic: str = ""
    work: list[Line] = field(default_factory=list)


class Prose(Struct, frozen=True):
    """Each part is empty where nothing could be verified."""

    topic: str = ""
    work: list[str] = []
    decisions: list[str] = []


def summarize(
    project: str, gists: Sequence[Record], existing: Sequence[Record], model: Model | None
) -> list[Record]:
    """The summaries that are new or changed, given all of a project's gists and summaries."""
    readings = {g.id: Reading(g) for g in sorted(gists, key=lambda g: (g.occurred_at, g.id))}
    space = Space(list(readings.values()))
    olds = {summary.id: summary for summary in sorted(existing, key=lambda summary: summary.id)}
    ours = {
        old.id: Group([readings[id] for id in old.sources if id in readings], old.id)
        for old in olds.values()
        if old.seal and not old.is_edited
    }
    groups = [g for id, g in ours.items() if g.members and not olds[id].superseded_by]
    idle = [group for group in ours.values() if group not in groups]  # kept true, but not grown

    covered = {id for old in olds.values() for id in old.sources}
    loose = [reading for id, reading in readings.items() if id not in covered]
    place(loose, groups, space, most=len(readings) // LEAST - (len(olds) - len(groups)))
    for group in groups:
        group.id = group.id or _new_id(project, group, olds)
    heirs = {}
    for group in list(groups):
        if len(group.members) < _FEWEST and len(groups) > 1:
            groups.remove(group)
            heir = nearest(group.members, groups, space)
            heir.add(group.members)
            heirs[group.id], group.members = heir.id, []
            idle.append(group)

    changed = []
    # The newest first, in case the model's daily cap runs out.
    for group in sorted(groups, key=lambda group: group.members[-1].at, reverse=True) + idle:
        old = olds.get(group.id)
        made_of = _digest(group.members)
        sealed = old.seal.of if old and old.seal else None
        written = Prose()
        if model and group not in idle and sealed != made_of + _ASKED:
            try:
                written = _ask(group.members, model)
                made_of += _ASKED
            except BadReply:
                made_of += _ASKED
            except ModelUnavailable:
                model = None
        if sealed in (made_of, made_of + _ASKED):
            continue
        record = _written(old or _blank(project, group), group.members, written, space)
        changed.append(
            replace(
                record,
                written_by=model.name if model and written != Prose() else "rules",
                superseded_by=heirs.get(record.id) or record.superseded_by,
                seal=Seal(hash=digest(record.title, record.body), of=made_of),
            )
        )
    return changed


def _digest(members: Sequence[Reading]) -> str:
    return digest(
        *(
            part
            for gist in (member.gist for member in members)
            for part in (gist.id, gist.title, gist.body, str(gist.latest_at.timestamp()))
        )
    )


def _new_id(project: str, group: Group, taken: Collection[str]) -> str:
    # A gist that has left a miscellany may found a second summary.
    ids = ("s" + digest(project, group.members[0].id, str(n), length=9) for n in itertools.count())
    return next(id for id in ids if id not in taken)


def _blank(project: str, group: Group) -> Record:
    return Record(
        id=group.id,
        type="summary",
        title="",
        project=project,
        occurred_at=group.members[0].at,
        written_by="rules",
        body="",
    )


def _written(old: Record, members: list[Reading], written: Prose, space: Space) -> Record:
    if not members:  # not a word of what was forgotten or superseded may stay
        title = f"Emptied summary ({_period_of(old.occurred_at, old.latest_at)})"
        return replace(old, title=title, sources=(), body=f"# {title}")
    first, last = members[0].at, max(member.gist.latest_at for member in members)
    title = f"{written.topic or _topic_of(members, space)} ({_period_of(first, last)})"
    work = written.work or _quoted_work(members, space)
    decisions = written.decisions or _quoted_decisions(members, space)
    return replace(
        old,
        title=title,
        occurred_at=first,
        updated_at=last,
        sources=tuple(member.id for member in members),
        body=_body(title, members, work, decisions),
    )


def _ask(members: Sequence[Reading], model: Model) -> Prose:
    """Raises ModelUnavailable."""
    entries = [entry for member in members for entry in _entries(member)]
    reply = grounding.ask(model, _SYSTEM, entries, Summary)
    work = _fitting(map(_line, reply.lines(reply.value.work)), _MODEL_WORK_CHARS)
    decisions = _fitting(map(_line, reply.lines(reply.value.decisions)), _MODEL_DECISION_CHARS)
    topic = grounding.plain(reply.value.topic, _TOPIC_CHARS).lstrip("# ")
    return Prose(topic, work, decisions) if work or decisions else Prose()


def _entries(member: Reading) -> list[Entry]:
    """Every session's best line before any session's next, so that a small model sees them all."""
    gist = member.gist
    decisions = sorted(member.decisions, key=lambda bullet: bullet.id not in gist.highlights)
    bullets = [b for b in (Bullet(gist.title, gist.id), *decisions, gist.opening) if b and b.line]
    return [Entry(str(b.source), _day(member.at), b.text, rank) for rank, b in enumerate(bullets)]


def _line(line: VerifiedLine) -> str:
    first = line.quotations[0]
    return Bullet.stating(f"{first.entry.label}: {line.text}", "", first.short, first.entry.id).line


def _topic_of(members: Sequence[Reading], space: Space) -> str:
    """The name that speaks for most of them, then one for the rest."""
    if all(member.is_conversation for member in members) and (words := _recurring(members, space)):
        return shorten(", ".join(words).capitalize(), _TOPIC_CHARS)
    mixed = space.cohesion(members) < ALIKE
    terms = {member: salient(f"{member.gist.title} {member.branch_words}") for member in members}
    shared = Counter(term for found in terms.values() for term in found)
    weights = {term: (n - 0.8) * space.rarity(term) for term, n in shared.items()}
    names = {name: member for member in members for name in _names(member)}

    def worth(name: str) -> float:
        found = sorted(salient(name))
        fit = sum(weights.get(term, 0) for term in found) / (len(found) + 2) ** 0.5
        return float(fit * (4 + names[name].effort) * _as_heading(name))

    chosen: list[str] = []
    room = _TOPIC_CHARS - len(_MORE) * mixed
    while names and len(chosen) < 2:
        best = max(names, key=worth)
        if chosen and _as_heading(best) < 1:
            break
        chosen.append(best)
        room -= len(best) + 2
        used = salient(best)
        weights |= {term: weights.get(term, 0) * 0.2 for term in used}
        names = {
            name: member
            for name, member in names.items()
            if len(name) <= room and len(salient(name) - used) > 1 and member != names[best]
        }
    return "; ".join(chosen) + _MORE * mixed if chosen else "Sessions"


def _as_heading(title: str) -> float:
    """How well it reads out of its context: one cut from a question or a remark reads badly."""
    return 0.3 if _CHATTY.search(title) or len(salient(title)) < 2 else 1


def _day(at: datetime) -> str:
    return f"{at.day} {at:%b %Y}"


def _period_of(first: datetime, last: datetime) -> str:
    if first.date() >= last.date():
        return _day(last)
    if first.year != last.year:
        return f"{first:%b %Y} – {last:%b %Y}"
    if first.month != last.month:
        return f"{first.day} {first:%b} – {_day(last)}"
    return f"{first.day}–{_day(last)}"


def _recurring(members: Sequence[Reading], space: Space) -> list[str]:
    """What conversations keep coming back to. Their titles are often only greetings."""
    spelt: dict[str, str] = {}
    spread: Counter[str] = Counter()
    for member in members:
        said = _WORD.findall(" ".join(bullet.words for bullet in member.decisions))
        found = {term: word for word in said for term in sorted(salient(word))}
        spread.update(found.keys())
        spelt = found | spelt
    ranked = sorted(spread, key=lambda term: -(spread[term] - 1) * space.rarity(term) ** 0.5)
    words = list(dict.fromkeys(spelt[term] for term in ranked[:5] if spread[term] > 1))
    return words if len(words) >= 3 else []


def _names(member: Reading) -> Iterator[str]:
    for text in (*member.gist.title.split(": "), member.branch_words):
        name = shorten(_VERB.sub("", _TICKET.sub("", " ".join(text.split()))), _NAME_CHARS)
        if salient(name):
            first = name.partition(" ")[0]
            yield name[0].upper() + name[1:] if first.isalpha() and first.islower() else name


def _body(title: str, members: Sequence[Reading], work: list[str], decisions: list[str]) -> str:
    parts = {
        "What was worked on": work,
        "Decisions and discoveries": decisions,
        "Artefacts": _artefacts(members),
    }
    written = ["\n- ".join([f"## {heading}", *lines]) for heading, lines in parts.items() if lines]
    return "\n\n".join([f"# {title}", *written])


def _quoted_work(members: Sequence[Reading], space: Space) -> list[str]:
    """The titles of the sessions that are most on the topic, and did most."""
    centre = space.centre(members)

    def worth(member: Reading) -> float:
        typical = dot(space.vector(member), centre) ** 0.5
        return float((1 + member.effort) * typical * _as_heading(member.gist.title))

    lines = [
        (member, title, Bullet.citing(f"{_day(member.at)}: {title}", member.id).line)
        for member in sorted(members, key=worth, reverse=True)
        if (title := one_line(member.gist.title, 80))
    ]
    chosen = _chosen(lines, _WORK_CHARS)
    rest = len(members) - len(chosen)
    return chosen + [f"And {count(rest, 'more session')}"] * bool(rest)


def _quoted_decisions(members: Sequence[Reading], space: Space) -> list[str]:
    """The weightiest that are on the topic, from as many sessions as there is room for."""
    centre = space.centre(members)
    scored = []
    for member in members:
        best = [bullet for bullet in member.decisions if bullet.id in member.gist.highlights]
        weighed = [(_weight(b, centre), b.line, b) for b in best or member.decisions[-2:]]
        for rank, (weight, _, bullet) in enumerate(sorted(weighed, key=lambda w: w[:2])[::-1]):
            line = Bullet.citing(f"{_day(member.at)}, {bullet.text}", bullet.source).line
            entry = (member, bullet.words, line)
            scored.append((weight - 1.5 * rank, entry))
    scored.sort(key=lambda pair: -pair[0])
    return _chosen([entry for _, entry in scored], _DECISION_CHARS)


def _fitting(lines: Iterable[str], room: int) -> list[str]:
    return [line for line in lines if (room := room - len(line) - 2) >= 0]


def _weight(bullet: Bullet, centre: dict[str, float]) -> float:
    words = bullet.words
    on_topic = sum(centre.get(term, 0) for term in sorted(salient(words)))
    # Months later, how things were left matters more than a fault that was mended.
    outdated = bullet.label.endswith(OVERTAKEN) or bool(_PASSING.search(words))
    listing = min(words.count("; "), 3) * 0.5 + min(words.count("`"), 8) * 0.1
    return 4 * min(on_topic, 0.6) - 1.5 * outdated - listing - len(words) / 300


def _chosen(ranked: list[tuple[Reading, str, str]], room: int) -> list[str]:
    """Of (session, words, line), the first lines that fit and repeat no other, oldest first."""
    kept: list[tuple[Reading, str, str]] = []
    for member, words, line in ranked:
        repeats = (words == other or overlap(words, other) >= _SAME for _, other, _ in kept)
        if len(line) <= room and not any(repeats):
            kept.append((member, words, line))
            room -= len(line) + 3
    return [line for _, _, line in sorted(kept, key=lambda entry: entry[0].at)]


def _artefacts(members: Sequence[Reading]) -> list[str]:
    files = Counter(path for member in members for path in member.files)
    branches = Counter(member.branch for member in members if member.branch)
    lists = {
        "Main files": sorted(files, key=lambda path: (is_supporting(path), -files[path]))[:5],
        "Branches": [name for name, _ in branches.most_common(3)],
        "PRs": list(dict.fromkeys(pr for member in members for pr in member.prs)),
    }
    return [
        f"{label}: {', '.join(shown)}"
        for label, names in lists.items()
        if (shown := _fitting(names, _ARTEFACT_CHARS))
    ]
