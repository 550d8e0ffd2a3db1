"""One database, shared by all of a process's threads: its banks, and what belongs to none."""

import atexit
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NoReturn, TypeVar
from weakref import WeakValueDictionary

import psycopg

from backstory.core.errors import StoreError
from backstory.store.postgres.migrations import SCHEMA_CHANGED, migrate
from backstory.store.postgres.pool import Connection, Pool

T = TypeVar("T")

# What the database says of a value that it was given, and not of its own state.
REFUSALS = (psycopg.DataError, psycopg.IntegrityError, psycopg.errors.ProgramLimitExceeded)
_NO_SCHEMA = "3F000"


@cache
def connect(url: str) -> "Database":
    """Nothing is sent until it is first used."""
    database = Database(url)
    atexit.register(database.close)
    return database


class Database:
    def __init__(self, url: str) -> None:
        self._pool = Pool(url)
        self.location = self._pool.location
        self._migrated = False
        self._turns: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._guard = threading.Lock()

    def close(self) -> None:
        self._pool.close()

    def execute(self, query: str, values: Sequence[Any] = ()) -> list[Any]:
        """A statement on the tables that belong to no bank, with `%s` for a value.

        It may be sent twice, if a connection is lost, so it must be safe to repeat.
        """

        def run(connection: Connection) -> list[Any]:
            cursor = connection.execute(query, values)
            return cursor.fetchall() if cursor.description else []

        with self.explaining():
            return self.once(run)

    def banks(self) -> list[str]:
        return [name for (name,) in self.execute("SELECT name FROM backstory.banks ORDER BY name")]

    def failing_banks(self) -> list[str]:
        """Those with an event that could not be applied."""
        rows = self.execute(
            "SELECT name FROM backstory.banks WHERE number IN"
            " (SELECT bank FROM backstory.events WHERE failure IS NOT NULL) ORDER BY name"
        )
        return [name for (name,) in rows]

    def once(self, step: Callable[[Connection], T]) -> T:
        """Borrow a connection for one step. If that one has died, take the step on a new one."""
        with ExitStack() as held:
            return self._open(held, lambda connection, _: step(connection))

    @contextmanager
    def transaction(self, first: Callable[[Connection], object]) -> Iterator[Connection]:
        """A lost connection is made good only up to the end of the `first` step."""

        def begin(connection: Connection, held: ExitStack) -> Connection:
            held.enter_context(connection.transaction())
            first(connection)
            return connection

        with ExitStack() as held:
            yield self._open(held, begin)

    def _open(self, held: ExitStack, step: Callable[[Connection, ExitStack], T]) -> T:
        for again in (True, False):
            with ExitStack() as attempt:
                connection = attempt.enter_context(self._pool.connection())
                try:
                    if not self._migrated:
                        migrate(connection, self.location)
                        self._migrated = True
                    result = step(connection, attempt)
                except psycopg.Error as error:
                    if error.sqlstate in (SCHEMA_CHANGED, _NO_SCHEMA):  # upgraded, or restored
                        self._migrated = False
                    if again and (connection.broken or not self._migrated):
                        attempt.__exit__(type(error), error, None)
                        continue
                    raise
                held.push(attempt.pop_all())
                return result
        raise AssertionError

    def turn_at(self, bank: str) -> threading.Semaphore:
        """Threads queue for a bank here first, so that a busy one cannot take every connection."""
        with self._guard:
            return self._turns.setdefault(bank, threading.Semaphore())

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            self.fail(error)

    def fail(self, error: psycopg.Error) -> NoReturn:
        """Only the first line is given: the details that follow may quote a row."""
        cause = error.diag.message_primary or str(error).partition("\n")[0]
        cure = "Check that it is running and has room, and that the URL is right."
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            cure = "Connect as the database's owner, or grant this role what is named."
        elif isinstance(error, REFUSALS):
            cure = "A value is more than it can hold. Use a shorter or plainer one."
        raise StoreError(
            f"Cannot use the database at {self.location}: {' '.join(cause.split()).rstrip('.')}. "
            f"Nothing stored has been lost. {cure}"
        ) from (None if isinstance(error, REFUSALS) else error)
