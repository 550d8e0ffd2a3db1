"""Decide which bank a request may use, and whether it may write there."""

import asyncio
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import Request

from backstory.core.errors import Denied
from backstory.core.filters import check_name
from backstory.home import Home
from backstory.server import tokens
from backstory.server.errors import Unidentified
from backstory.server.limits import BankQueues, RateLimit
from backstory.store.serving import Token, Tokens
from backstory.web.page import is_same_origin


class Auth:
    """With `open_until_tokens`, this machine needs no token until the first one is made."""

    def __init__(
        self, home: Home, known: Tokens, *, per_minute: int, open_until_tokens: bool
    ) -> None:
        self.home, self._tokens, self._open = home, known, open_until_tokens
        self._rate, self.queues = RateLimit(per_minute), BankQueues()

    async def admit(self, request: Request, *, any_bank: bool = False) -> Home:
        """With `any_bank`, a request that names none is bound to none, and may only list them."""
        self.queues.arrive()
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        bank = request.query_params.get("bank")
        if any_bank and bank is None:
            return await asyncio.to_thread(self._admit_to_list, request, secret)
        return await asyncio.to_thread(self.admit_as, request, secret, bank)

    def admit_as(self, request: Request, secret: str, bank: str | None) -> Home:
        caller, served = self._identify(request, secret, bank)
        self._rate.take((caller, served.caller.bank))
        return served

    def _admit_to_list(self, request: Request, secret: str) -> Home:
        token = self._token(request, secret)
        self._rate.take((token.id if token else "", None))
        may_see = token and partial(tokens.covers, (*token.read, *token.write))
        return self.home.for_caller(is_remote=True, may_write=False, may_see=may_see)

    def _token(self, request: Request, secret: str) -> Token | None:
        """None where the request needs none."""
        if not secret:
            self._open = self._open and not self._tokens.all()
            if self._open and _is_from_here(request):
                return None
            raise Unidentified(
                "This server needs a token. `backstory token create` makes one; give it as "
                "`token=`, or in the header `Authorization: Bearer TOKEN`."
            )
        if (token := tokens.find(self._tokens, secret)) is None:
            raise Unidentified("This token is unknown or has been revoked. Ask for a new one.")
        return token

    def _identify(self, request: Request, secret: str, name: str | None) -> tuple[str, Home]:
        if name is not None:
            check_name("bank", name)
        if (token := self._token(request, secret)) is None:
            return "", self._served(name or self.home.bank().name, may_write=True)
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
