"""What every request gets, whoever provides the model: the cap, a time limit and retries."""

import asyncio
import re
from asyncio import sleep
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, cast

import tenacity
from pydantic_ai import ModelMessage, ModelResponse, ModelSettings, exceptions, models
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel

from backstory.core.strings import CHARS_PER_TOKEN
from backstory.llm.headless import client_model
from backstory.llm.model import Failure, Feature, Model, NoTools, size, too_long
from backstory.llm.providers import Endpoint
from backstory.llm.usage import Usage

_ATTEMPTS = 3
_LONGEST_WAIT = 20  # seconds
_BACKOFF = tenacity.wait_exponential(multiplier=0.5, exp_base=4)


@asynccontextmanager
async def connected(model: Model, usage: Usage) -> AsyncIterator[models.Model]:
    """The model as pydantic-ai calls it. Its requests raise Failure or ModelUnavailable."""
    if model.provider == "client":
        yield _Counted(client_model(model), model, usage, _client_failure)
        return
    endpoint = Endpoint(model)
    async with endpoint.connected() as api:
        yield _Counted(api, model, usage, endpoint.failure)


def messages_size(messages: Iterable[ModelMessage]) -> int:
    parts = (part for message in messages for part in message.parts)
    return sum(size(str(getattr(p, "content", None) or getattr(p, "args", ""))) for p in parts)


class _Counted(WrapperModel):
    def __init__(
        self,
        api: models.Model,
        model: Model,
        usage: Usage,
        explain: Callable[[Exception], Failure],
    ) -> None:
        super().__init__(api)
        self._model, self._usage, self._explain = model, usage, explain

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            wait=_wait,
            before_sleep=lambda state: self._note(_failure_of(state)),
            sleep=sleep,
            reraise=True,
        )
        while True:
            settings = self._request_settings(model_settings)
            parameters = self._parameters(model_request_parameters)
            try:
                return await retrying(self._attempt, messages, settings, parameters)
            except Failure as failure:
                if failure.kind != "refused" or not (feature := self._blamed(failure, parameters)):
                    raise
                self._note(failure)
                self._model.refused.add(feature)
                if feature == "tools":
                    raise NoTools(f"{self._model.name} has no native tools") from None

    async def _attempt(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
    ) -> ModelResponse:
        estimate = _tokens(messages_size(messages) + _parameters_size(parameters))
        if estimate > self._model.context_tokens:  # Ollama would drop the excess without a word
            raise too_long(self._model)
        day = self._usage.reserve(estimate)
        try:
            response = await self._send(messages, settings, parameters)
        except Failure as failure:
            if failure.kind != "lost":
                self._usage.correct(day, -estimate)
            raise
        used = response.usage.input_tokens or estimate
        used += response.usage.output_tokens or _tokens(messages_size([response]))
        self._usage.correct(day, used - estimate)
        if response.finish_reason == "content_filter":
            refusal = (response.provider_details or {}).get("refusal") or response.text or ""
            raise Failure("reply", "declined to answer", str(refusal))
        return response

    async def _send(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
    ) -> ModelResponse:
        try:
            async with asyncio.timeout(self._model.timeout):  # the library's own is for each read
                return await self.wrapped.request(messages, settings, parameters)
        except exceptions.ModelEmptyResponseError:
            return ModelResponse([])
        except (TimeoutError, exceptions.ModelTimeoutError):
            reason = f"timed out after {self._model.timeout:g} s"
            raise Failure("lost", f"{reason}; `llm_timeout_seconds` allows longer") from None
        except Failure:
            raise
        except Exception as error:  # a nearly compatible server can break its client anywhere
            raise self._explain(error) from None

    def _request_settings(self, given: ModelSettings | None) -> ModelSettings:
        model = self._model
        settings: dict[str, Any] = {**(given or {}), "timeout": model.timeout}
        if "max_tokens" in model.refused:
            settings["extra_body"] = {"max_completion_tokens": model.reply_tokens}
        else:
            settings["max_tokens"] = model.reply_tokens
        if model.provider == "ollama" and "reasoning_effort" not in model.refused:
            # Thinking is on by default, and would take the whole reply. gpt-oss cannot stop it.
            settings["openai_reasoning_effort"] = "low" if "gpt-oss" in model.model else "none"
        return cast(ModelSettings, settings)

    def _parameters(self, wanted: ModelRequestParameters) -> ModelRequestParameters:
        if wanted.output_mode == "native" and "response_format" in self._model.refused:
            return replace(wanted, output_mode="prompted")
        if "tool_choice" in self._model.refused:
            return replace(wanted, allow_text_output=True)
        return wanted

    def _blamed(self, failure: Failure, sent: ModelRequestParameters) -> Feature | None:
        """What to leave out of a refused request, so that it may be taken."""

        def names(pattern: str) -> bool:
            return re.search(pattern, failure.detail, re.IGNORECASE) is not None

        has_tools = bool(sent.output_tools)
        suspects: dict[Feature, bool] = {
            "max_tokens": names("max_completion_tokens"),
            "reasoning_effort": self._model.provider == "ollama" and names("think|reason"),
            "response_format": sent.output_mode == "native",
            "tool_choice": has_tools and (names("tool.choice") or not names("tool|function")),
            "tools": has_tools and names("tool|function"),
        }
        left = (name for name in suspects if name not in self._model.refused or name == "tools")
        return next((name for name in left if suspects[name]), None)

    def _note(self, failure: Failure) -> None:
        self._usage.fail(f"{self._model.name} {failure.reason}")


def _client_failure(error: Exception) -> Failure:
    return Failure("lost", "gave output that cannot be read", str(error))


def _may_pass(error: BaseException) -> bool:
    if not isinstance(error, Failure):
        return False
    return error.kind == "passing" and (error.wait or 0) <= _LONGEST_WAIT


def _wait(state: tenacity.RetryCallState) -> float:
    named = _failure_of(state).wait
    return _BACKOFF(state) if named is None else named


def _failure_of(state: tenacity.RetryCallState) -> Failure:
    return cast(Failure, state.outcome and state.outcome.exception())


def _parameters_size(parameters: ModelRequestParameters) -> int:
    texts = [part.content for part in parameters.instruction_parts or ()]
    texts += [f"{t.description}{t.parameters_json_schema}" for t in parameters.tool_defs.values()]
    if parameters.output_object:
        texts.append(str(parameters.output_object.json_schema))
    return sum(map(size, texts))


def _tokens(bytes: int) -> int:
    return bytes // CHARS_PER_TOKEN + 1
