"""The answer that needs no model: the best few sentences, quoted, or an abstention."""

from collections.abc import Sequence

from msgspec.structs import replace

from backstory.core.results import Citation, MemoryHit, ReflectResult
from backstory.core.strings import count, one_line, unframed
from backstory.recall.query import parse_query
from backstory.recall.rank import RELEVANT
from backstory.reflect.answer.excerpts import Excerpt, excerpts
from backstory.reflect.answer.question import holds_answer, study
from backstory.reflect.answer.reading import ScopedReader

_HITS = 10
_SESSIONS = 500
_TITLES = 30

NO_ANSWER = "Memory holds no answer to this."
_SURE = "Quotations from memory:"
_UNSURE = "Quotations from memory. They match loosely, and may not hold the answer:"


def quoted_answer(reader: ScopedReader, text: str) -> ReflectResult:
    query = parse_query(text, reader.finder.now)
    if query.only_period:
        return _titles(reader.recall(text, _SESSIONS))
    if not (hits := reader.recall(text, _HITS)):
        return _result("", [])
    if hits[0].elected:
        return _curated(hits[0])
    timeless = replace(reader.where, since=None, until=None)
    question = study(query, reader.finder.store.search.postings(list(query.weights), timeless))
    if not (hits := reader.at_first_hand(hits, question.subject)):
        return _result("", [])
    reader.steps.append(
        f"best score {hits[0].score:.2f}; unknown words: {sorted(question.unknown)}"
    )
    chosen = excerpts(question, reader.with_replies(hits)) if holds_answer(question, hits) else []
    return _result(_SURE if hits[0].score >= RELEVANT else _UNSURE, chosen)


def _curated(model: MemoryHit) -> ReflectResult:
    lines = [line for line in model.text.split("\n") if line.strip() and line[0] != "#"]
    lead = f'From the mental model "{model.title}" [{model.id}]:'
    return ReflectResult(
        answer="\n".join([lead, *lines]),
        answered=True,
        sources=[model],
        citations=[Citation(memory_id=model.id, quote=line) for line in lines[:1]],
        supported=True,
        made_by="quotation",
    )


def _titles(hits: list[MemoryHit]) -> ReflectResult:
    latest = hits[-_TITLES:]
    which = f"the last {len(latest)} of " * (len(latest) < len(hits)) + count(len(hits), "session")
    titles = [Excerpt(hit, one_line(hit.title or hit.text, 200), hit.project) for hit in latest]
    return _result(f"Quotations from memory, the titles of {which} in that period:", titles)


def _result(head: str, chosen: Sequence[Excerpt]) -> ReflectResult:
    lines = [
        f'- {e.hit.occurred_at:%Y-%m-%d}, {one_line(e.who, 60)}: "{e.text}" [{e.hit.id}]'
        for e in chosen
    ]
    return ReflectResult(
        answer=unframed("\n".join([head, *lines])) if chosen else NO_ANSWER,
        answered=bool(chosen),
        sources=[excerpt.hit for excerpt in chosen],
        citations=[Citation(memory_id=excerpt.hit.id, quote=excerpt.text) for excerpt in chosen],
        supported=bool(chosen),
        made_by="quotation",
    )
