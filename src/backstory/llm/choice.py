"""Which model the user has named, where it is, and how much it holds."""

import os
from urllib.parse import urlsplit

from msgspec import Struct

from backstory.core.errors import InvalidInput
from backstory.core.settings import Settings
from backstory.local.processes import OWN_CALL_VARIABLE

_OLLAMA = "http://localhost:11434"


class Choice(Struct, frozen=True, kw_only=True):
    name: str
    provider: str
    model: str
    base_url: str | None
    context_tokens: int
    timeout: float

    @property
    def reply_tokens(self) -> int:
        return min(self.context_tokens // 4, 16_000)


def model_name(settings: Settings) -> str | None:
    name = (os.environ.get("BACKSTORY_LLM") or settings.llm or "").strip()
    return None if name.lower() in ("", "off") or OWN_CALL_VARIABLE in os.environ else name


def choose(settings: Settings) -> Choice | None:
    if (name := model_name(settings)) is None:
        return None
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
        forms = f"anthropic:MODEL, openai:MODEL, ollama:MODEL, client:{'|'.join(_clients())} or off"
        raise InvalidInput(f"{name!r} names no model. Set `llm` or BACKSTORY_LLM to {forms}.")
    return Choice(
        name=name,
        provider=provider,
        model=model,
        base_url=url,
        context_tokens=settings.llm_context_tokens or context,
        timeout=settings.llm_timeout_seconds,
    )


def _clients() -> list[str]:
    from backstory.clients import CLIENTS  # only here, as it slows a start

    return [name for name, client in CLIENTS.items() if client.headless]


def _checked(url: str) -> str:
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
