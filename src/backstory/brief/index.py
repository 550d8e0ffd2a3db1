"""The prompt hook's own look into a folder's index: the store takes too long to import."""

from __future__ import annotations

import sqlite3
import time

# As in core.passages, which the hook cannot afford to import.
SOURCE_SHIFT, LANE_SHIFT, ASIDE = 24, 22, 1

_STEPS = 2000  # of SQLite's, between two looks at the clock

Row = sqlite3.Row


class Unavailable(Exception):
    """The index is busy or damaged, or the time is up."""


class Index:
    """Use it in a `with` block. It writes nothing, and waits for no writer."""

    def __init__(self, path: str, seconds: float) -> None:
        self._path, self._deadline = path, time.monotonic() + seconds

    def __enter__(self) -> Index:
        self._db = sqlite3.connect(self._path, timeout=0.05, isolation_level=None)
        self._db.row_factory = Row
        self._db.set_progress_handler(self._is_late, _STEPS)
        self._db.execute("PRAGMA query_only = ON")
        self._db.execute("BEGIN")
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        self._db.close()
        if isinstance(error, sqlite3.Error):
            raise Unavailable from error

    def size(self) -> int:
        """In passages."""
        return int(self._rows("SELECT total(size) FROM sources")[0][0])

    def count(self, term: str, most: int) -> int:
        query = "SELECT count(*) FROM (SELECT 1 FROM postings WHERE postings MATCH ? LIMIT ?)"
        return int(self._rows(query, f'"{term}"', most)[0][0])

    def holders(self, term: str, most: int) -> list[int]:
        """The latest passages with the term, without commands and subagents' reports."""
        query = (
            "SELECT group_concat(id) FROM (SELECT rowid AS id FROM postings WHERE postings MATCH ?"
            f" AND rowid >> {LANE_SHIFT} & 3 != {ASIDE} ORDER BY rowid DESC LIMIT ?)"
        )
        ids = self._rows(query, f'"{term}"', most)[0][0]
        return list(map(int, ids.split(","))) if ids else []

    def passage(self, id: int) -> Row:
        """With its source's id, project, session and client, and its turn's nearby pieces."""
        query = (
            "SELECT p.*, s.id AS source, project, session_id, client, (SELECT count(*)"
            " FROM passages q WHERE q.id BETWEEN p.id - 4 AND p.id + 4 AND q.turn = p.turn)"
            " AS pieces FROM passages p, sources s"
            f" WHERE p.id = ? AND number = p.id >> {SOURCE_SHIFT}"
        )
        return self._rows(query, id)[0]

    def following(self, id: int, most: int) -> list[Row]:
        """The passages that come next in the same talk."""
        query = "SELECT * FROM passages WHERE id > ? AND id <= ? ORDER BY id"
        return self._rows(query, id, id + most)

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def _rows(self, query: str, *values: object) -> list[Row]:
        if self._is_late():
            raise Unavailable
        return self._db.execute(query, values).fetchall()
