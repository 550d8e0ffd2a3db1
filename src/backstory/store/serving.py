"""What a server keeps beside the banks: its tokens, and which banks await a worker."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import datetime
from typing import Protocol

import msgspec
from filelock import FileLock, Timeout
from msgspec import Struct

from backstory.core.errors import StoreError
from backstory.lean import files
from backstory.lean.layout import Layout, local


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


class Chores(Protocol):
    """The banks that have changed since a worker last saw to them."""

    def claim(self) -> AbstractContextManager[str | None]:
        """A bank that no other worker holds. Unless the block ends well, it comes up again."""

    def waiting(self) -> int: ...


class FolderTokens:
    def __init__(self, home: str) -> None:
        self._folder = local(home, "tokens")

    def put(self, hash: str, token: Token) -> None:
        files.write_file(self._path(hash), msgspec.json.encode(token), durable=True)

    def get(self, hash: str) -> Token | None:
        data = files.read_file(self._path(hash))
        try:
            return None if data is None else msgspec.json.decode(data, type=Token)
        except ValueError as error:
            raise StoreError(f"Cannot read {self._path(hash)}: {error}. Remove it.") from None

    def all(self) -> dict[str, Token]:
        hashes = [name.removesuffix(".json") for name in files.names_in(self._folder, ".json")]
        return {hash: token for hash in hashes if (token := self.get(hash))}

    def _path(self, hash: str) -> str:
        return os.path.join(self._folder, f"{hash}.json")


class FolderChores:
    """Every event passes through its bank's inbox, so the inbox's stamp says that it changed.

    A bank also comes up every `again` seconds, since time alone can make distillation due.
    """

    def __init__(self, home: str, banks: Callable[[], list[str]], again: float) -> None:
        self._home, self._banks, self._again = home, banks, again
        self._seen: dict[str, tuple[str, float]] = {}  # a bank's stamp, and when that was taken
        self._round: list[str] = []

    @contextmanager
    def claim(self) -> Iterator[str | None]:
        self._round = self._round or self._due()
        while self._round:
            layout = Layout(self._home, bank := self._round.pop())
            with ExitStack() as held:
                try:
                    held.enter_context(FileLock(layout.slow_lock, timeout=0, mode=0o600))
                except Timeout:
                    continue
                before = self._stamp(bank)
                yield bank
                self._seen[bank] = before, time.monotonic()
                return
        yield None

    def waiting(self) -> int:
        return len(self._due())

    def _due(self) -> list[str]:
        def is_due(bank: str) -> bool:
            seen, at = self._seen.get(bank, ("", time.monotonic()))
            return self._stamp(bank) != seen or time.monotonic() - at > self._again

        return list(filter(is_due, self._banks()))

    def _stamp(self, bank: str) -> str:
        layout = Layout(self._home, bank)
        return files.stamp(layout.pending) + files.stamp(layout.processed)
