"""Decide which bank a request may use, and whether it may write there."""

import asyncio
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import Request

from backstory.core.errors import Denied
from backstory.core.filters import check_name
from backstory.home import Home
from backstory.server import tokens
from backstory.server.errors import Unidentified
from backstory.server.limits import RateLimit
from backstory.store.serving import Tokens
from backstory.web.page import is_same_origin


class Auth:
    """With `open_until_tokens`, this machine needs no token until the first one is made."""

    def __init__(
        self, home: Home, known: Tokens, *, per_minute: int, open_until_tokens: bool
    ) -> None:
        self.home, self._tokens, self._open = home, known, open_until_tokens
        self._rate = RateLimit(per_minute)

    async def admit(self, request: Request) -> Home:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        bank = request.query_params.get("bank")
        return await asyncio.to_thread(self.admit_as, request, secret, bank)

    def admit_as(self, request: Request, secret: str, bank: str | None) -> Home:
        caller, served = self._identify(request, secret, bank)
        self._rate.take((caller, served.caller.bank))
        return served

    def _identify(self, request: Request, secret: str, name: str | None) -> tuple[str, Home]:
        if name is not None:
            check_name("bank", name)
        if not secret:
            self._open = self._open and not self._tokens.all()
            if not (self._open and _is_from_here(request)):
                raise Unidentified(
                    "This server needs a token. `backstory token create` makes one; give it as "
                    "`token=`, or in the header `Authorization: Bearer TOKEN`."
                )
            return "", self._served(name or self.home.bank().name, may_write=True)
        if (token := tokens.find(self._tokens, secret)) is None:
            raise Unidentified("This token is unknown or has been revoked. Ask for a new one.")
        name = name or tokens.only_bank(token) or self.home.bank().name
        may_write = tokens.covers(token.write, name)
        if not (may_write or tokens.covers(token.read, name)):
            grants = ", ".join(dict.fromkeys((*token.write, *token.read)))
            raise Denied(f"This token is not for the bank {name!r}. Name one of: {grants}.")
        return token.id, self._served(name, may_write=may_write)

    def _served(self, bank: str, *, may_write: bool) -> Home:
        return self.home.for_caller(bank=bank, is_remote=True, may_write=may_write)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _is_from_here(request: Request) -> bool:
    """Not by way of a proxy, a name that was made to point here, or another site's page."""
    if {"forwarded", "x-forwarded-for", "x-real-ip"} & set(request.headers):
        return False
    with suppress(ValueError):
        host = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
        return is_loopback(host) and (request.method == "GET" or is_same_origin(request))
    return False
