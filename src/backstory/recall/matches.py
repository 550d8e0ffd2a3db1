"""Where a query's terms occur, weighed by how much they tell. Needs no passage's text."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Sized
from heapq import nlargest

from backstory.core.passages import ASIDE, SOURCE_SHIFT, Postings, lane_of

_WELL_READ = 3000  # passages; a smaller memory has not met most ordinary words
_FEWEST = 20  # among fewer than this, rarity says little
_CONTENDERS = 8000
_CLUSTERING = 0.3  # a word that keeps coming back within its sessions is a subject of them


class Matches:
    """Every share is of the whole query, unknown words included, so it compares across queries."""

    def __init__(self, weights: dict[str, float], postings: Postings) -> None:
        sizes = postings.sizes
        self._holders = {term: set(postings.passages[term]) for term in weights}
        counts = {t: Counter([id >> SOURCE_SHIFT for id in postings.passages[t]]) for t in weights}
        weights = {
            term: weight
            * ((len(self._holders[term]) + 1) / (len(counts[term]) + 0.5)) ** _CLUSTERING
            for term, weight in weights.items()
        }
        self.passages = sum(sizes.values())
        self.shares = _shares(weights, self._holders, self.passages)
        unknown = sum(share for term, share in self.shares.items() if not self._holders[term])
        self.unknown = unknown * min(self.passages / _WELL_READ, 1)

        self.session: dict[int, float] = {}  # source -> BM25, with passages in place of words
        sessions = [size for size in sizes.values() if size > 1]  # notes would drag the mean down
        usual = sum(sessions) / len(sessions) if sessions else 1
        for term, share in _shares(weights, counts, len(sizes)).items():
            for source, count in counts[term].items():
                gain = share * saturated(count, sizes.get(source, 0) / usual)
                self.session[source] = self.session.get(source, 0) + gain

    def best(self, holders: Mapping[str, Sequence[int]], count: int) -> list[int]:
        """The most promising of these passages, by their own words and their session's."""
        promise: dict[int, float] = {}
        for term, share in sorted(self.shares.items(), key=lambda pair: -pair[1]):
            ids: Iterable[int] = holders[term]
            if len(promise) > count and len(promise) + len(holders[term]) > _CONTENDERS:
                ids = promise.keys() & self._holders[term]  # too common to bring in any more
            before = promise.get
            promise.update({id: before(id, 0) + share for id in ids})
        session = self.session.get
        return nlargest(
            count,
            promise,
            key=lambda id: (
                promise[id] + 0.5 * session(id >> SOURCE_SHIFT, 0) - 0.2 * (lane_of(id) == ASIDE)
            ),
        )

    def cover(self, first: int, last: int) -> float:
        """The share of the query that a run of passages holds between them."""
        run = range(first, last + 1)
        return sum(s for term, s in self.shares.items() if not self._holders[term].isdisjoint(run))


def saturated(count: int, relative_length: float) -> float:
    """BM25's worth of so many occurrences, between 0 and 1."""
    return count / (count + 1.2 * (0.25 + 0.75 * relative_length))


def _shares(weights: dict[str, float], holders: Mapping[str, Sized], of: int) -> dict[str, float]:
    def rarity(count: int) -> float:
        return math.log(1 + (max(max(of, _FEWEST) - count, 0) + 0.5) / (count + 0.5))

    rarities = {term: weight * rarity(len(holders[term])) for term, weight in weights.items()}
    total = sum(rarities.values())
    return {term: value / total for term, value in rarities.items()}
