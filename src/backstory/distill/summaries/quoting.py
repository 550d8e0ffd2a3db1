"""A summary's title and text, made of its gists' own words."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from backstory.core.bullets import OVERTAKEN, Bullet
from backstory.core.strings import count, one_line, shorten
from backstory.distill.summaries.grouping import ALIKE, Reading, Space, dot, salient
from backstory.gist.artefacts import is_supporting
from backstory.gist.decisions import weigh
from backstory.text.sentences import sentences
from backstory.text.topics import overlap

TOPIC_CHARS = 76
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


def topic_of(members: Sequence[Reading], space: Space) -> str:
    """The name that speaks for most of them, then one for the rest."""
    if all(member.is_conversation for member in members) and (words := _recurring(members, space)):
        return shorten(", ".join(words).capitalize(), TOPIC_CHARS)
    mixed = space.cohesion(members) < ALIKE
    terms = {member: salient(f"{member.gist.title} {member.branch_words}") for member in members}
    shared = Counter(term for found in terms.values() for term in found)
    weights = {term: (n - 0.8) * space.rarity(term) for term, n in shared.items()}
    names = {name: member for member in members for name in _names(member)}

    def worth(name: str) -> float:
        found = sorted(salient(name))
        fit = sum(weights.get(term, 0) for term in found) / (len(found) + 2) ** 0.5
        return float(fit * (4 + names[name].effort) * as_heading(name))

    chosen: list[str] = []
    room = TOPIC_CHARS - len(_MORE) * mixed
    while names and len(chosen) < 2:
        best = max(names, key=worth)
        if chosen and as_heading(best) < 1:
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


def as_heading(title: str) -> float:
    """How well it reads out of its context: one cut from a question or a remark reads badly."""
    return 0.3 if _CHATTY.search(title) or len(salient(title)) < 2 else 1


def day(at: datetime) -> str:
    return f"{at.day} {at:%b %Y}"


def period_of(first: datetime, last: datetime) -> str:
    if first.date() >= last.date():
        return day(last)
    if first.year != last.year:
        return f"{first:%b %Y} – {last:%b %Y}"
    if first.month != last.month:
        return f"{first.day} {first:%b} – {day(last)}"
    return f"{first.day}–{day(last)}"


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


def body(title: str, members: Sequence[Reading], work: list[str], decisions: list[str]) -> str:
    parts = {
        "What was worked on": work,
        "Decisions and discoveries": decisions,
        "Artefacts": _artefacts(members),
    }
    written = ["\n- ".join([f"## {heading}", *lines]) for heading, lines in parts.items() if lines]
    return "\n\n".join([f"# {title}", *written])


def work(members: Sequence[Reading], space: Space) -> list[str]:
    """The titles of the sessions that are most on the topic, and did most."""
    centre = space.centre(members)

    def worth(member: Reading) -> float:
        typical = dot(space.vector(member), centre) ** 0.5
        return float((1 + member.effort) * typical * as_heading(member.gist.title))

    lines = [
        (member, title, Bullet.citing(f"{day(member.at)}: {title}", member.id).line)
        for member in sorted(members, key=worth, reverse=True)
        if (title := one_line(member.gist.title, 80))
    ]
    chosen = _chosen(lines, _WORK_CHARS)
    rest = len(members) - len(chosen)
    return chosen + [f"And {count(rest, 'more session')}"] * bool(rest)


def decisions(members: Sequence[Reading], space: Space) -> list[str]:
    """The weightiest that are on the topic, from as many sessions as there is room for."""
    centre = space.centre(members)
    scored = []
    for member in members:
        best = [bullet for bullet in member.decisions if bullet.id in member.gist.highlights]
        weighed = [(_weight(b, centre), b.line, b) for b in best or member.decisions[-2:]]
        for place, (weight, _, bullet) in enumerate(sorted(weighed, key=lambda w: w[:2])[::-1]):
            line = Bullet.citing(f"{day(member.at)}, {bullet.text}", bullet.source).line
            entry = (member, bullet.words, line)
            scored.append((weight - 1.5 * place, entry))
    scored.sort(key=lambda pair: -pair[0])
    return _chosen([entry for _, entry in scored], _DECISION_CHARS)


def fitting(lines: Iterable[str], room: int) -> list[str]:
    return [line for line in lines if (room := room - len(line) - 2) >= 0]


def _weight(bullet: Bullet, centre: dict[str, float]) -> float:
    words = bullet.words
    weight = max(map(weigh, sentences(words)), default=0)
    on_topic = sum(centre.get(term, 0) for term in sorted(salient(words)))
    # Months later, how things were left matters more than a fault that was mended.
    outdated = bullet.label.endswith(OVERTAKEN) or bool(_PASSING.search(words))
    listing = min(words.count("; "), 3) * 0.5 + min(words.count("`"), 8) * 0.1
    return min(weight, 5) + 4 * min(on_topic, 0.6) - 1.5 * outdated - listing - len(words) / 300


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
        if (shown := fitting(names, _ARTEFACT_CHARS))
    ]
