"""Call a server, try again where that is safe, and raise the errors that it names."""

import asyncio
import json
import os
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import date, datetime
from functools import cache, wraps
from inspect import signature
from ssl import SSLContext
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2 as httpx
import msgspec

from backstory.clients.api_messages import as_data
from backstory.core.errors import BackstoryError, InvalidInput, StoreError
from backstory.core.filters import check_name
from backstory.core.strings import encodable
from backstory.core.time import aware
from backstory.local.repository import repository_path
from backstory.remote.protocol import PREFIX, STATUSES, Operation

T = TypeVar("T")
Tool = Callable[..., Awaitable[str]]

PATIENCE_SECONDS = 30  # with a server that is away or busy: enough for a database to restart
_LIMIT_SECONDS = 61
_TIMEOUT = httpx.Timeout(600, connect=5)  # a model may take minutes over a reflection
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_ERRORS = {error.__name__: error for error in STATUSES}


class Client:
    """Inside `async with` it keeps its connections. Outside, each call makes its own."""

    def __init__(self, url: str, token: str | None, settings: Mapping[str, Any]) -> None:
        self.url = _checked(url)
        if others := settings.keys() - {"bank"}:
            raise InvalidInput(f"A server has its own settings. Set `{min(others)}` there.")
        token = token.strip() if isinstance(token, str) else token
        if token and not (isinstance(token, str) and token.isascii() and token.isprintable()):
            raise InvalidInput("That is no token. Give the one from `backstory token create`.")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._usual = os.environ.get("BACKSTORY_BANK") or settings.get("bank")
        self._kept: httpx.AsyncClient | None = None
        self._users = 0

    async def open(self) -> None:
        await asyncio.to_thread(_trust)
        self._kept = self._kept or self._connect()
        self._users += 1

    async def close(self) -> None:
        self._users -= 1
        if not self._users and (kept := self._kept):
            self._kept = None
            await kept.aclose()

    async def call(
        self,
        name: str,
        operation: Operation,
        arguments: dict[str, Any],
        bank: str | None,
        project: str | None = None,
    ) -> Any:
        body = await asyncio.to_thread(_encode, arguments)
        # A model may word a saved reflection differently each time.
        repeatable = operation.repeatable and not arguments.get("save")
        of_a_bank = operation.is_of_a_bank or name.startswith("tools/")
        response = await self.post(
            name, bank, body, repeatable=repeatable, project=project, of_a_bank=of_a_bank
        )
        return self.decode(response.content, signature(operation.function).return_annotation)

    def decode(self, content: bytes, result: type[T]) -> T:
        try:
            return msgspec.json.decode(content, type=result)
        except ValueError as error:
            raise StoreError(
                f"Cannot read the answer of {self.url} ({error}). Check that it runs backstory."
            ) from None

    def tool(self, local: Tool, bank: str | None, project: str | None) -> Tool:
        """The same function to look at, carried out by the server."""
        name = local.__name__

        @wraps(local)
        async def tool(*args: Any, **kwargs: Any) -> str:
            arguments = signature(local).bind(*args, **kwargs).arguments
            return str(await self.call(f"tools/{name}", Operation(local), arguments, bank, project))

        return tool

    async def post(
        self,
        name: str,
        bank: str | None,
        body: bytes,
        *,
        repeatable: bool,
        project: str | None = None,
        media_type: str = "application/json",
        of_a_bank: bool = True,
    ) -> httpx.Response:
        bank = self._usual if bank is None and of_a_bank else bank
        named = {"bank": bank, "project": project}
        query = {kind: check_name(kind, it) for kind, it in named.items() if it is not None}
        deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.05
        limited = False
        async with self._connection() as http:
            while True:
                wait = pause * random.uniform(1, 2)
                try:
                    response = await http.post(
                        name, params=query, content=body, headers={"Content-Type": media_type}
                    )
                except httpx.RequestError as error:
                    cause = str(error).rstrip(".") or type(error).__name__
                    failure: BackstoryError = StoreError(
                        f"Cannot reach {self.url}: {cause}. Check that `backstory serve` runs."
                    )
                    in_doubt = not isinstance(error, _NOT_SENT)
                else:
                    if response.is_success:
                        return response
                    failure = self._failure(response)
                    if response.status_code not in (429, 502, 503, 504):
                        raise failure
                    in_doubt = response.status_code != 429
                    with suppress(KeyError, ValueError):
                        wait += int(response.headers["Retry-After"])
                    if not in_doubt and not limited:  # the limit is counted by the minute
                        deadline, limited = deadline + min(wait, _LIMIT_SECONDS), True
                if in_doubt and not repeatable:
                    raise StoreError(f"{failure} It may have been done: look before you repeat it.")
                if time.monotonic() + wait > deadline:
                    raise failure
                await asyncio.sleep(wait)
                pause = min(pause * 2, 1)

    def _failure(self, response: httpx.Response) -> BackstoryError:
        with suppress(ValueError, KeyError, TypeError):
            told = response.json()
            return _ERRORS[told["error"]](told["message"])
        kind = InvalidInput if response.status_code == 413 else StoreError  # from a proxy
        return kind(
            f"{self.url} answered {response.status_code} {response.reason_phrase}. "
            "Check the address, and any proxy in front of `backstory serve`."
        )

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[httpx.AsyncClient]:
        if self._kept:
            self._users += 1  # so that a call under way outlasts the `async with`
            try:
                yield self._kept
            finally:
                await self.close()
            return
        await asyncio.to_thread(_trust)
        async with self._connect() as http:
            yield http

    def _connect(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(
            base_url=self.url + PREFIX,
            headers=self._headers,
            timeout=_TIMEOUT,
            verify=_trust(),
            # Shorter than the server's five seconds, so that it never closes one as we send.
            limits=httpx.Limits(max_connections=100, keepalive_expiry=3),
        )


@cache
def _trust() -> SSLContext:
    """Slow, as it reads the certificates."""
    return httpx.create_ssl_context()


def _checked(url: str) -> str:
    with suppress(ValueError, httpx.InvalidURL):
        parts = urlsplit(str(httpx.URL(url)))
        if parts.hostname and parts.port != 0 and not (parts.username or parts.query):
            return url.rstrip("/")
    raise InvalidInput(  # without the value, which may hold a password
        "The server's address cannot be used. Write it as https://memory.example.com, "
        "and give the token as `token=`."
    )


def _encode(arguments: dict[str, Any]) -> bytes:
    """What only this machine knows is settled here: its time zone, and where its files lie."""
    if isinstance(file := arguments.get("file"), str):
        arguments = arguments | {"file": repository_path(file)}
    if isinstance(types := arguments.get("types"), str):
        arguments = arguments | {"types": [types]}
    if "messages" in arguments:
        arguments = arguments | {"messages": as_data(arguments["messages"])}
    try:
        text = json.dumps(arguments, default=_plain, allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"Arguments must be what JSON can hold: {error}.") from None
    return encodable(text).encode()


def _plain(value: object) -> object:
    match value:
        case datetime():
            return aware(value).isoformat()
        case date():
            return value.isoformat()
        case Mapping():
            return dict(value)
        case Iterable() if not isinstance(value, bytes):
            return list(value)
    raise TypeError(f"it cannot hold a {type(value).__name__}")
