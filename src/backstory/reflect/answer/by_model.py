"""A model's answer, in a single pass or by a loop of searches, held to what it was shown."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar

from backstory.core.errors import InvalidInput
from backstory.core.results import Citation, MemoryHit, ReflectResult
from backstory.core.settings import AgenticReflect
from backstory.core.strings import one_line, printable, shorten, unframed
from backstory.core.time import parse_time
from backstory.llm import Model, ModelUnavailable, NoTools, grounding
from backstory.llm.grounding import Entry, Quote, Reply
from backstory.reflect.answer.quotation import NO_ANSWER
from backstory.reflect.answer.reading import ScopedReader

_RULES = """\
Answer the question from the user's memories alone, briefly, as a final answer.
An elected mental model is authoritative. Otherwise, where memories \
conflict, prefer a note (explicit) to a gist or a turn, and then the later one. \
"Yesterday" in a memory counts from that memory's date.
Support the answer with citations, each a QUOTE. Put no ids in the answer itself.
If the memories do not hold the answer, say so and set answered to false. Never guess."""
_SINGLE = f"""{_RULES}
Reply as JSON: {{"answer": "…", "answered": true, "citations": [QUOTE]}}"""
_LOOP = f"""{_RULES}
Find memories with the tools, search again with what you learn, and finish by calling done."""
_UNSUPPORTED = "Unsupported: no citation for this answer could be verified in memory."

_HITS, _TOOL_HITS = 30, 10
_QUESTION_CHARS = 4000
_MEMORY_BYTES = 24_000  # more would cost tokens, and seldom holds the answer
_HIT_BYTES = 2500  # worse hits are left out before a better one is cut shorter than this


@dataclass(frozen=True)
class Answer:
    # A server that enforces the schema lets a weak model skip whatever is not required.
    __pydantic_config__: ClassVar = {"json_schema_extra": {"required": ["answer", "citations"]}}

    answer: str = ""
    answered: bool = True
    citations: list[Quote] = field(default_factory=list)


def model_answer(
    reader: ScopedReader, question: str, model: Model, agentic: AgenticReflect
) -> ReflectResult:
    """Raises ModelUnavailable."""
    shortened = unframed(shorten(question.strip(), min(model.room // 5, _QUESTION_CHARS)))
    task = f"Today is {reader.finder.now:%A, %Y-%m-%d}.\nQuestion: {shortened}"
    if not agentic.enabled:
        return _single_pass(reader, question, task, model)
    try:
        return _loop(reader, task, model, agentic.max_iterations)
    except NoTools as error:
        why = f"{error}, so it answered in a single pass."
        reader.steps.append(why)
        return replace(_single_pass(reader, question, task, model), why=why)


def _single_pass(reader: ScopedReader, question: str, task: str, model: Model) -> ReflectResult:
    hits = reader.with_replies(reader.recall(question, _HITS))
    if not hits:
        raise ModelUnavailable("No memory matches, so the model was not asked.")
    entries = list(map(_entry, hits))
    reply = grounding.ask(
        model, _SINGLE, entries, Answer, task, most=_MEMORY_BYTES, least=_HIT_BYTES
    )
    reader.steps.append(f"shown to {model.name}: {', '.join(entry.id for entry in reply.shown)}")
    return _result(reply, hits, "model", reader.steps)


def _loop(reader: ScopedReader, task: str, model: Model, iterations: int) -> ReflectResult:
    found: list[MemoryHit] = []

    def entries(hits: list[MemoryHit]) -> list[Entry]:
        found.extend(hits)
        return list(map(_entry, hits))

    # The model reads these functions' names, parameters and docstrings.
    def recall(query: str, since: str = "", until: str = "") -> list[Entry]:
        """Search all memories. since and until are dates, such as 2026-03-01."""
        now = reader.finder.now
        start = parse_time(since, now=now) if since else None
        end = parse_time(until, now=now, end=True) if until else None
        return entries(reader.narrowed(start, end, None).recall(one_line(query, 2000), _TOOL_HITS))

    def search_observations(query: str) -> list[Entry]:
        """Search only the explicit notes, and the observations distilled from many sessions."""
        narrowed = reader.narrowed(None, None, ("observation", "note"))
        return entries(narrowed.recall(one_line(query, 2000), _TOOL_HITS))

    def expand(id: str) -> list[Entry]:
        """Read a memory whole; for a turn, also what was said around it."""
        if hits := reader.expand(one_line(id, 200)):
            return entries(hits)
        raise InvalidInput("No memory in scope has this id.")

    tools: list[Callable[..., list[Entry]]] = [recall, search_observations, expand]
    reply = grounding.ask_with_tools(
        model, _LOOP, tools, Answer, task, iterations=iterations, least=_HIT_BYTES
    )
    return _result(reply, found, "agentic", reader.steps)


def _entry(hit: MemoryHit) -> Entry:
    facts = {
        "date": f"{hit.occurred_at:%Y-%m-%d %a %H:%M}",
        "kind": "elected mental model" if hit.elected else hit.type,
        "remarks": " ".join(hit.remarks),
        "speaker": hit.speaker,
        "project": hit.project,
        "title": hit.title if hit.type == "gist" else None,
    }
    label = " ".join(
        f"{name}={json.dumps(one_line(value, 100), ensure_ascii=False)}"
        for name, value in facts.items()
        if value
    )
    return Entry(hit.id, label, hit.text)


def _result(
    reply: Reply[Answer], hits: list[MemoryHit], made_by: str, steps: list[str]
) -> ReflectResult:
    citations: dict[Citation, None] = {}
    sources: dict[str, MemoryHit] = {}
    for quote in reply.value.citations:
        found = reply.verify(quote)
        id = found.entry.id if found else one_line(quote.id, 60)
        steps.append(f"citation of {id}: {'verified' if found else 'dropped'}")
        if found:
            citations[Citation(memory_id=id, quote=found.text)] = None
            source = sources.get(id) or next(hit for hit in hits if hit.id == id)
            if not grounding.stands_in(found.text, source.text):  # another search's part of it
                source = replace(source, text=f"{source.text}\n…\n{found.entry.text}")
            sources[id] = source

    named = {hit.id for hit in hits} | {quote.id for quote in reply.value.citations}
    text, answered = printable(reply.value.answer), reply.value.answered
    text = grounding.keep_ids(text, lambda id: id in sources, named=named, mark="(unverified)")
    if answered and not text:
        raise ModelUnavailable("The model's answer was empty.")
    return ReflectResult(
        answer=f"{text}\n\n{_UNSUPPORTED}" if answered and not citations else text or NO_ANSWER,
        answered=answered,
        sources=list(sources.values()),
        citations=list(citations),
        supported=bool(citations),
        made_by=made_by,
    )
