"""Connections, kept for reuse.

psycopg_pool connects in background threads, so a wrong password shows only as a timeout, and after
a restart it waits out its back-off. Here the caller connects, and learns at once what is wrong.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format, TransactionStatus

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


class Pool:
    def __init__(self, url: str) -> None:
        given = _parse(url)
        self._parameters: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "UTF8"}
        user, port = given.get("user"), given.get("port")
        self.location = (  # for messages: it has no password
            f"postgresql://{f'{user}@' if user else ''}{given.get('host', '')}"
            f"{f':{port}' if port else ''}/{given.get('dbname', '')}"
        )
        self._start()
        if hasattr(os, "register_at_fork"):  # a child must not speak on its parent's sockets
            os.register_at_fork(after_in_child=self._start)

    def _start(self) -> None:
        self._idle: list[Connection] = []
        self._free = threading.Semaphore(CONNECTIONS)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        if not self._free.acquire(timeout=_WAIT_SECONDS):
            raise Busy(f"Every connection to {self.location} is in use. Try again.")
        try:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect()
            try:
                yield connection
            finally:
                if connection.broken:
                    self.close()  # the server has gone or restarted, so the others are dead too
                if connection.info.transaction_status == TransactionStatus.IDLE:
                    self._idle.append(connection)
                else:
                    connection.close()
        finally:
            self._free.release()

    def close(self) -> None:
        """Close those that are idle. The pool can still be used."""
        while True:
            try:
                self._idle.pop().close()
            except IndexError:
                return

    def _connect(self) -> Connection:
        # Nothing is prepared: a plan that suits one bank may not suit the next.
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._parameters)
        # Whatever the database prefers, a writer must see what was committed while it waited.
        connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        connection.adapters.register_dumper(str, _TextDumper)
        for loader in (_TextLoader, _BinaryTextLoader):
            connection.adapters.register_loader("text", loader)
        return connection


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
