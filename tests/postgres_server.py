"""A real PostgreSQL in a temporary folder, listening on loopback, for tests and benchmarks."""

import itertools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

# Read on import, since every test clears backstory's variables.
_NAMED = os.environ.get("BACKSTORY_TEST_POSTGRES")


class Unavailable(Exception):
    """Says what is missing, and how to get it."""


def _programs():
    initdb = shutil.which("initdb", path=_NAMED)
    if initdb is None:
        raise Unavailable(
            "needs PostgreSQL with pgvector: put its bin folder on PATH, "
            "or name that in BACKSTORY_TEST_POSTGRES"
        )
    return Path(initdb).resolve().parent


class Postgres:
    """Use it in a `with` block. Keywords are the server's settings."""

    def __init__(self, **settings):
        self.programs = _programs()
        self.password = secrets.token_hex(12)
        self._settings = settings
        self._numbers = itertools.count(1)
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="backstory-postgres-"))
        try:
            self._create()
            self.start()
            if not self.sql("SELECT FROM pg_available_extensions WHERE name = 'vector'"):
                raise Unavailable(f"needs pgvector, which the PostgreSQL in {self.programs} lacks")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_exception):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def _create(self):
        if self._user:
            shutil.chown(self.folder, self._user)
        (self.folder / "password").write_text(self.password, encoding="utf-8")
        (self.folder / "password").chmod(0o644)
        self._run(
            *("initdb", "--no-sync", "--username=postgres", "--pwfile=password"),
            *("--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"),
        )
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "fsync": "off",  # it outlasts a killed server, though not a power cut
        } | self._settings
        lines = "".join(f"{name} = '{value}'\n" for name, value in settings.items())
        (self.folder / "data" / "postgresql.auto.conf").write_text(lines, encoding="utf-8")

    def _run(self, program, *args):
        result = subprocess.run(
            [self.programs / program, "-D", "data", *args],
            cwd=self.folder,
            user=self._user,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        log = self.folder / "log"
        assert result.returncode == 0, (result.stderr, log.exists() and log.read_bytes()[-2000:])

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log=log")

    def stop(self):
        """As a crash does: no connection is warned, and the next start replays the log."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def restart(self):
        self.stop()
        self.start()

    def url(self, name="postgres"):
        return f"postgresql://postgres:{self.password}@127.0.0.1:{self.port}/{name}"

    def sql(self, query):
        return sql(self.url(), query)

    def create_database(self):
        name = f"test_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url):
        self.sql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


def sql(url, query, values=None):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(query, values)
        return [] if cursor.description is None else cursor.fetchall()


def empty(url):
    from backstory.store.postgres.database import connect

    database = connect(url)
    listing = "SELECT tablename FROM pg_tables WHERE schemaname = 'backstory'"
    tables = {table for (table,) in database.execute(listing)} - {"migrations"}
    database.execute(";".join(f"DELETE FROM backstory.{table}" for table in tables))


def rows_holding(url, word):
    """The tables in which some row holds the word, as text or as bytes."""
    columns = sql(
        url,
        "SELECT table_name, column_name, data_type FROM information_schema.columns"
        " WHERE table_schema = 'backstory'",
    )
    searches = [
        f"SELECT '{table}' FROM backstory.{table} WHERE "
        + (f"encode({column}, 'escape')" if type == "bytea" else f"{column}::text")
        + " ILIKE %(word)s"
        for table, column, type in columns
    ]
    return sorted(row[0] for row in sql(url, " UNION ".join(searches), {"word": f"%{word}%"}))
