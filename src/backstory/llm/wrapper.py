"""What every call gets, whoever provides the model: the cap, retries and one repair."""

import json
import re
from collections.abc import Sequence
from time import sleep

from msgspec.structs import replace

from backstory.core.settings import Settings
from backstory.core.strings import CHARS_PER_TOKEN, one_line, shorten
from backstory.llm.choice import Choice, choose
from backstory.llm.exchange import Failure, Request, Response, too_long
from backstory.llm.interface import (
    BadReply,
    Message,
    Model,
    ModelUnavailable,
    NoTools,
    Reply,
    T,
    Tool,
)
from backstory.llm.shapes import schema_of, value_in
from backstory.llm.usage import Usage
from backstory.local.layout import local

PAUSES = (0.5, 2.0)  # seconds before each retry, unless the server names its own
LONGEST_PAUSE = 20
# Ids and code take more tokens than prose, and the schema and a repair need some room too.
_SAFE_CHARS_PER_TOKEN = 2.5
_ABOUT_TOOLS = re.compile(r"tool|function", re.IGNORECASE)


def configured_model(home: str, settings: Settings) -> Model | None:
    """None until the user names one. Raises InvalidInput if the name or the URL is malformed."""
    choice = choose(settings)
    return None if choice is None else Wrapper(choice, home, settings.llm_daily_tokens)


class Wrapper:
    def __init__(self, choice: Choice, home: str, cap: int) -> None:
        self._choice, self._usage, self._scratch = choice, Usage(home, cap), local(home, "")
        self.name = choice.name
        self.has_tools = choice.provider != "client"
        self.room = int((choice.context_tokens - choice.reply_tokens) * _SAFE_CHARS_PER_TOKEN)
        # Anthropic's models and the clients keep to a schema that is only in the prompt.
        self._enforces_schemas = choice.provider in ("openai", "ollama")

    def structured(self, system: str, prompt: str, shape: type[T]) -> T:
        schema = schema_of(shape)
        system += "\n\nReply with JSON alone, which fits this JSON Schema:\n"
        system += json.dumps(schema, separators=(",", ":"))
        messages: list[Message] = [prompt]
        for _ in ("first try", "repair"):
            enforced = self._enforces_schemas and schema.get("type") == "object"
            response = self._call(Request(system, messages, schema=schema if enforced else None))
            try:
                return value_in(response.reply, shape)
            except ValueError as error:
                problem = one_line(str(error), 200)
            if response.cut:
                failure = self._cut_off()
                advice = "Your reply was cut off at the token limit. Send a much shorter one"
            else:
                failure = Failure("final", "sent a malformed reply", problem)
                advice = f"Your reply cannot be used: {problem}. Send it again"
            self._note(failure)
            said = shorten(response.reply.text.strip(), self.room // 20) or "(no text)"
            messages = [prompt, Reply(said), f"{advice}, as JSON alone that fits the schema."]
        raise BadReply(self._explain(failure))

    def converse(
        self,
        system: str,
        messages: Sequence[Message],
        tools: Sequence[Tool],
        require: str | None = None,
    ) -> Reply:
        if not self.has_tools:
            raise NoTools(f"{self.name} takes no tools.")
        if require:  # offered alone, since several servers ignore a choice of tool by name
            tools = [tool for tool in tools if tool.name == require]
        response = self._call(Request(system, messages, tools, must_call=bool(require)))
        if response.cut:
            self._note(failure := self._cut_off())
            raise ModelUnavailable(self._explain(failure))
        return response.reply

    def _call(self, request: Request) -> Response:
        pauses = list(PAUSES)
        while True:
            try:
                return self._attempt(request)
            except Failure as error:
                self._note(failure := error)
            if failure.kind == "refused" and (request.schema or request.must_call):
                if request.schema:
                    self._enforces_schemas = False
                request = replace(request, schema=None, must_call=False)
            elif (
                failure.kind == "refused" and request.tools and _ABOUT_TOOLS.search(failure.detail)
            ):
                self.has_tools = False
                raise NoTools(f"{self.name} takes no tools ({failure.detail}).")
            elif failure.kind == "passing" and pauses and (failure.wait or 0) <= LONGEST_PAUSE:
                usual = pauses.pop(0)
                sleep(usual if failure.wait is None else failure.wait)
            else:
                raise ModelUnavailable(self._explain(failure))

    def _attempt(self, request: Request) -> Response:
        estimate = _tokens(request.system, *request.messages, *request.tools)
        if estimate > self._choice.context_tokens:  # Ollama would drop the excess without a word
            raise too_long(self._choice.context_tokens)
        day = self._usage.reserve(estimate)
        try:
            response = self._send(request)
        except Failure as failure:
            if failure.kind != "lost":
                self._usage.correct(day, -estimate)
            raise
        used = response.input_tokens or estimate
        used += response.output_tokens or _tokens(response.reply)
        self._usage.correct(day, used - estimate)
        return response

    def _send(self, request: Request) -> Response:
        if self._choice.provider == "client":
            from backstory.llm import headless

            return headless.send(self._choice, request, self._scratch)
        from backstory.llm import api

        return api.send(self._choice, request)

    def _cut_off(self) -> Failure:
        limit = f"{self._choice.reply_tokens:,} tokens, which follows `llm_context_tokens`"
        return Failure("final", f"had its reply cut off at the limit of {limit}")

    def _note(self, failure: Failure) -> None:
        self._usage.fail(f"{self.name} {failure.reason}")

    def _explain(self, failure: Failure) -> str:
        detail = f" ({failure.detail.rstrip('.')})" if failure.detail else ""
        return f"{self.name} {failure.reason}{detail}."


def _tokens(*parts: object) -> int:
    """An estimate. It goes by bytes, since scripts other than Latin take more tokens."""
    return sum(len(str(part).encode(errors="replace")) for part in parts) // CHARS_PER_TOKEN + 1
