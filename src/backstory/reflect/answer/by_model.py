"""A model's answer, in a single pass or by a loop of searches, held to what it was shown."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import ClassVar, TypeVar

from msgspec import structs

from backstory.core.errors import InvalidInput
from backstory.core.results import Citation, MemoryHit, ReflectResult
from backstory.core.settings import AgenticReflect
from backstory.core.strings import one_line, printable, shorten, unframed
from backstory.core.time import local, parse_time
from backstory.llm import grounding
from backstory.llm.grounding import Entry, Quote, Reply
from backstory.llm.model import Model, ModelUnavailable, NoTools, size
from backstory.reflect.answer.evidence import entries, gather
from backstory.reflect.answer.quotation import NO_ANSWER
from backstory.reflect.answer.reading import ScopedReader
from backstory.text.terms import terms

_RULES = """\
Answer the question from the user's memories, directly and briefly, in the question's language.
Support the answer with citations, each a short QUOTE. Put no ids in the answer itself.
Set answered to false if the memories give no ground for any answer."""
_FINER_RULES = """\
- Memories are in time order. Where they conflict the later one holds, unless the question is \
about the past, and what a person decided outranks what an assistant proposed.
- "Yesterday" or "last week" in a memory counts from that memory's date, and in the question from \
today. Give the date that you work out, as exactly as the memory allows.
- For a list or a count, read every session, name each item that you found, and count once what \
is mentioned twice.
- Draw the conclusions that a careful reader would, with common knowledge, and say "probably" \
where you infer. Invent no fact about the people or the work.
- Asked for advice, give it, fitted to what the memories show of the person's tastes and situation.
- If the memories answer a part, give that part and say what is missing. A memory about a \
similar thing is no ground."""
# Said only where such a memory is shown.
_OF_KINDS = {
    "mental_model": "An elected mental model is authoritative.",
    "note": "A note is the person's explicit word, and outranks what a session says.",
}
_REPLY = 'Reply as JSON: {"answer": "…", "answered": true, "citations": [QUOTE]}'
_MAY_SEARCH = """\
These memories came from a search for the question. If they name something that must be looked up \
in turn, or other words would find what is missing, still answer as well as you can, and add \
"search": up to three queries. You will be asked once more, with what they find."""
_LOOP = """\
Find memories with the tools: start with recall, and search again in other words for what is \
missing, or for further items of a list. Several calls may go in one reply. End by calling done."""
_UNSUPPORTED = "Unsupported: no citation for this answer could be verified in memory."

_HITS, _HOP_HITS, _TOOL_HITS = 250, 60, 100
_SEARCHES = 3
_SMALL = 8000  # bytes of context, which are better spent on memories than on rules
_QUESTION_CHARS = 4000
# Both passes together come to about 12,000 tokens.
_MEMORY_BYTES, _HOP_BYTES, _TOOL_BYTES = 27_000, 12_000, 7000
_HIT_BYTES = 2500  # worse hits are left out before a better one is cut shorter than this


@dataclass(frozen=True)
class Answer:
    # A server that enforces the schema lets a weak model skip whatever is not required.
    __pydantic_config__: ClassVar = {"json_schema_extra": {"required": ["answer", "citations"]}}

    answer: str = ""
    answered: bool = True
    citations: list[Quote] = field(default_factory=list)


@dataclass(frozen=True)
class FirstAnswer(Answer):
    search: list[str] = field(default_factory=list)


A = TypeVar("A", bound=Answer)


def model_answer(
    reader: ScopedReader, question: str, model: Model, agentic: AgenticReflect
) -> ReflectResult:
    """Raises ModelUnavailable."""
    shortened = unframed(shorten(question.strip(), min(model.room // 5, _QUESTION_CHARS)))
    task = f"Today is {local(reader.finder.now):%A, %Y-%m-%d}.\nQuestion: {shortened}"
    if not agentic.enabled:
        return _single_pass(reader, question, task, model)
    try:
        return _loop(reader, task, model, agentic.max_iterations)
    except NoTools as error:
        why = f"{error}, so it answered in a single pass."
        reader.steps.append(why)
        return replace(_single_pass(reader, question, task, model), why=why)


def _single_pass(reader: ScopedReader, question: str, task: str, model: Model) -> ReflectResult:
    room = grounding.room_for_entries(model, _rules(model, _OF_KINDS, _MAY_SEARCH) + _REPLY, task)
    hits = gather(reader, _search(reader, question, _HITS), min(room, _MEMORY_BYTES))
    if not hits:
        raise ModelUnavailable("No memory matches, so the model was not asked.")
    reply = _ask(reader, model, hits, task, FirstAnswer)
    queries = [one_line(query, 300) for query in reply.value.search if query.strip()][:_SEARCHES]
    seen = {entry.id for entry in reply.shown}
    # Each query's best hit before any query's next.
    ranked = zip_longest(*(_search(reader, query, _HOP_HITS) for query in queries))
    further = {hit.id: hit for each in ranked for hit in each if hit}
    if further.keys() <= seen:
        return _result(reply, hits, "model", reader.steps)

    # It reads again what it cited, beside what is new.
    cited = {q.entry.id for q in map(reply.verify, reply.value.citations) if q}
    kept = [hit for hit in hits if hit.id in cited] or hits[:3]
    left = min(room, _HOP_BYTES) - sum(size(hit.text) for hit in kept)
    more = gather(reader, list(further.values()), max(left, _HIT_BYTES))
    again = list({hit.id: hit for hit in [*kept, *more, *kept]}.values())
    try:
        return _result(_ask(reader, model, again, task, Answer), again, "model", reader.steps)
    except ModelUnavailable as error:
        why = f"This is the answer from before a second search. {error}"
        return replace(_result(reply, hits, "model", reader.steps), why=why)


def _rules(model: Model, kinds: Collection[str], *further: str) -> str:
    of_kinds = [rule for kind, rule in _OF_KINDS.items() if kind in kinds]
    finer = [_FINER_RULES, *further] if model.room > _SMALL else ["The later memory holds."]
    return "\n".join([_RULES, *finer, *of_kinds])


def _search(reader: ScopedReader, query: str, limit: int) -> list[MemoryHit]:
    return reader.at_first_hand(reader.recall(query, limit), set(terms(query)))


def _ask(
    reader: ScopedReader, model: Model, hits: list[MemoryHit], task: str, shape: type[A]
) -> Reply[A]:
    may_search = [_MAY_SEARCH] * (shape is FirstAnswer)
    rules = f"{_rules(model, {hit.type for hit in hits}, *may_search)}\n{_REPLY}"
    shown = entries(hits, local(reader.finder.now).date())
    reply = grounding.ask(model, rules, shown, shape, task, least=_HIT_BYTES)
    reader.steps.append(f"shown to {model.name}: {', '.join(e.id for e in reply.shown if e.id)}")
    return reply


def _loop(reader: ScopedReader, task: str, model: Model, iterations: int) -> ReflectResult:
    found: list[MemoryHit] = []

    def show(hits: list[MemoryHit]) -> list[Entry]:
        found.extend(hits)
        return entries(hits, local(reader.finder.now).date())

    def search(within: ScopedReader, query: str) -> list[Entry]:
        hits = _search(within, one_line(query, 2000), _TOOL_HITS)
        # While the earlier results are still in view, a search gives only what they lack.
        in_view = sum(size(hit.text) for hit in found) < model.room // 4 and model.room > _SMALL
        seen = {(hit.id, hit.text) for hit in found if in_view}
        chosen = gather(within, hits, _TOOL_BYTES, seen)
        return show(chosen or gather(within, hits[:1], _TOOL_BYTES))

    # The model reads these functions' names, parameters and docstrings.
    def recall(query: str, since: str = "", until: str = "") -> list[Entry]:
        """Search all memories. since and until bound the day it was said, as in 2026-03-01."""
        now = reader.finder.now
        start = parse_time(since, now=now) if since else None
        end = parse_time(until, now=now, end=True) if until else None
        return search(reader.narrowed(start, end, None), query)

    def search_observations(query: str) -> list[Entry]:
        """Search only the explicit notes, and the observations distilled from many sessions."""
        return search(reader.narrowed(None, None, ("observation", "note")), query)

    def expand(id: str) -> list[Entry]:
        """Read a memory whole; for a turn, also what was said around it."""
        if hits := reader.expand(one_line(id, 200)):
            return show(reader.with_closed_threads(hits))
        raise InvalidInput("No memory in scope has this id.")

    tools: list[Callable[..., list[Entry]]] = [recall, search_observations, expand]
    store, where = reader.finder.store, reader.where
    kinds = [k for k in _OF_KINDS if store.records(structs.replace(where, types=(k,)), 1)]
    reply = grounding.ask_with_tools(
        model,
        f"{_rules(model, kinds)}\n{_LOOP}",
        tools,
        Answer,
        task,
        iterations=iterations,
        least=_HIT_BYTES,
    )
    return _result(reply, found, "agentic", reader.steps)


def _result(
    reply: Reply[A], hits: list[MemoryHit], made_by: str, steps: list[str]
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
