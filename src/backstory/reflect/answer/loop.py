"""The agentic answer: the model searches for itself, by native tool calls."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from backstory.core.errors import InvalidInput
from backstory.core.results import MemoryHit, ReflectResult
from backstory.core.strings import one_line, shorten, unframed
from backstory.core.time import parse_time
from backstory.llm import (
    Message,
    Model,
    ModelUnavailable,
    NoTools,
    Reply,
    Tool,
    ToolCall,
    ToolResult,
)
from backstory.reflect.answer import prompts
from backstory.reflect.answer.checking import Draft, checked
from backstory.reflect.answer.reading import ScopedReader

_HITS = 10
_CALLS = 5  # that are run of one reply
_RESULT_CHARS = 8000
_LEAST_CALL_ROOM = 1000
_TEXT = {"type": "string"}


def _object(required: list[str], **properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required}


TOOLS = [
    Tool(
        "recall",
        "Search all memories. since and until are dates, such as 2026-03-01.",
        _object(["query"], query=_TEXT, since=_TEXT, until=_TEXT),
    ),
    Tool(
        "search_observations",
        "Search only the explicit notes, and the observations distilled from many sessions.",
        _object(["query"], query=_TEXT),
    ),
    Tool(
        "expand",
        "Read a memory whole; for a turn, also what was said around it.",
        _object(["id"], id=_TEXT),
    ),
    Tool(
        "done",
        "Give the final answer.",
        _object(
            ["answer", "citations"],
            answer=_TEXT,
            answered={"type": "boolean"},
            citations={
                "type": "array",
                "items": _object(["memory_id", "quote"], memory_id=_TEXT, quote=_TEXT),
            },
        ),
    ),
]


class CannotLoop(Exception):
    """This model needs the single pass. The message goes on from the model's name."""


class _Search(Struct):
    query: str
    since: str | None = None
    until: str | None = None


class _Expand(Struct):
    id: str


def loop(reader: ScopedReader, question: str, model: Model, iterations: int) -> ReflectResult:
    if not model.has_tools:
        raise CannotLoop("has no native tools")
    asking = prompts.asking(question, reader.finder.now, model.room)
    room = model.room - _size([prompts.LOOP, asking, prompts.LAST_CALL, *TOOLS])
    if room < 2 * _LEAST_CALL_ROOM:
        raise CannotLoop("has too small a context for a loop")
    rounds: list[list[Message]] = []
    shown: list[MemoryHit] = []

    def converse(*closing: str) -> Reply:
        while sum(map(_size, rounds)) > room:
            del rounds[0]
        messages = [asking, *(message for round in rounds for message in round), *closing]
        try:
            return model.converse(prompts.LOOP, messages, TOOLS, "done" if closing else None)
        except NoTools:
            raise CannotLoop("has no native tools") from None

    for _ in range(iterations):
        reply = converse()
        if draft := _draft(reply):
            return checked(draft, shown, "agentic", reader.steps)
        if not reply.calls:
            if not rounds:
                raise CannotLoop("called no tool")
            break
        # Half of the room at most, so that the second hop still has the first in view.
        round, hits = _round(reader, reply, room // 2)
        rounds.append(round)
        shown += hits

    reader.steps.append("told to answer from what it has")
    reply = converse(prompts.LAST_CALL)
    draft = _draft(reply) or Draft(None if reply.calls else reply.text)
    if draft.answered is not False and not draft.answer:
        raise ModelUnavailable(f"{model.name} gave no answer when its searches were used up.")
    return checked(draft, shown, "agentic", reader.steps)


def _draft(reply: Reply) -> Draft | None:
    for call in reply.calls:
        if call.name == "done":
            try:
                return msgspec.convert(call.arguments, Draft, strict=False)
            except msgspec.ValidationError:
                continue  # `_run` tells the model what is wrong
    return None


def _round(reader: ScopedReader, reply: Reply, room: int) -> tuple[list[Message], list[MemoryHit]]:
    """The reply and its calls' results, as they go into the history; and what those show."""
    calls = reply.calls[: min(_CALLS, room // _LEAST_CALL_ROOM)]
    echoes = tuple(
        call if _size([call]) < room // (3 * len(calls)) else ToolCall(call.id, call.name, {})
        for call in calls
    )
    kept = Reply(shorten(reply.text, room // 10), echoes)
    each = min((room - _size([kept])) // len(calls), _RESULT_CHARS)
    round: list[Message] = [kept]
    shown: list[MemoryHit] = []
    for call, echo in zip(calls, echoes, strict=True):
        try:
            text, hits = prompts.framed(_run(reader, call), each)
            shown += hits
        except (InvalidInput, msgspec.ValidationError) as error:
            text = unframed(f"Error: {one_line(str(error), 250)}")
            reader.steps.append(f"{one_line(call.name, 40)}: {text}")
        round.append(ToolResult(echo, text or "No memory matches."))
    return round, shown


def _run(reader: ScopedReader, call: ToolCall) -> list[MemoryHit]:
    match call.name:
        case "recall" | "search_observations":
            search, now = msgspec.convert(call.arguments, _Search), reader.finder.now
            return reader.narrowed(
                parse_time(search.since, now=now) if search.since else None,
                parse_time(search.until, now=now, end=True) if search.until else None,
                None if call.name == "recall" else ("observation", "note"),
            ).recall(one_line(search.query, 2000), _HITS)
        case "expand":
            if hits := reader.expand(one_line(msgspec.convert(call.arguments, _Expand).id, 200)):
                return hits
            raise InvalidInput("No memory in scope has this id.")
        case "done":
            msgspec.convert(call.arguments, Draft, strict=False)
    raise InvalidInput(f"There is no such tool. Use {', '.join(tool.name for tool in TOOLS)}.")


def _size(parts: Iterable[Message | Tool | ToolCall]) -> int:
    texts = (part.text if isinstance(part, ToolResult) else part for part in parts)
    return sum(len(text if isinstance(text, str) else repr(text)) for text in texts)
