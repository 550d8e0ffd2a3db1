"""Where a request goes, and the one key that may go with it."""

import os
from urllib.parse import urlsplit

from msgspec import Struct

from backstory.llm.choice import Choice
from backstory.llm.exchange import Failure

_VENDORS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}


class Endpoint(Struct, frozen=True):
    url: str
    variable: str  # that holds its key

    @property
    def key(self) -> str:
        return os.environ.get(self.variable, "").strip()

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def is_local(self) -> bool:
        return urlsplit(self.url).hostname in ("localhost", "127.0.0.1", "::1")

    def without_secrets(self, text: str) -> str:
        for secret in filter(None, (self.key, urlsplit(self.url).password)):
            text = text.replace(secret, "[key]")
        return text


def endpoint_of(choice: Choice) -> Endpoint:
    if choice.base_url:
        endpoint = Endpoint(choice.base_url, "BACKSTORY_LLM_API_KEY")
    else:
        # Whoever sets the vendor's own variable for a URL has a key for that host.
        vendor = choice.provider.upper()
        url = os.environ.get(f"{vendor}_BASE_URL") or _VENDORS[choice.provider]
        endpoint = Endpoint(url, f"{vendor}_API_KEY")
        if not endpoint.key:
            raise Failure("final", f"needs a key: set {endpoint.variable}")
    if not (endpoint.key.isascii() and endpoint.key.isprintable()):
        raise Failure("final", f"cannot use {endpoint.variable}: no key has such characters")
    return endpoint
