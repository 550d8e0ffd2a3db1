"""Gather the passages that are worth ranking: by words, by meaning, by period, and beside those."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest
from itertools import chain, islice

from msgspec import Struct
from msgspec.structs import replace

from backstory.core.filters import Filter
from backstory.core.passages import (
    ASIDE,
    RECORD,
    SOURCE_SHIFT,
    Passage,
    Postings,
    Source,
    first_id,
    lane_of,
)
from backstory.core.time import from_timestamp
from backstory.recall.query import Query
from backstory.store import Reader, VectorQuery

_BY_WORDS = 120
_BY_MEANING = 80
_IN_PERIOD = 40
_WITH_NEIGHBOURS = 15
_NOTES = 10
_NOTE_PASSAGES = 4

_WELL_READ = 3000  # passages; a smaller memory has not met most ordinary words
_FEWEST = 20  # among fewer than this, rarity says little
_CONTENDERS = 8000
_SINGLES = 4  # times as many as are wanted, of the sources that have one passage
_CLUSTERING = 0.3  # a word that keeps coming back within its sessions is a subject of them


class Matches:
    """Every share is of the whole query, unknown words included, so it compares across queries."""

    def __init__(self, weights: dict[str, float], postings: Postings) -> None:
        self._sizes = sizes = postings.sizes
        self._holders = {term: postings.passages[term] for term in weights}
        # Most notes are one passage, so only the passages of longer sources are counted.
        long = {
            t: [id for id in postings.passages[t] if id >> SOURCE_SHIFT in sizes] if sizes else []
            for t in weights
        }
        counts = {t: Counter([id >> SOURCE_SHIFT for id in ids]) for t, ids in long.items()}
        sources = {t: len(self._holders[t]) - len(long[t]) + len(counts[t]) for t in weights}
        weights = {
            term: weight * ((len(self._holders[term]) + 1) / (sources[term] + 0.5)) ** _CLUSTERING
            for term, weight in weights.items()
        }
        self.passages = postings.total
        held = {term: len(ids) for term, ids in self._holders.items()}
        self.shares = _shares(weights, held, self.passages)
        unknown = sum(share for term, share in self.shares.items() if not self._holders[term])
        self.unknown = unknown * min(self.passages / _WELL_READ, 1)

        self._session: dict[int, float] = {}
        sessions = [size for size in sizes.values() if size > 1]  # notes would drag the mean down
        usual = sum(sessions) / len(sessions) if sessions else 1
        shares = _shares(weights, sources, postings.sources)
        self._gains = [(self._holders[t], s * saturated(1, 1 / usual)) for t, s in shares.items()]
        for term, share in shares.items():
            for source, count in counts[term].items():
                gain = share * saturated(count, sizes[source] / usual)
                self._session[source] = self._session.get(source, 0) + gain

    def session(self, id: int) -> float:
        """BM25 of the passage's source, with passages in place of words."""
        if id >> SOURCE_SHIFT in self._sizes:
            return self._session.get(id >> SOURCE_SHIFT, 0)
        return sum(gain for holders, gain in self._gains if _any_between(holders, id, id))

    def best(self, holders: Mapping[str, Sequence[int]], count: int) -> list[int]:
        """The most promising of these passages, by their own words and their session's."""
        promise: dict[int, float] = {}
        for term, share in sorted(self.shares.items(), key=lambda pair: -pair[1]):
            keys = _spread(holders[term])
            again = {key: promise[key] + share for key in promise.keys() & keys}
            # Or it is too common to bring in any more.
            if len(promise) <= count or len(promise) + len(keys) <= _CONTENDERS:
                promise |= dict.fromkeys(keys, share)
            promise |= again
        long = [key for key in promise if key >> SOURCE_SHIFT in self._sizes] if self._sizes else []
        keys = list(promise)
        if len(keys) - len(long) > _SINGLES * count:
            ranked = sorted(keys, key=promise.__getitem__, reverse=True)
            singles = (key for key in ranked if key >> SOURCE_SHIFT not in self._sizes)
            keys = [*long, *islice(singles, _SINGLES * count)]
        scores = {
            id: promise[key] + 0.5 * self.session(id) - 0.2 * (lane_of(id) == ASIDE)
            for key, id in zip(keys, _spread(keys), strict=True)
        }
        return nlargest(count, scores, key=scores.__getitem__)

    def cover(self, first: int, last: int) -> float:
        """The share of the query that a run of passages holds between them."""
        return sum(s for t, s in self.shares.items() if _any_between(self._holders[t], first, last))


