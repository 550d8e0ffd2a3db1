"""What a server keeps beside the banks: its tokens, and which banks await a worker."""

from contextlib import AbstractContextManager
from datetime import datetime
from typing import Protocol

from msgspec import Struct


class Token(Struct, frozen=True, kw_only=True):
    """All that is kept of a token. It is filed under a hash of its secret."""

    id: str
    name: str
    read: tuple[str, ...] = ()  # banks' names; one that ends in * stands for all that begin so
    write: tuple[str, ...] = ()  # these may be read too
    created_at: datetime
    revoked_at: datetime | None = None


class Tokens(Protocol):
    def put(self, hash: str, token: Token) -> None: ...

    def get(self, hash: str) -> Token | None: ...

    def all(self) -> dict[str, Token]:
        """By hash, revoked ones included."""


class JobQueue(Protocol):
    """The banks that have changed since a worker last saw to them."""

    def claim(self) -> AbstractContextManager[str | None]:
        """A bank that no other worker holds. Unless the block ends well, it comes up again."""

    def waiting(self) -> int: ...
