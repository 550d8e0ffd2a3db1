"""Reach a provider: its API, the one key that goes there, and what its errors mean."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
from pydantic_ai import exceptions as errors
from pydantic_ai import models

from backstory.llm.model import Failure, Model, too_long

VENDORS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}

_TOO_LONG = re.compile(r"context[ _](?:length|size|window)|(?:prompt|input) is too long", re.I)
_UNSUPPORTED = re.compile(r"tool|response_format|schema|grammar", re.I)
_PLAIN_HEADERS = {"accept", "content-length", "content-type", "host", "user-agent"}
_PLAIN_HEADERS |= {"anthropic-beta", "anthropic-version", "x-stainless-raw-response"}


class Endpoint:
    def __init__(self, model: Model) -> None:
        self._model, vendor = model, model.provider.upper()
        # Whoever sets the vendor's own variable for a URL has a key for that host.
        self._url = model.base_url or os.getenv(f"{vendor}_BASE_URL") or VENDORS[model.provider]
        self._host = urlsplit(self._url).netloc.rpartition("@")[2]
        self._variable = "BACKSTORY_LLM_API_KEY" if model.base_url else f"{vendor}_API_KEY"
        self._key = os.getenv(self._variable, "").strip()

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[models.Model]:
        if not self._key and not self._model.base_url:
            raise Failure("final", f"needs a key: set {self._variable}")
        if not (self._key.isascii() and self._key.isprintable()):
            raise Failure("final", f"cannot use {self._variable}: no key has such characters")
        is_local = urlsplit(self._url).hostname in ("localhost", "127.0.0.1", "::1")
        async with httpx2.AsyncClient(
            event_hooks={"request": [self._only_our_key] if self._model.base_url else []},
            follow_redirects=False,
            trust_env=not is_local,  # a proxy has no business with a model on this machine
        ) as http:
            options = {
                "api_key": self._key or "none",  # or the library goes looking for one
                "base_url": self._url,
                "http_client": http,
                "max_retries": 0,  # ours are counted
            }
            api = self._anthropic if self._model.provider == "anthropic" else self._openai
            yield api(options)

    async def _only_our_key(self, request: httpx2.Request) -> None:
        """The libraries add headers from their own variables, which are meant for the vendor."""
        for name in set(request.headers) - _PLAIN_HEADERS:
            del request.headers[name]
        if self._key and self._model.provider == "anthropic":
            request.headers["x-api-key"] = self._key
        elif self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def _anthropic(self, options: dict[str, Any]) -> models.Model:
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        provider = AnthropicProvider(anthropic_client=AsyncAnthropic(**options))
        return AnthropicModel(self._model.model, provider=provider)

    def _openai(self, options: dict[str, Any]) -> models.Model:
        from openai import AsyncOpenAI
        from pydantic_ai.models import openai
        from pydantic_ai.profiles.openai import OpenAIModelProfile
        from pydantic_ai.providers.openai import OpenAIProvider
        from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

        name, client = self._model.model, AsyncOpenAI(**options)
        if self._url == VENDORS["openai"] or self._host.endswith(".openai.com"):
            # Its recent models take tools only by this API, which by default keeps what it is sent.
            return openai.OpenAIResponsesModel(
                name,
                provider=OpenAIProvider(openai_client=client),
                settings=openai.OpenAIResponsesModelSettings(openai_store=False),
            )
        profile = OpenAIModelProfile(
            # `max_tokens` is tried first: some servers ignore its successor, and so have no limit.
            openai_chat_supports_max_completion_tokens=False,
            openai_chat_supports_multiple_system_messages=False,  # many chat templates take one
            supports_json_schema_output=True,
            supports_json_object_output=False,
        )
        server = OpenAICompatibleProvider("compatible", openai_client=client, profile=profile)
        return openai.OpenAIChatModel(name, provider=server)

    def failure(self, error: Exception) -> Failure:
        if isinstance(error, errors.ModelHTTPError):
            return self._http_failure(error)
        if isinstance(error, errors.ModelConnectionError):
            return Failure("passing", f"cannot be reached at {self._host}")
        detail = self._without_secrets(str(error))
        if isinstance(error, errors.ModelRequestRejectedError):
            return Failure("refused", "cannot take the request", detail)
        return Failure("lost", f"got no usable response from {self._host}", detail)

    def _http_failure(self, error: errors.ModelHTTPError) -> Failure:
        status, wait = error.status_code, error.retry_after
        detail = self._without_secrets(_message(error.body))
        if status in (401, 403):  # without the detail, which may quote a part of the key
            return Failure("final", f"was denied access (HTTP {status}); check {self._variable}")
        if isinstance(error, errors.ModelQuotaExceededError):
            return Failure("final", f"has used up its quota (HTTP {status})", detail)
        asks = f", and asks for a wait of {wait:.0f} s" if wait else ""
        if status == 429:
            return Failure("passing", f"is rate limited (HTTP 429){asks}", detail, wait)
        overfull = isinstance(error, errors.ModelContextWindowExceededError) or status == 413
        if overfull or _TOO_LONG.search(detail):
            return too_long(self._model, detail)
        if status in (400, 422, 501) or (status in (404, 500) and _UNSUPPORTED.search(detail)):
            return Failure("refused", f"refused the request (HTTP {status})", detail)
        if status == 408 or status >= 500:
            return Failure("passing", f"failed with HTTP {status}{asks}", detail, wait)
        reason = f"failed with HTTP {status}; check its name and the base URL"
        return Failure("final", reason, detail)

    def _without_secrets(self, text: str) -> str:
        for secret in filter(None, (self._key, urlsplit(self._url).password)):
            text = text.replace(secret, "[key]")
        return text


def _message(body: object) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return str(body or "")
