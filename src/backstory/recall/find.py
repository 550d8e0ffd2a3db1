"""Recall: rank passages for a query, or list records where it names no subject."""

import dataclasses
from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from backstory.core.ids import parse_address
from backstory.core.passages import SOURCE_SHIFT, Passage, turn_passages
from backstory.core.records import sections
from backstory.core.results import MemoryHit, RecallResult
from backstory.core.scope import Filter
from backstory.recall import hits, rank, story
from backstory.recall.features import describe
from backstory.recall.gather import gather, in_period
from backstory.recall.query import Query, parse_query
from backstory.store import Nearness, Store

_FIXES = 3  # of the failed commands among the hits, so many get their fix beside them


@dataclasses.dataclass(frozen=True, slots=True)
class Finder:
    """`nearness` embeds a query; it gives None where there is no model."""

    store: Store
    bank: str
    now: datetime
    nearness: Callable[[str], Nearness | None]

    def recall(
        self,
        text: str,
        where: Filter,
        *,
        limit: int,
        max_tokens: int | None = None,
        explain: bool = False,
    ) -> RecallResult:
        query = parse_query(text, self.now)
        is_search = bool(text.strip()) and not query.only_period
        nearness = self.nearness(query.text) if is_search and query.weights else None

        def find(where: Filter) -> list[MemoryHit]:
            if is_search:
                return self.search(query, where, nearness, limit=limit, explain=explain)
            return self._list(query, where, limit)

        found = find(where)
        best = found[0].score if found else 0
        others: tuple[str, ...] = ()
        if best < rank.RELEVANT and where.projects is not None:
            others = tuple(set(self.store.search.projects()) - set(where.projects))
        elsewhere = find(replace(where, projects=others)) if others else []
        better = [hit.project for hit in elsewhere if hit.score >= rank.RELEVANT]
        return RecallResult(
            hits=hits.within_budget(found, max_tokens),
            relevant=best >= rank.RELEVANT,
            other_projects=list(dict.fromkeys(better)),
        )

    def search(
        self,
        query: Query,
        where: Filter,
        nearness: Nearness | None,
        *,
        limit: int,
        explain: bool = False,
    ) -> list[MemoryHit]:
        if not query.weights:
            return []
        gathered = gather(self.store.search, query, where, nearness, limit)
        features = describe(query, gathered, self.now.timestamp())
        sources = self.store.search.sources({id >> SOURCE_SHIFT for id in features})
        scores = {
            id: rank.score(values)
            for id, values in features.items()
            if rank.is_hit(values, is_question=query.is_question) and id >> SOURCE_SHIFT in sources
        }
        ranked = (
            hits.Choice(query, gathered.passages[id], sources[id >> SOURCE_SHIFT], scores[id])
            for id in sorted(scores, key=lambda id: (-scores[id], id))
        )

        found: dict[str, MemoryHit] = {}
        fixes = _FIXES
        for choice in hits.choose(ranked, limit):
            best, source = choice.passages[0], choice.source
            hit = hits.passage_hit(self.bank, choice.passages, source, choice.score)
            if explain:
                hit = dataclasses.replace(hit, features=rank.explained(features[best.id]))
            found.setdefault(hit.id, hit)
            if fixes and (fix := self._fix(hit, best, where)):
                fixes -= 1
                beside = hits.passage_hit(self.bank, fix, source, choice.score)
                found.setdefault(beside.id, beside)
        return list(found.values())[:limit]

    def _fix(self, hit: MemoryHit, passage: Passage, where: Filter) -> list[Passage]:
        if passage.via != "failed" or passage.turn is None:
            return []
        turn = story.fix_of(self.store, parse_address(hit.id).base, passage.turn)
        if turn is None or (where.until and turn.at and turn.at > where.until):
            return []
        return turn_passages(turn)[:1]

    def _list(self, query: Query, where: Filter, limit: int) -> list[MemoryHit]:
        usual = None if where.section else ("gist",)
        where = replace(in_period(query, where) or where, types=where.types or usual)
        search = self.store.search
        edits = search.edits(where.file) if where.file else {}
        sources = search.sources(edits)
        first_edits = {source.id: edits[number] for number, source in sources.items()}
        found = []
        for record in search.records(where, limit):
            text = record.body
            if where.file and record.id in first_edits:
                text = story.reason_for_edit(
                    self.store, record.id, first_edits[record.id], where.file
                )
            elif where.section:
                text = sections(record.body)[where.section].text
            found.append(hits.record_hit(self.bank, record, text, where.section))
        # A period reads as a story, from its start.
        return sorted(found, key=lambda hit: hit.occurred_at) if query.period else found
