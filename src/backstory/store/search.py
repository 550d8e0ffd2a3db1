"""Answer `Search`'s questions from the SQLite index."""

import json
import sqlite3
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from backstory.core.passages import RECORD, SOURCE_SHIFT, Passage, Postings, Source, first_id
from backstory.core.records import Record
from backstory.core.scope import Filter
from backstory.store.indexer import note_digest

_record = msgspec.json.Decoder(Record)
_AMONG = "IN (SELECT value FROM json_each(?))"  # any number of values, as one parameter
_RECORD_LANE = " AND ".join(
    f"(number << {SOURCE_SHIFT}) + {first_id(0, lane)}" for lane in (RECORD, RECORD + 1)
)


class SqliteSearch:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def postings(self, terms: Sequence[str], where: Filter) -> Postings:
        sizes = self.sizes(where)
        conditions, values = _passage_conditions(where)
        join = "CROSS JOIN passages ON id = postings.rowid" if conditions else ""
        query = (
            f"SELECT json_group_array(postings.rowid) FROM postings {join}"
            f" WHERE {_all(['postings MATCH ?', *conditions])}"
        )
        narrowed = len(sizes) < self._column("SELECT count(*) FROM sources", [])[0]
        found = {}
        for term in terms:
            quoted = '"' + term.replace('"', '""') + '"'
            ids = msgspec.json.decode(self._db.execute(query, [quoted, *values]).fetchone()[0])
            found[term] = [id for id in ids if id >> SOURCE_SHIFT in sizes] if narrowed else ids
        return Postings(found, sizes)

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
        conditions, values = _passage_conditions(Filter(types=where.types, section=where.section))
        return self._column(f"SELECT id FROM passages WHERE {_all(conditions)}", values)

    def digests(self, ids: Collection[int]) -> list[tuple[int, int]]:
        query = f"SELECT id, digest FROM passages WHERE id {_AMONG} AND digest IS NOT NULL"
        return self._db.execute(query, [json.dumps(list(ids))]).fetchall()

    def passages_of(self, records: Collection[str]) -> list[int]:
        query = f"SELECT number FROM sources WHERE id {_AMONG}"
        numbers = self._column(query, [json.dumps(list(records))])
        return [first_id(number, RECORD) + place for number in numbers for place in range(6)]

    def edits(self, file: str) -> dict[int, int]:
        query = "SELECT path, source, turn FROM edits WHERE name = ? ORDER BY turn DESC"
        rows = self._db.execute(query, [file.rpartition("/")[2]])
        # Either may be given from further up: from the repository's top, or from a subfolder.
        return {
            source: turn
            for path, source, turn in rows
            if f"/{path}".endswith(f"/{file}") or ("/" in path and file.endswith(f"/{path}"))
        }

    def passages(self, ids: Collection[int]) -> dict[int, Passage]:
        rows = self._rows(f"SELECT * FROM passages WHERE id {_AMONG}", [json.dumps(list(ids))])
        return {row["id"]: Passage(**row) for row in rows}

    def sources(self, numbers: Collection[int]) -> dict[int, Source]:
        query = f"SELECT * FROM sources WHERE number {_AMONG}"
        rows = self._rows(query, [json.dumps(list(numbers))])
        return {row["number"]: _source(row) for row in rows}

    def source(self, id: str) -> Source | None:
        return next(map(_source, self._rows("SELECT * FROM sources WHERE id = ?", [id])), None)

    def superseded(self) -> dict[str, str]:
        query = "SELECT id, superseded_by FROM sources WHERE superseded_by IS NOT NULL"
        return dict(self._db.execute(query))

    def edited_paths(self, project: str, name: str) -> list[str]:
        query = (
            "SELECT path FROM edits JOIN sources ON number = source WHERE name = ? AND project = ?"
        )
        return self._column(query, [name, project])

    def ids_like(self, prefix: str) -> list[str]:
        query = (
            "SELECT id FROM sources WHERE id BETWEEN ?1 AND ?2"
            " OR session_id BETWEEN ?1 AND ?2 AND turns > 0 ORDER BY id != ?1 LIMIT 6"
        )
        exact = self._column(query, [prefix, prefix])[:1]
        return exact or self._column(query, [prefix, prefix + "\U0010ffff"])

    def records(self, where: Filter, limit: int) -> list[Record]:
        conditions, values = _conditions(
            (f"project {_AMONG}", where.projects),
            (f"type {_AMONG}", where.types),
            (
                f"id IN (SELECT s.id FROM sources s JOIN passages p ON p.id BETWEEN {_RECORD_LANE}"
                " WHERE section = ?)",
                where.section,
            ),
            ("latest >= ?", where.since and where.since.timestamp()),
            ("started <= ?", where.until and where.until.timestamp()),
            (
                f"id IN (SELECT id FROM sources WHERE number {_AMONG})",
                tuple(self.sizes(where)) if replace(where, projects=None).narrows_sources else None,
            ),
        )
        if not where.superseded:
            conditions.append("id NOT IN (SELECT id FROM sources WHERE superseded_by IS NOT NULL)")
        newest = f"SELECT rowid FROM records WHERE {_all(conditions)} ORDER BY latest DESC LIMIT ?"
        return self._records(newest, [*values, limit])

    def latest_of_branches(self, project: str, limit: int) -> list[Record]:
        newest = (
            "SELECT rowid FROM (SELECT rowid, max(latest) AS at FROM records"
            " WHERE project = ? AND type = 'gist' GROUP BY branch ORDER BY at DESC LIMIT ?)"
        )
        return self._records(newest, [project, limit])

    def twin(self, note: Record) -> str | None:
        ids = self._column("SELECT id FROM records WHERE digest = ?", [note_digest(note)])
        return ids[0] if ids else None

    def relatives(self, lineage: str) -> list[str]:
        return self._column("SELECT id FROM sources WHERE lineage = ?", [lineage])

    def counts(self, project: str | None = None) -> dict[str, int]:
        conditions, values = _conditions(("project = ?", project))
        by_type = f"SELECT type, count(*) FROM records WHERE {_all(conditions)} GROUP BY type"
        archived = f"SELECT count(*), total(turns) FROM sources WHERE {_all(conditions)} AND turns"
        sessions, turns = self._db.execute(archived, values).fetchone()
        return {"session": sessions, "turn": int(turns), **dict(self._db.execute(by_type, values))}

    def sections(self) -> list[str]:
        return self._column("SELECT DISTINCT section FROM passages WHERE section IS NOT NULL", [])

    def projects(self) -> list[str]:
        return self._column("SELECT DISTINCT project FROM sources ORDER BY project", [])

    def sizes(self, where: Filter) -> dict[int, int]:
        conditions, values = _conditions(
            (f"project {_AMONG}", where.projects),
            ("session_id = ?", where.session_id),
            (f"number {_AMONG}", tuple(self.edits(where.file)) if where.file else None),
        )
        listing = f"FROM sources WHERE {_all(conditions)}"
        if not where.metadata:
            return dict(self._db.execute(f"SELECT number, size {listing}", values))
        rows = self._db.execute(
            f"SELECT number, size, metadata {listing} AND metadata > ''", values
        )
        wanted = where.metadata.items()
        return {number: size for number, size, text in rows if wanted <= _metadata(text).items()}

    def _records(self, rowids: str, values: list[Any]) -> list[Record]:
        query = f"SELECT json FROM records WHERE rowid IN ({rowids}) ORDER BY latest DESC, id"
        return list(map(_record.decode, self._column(query, values)))

    def _column(self, query: str, values: list[Any]) -> list[Any]:
        return [row[0] for row in self._db.execute(query, values)]

    def _rows(self, query: str, values: list[Any]) -> list[dict[str, Any]]:
        cursor = self._db.execute(query, values)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor]


def _passage_conditions(where: Filter) -> tuple[list[str], list[Any]]:
    return _conditions(
        ("at >= ?", where.since and where.since.timestamp()),
        ("at <= ?", where.until and where.until.timestamp()),
        (f"type {_AMONG}", where.types),
        ("section = ?", where.section),
    )


def _conditions(*pairs: tuple[str, Any]) -> tuple[list[str], list[Any]]:
    """The conditions whose value is given, and those values."""
    given = [(condition, value) for condition, value in pairs if value is not None]
    values = [json.dumps(value) if isinstance(value, tuple) else value for _, value in given]
    return [condition for condition, _ in given], values


def _all(conditions: list[str]) -> str:
    return " AND ".join(conditions) or "1"


def _source(row: dict[str, Any]) -> Source:
    parsed = {name: _metadata(row[name]) for name in ("metadata", "supersedes")}
    return msgspec.convert(row | parsed, Source)


def _metadata(text: str | None) -> dict[str, Any]:
    return dict(json.loads(text)) if text else {}
