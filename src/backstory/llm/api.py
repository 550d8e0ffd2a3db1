"""Call a provider's HTTP API through pydantic-ai. Slow to import."""

import asyncio
import json
import re
from typing import Any

import httpx2
from pydantic_ai import exceptions as errors
from pydantic_ai import messages as wire
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from backstory.core.strings import encodable
from backstory.llm.choice import Choice
from backstory.llm.endpoint import Endpoint, endpoint_of
from backstory.llm.exchange import Failure, Request, Response, timed_out, too_long
from backstory.llm.interface import Message, Reply, ToolCall, ToolResult

_TOO_LONG = re.compile(r"context[ _](?:length|size|window)|(?:prompt|input) is too long", re.I)
_UNSUPPORTED = re.compile(r"tool|response_format|schema|grammar", re.I)
_PLAIN_HEADERS = {"accept", "content-length", "content-type", "host", "user-agent"}
_PLAIN_HEADERS |= {"anthropic-beta", "anthropic-version", "x-stainless-raw-response"}


def send(choice: Choice, request: Request) -> Response:
    endpoint = endpoint_of(choice)
    try:
        # A loop for each call, which suits any thread and leaves nothing open.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return _response(runner.run(_send(choice, endpoint, request)))
    except errors.ModelEmptyResponseError:
        return Response(Reply(""))
    except Exception as error:  # a server that is nearly compatible can break its client anywhere
        raise _failure(error, choice, endpoint) from None


async def _send(choice: Choice, endpoint: Endpoint, request: Request) -> wire.ModelResponse:
    async with _http_client(choice, endpoint) as http:
        model = _model(choice, endpoint, http)
        settings = ModelSettings(max_tokens=choice.reply_tokens, timeout=choice.timeout)
        if request.must_call and model.profile.get("supports_forced_tool_choice", True):
            settings["tool_choice"] = "required"
        if request.schema:
            shape = {"name": "reply", "schema": request.schema}
            form = {"type": "json_schema", "json_schema": shape}
            settings["extra_body"] = {"response_format": form}
        tools = [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=tool.parameters,
                strict=False,
            )
            for tool in request.tools
        ]
        system = wire.ModelRequest([wire.SystemPromptPart(encodable(request.system))])
        async with asyncio.timeout(choice.timeout):  # the library's own is for each read
            return await model_request(
                model,
                [system, *map(_message, request.messages)],
                model_settings=settings,
                model_request_parameters=ModelRequestParameters(function_tools=tools),
                instrument=False,
            )


def _http_client(choice: Choice, endpoint: Endpoint) -> httpx2.AsyncClient:
    async def only_our_key(request: httpx2.Request) -> None:
        """The libraries add headers from their own variables, which are meant for the vendor."""
        for name in set(request.headers) - _PLAIN_HEADERS:
            del request.headers[name]
        if endpoint.key and choice.provider == "anthropic":
            request.headers["x-api-key"] = endpoint.key
        elif endpoint.key:
            request.headers["authorization"] = f"Bearer {endpoint.key}"

    return httpx2.AsyncClient(
        event_hooks={"request": [only_our_key] if choice.base_url else []},
        follow_redirects=False,
        trust_env=not endpoint.is_local,  # a proxy has no business with a model on this machine
    )


def _model(choice: Choice, endpoint: Endpoint, http: httpx2.AsyncClient) -> Model:
    options: dict[str, Any] = {
        "api_key": endpoint.key or "none",  # or the library goes looking for one
        "base_url": endpoint.url,
        "http_client": http,
        "max_retries": 0,  # the wrapper's are counted
    }
    if choice.provider == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        anthropic = AnthropicProvider(anthropic_client=AsyncAnthropic(**options))
        return AnthropicModel(choice.model, provider=anthropic)

    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    client = AsyncOpenAI(**options)
    if not choice.base_url or endpoint.host.endswith((".openai.com", ".azure.com")):
        return OpenAIChatModel(choice.model, provider=OpenAIProvider(openai_client=client))
    # Every other server knows `max_tokens`; some ignore its successor, and so have no limit.
    profile = OpenAIModelProfile(openai_chat_supports_max_completion_tokens=False)
    server = OpenAICompatibleProvider("compatible", openai_client=client, profile=profile)
    return OpenAIChatModel(choice.model, provider=server)


def _message(message: Message) -> wire.ModelMessage:
    if isinstance(message, str):
        return wire.ModelRequest([wire.UserPromptPart(encodable(message))])
    text = encodable(message.text)
    if isinstance(message, ToolResult):
        return wire.ModelRequest([wire.ToolReturnPart(message.call.name, text, message.call.id)])
    calls = [wire.ToolCallPart(call.name, call.arguments or {}, call.id) for call in message.calls]
    return wire.ModelResponse([wire.TextPart(text), *calls] if text.strip() else calls)


def _response(response: wire.ModelResponse) -> Response:
    calls = (ToolCall(c.tool_call_id, c.tool_name, _arguments(c.args)) for c in response.tool_calls)
    return Response(
        Reply(encodable(response.text or ""), tuple(calls)),
        cut=response.finish_reason == "length",
        input_tokens=response.usage.input_tokens,
        output_tokens=response.usage.output_tokens,
    )


def _arguments(given: object) -> dict[str, Any] | None:
    try:
        value = json.loads(given or "{}", strict=False) if isinstance(given, str) else given
        value = json.loads(encodable(json.dumps(value, ensure_ascii=False)))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _failure(error: Exception, choice: Choice, endpoint: Endpoint) -> Failure:
    if not isinstance(error, errors.ModelHTTPError):
        if isinstance(error, TimeoutError | errors.ModelTimeoutError):
            return timed_out(choice.timeout)
        if isinstance(error, errors.ModelConnectionError):
            return Failure("passing", f"cannot be reached at {endpoint.host}")
        detail = endpoint.without_secrets(str(error))
        if isinstance(error, errors.ModelFeatureUnsupportedError):
            return Failure("refused", "cannot take the request", detail)
        return Failure("lost", f"got no usable response from {endpoint.host}", detail)

    status, detail = error.status_code, endpoint.without_secrets(_said(error.body))
    if status in (401, 403):  # without the detail, which may quote a part of the key
        return Failure("final", f"was denied access (HTTP {status}); check {endpoint.variable}")
    if isinstance(error, errors.ModelQuotaExceededError):
        return Failure("final", f"has used up its quota (HTTP {status})", detail)
    asks = f", and asks for a wait of {error.retry_after:.0f} s" if error.retry_after else ""
    if status == 429:
        return Failure("passing", f"is rate limited (HTTP 429){asks}", detail, error.retry_after)
    overfull = isinstance(error, errors.ModelContextWindowExceededError) or status == 413
    if overfull or _TOO_LONG.search(detail):
        return too_long(choice.context_tokens, detail)
    if status in (400, 422, 501) or (status in (404, 500) and _UNSUPPORTED.search(detail)):
        return Failure("refused", f"refused the request (HTTP {status})", detail)
    if status == 408 or status >= 500:
        return Failure("passing", f"failed with HTTP {status}{asks}", detail, error.retry_after)
    return Failure("final", f"failed with HTTP {status}; check its name and the base URL", detail)


def _said(body: object) -> str:
    """The message in an error's body."""
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return str(body or "")
