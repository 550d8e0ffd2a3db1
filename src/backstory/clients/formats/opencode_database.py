"""OpenCode's SQLite database, which holds every session and which OpenCode may be writing."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from backstory.clients.entries import parse
from backstory.clients.formats.opencode import OpenCodeReader
from backstory.clients.messages import BATCH_CHARS, BATCH_TURNS
from backstory.clients.reader import checksum
from backstory.core.errors import UnreadableFile
from backstory.core.sessions import Batch, Cursor, Origin

_NAME = "opencode"
_PATIENCE = 2  # seconds, for a lock


class _Tables(NamedTuple):
    sessions: str
    messages: str  # a session's, as (id, type, data), from an offset on
    parts: str  # a message's


_VERSION_1 = _Tables(
    "session",
    "SELECT id, NULL, data FROM message WHERE session_id = ? ORDER BY time_created, id",
    "SELECT data FROM part WHERE message_id = ? ORDER BY id",
)
_VERSION_2 = _Tables(
    "session_v2",
    "SELECT id, type, data FROM session_message WHERE session_id = ? ORDER BY seq",
    "SELECT data FROM session_part WHERE message_id = ? ORDER BY ordinal",
)


def databases(_: Path) -> list[Path]:
    """Those on this machine: each release channel has its own."""
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "opencode")
    named = os.environ.get("OPENCODE_DB")
    return [data / named] if named else list(data.glob("opencode*.db"))


def is_database(start: bytes) -> bool:
    return start.startswith(b"SQLite format 3\0")


def read_database(path: Path, only: str | None, cursor: Cursor | None) -> Iterator[Batch]:
    """Every session, or `only` one, which alone can be read on from a cursor."""
    try:
        with closing(_connect(path)) as database:
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            if not ({"session", "message", "part"} <= tables or "session_v2" in tables):
                raise UnreadableFile(
                    f"Cannot read {path}: it is a SQLite database, but not OpenCode's. Convert it "
                    'to JSON Lines of {"session", "role", "content", "timestamp"}.'
                )
            for version, session in _sessions(database, tables, only):
                has_parts = version is _VERSION_1 or "session_part" in tables
                reading = _Reading(database, version, session, has_parts, path)
                if only:
                    reading.resume(cursor)
                yield from reading.batches(with_cursor=bool(only))
    except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite's message may quote the damage
        cause = error if isinstance(error, sqlite3.Error) else "its schema is damaged"
        raise UnreadableFile(
            f"Cannot read {path}: {cause}. If OpenCode can still open it, export its sessions "
            "with `opencode export` and import those."
        ) from None


def _connect(path: Path) -> sqlite3.Connection:
    # Reading a closed database takes journal files beside it, unless it is called immutable.
    can_change = os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists()
    uri = f"{path.absolute().as_uri()}?{'mode=ro' if can_change else 'immutable=1'}"
    database = sqlite3.connect(uri, uri=True, timeout=_PATIENCE)
    database.text_factory = lambda data: data.decode(errors="replace")
    return database


def _sessions(
    database: sqlite3.Connection, tables: set[str], only: str | None
) -> list[tuple[_Tables, dict[str, Any]]]:
    """Oldest first. Version 2 copies the sessions of version 1, and the copy used last counts."""
    rows = [
        (version, *row)
        for version in (_VERSION_1, _VERSION_2)
        if version.sessions in tables
        for row in database.execute(
            "SELECT id, directory, title, CAST(time_created AS INT), CAST(time_updated AS INT) "
            f"FROM {version.sessions} WHERE parent_id IS NULL {'AND id = ?' if only else ''}",
            [only] if only else [],
        )
    ]
    latest = {row[1]: row for row in sorted(rows, key=lambda row: row[5] or 0)}
    return [
        (version, {"id": str(id), "directory": folder, "title": title})
        for version, id, folder, title, *_ in sorted(latest.values(), key=lambda row: row[4] or 0)
    ]


class _Reading:
    """One session. A cursor counts its messages, and holds a checksum of the last one's id."""

    def __init__(
        self,
        database: sqlite3.Connection,
        version: _Tables,
        session: dict[str, Any],
        has_parts: bool,
        path: Path,
    ) -> None:
        self._database, self._version, self._session = database, version, session
        self._has_parts, self._reader = has_parts, OpenCodeReader(path)
        self._read = self._last = 0

    def resume(self, cursor: Cursor | None) -> None:
        if cursor is None or cursor.reader != _NAME:
            return
        last = self._rows(cursor.offset - 1, limit=1).fetchone()
        if last and checksum(str(last[0])) == cursor.fingerprint:  # or turns were undone
            with suppress(msgspec.DecodeError):
                self._reader = OpenCodeReader(self._reader.path, cursor.state)
                self._read, self._last = cursor.offset, cursor.fingerprint

    def batches(self, *, with_cursor: bool) -> Iterator[Batch]:
        reader, from_start = self._reader, not self._read
        reader.describe(self._session)
        for id, message in self._finished():
            reader.message(message)
            self._read, self._last = self._read + 1, checksum(id)
            if reader.state.is_subagent:
                return
            if len(reader.turns) >= BATCH_TURNS or reader.size >= BATCH_CHARS:
                yield self._batch(from_start, with_cursor)
                from_start = False
        yield self._batch(from_start, with_cursor)

    def _rows(self, offset: int, limit: int = -1) -> sqlite3.Cursor:
        query = f"{self._version.messages} LIMIT ? OFFSET ?"
        return self._database.execute(query, (self._session["id"], limit, offset))

    def _finished(self) -> Iterator[tuple[str, Any]]:
        """The unread messages, up to one that is still being written.

        One that a crash cut short looks the same, until a later answer is finished.
        """
        held: list[tuple[str, Any]] = []
        for id, kind, data in self._rows(self._read):
            info = parse(str(data))
            if not isinstance(info, dict):
                info = {}
            parts = self._parts(id)
            if kind is None:
                message, kind = {"info": info, "parts": parts}, info.get("role")
            else:
                message = info | {"type": kind} | ({"content": parts} if parts else {})
            held.append((str(id), message))
            if kind == "assistant":
                done = isinstance(info.get("time"), dict) and "completed" in info["time"]
            else:  # version 1 writes a prompt's parts after the prompt
                done = len(held) == 1 and (bool(parts) or self._version is _VERSION_2)
            if done:
                yield from held
                held = []

    def _parts(self, message: str) -> list[Any]:
        rows = self._database.execute(self._version.parts, [message]) if self._has_parts else ()
        return [parse(str(data)) for (data,) in rows]

    def _batch(self, from_start: bool, with_cursor: bool) -> Batch:
        reader, state = self._reader, self._reader.state
        turns, skipped = reader.turns, reader.skipped
        reader.turns, reader.size, reader.skipped = [], 0, 0
        origin = Origin(
            session_id=self._session["id"],
            client=_NAME,
            folder=state.folder,
            branch=state.branch,
            title=state.title,
            lineage=state.lineage,
        )
        saved = msgspec.json.encode(state).decode()
        cursor = Cursor(offset=self._read, fingerprint=self._last, reader=_NAME, state=saved)
        return Batch(
            origin=origin,
            turns=turns,
            from_start=from_start,
            cursor=cursor if with_cursor else None,
            skipped=skipped,
        )
