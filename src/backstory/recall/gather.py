"""Gather the passages that are worth ranking: by words, by meaning, by period, and beside those."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from backstory.core.passages import RECORD, SOURCE_SHIFT, Passage, Source, first_id
from backstory.core.scope import Filter
from backstory.core.time import from_timestamp
from backstory.recall.matches import Matches
from backstory.recall.query import Query
from backstory.store import Nearness, Search

_BY_WORDS = 120
_BY_MEANING = 80
_IN_PERIOD = 40
_WITH_NEIGHBOURS = 15


class Gathered(Struct, frozen=True):
    passages: dict[int, Passage]
    sources: dict[int, Source]
    matches: Matches
    cosines: dict[int, float] | None  # None without a model


def gather(
    search: Search, query: Query, where: Filter, nearness: Nearness | None, limit: int
) -> Gathered:
    terms = list(query.weights)
    # Rarity is taken over all time, or a period with one session would make its subject common.
    timeless = replace(where, since=None, until=None, types=None, section=None)
    postings = search.postings(terms, timeless)
    matches = Matches(query.weights, postings)

    def by_words(within: Filter, count: int) -> list[int]:
        found = postings if within == timeless else search.postings(terms, within)
        return matches.best(found.passages, count)

    best = by_words(where, max(_BY_WORDS, 2 * limit))
    chosen, seeds = set(best), best[:_WITH_NEIGHBOURS]
    if then := in_period(query, where):
        gists = search.records(replace(then, types=("gist",)), _IN_PERIOD // 4)
        chosen.update(by_words(then, _IN_PERIOD), search.passages_of([g.id for g in gists]))

    if query.is_broad and "summary" in (where.types or ["summary"]):
        chosen.update(by_words(replace(where, types=("summary",)), _IN_PERIOD))
    if nearness:
        nearest = nearness.nearest(where, _BY_MEANING)
        chosen.update(nearest, nearness.nearest(then, _IN_PERIOD // 2) if then else ())
        seeds += nearest[: _WITH_NEIGHBOURS // 3]
    found = search.passages(chosen | _around(seeds))
    sources = search.sources({id >> SOURCE_SHIFT for id in found})
    passages = {
        id: p for id, p in found.items() if p.passes(where) and id >> SOURCE_SHIFT in sources
    }
    openings = {first_id(id >> SOURCE_SHIFT, RECORD) for id in passages}
    cosines = nearness.cosines(_around(passages) | openings) if nearness else None
    return Gathered(passages, sources, matches, cosines)


def in_period(query: Query, where: Filter) -> Filter | None:
    if query.period is None:
        return None
    since, until = from_timestamp(query.period.start), from_timestamp(query.period.end - 0.001)
    return replace(
        where, since=max(since, where.since or since), until=min(until, where.until or until)
    )


def _around(ids: Iterable[int]) -> set[int]:
    return {id + step for id in ids for step in (-1, 0, 1)}
