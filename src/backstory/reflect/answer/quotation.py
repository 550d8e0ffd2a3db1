"""The answer that needs no model: the best few sentences, quoted, or an abstention."""

import dataclasses
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from backstory.core.results import Citation, MemoryHit, ReflectResult
from backstory.core.strings import count, one_line, unframed
from backstory.core.time import local
from backstory.recall.query import parse_query
from backstory.recall.rank import RELEVANT
from backstory.recall.superseded import CLOSED
from backstory.reflect.answer.excerpts import Excerpt, excerpts, precedence
from backstory.reflect.answer.question import Question, holds_answer, study
from backstory.reflect.answer.reading import ScopedReader
from backstory.text.topics import overlap

_HITS = 10
_SESSIONS = 500
_TITLES = 30
_OF_THREAD = 0.5  # the overlap with a thread from which an excerpt states it

NO_ANSWER = "Memory holds no answer to this."
_SURE = "Quotations from memory:"
_UNSURE = "Quotations from memory. They match loosely, and may not hold the answer:"
_TEAM = "Quotations from what the team shared in the repository. They may not hold the answer:"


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
    if not holds_answer(question, hits):
        return _result("", [])
    chosen = excerpts(question, reader.with_closed_threads(reader.with_replies(hits)))
    statuses = _statuses(question, chosen)
    chosen.sort(key=lambda excerpt: statuses.get(excerpt.hit.id) != "current")
    return _result(_SURE if hits[0].score >= RELEVANT else _UNSURE, chosen, statuses)


def with_team(found: ReflectResult, team: Sequence[MemoryHit]) -> ReflectResult:
    """The team's files are in no store, so they are quoted where the store held no answer."""
    if not team:
        return found
    quoted = _result(_TEAM, [Excerpt(hit, one_line(hit.text, 500), "the team") for hit in team])
    return dataclasses.replace(quoted, why=found.why, trace=found.trace)


def _statuses(question: Question, chosen: Sequence[Excerpt]) -> dict[str, str]:
    """By id, whether each still holds, where there is something to say of that."""
    statuses = {}
    for excerpt in chosen:
        hit = excerpt.hit
        closed = [remark.removeprefix(CLOSED) for remark in hit.remarks if CLOSED in remark]
        rivals = [other for other in chosen if excerpt.is_rival(other, question)]
        if any(overlap(thread, excerpt.text) > _OF_THREAD for thread in closed):
            statuses[hit.id] = "closed since"
        elif rivals:
            holder = max([excerpt, *rivals], key=precedence)
            is_later = holder.hit.occurred_at >= hit.occurred_at
            lost = "earlier" if is_later else "a note says otherwise"
            statuses[hit.id] = "current" if holder is excerpt else lost
    return statuses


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


def _line(excerpt: Excerpt, status: str | None) -> str:
    hit, text = excerpt.hit, excerpt.with_header
    head = f"- {local(hit.occurred_at):%Y-%m-%d}, {one_line(excerpt.who, 60)}"
    head += f" ({status})" if status else ""
    if "\n" not in text:
        return f'{head}: "{text}" [{hit.id}]'
    return "\n  > ".join([f"{head} [{hit.id}]:", *text.splitlines()])


def _result(
    head: str, chosen: Sequence[Excerpt], statuses: Mapping[str, str] | None = None
) -> ReflectResult:
    lines = [_line(excerpt, (statuses or {}).get(excerpt.hit.id)) for excerpt in chosen]
    return ReflectResult(
        answer=unframed("\n".join([head, *lines])) if chosen else NO_ANSWER,
        answered=bool(chosen),
        sources=[excerpt.hit for excerpt in chosen],
        citations=[Citation(memory_id=excerpt.hit.id, quote=excerpt.text) for excerpt in chosen],
        supported=bool(chosen),
        made_by="quotation",
    )
