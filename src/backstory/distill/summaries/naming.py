"""Name a group of sessions by the phrases that their titles and branches share."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from backstory.core.text import shorten
from backstory.distill.summaries.grouping import ALIKE
from backstory.distill.summaries.likeness import Space, telling
from backstory.distill.summaries.reading import Reading

TOPIC_CHARS = 52
_PHRASES, _PHRASE_WORDS = 3, 3
_TOKEN = re.compile(r"\w+(?:['.]\w+)*|[^\w\s-]")


def topic_of(members: Sequence[Reading], space: Space) -> str:
    holders: dict[frozenset[str], set[Reading]] = defaultdict(set)
    spellings: dict[frozenset[str], Counter[str]] = defaultdict(Counter)
    for member in members:
        for text, weight in ((member.gist.title, 10), (member.branch_words, 1)):
            for key, phrase in _phrases(text):
                holders[key].add(member)
                spellings[key][phrase] += weight
    rarity = {key: max(map(space.rarity, key)) * min(len(key), 3) ** 0.6 for key in holders}

    names = []
    named: set[Reading] = set()

    def worth(key: frozenset[str]) -> float:
        """A further phrase should speak for the sessions that the earlier ones do not."""
        held = holders[key]
        return (len(held) - 0.6 * len(held & named) - 0.35) * rarity[key]

    mixed = space.cohesion(members) < ALIKE
    keys = list(holders)
    while keys and len(names) < _PHRASES:
        best = max(keys, key=worth)
        name = _cased(spellings[best].most_common(1)[0][0])
        if names and len(", ".join([*names, name])) > TOPIC_CHARS - len(" and more") * mixed:
            break
        names.append(name)
        named |= holders[best]
        keys = [k for k in keys if not k & best and (mixed or len(holders[k]) > 1)]
    topic = shorten(", ".join(names) + " and more" * mixed, TOPIC_CHARS) if names else "Sessions"
    first = topic.partition(" ")[0].rstrip(",")
    return topic[0].upper() + topic[1:] if first.isalpha() and first.islower() else topic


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


def _phrases(text: str) -> Iterator[tuple[frozenset[str], str]]:
    """Every run of up to three telling words, with its terms."""
    run: list[tuple[str, set[str]]] = []
    for word in _TOKEN.findall(text):
        found = telling(word)
        run = [*run, (word, found)][-_PHRASE_WORDS:] if found else []
        for start in range(len(run)):
            words, terms = zip(*run[start:], strict=True)
            yield frozenset().union(*terms), " ".join(words)


def _cased(phrase: str) -> str:
    """Capitals that only a heading gave are dropped; those of PostHog or CLI stay."""
    return " ".join(word.lower() if word[1:].islower() else word for word in phrase.split())
