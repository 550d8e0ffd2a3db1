"""How alike two sessions are, by the words, files and branch that they share."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from backstory.core.records import split_citation
from backstory.distill.summaries.reading import Reading, words_of
from backstory.text.terms import STOP_TERMS, terms

Vector = dict[str, float]

# What could be said of any work, and so names no topic.
_EMPTY_WORDS = """
actually add address after again agent's all already also always another any apply back bad before
better branch bug bugfix call can't change check code comment complete correct could create current
currently debug doesn't don't done error even existing fail feat feature feedback file find fix
first follow get give go good handle hello help here hi i'd i'll i'm i've implement
implementation improve instead isn't issue it's just keep know last let let's like look lot made
main make many maybe might more much need new no not now ok okay old one only other out over plan
please pr problem properly really refactor remove review right run said same say see seem set should
show since some something still suggest support sure take tell thank thanks thing think too try two
unanswered understand up update use using want way well without work would wrong yeah yes
amazing awesome been chat cool day feel glad great hey hope long love nice super talk time today
week wow year yesterday
"""
EMPTY_TERMS = STOP_TERMS | frozenset(terms(_EMPTY_WORDS))
_SAMPLE = 48  # gists enough to tell which words are all over a project
_OPENING_CHARS, _DECISION_CHARS = 200, 800


def salient(text: str) -> set[str]:
    return {term for term in set(terms(text)) - EMPTY_TERMS if len(term) > 1 and term[0] > "9"}


def dot(one: Vector, other: Vector) -> float:
    return math.fsum([one[key] * other[key] for key in one.keys() & other.keys()])


class Space:
    """A project's gists as unit vectors, in which what all of them share counts for little."""

    def __init__(self, readings: Sequence[Reading]) -> None:
        self._sample = readings[:: math.ceil(len(readings) / _SAMPLE) or 1]
        self._known: dict[str, Vector] = {}
        self._vectors: dict[str, Vector] = {}

    def rarity(self, feature: str) -> float:
        return math.log((len(self._sample) + 4) / (self._spread.get(feature, 0) + 2))

    def vector(self, reading: Reading) -> Vector:
        if reading.id not in self._vectors:
            raw = {key: n * self.rarity(key) for key, n in self._features(reading).items()}
            norm = math.hypot(*sorted(raw.values()))
            self._vectors[reading.id] = {key: value / norm for key, value in raw.items()}
        return self._vectors[reading.id]

    def centre(self, members: Sequence[Reading]) -> Vector:
        """Its product with a gist's vector is that gist's mean likeness to the members."""
        total: Vector = {}
        for member in members:
            for key, value in self.vector(member).items():
                total[key] = total.get(key, 0) + value / len(members)
        return total

    def cohesion(self, members: Sequence[Reading]) -> float:
        """The mean likeness of two members."""
        size, centre = len(members), self.centre(members)
        return (dot(centre, centre) * size - 1) / (size - 1) if size > 1 else 1

    @cached_property
    def _spread(self) -> Counter[str]:
        return Counter(key for reading in self._sample for key in self._features(reading))

    def _features(self, reading: Reading) -> Vector:
        if reading.id not in self._known:
            said = split_citation(reading.opening)[0][:_OPENING_CHARS]
            if reading.is_conversation:  # it has only its words
                said += " ".join(["", *map(words_of, reading.decisions)])[:_DECISION_CHARS]
            found = dict.fromkeys(salient(said), 0.4)
            found |= dict.fromkeys(salient(f"{reading.gist.title} {reading.branch_words}"), 1.0)
            for path in reading.files:
                found[f"file {path}"] = 1.2 / math.sqrt(len(reading.files) + 1)
            if reading.branch:
                found[f"branch {reading.branch}"] = 1.0
            self._known[reading.id] = found
        return self._known[reading.id]
