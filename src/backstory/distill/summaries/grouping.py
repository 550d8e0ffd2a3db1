"""Decide which summary covers each gist.

The summaries' own sources are the only state. A gist stays in its topic, and only a miscellany is
ever divided, so ids hold and one new session disturbs little.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import combinations, groupby

from backstory.distill.summaries.likeness import Space, dot
from backstory.distill.summaries.reading import Reading

LEAST = 5  # gists to found a summary
ALIKE = 0.07  # the mean likeness from which sessions are on one topic
_MOST = 20
_MISCELLANY = 12
_PERIOD = 200  # gists at most, since clustering compares every pair
_REACH = timedelta(days=21)
_LONGEST = timedelta(days=62)
_CANDIDATES = 8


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
