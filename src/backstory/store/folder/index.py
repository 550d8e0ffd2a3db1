"""What the shared indexer and search leave to SQLite: the inverted index, which is FTS5's."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from backstory.core.filters import Filter
from backstory.store.folder.record_files import File
from backstory.store.sql.connection import Rows
from backstory.store.sql.indexer import SqlIndexer, passage_terms
from backstory.store.sql.search import SqlSearch, all_of, passage_conditions


class SqliteIndexer(SqlIndexer):
    """It also knows the files that the records came from."""

    def stamps(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT path, stamp FROM files"))

    def files(self, id: str) -> list[File]:
        """The files that hold a record, the last changed first."""
        rows = self._db.execute("SELECT * FROM files WHERE id = ?", [id])
        files = [File(*row) for row in rows]
        return sorted(files, key=lambda file: (len(file.stamp.split("-")[0]), file.stamp))[::-1]

    def broken(self) -> list[File]:
        return [File(*row) for row in self._db.execute("SELECT * FROM files WHERE problem > ''")]

    def put_file(self, file: File) -> None:
        self._db.execute("REPLACE INTO files VALUES (?, ?, ?, ?)", msgspec.structs.astuple(file))

    def drop_file(self, path: str) -> str | None:
        """Returns the id that the file held."""
        row = self._db.execute("SELECT id FROM files WHERE path = ?", [path]).fetchone()
        self._db.execute("DELETE FROM files WHERE path = ?", [path])
        return row[0] if row else None

    def scrub(self) -> None:
        """Deleted words linger in FTS5's segments, in free pages and in the write-ahead log."""
        self._db.execute("INSERT INTO postings (postings) VALUES ('optimize')")
        self._db.execute("VACUUM")
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _post(self, terms: dict[int, str]) -> None:
        self._db.executemany("INSERT INTO postings (rowid, terms) VALUES (?, ?)", terms.items())

    def _unpost(self, first: int, last: int) -> None:
        listing = "SELECT id, context, text FROM passages WHERE id BETWEEN ? AND ?"
        rows = self._db.execute(listing, [first, last]).fetchall()
        self._db.executemany(
            "INSERT INTO postings (postings, rowid, terms) VALUES ('delete', ?, ?)",
            [(id, passage_terms(context, text)) for id, context, text in rows],
        )

    def _grow(self, source: int, by: int) -> None:
        super()._grow(source, by)
        self._db.execute("UPDATE revision SET token = random()")


class SqliteSearch(SqlSearch):
    def revision(self) -> int:
        return int(self._column("SELECT token FROM revision", [])[0])

    def embeddable(self) -> list[list[int]]:
        """Three columns: the ids, the times and the digests of what should have a vector."""
        query = (
            "SELECT json_group_array(id), json_group_array(CAST(at AS INTEGER)),"
            " json_group_array(digest) FROM passages WHERE digest IS NOT NULL"
        )
        return list(map(msgspec.json.decode, self._db.execute(query).fetchone()))

    def of_kind(self, where: Filter) -> list[int]:
        """The passages of the filter's types and section."""
        conditions, values = passage_conditions(Filter(types=where.types, section=where.section))
        return self._column(f"SELECT id FROM passages WHERE {all_of(conditions)}", values)

    def _execute(self, query: str, values: list[Any]) -> Rows:
        return self._db.execute(
            query.replace("IN ?", "IN (SELECT value FROM json_each(?))"),
            [json.dumps(value) if isinstance(value, tuple) else value for value in values],
        )

    def _holders(self, terms: Sequence[str], where: Filter) -> dict[str, list[int]]:
        conditions, values = passage_conditions(where)
        join = "CROSS JOIN passages ON id = postings.rowid" if conditions else ""
        query = (
            f"SELECT json_group_array(postings.rowid) FROM postings {join}"
            f" WHERE {all_of(['postings MATCH ?', *conditions])}"
        )
        found = {}
        for term in terms:
            quoted = '"' + term.replace('"', '""') + '"'
            found[term] = msgspec.json.decode(self._column(query, [quoted, *values])[0])
        return found
