"""Which model the user has named, how much it holds, and how a call to it can fail."""

import os
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from backstory.core.errors import BackstoryError, InvalidInput
from backstory.core.settings import Settings
from backstory.local.layout import DEFAULT_BANK
from backstory.local.processes import OWN_CALL_VARIABLE

T = TypeVar("T")
Feature = Literal["max_tokens", "reasoning_effort", "response_format", "tool_choice", "tools"]

OWN_CLIENT = "client"  # as `llm`: each session goes only to the client that it ran in

_OLLAMA = "http://localhost:11434"
# Ids and code take more tokens than prose, and the schema and a repair need some room too.
_SAFE_BYTES_PER_TOKEN = 2.5


class ModelUnavailable(BackstoryError):
    """The model failed, or the daily cap is reached. Callers fall back, and pass on the reason."""


class BadReply(ModelUnavailable):
    """The model answered this input, but not usably. Another input may fare better."""


class NoTools(ModelUnavailable):
    """The model cannot search for itself. A single call may still work."""


class Failure(Exception):
    """Of one request. `reason` is in our words; `detail`, the provider's, may quote the prompt.

    passing: it may work if tried again. refused: it may work if less is asked of the server.
    lost: the model may have read the prompt, and charged for it. reply: it answered, unusably.
    """

    def __init__(
        self,
        kind: Literal["passing", "refused", "lost", "reply", "final"],
        reason: str,
        detail: str = "",
        wait: float | None = None,
    ) -> None:
        super().__init__(reason)
        self.kind, self.reason, self.detail, self.wait = kind, reason, detail, wait


@dataclass(frozen=True, kw_only=True)
class Model:
    provider: str
    model: str  # for the provider `client`, the client's name
    base_url: str | None
    context_tokens: int
    timeout: float
    home: str
    daily_tokens: int
    total_daily_tokens: int | None = None
    bank: str = DEFAULT_BANK  # which its calls are counted to
    refused: set[Feature] = field(default_factory=set)  # by its server, and so not sent again

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    @property
    def reply_tokens(self) -> int:
        return min(self.context_tokens // 4, 16_000)

    @property
    def room(self) -> int:
        """How many bytes of input fit in its context, beside a reply."""
        return int((self.context_tokens - self.reply_tokens) * _SAFE_BYTES_PER_TOKEN)

    def structured(self, instructions: str, prompt: str, shape: type[T]) -> T:
        """Its reply as a dataclass, after at most one repair. Raises ModelUnavailable."""
        from backstory.llm import agent  # slow to import

        return agent.structured(self, instructions, prompt, shape)


def model_name(settings: Settings) -> str | None:
    name = (os.environ.get("BACKSTORY_LLM") or settings.llm or "").strip()
    return None if name.lower() in ("", "off") or OWN_CALL_VARIABLE in os.environ else name


def configured_model(home: str, settings: Settings, client: str | None = None) -> Model | None:
    """The model that may read a session of `client`; with no client, one that may read them all.

    None until the user names one. Raises InvalidInput if the name or the URL is malformed.
    """
    if (name := model_name(settings)) is None:
        return None
    return _named(home, settings, name, client)


def check_model_name(home: str, settings: Settings, name: str) -> None:
    """Raises InvalidInput unless `llm` can be set to it."""
    if name != "off":
        _named(home, settings, name, None)


def _named(home: str, settings: Settings, name: str, client: str | None) -> Model | None:
    if name == OWN_CLIENT:
        if client is None or client not in _clients():
            return None
        name = f"client:{client}"
    provider, _, model = name.partition(":")
    url = os.environ.get("BACKSTORY_LLM_BASE_URL") or settings.llm_base_url
    url = _checked(url) if url else None
    if provider == "client" and model in _clients():
        url, context = None, 100_000
    elif provider == "anthropic" and model:
        url, context = url and url.removesuffix("/v1"), 100_000  # its library adds that
    elif provider == "openai" and model:
        context = 8192 if url else 100_000
    elif provider == "ollama" and model:
        url, context = f"{(url or _OLLAMA).removesuffix('/v1')}/v1", 4096
    else:
        clients = f"client:{'|'.join(_clients())}"
        forms = f"{OWN_CLIENT}, anthropic:MODEL, openai:MODEL, ollama:MODEL, {clients} or off"
        raise InvalidInput(f"{name!r} names no model. Set `llm` or BACKSTORY_LLM to {forms}.")
    return Model(
        provider=provider,
        model=model,
        base_url=url,
        context_tokens=settings.llm_context_tokens or context,
        timeout=settings.llm_timeout_seconds,
        home=home,
        daily_tokens=settings.llm_daily_tokens,
        total_daily_tokens=settings.llm_total_daily_tokens,
    )


def size(text: str) -> int:
    """In bytes, which follow tokens more closely than characters do in scripts other than Latin."""
    return len(text.encode(errors="replace"))


def too_long(model: Model, detail: str = "") -> Failure:
    return Failure(
        "final",
        f"found the input too long for its context, taken to be {model.context_tokens:,} tokens; "
        "set `llm_context_tokens` to the true size, or below it",
        detail,
    )


def _clients() -> list[str]:
    from backstory.clients.table import CLIENTS  # only here, as it slows a start

    return [name for name, client in CLIENTS.items() if client.headless]


def _checked(url: str) -> str:
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.strip().rstrip("/")
    except ValueError:
        pass
    raise InvalidInput(  # without the value, which may hold a password
        "The model's base URL cannot be used. Set `llm_base_url` or BACKSTORY_LLM_BASE_URL to "
        "one like http://localhost:8080/v1."
    )