def _any_between(ordered: Sequence[int], first: int, last: int) -> bool:
    place = bisect_left(ordered, first)
    return place < len(ordered) and ordered[place] <= last


def _spread(ids: Iterable[int]) -> list[int]:
    """Ids as keys, and back. Those of notes all end in the same bits, and so collide in a dict."""
    return [id ^ (id >> SOURCE_SHIFT & 0xFFFFF) for id in ids]


def saturated(count: int, relative_length: float) -> float:
    """BM25's worth of so many occurrences, between 0 and 1."""
    return count / (count + 1.2 * (0.25 + 0.75 * relative_length))


def _shares(weights: dict[str, float], holders: Mapping[str, int], of: int) -> dict[str, float]:
    def rarity(count: int) -> float:
        return math.log(1 + (max(max(of, _FEWEST) - count, 0) + 0.5) / (count + 0.5))

    rarities = {term: weight * rarity(holders[term]) for term, weight in weights.items()}
    total = sum(rarities.values())
    return {term: value / total for term, value in rarities.items()}


class Gathered(Struct, frozen=True):
    passages: dict[int, Passage]
    sources: dict[int, Source]
    matches: Matches
    cosines: dict[int, float] | None  # None without a model


def gather(
    store: Reader, query: Query, where: Filter, vector_query: VectorQuery | None, limit: int
) -> Gathered:
    search = store.search
    # Rarity is taken over all time, or a period with one session would make its subject common.
    timeless = replace(where, since=None, until=None, types=None, section=None)
    postings = postings_of(store, query, timeless)
    matches = Matches(query.weights, postings)

    def by_words(within: Filter, count: int) -> list[int]:
        if replace(within, types=None) != timeless:
            return matches.best(postings_of(store, query, within).passages, count)
        found = search.of_types(postings, within.types) if within.types else postings
        return matches.best(found.passages, count)

    best = by_words(where, max(_BY_WORDS, 2 * limit))
    chosen, seeds = set(best), best[:_WITH_NEIGHBOURS]
    # A note has no session to lend it weight, and must not be crowded out by one that it corrects.
    noted = postings.passages
    if long := {number for number, size in postings.sizes.items() if size > _NOTE_PASSAGES}:
        noted = {t: [i for i in ids if i >> SOURCE_SHIFT not in long] for t, ids in noted.items()}
    if long or where != timeless:
        chosen.update(matches.best(noted, _NOTES))
    if then := in_period(query, where):
        gists = store.records(replace(then, types=("gist",)), _IN_PERIOD // 4)
        chosen.update(by_words(then, _IN_PERIOD), search.passages_of([g.id for g in gists]))

    if query.is_broad and "summary" in (where.types or ["summary"]):
        chosen.update(by_words(replace(where, types=("summary",)), _IN_PERIOD))
    if vector_query:
        nearest = vector_query.nearest(where, _BY_MEANING)
        chosen.update(nearest, vector_query.nearest(then, _IN_PERIOD // 2) if then else ())
        seeds += nearest[: _WITH_NEIGHBOURS // 3]
    found = search.passages(chosen | _around(seeds))
    sources = search.sources({id >> SOURCE_SHIFT for id in found})
    passages = {
        id: p for id, p in found.items() if p.passes(where) and id >> SOURCE_SHIFT in sources
    }
    openings = {first_id(id >> SOURCE_SHIFT, RECORD) for id in passages}
    cosines = vector_query.cosines(_around(passages) | openings) if vector_query else None
    return Gathered(passages, sources, matches, cosines)


def postings_of(store: Reader, query: Query, where: Filter) -> Postings:
    """Where each of the query's terms occurs, with whichever ending."""
    found = store.search.postings([*query.weights, *chain(*query.stems.values())], where)
    merged = {term: found.passages[term] for term in query.weights}
    for term, stems in query.stems.items():
        if others := [id for stem in stems for id in found.passages[stem]]:
            merged[term] = sorted({*merged[term], *others})
    return replace(found, passages=merged)


def in_period(query: Query, where: Filter) -> Filter | None:
    if query.period is None:
        return None
    since, until = from_timestamp(query.period.start), from_timestamp(query.period.end - 0.001)
    return replace(
        where, since=max(since, where.since or since), until=min(until, where.until or until)
    )


def _around(ids: Iterable[int]) -> set[int]:
    return {id + step for id in ids for step in (-1, 0, 1)}
