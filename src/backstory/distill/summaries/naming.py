"""Name a group of sessions in words that a person chose: those of a title or a branch."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from backstory.core.strings import shorten
from backstory.distill.summaries.grouping import ALIKE
from backstory.distill.summaries.likeness import Space, salient
from backstory.distill.summaries.reading import Reading, words_of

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
        said = _WORD.findall(" ".join(map(words_of, member.decisions)))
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
