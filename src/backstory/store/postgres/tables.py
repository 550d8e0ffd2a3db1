"""One bank's rows, as the shared SQL sees them."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg

from backstory.store.interface import Busy
from backstory.store.postgres.database import Database
from backstory.store.postgres.migrations import VERSION
from backstory.store.postgres.pool import Connection
from backstory.text import terms

_ENTER = f"SELECT backstory.enter(%s, {VERSION})"
_STALLED = "5min"  # after which a writer that has frozen, or lost its network, loses the bank


class Tables:
    """Outside `writing` each statement borrows a connection, so slow work in between holds none."""

    def __init__(self, database: Database, bank: str) -> None:
        self._database, self._bank = database, bank
        self._writer: Connection | None = None

    def execute(self, query: str, values: Sequence[Any] = (), /) -> psycopg.Cursor[Any]:
        query = query.replace("?", "%s")
        if self._writer:
            return self._writer.execute(query, values, binary=True)

        def entered(connection: Connection) -> psycopg.Cursor[Any]:
            with connection.pipeline():  # one round trip, and one transaction
                connection.execute(_ENTER, [self._bank])
                return connection.execute(query, values, binary=True)

        return self._database.once(entered)

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> None:
        assert self._writer
        if rows := list(rows):
            self._writer.cursor().executemany(query.replace("?", "%s"), rows)

    def column(self, query: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.execute(query, values)]

    def value(self, query: str, *values: Any) -> Any:
        return next(iter(self.column(query, *values)), None)

    def create(self) -> None:
        """Only a write makes a bank. Looking first spends no number on one that exists."""
        if not self._writer:
            self.execute(
                "INSERT INTO backstory.banks (name, indexed) SELECT ?, ? WHERE backstory.bank() = 0"
                " ON CONFLICT DO NOTHING",
                [self._bank, terms.VERSION],
            )

    @contextmanager
    def writing(self, wait: float | None) -> Iterator[None]:
        """One transaction, which holds the bank's row against every other writer."""
        busy = Busy(f"Another process is writing to the bank {self._bank}.")
        deadline = None if wait is None else time.monotonic() + wait

        def lock(connection: Connection) -> None:
            left = 0 if deadline is None else max(int((deadline - time.monotonic()) * 1000), 1)
            try:
                connection.execute(
                    f"{_ENTER}, set_config('lock_timeout', %s, true),"
                    " set_config('idle_in_transaction_session_timeout', %s, true)",
                    [self._bank, str(left), _STALLED],
                )
                connection.execute(
                    "SELECT FROM backstory.banks WHERE number = backstory.bank() FOR UPDATE;"
                    " SET LOCAL lock_timeout TO DEFAULT"
                )
            except psycopg.errors.LockNotAvailable:
                raise busy from None

        self.create()
        turn = self._database.turn_at(self._bank)
        if not turn.acquire(timeout=wait):
            raise busy
        try:
            with self._database.transaction(lock) as self._writer:
                yield
        finally:
            self._writer = None
            turn.release()
