"""A server's tokens and job queue, for a home that is a folder."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import msgspec
from filelock import FileLock, Timeout

from backstory.core.errors import StoreError
from backstory.local import files
from backstory.local.layout import Layout, kept
from backstory.store.serving import Token

_IDLE_SECONDS = 30 * 60


class FolderTokens:
    def __init__(self, home: str) -> None:
        self._home = home

    @property
    def _folder(self) -> str:
        return kept(self._home, "tokens")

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


class FolderJobQueue:
    """Every event passes through its bank's inbox, so the inbox's stamp says that it changed.

    A bank also comes up `again` seconds after a change, and then now and again, since time alone
    can make distillation due.
    """

    def __init__(self, home: str, banks: Callable[[], list[str]], again: float) -> None:
        self._home, self._banks, self._again = home, banks, again
        self._seen: dict[str, tuple[str, float]] = {}  # a bank's stamp, and when it is next due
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
                is_idle = self._seen.get(bank, ("", 0))[0] == before
                wait = _IDLE_SECONDS if is_idle else self._again
                self._seen[bank] = before, time.monotonic() + wait
                return
        yield None

    def waiting(self) -> int:
        return len(self._due())

    def _due(self) -> list[str]:
        def is_due(bank: str) -> bool:
            seen, at = self._seen.get(bank, ("", time.monotonic()))
            return self._stamp(bank) != seen or time.monotonic() > at

        return list(filter(is_due, self._banks()))

    def _stamp(self, bank: str) -> str:
        layout = Layout(self._home, bank)
        return files.stamp(layout.pending) + files.stamp(layout.processed)
