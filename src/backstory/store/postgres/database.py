"""Talk to PostgreSQL: the database, one bank's rows in it, and the pool of connections."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, NoReturn, TypeVar
from weakref import WeakValueDictionary

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from backstory.core.errors import InvalidInput, StoreError
from backstory.local.layout import FORMAT
from backstory.store.interface import Busy
from backstory.store.postgres.migrations import SCHEMA_CHANGED, VERSION, migrate
from backstory.text import terms

Connection = psycopg.Connection[Any]

T = TypeVar("T")

# What the database says of a value that it was given, and not of its own state.
REFUSALS = (psycopg.DataError, psycopg.IntegrityError, psycopg.errors.ProgramLimitExceeded)
_NO_SCHEMA = "3F000"
_ENTER = f"SELECT backstory.enter(%s, {VERSION})"
_STALLED = "5min"  # after which a writer that has frozen, or lost its network, loses the bank

CONNECTIONS = 10  # of one process
_WAIT_SECONDS = 60
# Unless the URL says otherwise. A server that has vanished is noticed within a minute.
_DEFAULTS: dict[str, Any] = {
    "connect_timeout": "10",
    "fallback_application_name": "backstory",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
# Nothing is prepared: a plan that suits one bank may not suit the next.
_FIXED = {"client_encoding": "UTF8", "autocommit": True, "prepare_threshold": None}


# The caller is told of any failure, so a command need not print the pool's warnings too.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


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


class Tables:
    """One bank's rows, as the shared SQL sees them.

    Outside `writing` each statement borrows a connection, so slow work in between holds none.
    """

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
                "INSERT INTO backstory.banks (name, indexed, format) SELECT ?, ?, ?"
                " WHERE backstory.bank() = 0 ON CONFLICT DO NOTHING",
                [self._bank, terms.VERSION, FORMAT],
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


class Pool:
    """psycopg-pool connects in the background, where a wrong password shows only as a timeout and
    a restart is followed by a back-off. So a pool is opened only once a direct connection has
    worked, and is replaced as soon as it loses a connection or cannot make one.
    """

    def __init__(self, url: str) -> None:
        given = _parse(url)
        self._parameters: dict[str, Any] = _DEFAULTS | given | _FIXED
        user, port = given.get("user"), given.get("port")
        self.location = (  # for messages: it has no password
            f"postgresql://{f'{user}@' if user else ''}{given.get('host', '')}"
            f"{f':{port}' if port else ''}/{given.get('dbname', '')}"
        )
        self._start()
        if hasattr(os, "register_at_fork"):  # a child must not speak on its parent's sockets
            os.register_at_fork(after_in_child=self._start)

    def _start(self) -> None:
        self._pool: ConnectionPool[Connection] | None = None
        self._failure: psycopg.Error | None = None
        self._opening = threading.Lock()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        pool, connection = self._borrow()
        try:
            yield connection
        finally:
            if connection.broken:
                pool.close()  # the server has gone or restarted, so the others are dead too
            pool.putconn(connection)

    def close(self) -> None:
        """Close those that are idle. The pool can still be used."""
        if self._pool:
            self._pool.close()

    def _borrow(self) -> tuple[ConnectionPool[Connection], Connection]:
        try:
            with suppress(PoolClosed):  # meanwhile, by one who found it faulty
                return (pool := self._open()), pool.getconn()
            return (pool := self._open()), pool.getconn()
        except PoolTimeout:
            raise Busy(f"Every connection to {self.location} is in use. Try again.") from None

    def _open(self) -> ConnectionPool[Connection]:
        earlier = self._failure
        with self._opening:
            if self._pool and not self._pool.closed:
                return self._pool
            if self._failure and self._failure is not earlier:
                raise self._failure  # or each thread in turn would wait out a timeout
            try:
                psycopg.connect(**self._parameters).close()
            except psycopg.Error as error:
                self._failure = error
                raise
            self._pool = ConnectionPool(
                kwargs=self._parameters,
                configure=_configure,
                min_size=0,
                max_size=CONNECTIONS,
                timeout=_WAIT_SECONDS,
                reconnect_timeout=0,
                reconnect_failed=_close_soon,
                num_workers=1,
                open=True,
            )
            return self._pool


def _close_soon(pool: ConnectionPool[Any]) -> None:
    """The pool's own thread calls this, and closing waits for that thread."""
    threading.Thread(target=pool.close, daemon=True).start()


def _configure(connection: Connection) -> None:
    # Whatever the database prefers, a writer must see what was committed while it waited.
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    connection.adapters.register_dumper(str, _TextDumper)
    for loader in (_TextLoader, _BinaryTextLoader):
        connection.adapters.register_loader("text", loader)


def _parse(url: str) -> dict[str, Any]:
    """libpq's error, and its reading of a bad URL, may quote the password. Neither is shown."""
    try:
        given: dict[str, Any] = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        pass
    else:
        misplaced = "@" in given.get("host", "") + given.get("dbname", "")
        if not misplaced and not given.get("port", "").strip("0123456789,"):
            return given
    raise InvalidInput(
        "The database's URL cannot be read. Write it as postgresql://USER:PASSWORD@HOST:PORT/NAME, "
        "with any @, /, % or space in the password percent-encoded."
    )


class _TextDumper(Dumper):
    """PostgreSQL's text cannot hold a NUL, and remembered text can. The escape keeps its order."""

    def dump(self, obj: str) -> bytes:
        return obj.encode().replace(b"\1", b"\1\3").replace(b"\0", b"\1\2")


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        return text.replace("\1\2", "\0").replace("\1\3", "\1") if "\1" in text else text


class _BinaryTextLoader(_TextLoader):
    format = Format.BINARY
