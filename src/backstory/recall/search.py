"""Recall: rank passages for a query, or list records where it names no subject."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from heapq import merge
from typing import Self

from msgspec.structs import replace

from backstory.core.filters import EVERY, HITS, Filter
from backstory.core.ids import Address
from backstory.core.passages import SOURCE_SHIFT, Passage, Source
from backstory.core.recall_results import MemoryHit, RecallResult
from backstory.core.records import CURATED_TYPES, Record, sections
from backstory.home.bank import Bank
from backstory.recall import changes, hits, rank
from backstory.recall.features import describe
from backstory.recall.gather import gather, in_period
from backstory.recall.mental_models import elect, outdated_by
from backstory.recall.query import Query, parse_query
from backstory.recall.superseded import as_it_stands, remarks
from backstory.store import Current, Reader, Store, VectorQuery
from backstory.text.passages import turn_passages

_PERIOD_GISTS = 300
_COMPARED = 40  # the best passages, among which a change is looked for
_FIXES = 3  # of the failed commands among the hits, so many get their fix beside them


@dataclasses.dataclass(frozen=True, slots=True)
class Finder:
    """`vector_query` embeds a query; it gives None where there is no model.

    Unless `history` is set, `store` must be the current view of one.
    """

    store: Reader
    bank: str
    now: datetime
    vector_query: Callable[[str], VectorQuery | None]
    history: bool = False  # whether what is superseded is found too
    looks_elsewhere: bool = True  # to name the projects that have what the scope lacks

    @classmethod
    def of(cls, bank: Bank, store: Store, now: datetime, *, history: bool = False) -> Self:
        view = store if history else Current(store)
        return cls(view, bank.name, now, partial(bank.vector_query, store), history)

    def recall(
        self,
        text: str,
        where: Filter,
        *,
        limit: int | None,
        max_tokens: int | None = None,
        explain: bool = False,
    ) -> RecallResult:
        query = parse_query(text, self.now)
        limit = limit or (_PERIOD_GISTS if query.only_period else HITS)
        if query.is_broad and not query.has_subject and not query.period and not where.types:
            overview = replace(where, types=("summary",))
            if summaries := self._list(query, overview, limit):
                return RecallResult(hits=hits.within_budget(summaries, max_tokens), relevant=True)
        is_search = bool(text.strip()) and not query.only_period
        vector_query = self.vector_query(query.text) if is_search and query.weights else None

        def find(where: Filter) -> list[MemoryHit]:
            if is_search:
                return self.search(query, where, vector_query, limit=limit, explain=explain)
            return self._list(query, where, limit)

        found = find(where)
        if is_search:
            found = elect(self.store, self.bank, query, where, found, self.outdated_by)
            found = found[:limit]
        is_cut = query.only_period and len(found) == limit
        best = found[0].score if found else 0
        others: tuple[str, ...] = ()
        if best < rank.RELEVANT and where.projects is not None and self.looks_elsewhere:
            others = tuple(set(self.store.search.projects()) - set(where.projects))
        elsewhere = find(replace(where, projects=others)) if others else []
        better = [hit.project for hit in elsewhere if hit.score >= rank.RELEVANT]
        return RecallResult(
            hits=hits.within_budget(found, max_tokens),
            omitted=len(self._list(query, where, EVERY)) - limit if is_cut else 0,
            relevant=best >= rank.RELEVANT,
            other_projects=list(dict.fromkeys(better)),
        )

    def search(
        self,
        query: Query,
        where: Filter,
        vector_query: VectorQuery | None,
        *,
        limit: int,
        explain: bool = False,
    ) -> list[MemoryHit]:
        if not query.weights:
            return []
        gathered = gather(self.store, query, where, vector_query, limit)
        statuses = self.store.statuses()
        features = describe(query, gathered, statuses, self.now.timestamp())
        features = {
            id: f for id, f in features.items() if rank.is_hit(f, is_question=query.is_question)
        }
        times = {id: passage.at for id, passage in gathered.passages.items()}
        scores = rank.ordered(features, times if query.tense == "present" else None)
        covered: set[str] = set()

        def choices(ids: Iterable[int]) -> Iterator[hits.Choice]:
            for id in ids:
                passage, source = gathered.passages[id], gathered.sources[id >> SOURCE_SHIFT]
                for each in self._as_it_stands(query, where, passage, source, covered):
                    yield hits.Choice(query, *each, scores[id])

        curated = [id for id in scores if gathered.passages[id].type in CURATED_TYPES]
        compared = dict.fromkeys([*list(scores)[:_COMPARED], *curated[:_COMPARED]])
        first = list(choices(compared))
        if not self.history:
            first = changes.settle(query, first, gathered.matches.shares, gathered.cosines or {})
        rest = choices(id for id in scores if id not in compared)
        ranked = merge(first, rest, key=lambda choice: -choice.score)

        found: dict[str, MemoryHit] = {}
        fixes = _FIXES
        for choice in hits.choose(ranked, limit):
            best, source = choice.passages[0], choice.source
            hit = hits.passage_hit(self.bank, choice.passages, source, choice.score)
            said = remarks(statuses, hit.id, hit.type, hit.text, source) + choice.remarks
            if best.via == "rewound":
                said.append("The person rewound the session to before this turn.")
            title = hit.title and statuses.title(source.id, hit.title)
            hit = dataclasses.replace(hit, title=title, remarks=said)
            if explain:
                hit = dataclasses.replace(hit, features=rank.explained(features[best.id]))
            found.setdefault(hit.id, hit)
            if fixes and (fix := self._fix(hit, best, where)):
                fixes -= 1
                beside = hits.passage_hit(self.bank, fix, source, choice.score)
                said = remarks(statuses, beside.id, beside.type, beside.text, source)
                found.setdefault(beside.id, dataclasses.replace(beside, remarks=said))
        return list(found.values())[:limit]

    def outdated_by(self, model: Record) -> str | None:
        def search(text: str, where: Filter) -> list[MemoryHit]:
            return self.search(parse_query(text, self.now), where, None, limit=5)

        return outdated_by(self.store, model, search)

    def _as_it_stands(
        self, query: Query, where: Filter, passage: Passage, source: Source, covered: set[str]
    ) -> Iterator[tuple[Passage, Source]]:
        """`covered` gathers the gists for which a summary already stands."""
        if passage.type == "gist" and source.id in covered:
            return
        if (
            passage.type == "summary"
            and query.is_broad
            and (summary := self.store.record(source.id))
        ):
            covered.update(summary.sources)
        if self.history:
            yield passage, source
        else:
            yield from as_it_stands(self.store, query, where, passage, source)

    def _fix(self, hit: MemoryHit, passage: Passage, where: Filter) -> list[Passage]:
        if passage.via != "failed" or passage.turn is None:
            return []
        from backstory.recall.story import fix_of  # slow to import

        turn = fix_of(self.store, Address.parse(hit.id).base, passage.turn)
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
        for record in self.store.records(where, limit):
            text = record.body
            if where.file and record.id in first_edits:
                from backstory.recall.story import reason_for_edit

                text = reason_for_edit(self.store, record.id, first_edits[record.id], where.file)
            elif where.section:
                part = sections(record.body).get(where.section)
                if not (text := part.text if part else ""):  # all of it is closed or superseded
                    continue
            found.append(hits.record_hit(self.bank, record, text, where.section))
        # A period reads as a story, from its start.
        return sorted(found, key=lambda hit: hit.occurred_at) if query.period else found
