"""Recall: gather passages, rank them, and return one hit for each record or turn."""

import heapq

from msgspec.structs import replace

from backstory.core.passages import SOURCE_SHIFT, Passage, Source
from backstory.core.results import MemoryHit, RecallResult
from backstory.core.scope import Filter
from backstory.core.text import CHARS_PER_TOKEN, shorten
from backstory.core.time import from_timestamp
from backstory.recall.query import Query, parse_query
from backstory.recall.rank import rank
from backstory.store import Search


def recall(
    search: Search, bank: str, text: str, where: Filter, limit: int, max_tokens: int | None
) -> RecallResult:
    if not text.strip():
        return RecallResult(hits=_fit(_newest(search, bank, where, limit), max_tokens))
    query = parse_query(text)
    hits = _ranked(search, bank, query, where, limit)
    others = []
    if not hits and where.projects is not None:
        found = _ranked(search, bank, query, replace(where, projects=None), limit)
        others = list(dict.fromkeys(hit.project for hit in found))
    return RecallResult(hits=_fit(hits, max_tokens), other_projects=others)


def _ranked(search: Search, bank: str, query: Query, where: Filter, limit: int) -> list[MemoryHit]:
    scores = rank(search.postings(query.terms, where))
    best = heapq.nlargest(limit * 3, scores, key=scores.__getitem__)
    passages = search.passages(best)
    sources = search.sources({id >> SOURCE_SHIFT for id in passages})
    hits: dict[str, MemoryHit] = {}
    for id in best:
        hit = _hit(bank, passages[id], sources[id >> SOURCE_SHIFT], scores[id])
        hits.setdefault(hit.id, hit)
    return list(hits.values())[:limit]


def _hit(bank: str, passage: Passage, source: Source, score: float) -> MemoryHit:
    return MemoryHit(
        id=f"{source.id}:t{passage.turn}" if passage.turn else source.id,
        type=passage.type,
        text=passage.text,
        score=round(score, 3),
        bank_id=bank,
        session_id=source.session_id,
        project=source.project,
        occurred_at=from_timestamp(passage.at),
        metadata=source.metadata,
        title=source.title,
        section=passage.section,
        speaker=passage.speaker or passage.role,
        client=source.client,
        branch=source.branch,
    )


def _newest(search: Search, bank: str, where: Filter, limit: int) -> list[MemoryHit]:
    return [
        MemoryHit(
            id=record.id,
            type=record.type,
            text=record.body,
            score=1.0,
            bank_id=bank,
            session_id=record.session_id,
            project=record.project,
            occurred_at=record.occurred_at,
            metadata=record.metadata,
            title=record.title,
            client=record.client,
            branch=record.branch,
        )
        for record in search.records(replace(where, types=where.types or ("gist",)), limit)
    ]


def _fit(hits: list[MemoryHit], max_tokens: int | None) -> list[MemoryHit]:
    import dataclasses

    if max_tokens is None:
        return hits
    room = max_tokens * CHARS_PER_TOKEN
    kept: list[MemoryHit] = []
    for hit in hits:
        if len(hit.text) > room and kept:
            break
        kept.append(dataclasses.replace(hit, text=shorten(hit.text, room)))
        room -= len(hit.text)
    return kept
