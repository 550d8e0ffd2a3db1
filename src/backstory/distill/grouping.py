"""Decide which summary covers each gist, by the words, files and branch that gists share.

The summaries' own sources are the only state. A gist stays in its topic, and only a miscellany is
ever divided, so ids hold and one new session disturbs little.
"""

import heapq
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import combinations, groupby

from backstory.core.bullets import Bullet
from backstory.core.records import (
    ARTEFACTS,
    DECISIONS,
    Record,
)
from backstory.gist.artefacts import TRUNKS
from backstory.text.terms import STOP_TERMS, terms

_HISTORY = re.compile(r"Branch |Commit\b|PR #|\d+ earlier commit")
_PATHS = re.compile(r"([^\s,{}]*)\{([^{}]*)\}|([^\s,{}]*[./][^\s,{}]+)")
_PR = re.compile(r"\bPR (#\d+)")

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

LEAST = 5  # gists to found a summary
ALIKE = 0.07  # the mean likeness from which sessions are on one topic
_MOST = 20
_MISCELLANY = 12
_PERIOD = 200  # gists at most, since clustering compares every pair
_REACH = timedelta(days=21)
_LONGEST = timedelta(days=62)
_CANDIDATES = 8


class Reading:
    """A gist, taken apart only as far as is asked: most runs look into few of them."""

    def __init__(self, gist: Record) -> None:
        self.gist, self.id, self.at = gist, gist.id, gist.occurred_at
        self.branch = "" if gist.branch in TRUNKS else gist.branch or ""

    @property
    def branch_words(self) -> str:
        """Without its owner's name, or its kind."""
        return re.sub(r"[-_]", " ", self.branch.rpartition("/")[2])

    @cached_property
    def decisions(self) -> list[Bullet]:
        return self.gist.bullets(DECISIONS)

    @cached_property
    def _artefacts(self) -> list[str]:
        return [bullet.line for bullet in self.gist.bullets(ARTEFACTS)]

    @cached_property
    def files(self) -> list[str]:
        listed = " ".join(line for line in self._artefacts if not _HISTORY.match(line))
        return [
            folder + name
            for folder, names, path in _PATHS.findall(listed)
            for name in (names or path).split(", ")
        ]

    @property
    def is_conversation(self) -> bool:
        return not self.gist.branch and not self.files

    @property
    def effort(self) -> int:
        """From 0 to 6: how much came of the session."""
        return min(len(self.decisions), 4) + 2 * bool(self.files)

    @property
    def prs(self) -> list[str]:
        return _PR.findall(" ".join(self._artefacts))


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
            opening = reading.gist.opening
            said = opening.text[:_OPENING_CHARS] if opening else ""
            if reading.is_conversation:  # it has only its words
                said += " ".join(["", *(b.words for b in reading.decisions)])[:_DECISION_CHARS]
            found = dict.fromkeys(salient(said), 0.4)
            found |= dict.fromkeys(salient(f"{reading.gist.title} {reading.branch_words}"), 1.0)
            for path in reading.files:
                found[f"file {path}"] = 1.2 / math.sqrt(len(reading.files) + 1)
            if reading.branch:
                found[f"branch {reading.branch}"] = 1.0
            self._known[reading.id] = found
        return self._known[reading.id]


@dataclass(eq=False)
class Group:
    members: list[Reading]  # oldest first
    id: str = ""  # empty until it has a summary

    def add(self, readings: Sequence[Reading]) -> None:
        self.members = _in_order([*self.members, *readings])

    def gap(self, reading: Reading) -> timedelta:
        return max(self.members[0].at - reading.at, reading.at - self.members[-1].at, timedelta())


def place(loose: list[Reading], groups: list[Group], space: Space, most: int) -> None:
    """Add the loose gists to the groups, and found new ones until there are `most`.

    Those that fit nowhere wait for company. A group may then fit them that did not before, so this
    goes on until nothing moves, and the next run has nothing to do.
    """
    while loose:
        waiting = [reading for reading in loose if not _join(reading, groups, space)]
        waiting = [r for period in _periods(waiting) for r in _found(period, groups, space, most)]
        if len(waiting) == len(loose):
            return
        loose = waiting


