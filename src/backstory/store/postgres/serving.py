"""A server's tokens and job queue, in the database that all of its processes share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from backstory.core.errors import StoreError
from backstory.store.postgres.database import Database
from backstory.store.serving import Token

LEASE_SECONDS = 15  # how long a bank waits for a worker that has died

_token = msgspec.json.Decoder(Token)
_DUE = "due <= now() AND held_until <= now()"
_HOLD = f"held_until = now() + interval '{LEASE_SECONDS} s'"


class PostgresTokens:
    def __init__(self, database: Database) -> None:
        self._execute = database.execute

    def put(self, hash: str, token: Token) -> None:
        self._execute(
            "INSERT INTO backstory.tokens VALUES (%s, %s)"
            " ON CONFLICT (hash) DO UPDATE SET json = excluded.json",
            [hash, msgspec.json.encode(token)],
        )

    def get(self, hash: str) -> Token | None:
        rows = self._execute("SELECT json FROM backstory.tokens WHERE hash = %s", [hash])
        return _token.decode(rows[0][0]) if rows else None

    def all(self) -> dict[str, Token]:
        rows = self._execute("SELECT hash, json FROM backstory.tokens")
        return {hash: _token.decode(data) for hash, data in rows}


class PostgresJobQueue:
    """A trigger marks a bank as due in the transaction that changes it, whoever the writer is.

    A worker holds a lease and not a lock, so that hours of embedding keep no transaction open. A
    bank comes up once more `again` seconds after its last change, when distillation may be due.
    """

    def __init__(self, database: Database, again: float) -> None:
        self._execute, self._again = database.execute, again

    @contextmanager
    def claim(self) -> Iterator[str | None]:
        claimed = self._execute(
            f"UPDATE backstory.chores SET {_HOLD}, due = now() WHERE bank = ("
            f" SELECT bank FROM backstory.chores WHERE {_DUE}"
            " ORDER BY due LIMIT 1 FOR UPDATE SKIP LOCKED"
            ") RETURNING bank, changed, (SELECT name FROM backstory.banks WHERE number = bank)"
        )
        if not claimed:
            yield None
            return
        [(bank, changed, name)] = claimed
        with self._renewing(bank):
            yield name
        self._execute(
            "UPDATE backstory.chores SET held_until = now(), due = CASE"
            " WHEN changed != %s THEN now()"
            " WHEN due < changed + make_interval(secs => %s)"
            "  THEN changed + make_interval(secs => %s)"
            " END WHERE bank = %s",
            [changed, self._again, self._again, bank],
        )

    def waiting(self) -> int:
        [(number,)] = self._execute("SELECT count(*) FROM backstory.chores WHERE due <= now()")
        return int(number)

    @contextmanager
    def _renewing(self, bank: int) -> Iterator[None]:
        """Should the lease run out all the same, two workers repeat each other's work."""
        done = threading.Event()

        def renew() -> None:
            while not done.wait(LEASE_SECONDS / 3):
                with suppress(StoreError):
                    self._execute(f"UPDATE backstory.chores SET {_HOLD} WHERE bank = %s", [bank])

        renewer = threading.Thread(target=renew, daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()
