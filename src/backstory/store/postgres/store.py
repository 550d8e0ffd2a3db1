"""A bank in PostgreSQL. A batch is one transaction, so nothing is ever left half written."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Self, TypeVar

import msgspec
import psycopg

from backstory.core.errors import StoreError
from backstory.core.events import Event
from backstory.core.ids import digest, gist_id
from backstory.core.records import Record
from backstory.core.sessions import Bookmark, Session, Tombstone, Turn
from backstory.core.statuses import HALF_LIFE, StatusChange, Uses, add_uses
from backstory.local.aliases import Aliases
from backstory.local.layout import FORMAT
from backstory.privacy.redact import redact
from backstory.privacy.tombstones import keys_of
from backstory.store import upgrade
from backstory.store.base import Store, quotes
from backstory.store.interface import Health
from backstory.store.postgres.database import REFUSALS, Database, Tables
from backstory.store.postgres.index import PostgresIndexer, PostgresSearch, PostgresVectors
from backstory.text import terms

T = TypeVar("T")

_encode = msgspec.json.encode
_event = msgspec.json.Decoder(Event)
_turn = msgspec.json.Decoder(Turn)
_THIS_BANK = "number = backstory.bank()"
_TURNS_AT_ONCE = 500
# As `add_uses` does. PostgreSQL refuses a power that is too small to hold.
_ADD_USES = f"""
    INSERT INTO backstory.uses AS known (id, at, weight) {{}} ON CONFLICT (bank, id) DO UPDATE SET
    at = greatest(known.at, excluded.at),
    weight = known.weight * 0.5 ^ least(greatest(excluded.at - known.at, 0) / {HALF_LIFE}, 99)
        + excluded.weight * 0.5 ^ least(greatest(known.at - excluded.at, 0) / {HALF_LIFE}, 99)