def nearest(members: Sequence[Reading], groups: Sequence[Group], space: Space) -> Group:
    centre = space.centre(members)
    near = _by_gap(members[0], groups)[:_CANDIDATES]
    return max(near, key=lambda group: dot(centre, space.centre(group.members)))


def _join(reading: Reading, groups: list[Group], space: Space) -> bool:
    near = [
        group
        for group in groups
        if len(group.members) < _MOST
        and group.gap(reading) <= _REACH
        and reading.at - group.members[0].at <= _LONGEST
    ]
    if not near:
        return False
    best = nearest([reading], near, space)
    likeness = dot(space.vector(reading), space.centre(best.members))
    # Stricter than among many, since one gist can be alike by chance.
    if likeness < 1.3 * ALIKE or space.cohesion(best.members) < ALIKE:
        return False
    best.add([reading])
    return True


def _periods(readings: list[Reading]) -> Iterator[list[Reading]]:
    """Calendar months, a quiet one joined to the next and a busy one cut."""
    period: list[Reading] = []
    for _, month in groupby(readings, lambda reading: (reading.at.year, reading.at.month)):
        period += month
        if len(period) >= LEAST:
            yield from _parts(period, _PERIOD)
            period = []
    if period:
        yield period


def _found(period: list[Reading], groups: list[Group], space: Space, most: int) -> list[Reading]:
    """Group the period's gists, with the miscellany beside them. Returns those that must wait."""
    near = (g for g in _by_gap(period[0], groups)[:_CANDIDATES] if g.gap(period[0]) <= _REACH)
    old = next((group for group in near if space.cohesion(group.members) < ALIKE), None)
    pool = _in_order(period + (old.members if old else []))
    room = most - len(groups) + bool(old)
    if len(pool) < LEAST or room < 1:
        return period

    clusters = _clusters(pool, space)
    made = [Group(cluster) for cluster in clusters if len(cluster) >= LEAST]
    rest = _in_order([r for cluster in clusters if len(cluster) < LEAST for r in cluster])
    if len(rest) >= LEAST:
        made += map(Group, _parts(rest, _MISCELLANY))
        rest = []
    made.sort(key=lambda group: -len(group.members))
    made, rest = made[:room], rest + [r for group in made[room:] for r in group.members]
    for reading in rest:
        nearest([reading], made, space).add([reading])
    if old:
        max(made, key=lambda group: len({*group.members} & {*old.members})).id = old.id
        groups.remove(old)
    groups += made
    return []


def _clusters(pool: list[Reading], space: Space) -> list[list[Reading]]:
    """By average linkage: join the two most alike, for as long as they are on one topic."""
    clusters = {number: [reading] for number, reading in enumerate(pool)}
    vectors = [space.vector(reading) for reading in pool]
    links: dict[int, dict[int, float]] = {number: {} for number in clusters}
    heap = []
    for a, b in combinations(clusters, 2):
        links[a][b] = links[b][a] = likeness = dot(vectors[a], vectors[b])
        if likeness >= ALIKE:
            heap.append((-likeness, a, b))
    heapq.heapify(heap)
    while heap:
        _, a, b = heapq.heappop(heap)
        if a not in clusters or b not in clusters or len(clusters[a] + clusters[b]) > _MOST:
            continue
        new, joined = len(links), clusters.pop(a) + clusters.pop(b)
        links[new] = {}
        for other, members in clusters.items():
            links[new][other] = links[other][new] = total = links[a][other] + links[b][other]
            if (likeness := total / len(joined) / len(members)) >= ALIKE:
                heapq.heappush(heap, (-likeness, other, new))
        clusters[new] = joined
    return [_in_order(cluster) for cluster in clusters.values()]


def _parts(readings: list[Reading], most: int) -> list[list[Reading]]:
    size, count = len(readings), math.ceil(len(readings) / most)
    return [readings[size * n // count : size * (n + 1) // count] for n in range(count)]


def _by_gap(reading: Reading, groups: Sequence[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: (group.gap(reading), group.members[0].id))


def _in_order(readings: list[Reading]) -> list[Reading]:
    return sorted(readings, key=lambda reading: (reading.at, reading.id))
