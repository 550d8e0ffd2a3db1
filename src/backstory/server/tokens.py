"""Make, check and revoke tokens."""

import hashlib
import secrets
from collections.abc import Sequence

from msgspec.structs import replace

from backstory.core import time
from backstory.core.errors import InvalidInput, NotFound
from backstory.core.filters import check_name
from backstory.store.serving import Token, Tokens

_PREFIX = "bst_"  # so that a leaked one can be recognised
_ID_CHARS = 8


def create(
    tokens: Tokens, name: str, read: Sequence[str], write: Sequence[str]
) -> tuple[Token, str]:
    """The token and its secret, which cannot be had again."""
    if not (read or write):
        raise InvalidInput("That token would allow nothing. Add --read BANK or --write BANK.")
    for grant in (*read, *write):
        if "*" in check_name("bank", grant)[:-1]:
            raise InvalidInput(f"{grant!r} has a * inside it. It may only end a name: 'user-*'.")
    secret = _PREFIX + secrets.token_hex(24)
    token = Token(
        id=_hash(secret)[:_ID_CHARS],
        name=check_name("token", name),
        read=tuple(read),
        write=tuple(write),
        created_at=time.now(),
    )
    tokens.put(_hash(secret), token)
    return token, secret


def revoke(tokens: Tokens, given: str) -> Token:
    """By id or by name. Its row stays, so that revoking the last one opens no server."""
    found = {
        hash: token
        for hash, token in tokens.all().items()
        if given in (token.id, token.name) and not token.revoked_at
    }
    if not found:
        raise NotFound(f"No token in use is called {given!r}. See `backstory token list`.")
    if len(found) > 1:
        ids = " and ".join(token.id for token in found.values())
        raise InvalidInput(f"{given!r} is the name of {ids}. Give one of those ids.")
    [(hash, token)] = found.items()
    tokens.put(hash, revoked := replace(token, revoked_at=time.now()))
    return revoked


def find(tokens: Tokens, secret: str) -> Token | None:
    token = tokens.get(_hash(secret))
    return token if token and not token.revoked_at else None


def covers(grants: Sequence[str], bank: str) -> bool:
    return any(bank.startswith(it[:-1]) if it[-1] == "*" else bank == it for it in grants)


def only_bank(token: Token) -> str | None:
    """A token for one bank spares its holder naming it."""
    first, *others = {*token.read, *token.write}
    return None if others or first[-1] == "*" else first


def _hash(secret: str) -> str:
    """A secret is 192 random bits, so neither a salt nor a slow hash would add anything."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
