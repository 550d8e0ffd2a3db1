"""Connections, kept for reuse."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from backstory.core.errors import InvalidInput
from backstory.store.interface import Busy

Connection = psycopg.Connection[Any]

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