"""
_APPEND = "INSERT INTO logs (kind, digest, json) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"


class PostgresStore(Store):
    """Use it in a `with` block, which turns failures of the database into StoreError."""

    search: PostgresSearch

    def __init__(self, database: Database, bank: str) -> None:
        self._database = database
        self._db = Tables(database, bank)
        self._indexer = PostgresIndexer(self._db)
        self.search = PostgresSearch(self._db)
        self.inbox = PostgresInbox(self._db, self._drop_caches)
        self._scrubbed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, psycopg.Error):
            self._database.fail(error)

    # Writing

    @contextmanager
    def writing(self, wait: float | None = None) -> Iterator[set[str]]:
        with self._db.writing(wait):
            self._drop_caches()
            if self.is_behind():
                self._catch_up()
            self._db.execute("SAVEPOINT event")
            yield set()
            if self._scrubbed:
                self._prune_vectors()
                self._scrubbed = False

    def is_behind(self) -> bool:
        query = "SELECT indexed != ? OR format < ? FROM backstory.banks WHERE " + _THIS_BANK
        return bool(self._db.value(query, terms.VERSION, FORMAT))

    def _catch_up(self) -> None:
        query = "SELECT indexed, format FROM backstory.banks WHERE " + _THIS_BANK
        [(indexed, format)] = self._db.execute(query)
        if indexed != terms.VERSION:
            self.reindex()
        if format < FORMAT:
            for tombstone in self.tombstones().values():
                self._index_tombstone(tombstone)
            for step in upgrade.STEPS:
                step(self)
            self._db.execute("UPDATE backstory.banks SET format = ? WHERE " + _THIS_BANK, [FORMAT])

    def is_own_failure(self, error: Exception) -> bool:
        return isinstance(error, psycopg.Error | StoreError) and not isinstance(error, REFUSALS)

    def reindex(self) -> None:
        for table in ("postings", "passages", "edits", "sources", "totals", "uses"):
            self._db.execute(f"DELETE FROM {table}")
        with self._indexer.counting_once():
            for session in self.sessions():
                self._indexer.add_turns(session, self.turns(gist_id(session.id)))
            for id in self._db.column("SELECT id FROM records ORDER BY started, id"):
                if record := self.record(id):
                    self._indexer.put_record(record)
        uses = add_uses({}, self._read_log("used", StatusChange))
        rows = ((id, each.at, each.weight) for id, each in uses.items())
        self._db.executemany(_ADD_USES.format("VALUES (?, ?, ?)"), rows)
        self._prune_vectors()
        self._db.execute(
            "UPDATE backstory.banks SET indexed = ? WHERE number = backstory.bank()",
            [terms.VERSION],
        )

    # Sessions

    def session(self, id: str) -> Session | None:
        return next(self._decoded(Session, "SELECT json FROM sessions WHERE id = ?", id), None)

    def sessions(self) -> Iterator[Session]:
        return self._decoded(Session, "SELECT json FROM sessions ORDER BY id")

    def turns(self, id: str, after: int = 0) -> Iterator[Turn]:
        query = "SELECT json FROM turns WHERE session = ? AND number > ? ORDER BY number LIMIT ?"
        while True:
            turns = list(map(_turn.decode, self._db.column(query, id, after, _TURNS_AT_ONCE)))
            yield from turns
            if len(turns) < _TURNS_AT_ONCE:
                return
            after = turns[-1].number

    def _append(self, session: Session, turns: Sequence[Turn]) -> None:
        id = gist_id(session.id)
        self._db.execute("DELETE FROM sessions WHERE id = ?", [id])
        self._db.execute("INSERT INTO sessions VALUES (?, ?)", [id, _encode(session)])
        self._db.execute(
            "INSERT INTO turns SELECT ?, * FROM unnest(?::integer[], ?::bytea[])",
            [id, [turn.number for turn in turns], list(map(_encode, turns))],
        )
        self._indexer.add_turns(session, turns)

    def _rewrite(self, session: Session, turns: Sequence[Turn]) -> None:
        self._drop_turns(gist_id(session.id))
        self._append(session, turns)

    def _drop_turns(self, id: str) -> None:
        self._db.execute("DELETE FROM turns WHERE session = ?", [id])
        self._indexer.drop_turns(id)

    def bookmark(self, transcript: str) -> Bookmark | None:
        state = self.state("bookmark", digest(transcript, length=32))
        return msgspec.json.decode(state, type=Bookmark) if state else None

    def put_bookmark(self, transcript: str, bookmark: Bookmark) -> None:
        self.put_state("bookmark", digest(transcript, length=32), _encode(bookmark))

    def state(self, kind: str, key: str) -> bytes | None:
        query = "SELECT state FROM states WHERE kind = ? AND key = ?"
        state: bytes | None = self._db.value(query, kind, key)
        return state

    def put_state(self, kind: str, key: str, state: bytes) -> None:
        self._db.execute(
            "INSERT INTO backstory.states (kind, key, state) VALUES (?, ?, ?)"
            " ON CONFLICT (bank, kind, key) DO UPDATE SET state = excluded.state",
            [kind, key, state],
        )

    # Records

    def record(self, id: str) -> Record | None:
        return self._indexer.record(id)

    def _put_record(self, record: Record) -> None:
        if self.record(record.id) != record:
            self._indexer.put_record(record)

    # Logs

    def _read_log(self, log: str, type: type[T]) -> Iterator[T]:
        return self._decoded(type, "SELECT json FROM logs WHERE kind = ? ORDER BY serial", log)

    def _append_log(self, log: str, entry: object) -> None:
        data = _encode(entry)
        values = [hashlib.blake2b(data, digest_size=16).digest(), data]
        if isinstance(entry, StatusChange) and entry.change == "used":
            added = _ADD_USES.format("SELECT ?, ?, 1 FROM logged")
            query = f"WITH logged AS ({_APPEND} RETURNING 1) {added}"
            self._db.execute(query, ["used", *values, entry.id, entry.at.timestamp()])
        else:
            self._db.execute(_APPEND, [log, *values])

    def status_changes(self) -> Iterator[StatusChange]:
        query = "SELECT json FROM logs WHERE kind IN ('marks', 'used') ORDER BY serial"
        return self._decoded(StatusChange, query)

    def changes_but_uses(self) -> Iterator[StatusChange]:
        return self._read_log("marks", StatusChange)

    def _uses(self, ids: Collection[str]) -> dict[str, Uses]:
        rows = self._db.execute("SELECT id, at, weight FROM uses WHERE id = ANY(?)", [list(ids)])
        return {id: Uses(at, weight) for id, at, weight in rows}

    def _tombstones_under(self, key: str) -> list[Tombstone]:
        return list(self._read_log(f"forgotten {digest(key)}", Tombstone))

    def _index_tombstone(self, tombstone: Tombstone) -> None:
        for key in keys_of(tombstone):
            self._append_log(f"forgotten {digest(key)}", tombstone)

    def _decoded(self, type: type[T], query: str, *values: object) -> Iterator[T]:
        return map(msgspec.json.Decoder(type).decode, self._db.column(query, *values))

    # Forgetting

    def discard(self, id: str) -> None:
        self._indexer.drop_record(id)
        self._statuses = None

    def erase(self, tombstone: Tombstone) -> None:
        id = tombstone.id
        self._add_tombstone(tombstone)
        self._db.execute("DELETE FROM sessions WHERE id = ?", [id])
        self._drop_turns(id)
        self.discard(id)

    def scrub(self, ids: Collection[str], holds: Callable[[str], bool]) -> None:
        for kind, key in self._db.execute("SELECT kind, key FROM states").fetchall():
            if key in ids or holds(key) or quotes(self.state(kind, key) or b"", ids, holds):
                self._db.execute("DELETE FROM states WHERE kind = ? AND key = ?", [kind, key])
        failed = "SELECT name, json, failure FROM events WHERE failure IS NOT NULL"
        for name, event, reason in self._db.execute(failed).fetchall():
            if holds(reason) or quotes(event, ids, holds):
                self._db.execute("DELETE FROM events WHERE name = ?", [name])
        self._scrubbed = True

    def _prune_vectors(self) -> None:
        self._db.execute(
            "DELETE FROM vectors WHERE NOT EXISTS"
            " (SELECT FROM passages WHERE digest = vectors.digest)"
        )

    def vectors(self, model: str) -> PostgresVectors:
        return PostgresVectors(self._db, self.search, model)

    def health(self) -> Health:
        failed = self._db.execute(
            "SELECT name, failure FROM events WHERE failure IS NOT NULL ORDER BY serial"
        ).fetchall()
        problems = [
            f"An event could not be applied: {reason} (see {name} in the table backstory.events)"
            for name, reason in failed[-3:]
        ]
        return Health(len(self.inbox.pending()), len(failed), problems)


class PostgresInbox:
    def __init__(self, db: Tables, on_rollback: Callable[[], None]) -> None:
        self._db, self._on_rollback = db, on_rollback

    def add(self, event: Event) -> str:
        name = f"{time.time_ns():020}-{os.urandom(4).hex()}"
        self._db.create()
        self._db.execute(
            "INSERT INTO events (name, json) VALUES (?, ?) ON CONFLICT DO NOTHING",
            [name, _encode(event)],
        )
        return name

    def pending(self) -> list[str]:
        """In the order that the database took them, since machines' clocks differ."""
        return self._db.column("SELECT name FROM events WHERE failure IS NULL ORDER BY serial")

    def read(self, name: str) -> Event:
        event: Event = _event.decode(self._db.value("SELECT json FROM events WHERE name = ?", name))
        return event

    def settle(self, name: str, failure: str | None = None) -> None:
        if failure is None:
            self._db.execute("DELETE FROM events WHERE name = ?", [name])
        else:  # undo what it did before it failed, and keep what the events before it did
            self._db.execute("ROLLBACK TO event")
            self._on_rollback()
            reason = redact(failure.partition("\n")[0])
            self._db.execute("UPDATE events SET failure = ? WHERE name = ?", [reason, name])
        self._db.execute("RELEASE event")
        self._db.execute("SAVEPOINT event")

    def failure(self, name: str) -> str | None:
        reason: str | None = self._db.value("SELECT failure FROM events WHERE name = ?", name)
        return reason

    def retry(self) -> None:
        self._db.execute("UPDATE events SET failure = NULL WHERE failure IS NOT NULL")


class PostgresAliases:
    """A bank's own table. A database's banks may be strangers', so they share no aliases."""

    def __init__(self, database: Database, bank: str) -> None:
        self._database, self._bank = database, bank

    def aliases(self) -> Aliases:
        with self._database.explaining():
            return _read_aliases(Tables(self._database, self._bank))

    @contextmanager
    def changing_aliases(self) -> Iterator[Aliases]:
        db = Tables(self._database, self._bank)
        with self._database.explaining(), db.writing(None):
            yield (aliases := _read_aliases(db))
            if aliases != _read_aliases(db):
                db.execute("DELETE FROM aliases")
                db.executemany(  # not msgspec: a folder's name need not be Unicode
                    "INSERT INTO aliases (project, json) VALUES (?, ?)",
                    [(project, json.dumps(known).encode()) for project, known in aliases.items()],
                )


def _read_aliases(db: Tables) -> Aliases:
    rows = db.execute("SELECT project, json FROM aliases ORDER BY serial")
    return {project: json.loads(known) for project, known in rows}
