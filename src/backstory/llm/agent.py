"""Run pydantic-ai's agent: for one structured reply, or for a loop of tool calls."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pydantic_ai
from pydantic import ValidationError
from pydantic_ai import (
    Agent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    ModelRetry,
    NativeOutput,
    PromptedOutput,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
    ToolDefinition,
    ToolOutput,
    UsageLimits,
    UserPromptPart,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import AgentRunError

from backstory.core.errors import InvalidInput
from backstory.core.strings import encodable, one_line, shorten, unframed
from backstory.llm.model import BadReply, Failure, Model, ModelUnavailable, NoTools, T, size
from backstory.llm.requests import connected, messages_size
from backstory.llm.usage import Usage
from backstory.privacy.redact import redact

# It would print to the user's terminal, and ask its makers' server for newer releases.
pydantic_ai.BANNER_ENABLED = False

_SCHEMA = "Reply with JSON alone, which fits this JSON Schema:\n{schema}"
_LAST_CALL = "No more searching. Call done now, and answer from what you have seen."
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)
_DECODER = json.JSONDecoder(
    strict=False,  # models leave line breaks in strings
    object_hook=lambda value: {key: item for key, item in value.items() if item is not None},
)
_CALLS = 5  # that are run of one reply
_TOOLS_BYTES = 1500  # about what the tools' descriptions take
_RESULT_BYTES, _LEAST_RESULT_BYTES = 8000, 1000


def structured(model: Model, instructions: str, prompt: str, shape: type[T]) -> T:
    # Anthropic's models and the clients keep to a schema that is only in the prompt.
    output: NativeOutput[T] | PromptedOutput[T] = PromptedOutput(shape, template=_SCHEMA)
    if model.provider in ("openai", "ollama"):
        output = NativeOutput(shape, name="reply", strict=False, template=_SCHEMA)
    agent = Agent(
        output_type=output,
        instructions=encodable(instructions),
        retries=1,
        capabilities=[_Repair(model)],
    )
    return _run(agent, model, prompt, requests=2)


def with_tools(
    model: Model,
    instructions: str,
    prompt: str,
    shape: type[T],
    tools: Sequence[Callable[..., Any]],
    show: Callable[[Any, int], str],
    iterations: int,
) -> T:
    """`show` makes text of what a tool returns, in so many bytes. Raises NoTools."""
    if model.provider == "client" or "tools" in model.refused:
        raise NoTools(f"{model.name} has no native tools")
    room = model.room - size(instructions + prompt + _LAST_CALL) - _TOOLS_BYTES
    if room < 2 * _LEAST_RESULT_BYTES:
        raise NoTools(f"{model.name} has too small a context for a loop")
    loop = _Loop(model, room, iterations)
    agent = Agent(
        output_type=ToolOutput(shape, name="done", description="Give the answer.", strict=False),
        instructions=instructions,
        tools=[_tool(tool, lambda found: show(found, loop.result_room)) for tool in tools],
        retries=iterations + 1,  # a bad call costs a request, and only those are limited
        end_strategy="early",
        capabilities=[loop],
    )
    return _run(agent, model, prompt, requests=iterations + 1)


def _usage(model: Model) -> Usage:
    return Usage(model.home, model.daily_tokens, model.bank, model.total_daily_tokens)


def _run(agent: Agent[Any, T], model: Model, prompt: str, requests: int) -> T:
    usage = _usage(model)
    agent.instrument = False  # or a host application's tracing would receive the memories

    async def run() -> T:
        async with connected(model, usage) as counted:
            result = await agent.run(
                encodable(prompt),
                model=counted,
                # Or the model is told to obey <system> tags, which remembered text may hold.
                model_settings={"framing_announcement": "never"},
                usage_limits=UsageLimits(request_limit=requests),
            )
            return result.output

    try:
        # An event loop for each call, which suits any thread and leaves nothing open.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(run())
    except AgentRunError as error:
        failure = Failure("reply", "gave no answer in the calls that it had", error.message)
    except Failure as error:
        failure = error
    usage.fail(f"{model.name} {failure.reason}")
    detail = one_line(redact(failure.detail), 300).rstrip(".")
    message = f"{model.name} {failure.reason}{f' ({detail})' if detail else ''}."
    raise (BadReply if failure.kind == "reply" else ModelUnavailable)(message)


@dataclass
class _Repair(AbstractCapability[Any]):
    """Take the JSON from wherever a weak model puts it, and keep a repair short enough to fit."""

    model: Model
    was_cut: bool = False

    async def after_model_request(
        self, ctx: RunContext[Any], *, response: ModelResponse, **_: Any
    ) -> ModelResponse:
        self.was_cut = response.finish_reason == "length"
        texts = [_THINKING.sub("", response.text or ""), *map(_arguments, response.tool_calls)]
        # The longest, since prose around the answer may hold a "{}".
        found = max((value for text in texts for value in _objects(text)), key=len, default=None)
        return replace(response, parts=[TextPart(found or _as_prose(texts[0]))])

    async def on_output_validate_error(
        self, ctx: RunContext[Any], *, error: ValidationError | ModelRetry, **_: Any
    ) -> Any:
        problem = _problem(error)
        if self.was_cut:
            failure, advice = _cut_off(self.model), "was cut off. Send a much shorter one"
        else:
            failure = Failure("reply", "sent a malformed reply", problem)
            advice = f"cannot be used: {problem}. Send it again"
        if ctx.run_step > 1:
            raise failure
        _usage(self.model).fail(f"{self.model.name} {failure.reason}")
        raise ModelRetry(f"Your reply {advice}, as JSON alone that fits the schema.")

    async def process_history(
        self, ctx: RunContext[Any], messages: list[ModelMessage]
    ) -> list[ModelMessage]:
        return [_shortened(message, self.model.room // 20) for message in messages]


@dataclass
class _Loop(AbstractCapability[Any]):
    """Keep a loop inside the context, and have it end in an answer."""

    model: Model
    room: int  # for the replies and their results
    iterations: int
    result_room: int = 0  # for each call of the latest reply

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        return tool_defs if ctx.run_step <= self.iterations else []

    async def after_model_request(
        self, ctx: RunContext[Any], *, response: ModelResponse, **_: Any
    ) -> ModelResponse:
        if response.finish_reason == "length":
            raise _cut_off(self.model)
        if ctx.run_step == 1 and not response.tool_calls:
            raise NoTools(f"{self.model.name} called no tool")
        # Half of the room at most, so that the second hop still has the first in view.
        room = self.room // 2
        calls = sorted(response.tool_calls, key=lambda call: call.tool_name != "done")
        calls = calls[: min(_CALLS, room // _LEAST_RESULT_BYTES)]
        parts = [p for p in response.parts if not isinstance(p, ToolCallPart) or p in calls]
        response = replace(response, parts=list(map(_mended, parts)))
        self.result_room = min(room * 4 // 5 // max(len(calls), 1), _RESULT_BYTES)
        return response

    async def process_history(
        self, ctx: RunContext[Any], messages: list[ModelMessage]
    ) -> list[ModelMessage]:
        prompt, *steps = (_shortened(message, self.room // 10) for message in messages)
        while len(steps) > 2 and messages_size(steps) > self.room:
            del steps[:2]  # the oldest reply, and its results
        if ctx.run_step > self.iterations:
            steps.append(ModelRequest([UserPromptPart(_LAST_CALL)]))
        return [prompt, *steps]


def _tool(function: Callable[..., Any], show: Callable[[Any], str]) -> Tool[Any]:
    # Asynchronous, so that it runs in the caller's thread, to which the store's connection belongs.
    async def run(**arguments: Any) -> str:
        try:
            return show(function(**arguments))
        except InvalidInput as error:
            raise ModelRetry(unframed(one_line(str(error), 250))) from None

    run.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    run.__annotations__ = function.__annotations__ | {"return": str}
    return Tool(run, name=function.__name__, description=function.__doc__, strict=False)


def _shortened(message: ModelMessage, limit: int) -> ModelMessage:
    """A reply as it is sent back. Its reasoning stays whole, since providers check that."""
    if not isinstance(message, ModelResponse):
        return message
    parts = list(message.parts)
    for place, part in enumerate(parts):
        if isinstance(part, TextPart):
            parts[place] = replace(part, content=shorten(part.content, limit))
        elif isinstance(part, ToolCallPart) and len(_arguments(part)) > max(limit // 2, 300):
            parts[place] = replace(part, args="{}")
    return replace(message, parts=parts)


def _mended(part: ModelResponsePart) -> ModelResponsePart:
    if isinstance(part, ToolCallPart):
        return replace(part, args=next(_objects(_arguments(part)), "{}"))
    return replace(part, content=encodable(part.content)) if isinstance(part, TextPart) else part


def _arguments(call: ToolCallPart) -> str:
    return call.args if isinstance(call.args, str) else json.dumps(call.args, ensure_ascii=False)


def _as_prose(text: str) -> str:
    return encodable(text).strip() or "(no text)"


def _objects(text: str) -> Iterator[str]:
    """The JSON objects in a text, made valid, and without the fields that are null."""
    position = 0
    while (start := text.find("{", position)) >= 0:
        try:
            value, position = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            position = max(error.pos, start + 1)  # a part of a broken object is no answer
        except (RecursionError, ValueError):
            return
        else:
            yield encodable(json.dumps(value, ensure_ascii=False))


def _problem(error: ValidationError | ModelRetry) -> str:
    """Without the input, which pydantic would repeat for each error."""
    if isinstance(error, ModelRetry):
        return error.message
    found = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}".lstrip(": ") for e in error.errors())
    return one_line("; ".join(found), 200)


def _cut_off(model: Model) -> Failure:
    limit = f"{model.reply_tokens:,} tokens, which follows `llm_context_tokens`"
    return Failure("reply", f"had its reply cut off at the limit of {limit}")
