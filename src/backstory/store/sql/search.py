"""Answer `Search`'s questions from the index."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from backstory.core.filters import Filter
from backstory.core.passages import RECORD, SOURCE_SHIFT, Passage, Postings, Source, first_id
from backstory.core.records import Record
from backstory.store.sql.connection import Rows, Sql
from backstory.store.sql.indexer import note_digest, read_record

_SOURCE = ("number", *Source.__struct_fields__)
_RECORD_LANE = " AND ".join(
    f"(number << {SOURCE_SHIFT}) + {first_id(0, lane)}" for lane in (RECORD, RECORD + 1)
)


class SqlSearch(ABC):
    """In its queries `IN ?` takes a tuple, of any length, as one value."""

    def __init__(self, db: Sql) -> None:
        self._db = db

    @abstractmethod
    def _execute(self, query: str, values: list[Any]) -> Rows: ...

    @abstractmethod
    def _holders(self, terms: Sequence[str], where: Filter) -> dict[str, list[int]]:
        """Each term's passages, in order, of those that pass on time, type and section."""

    def postings(self, terms: Sequence[str], where: Filter) -> Postings:
        sizes, found = self.sizes(where), self._holders(terms, where)
        if len(sizes) < self._column("SELECT count(*) FROM sources", [])[0]:
            found = {
                t: [id for id in ids if id >> SOURCE_SHIFT in sizes] for t, ids in found.items()
            }
        return Postings(found, sizes)

    def digests(self, ids: Collection[int]) -> list[tuple[int, int]]:
        query = "SELECT id, digest FROM passages WHERE id IN ? AND digest IS NOT NULL"
        return self._execute(query, [tuple(ids)]).fetchall()

    def passages_of(self, records: Collection[str]) -> list[int]:
        query = "SELECT number FROM sources WHERE id IN ?"
        numbers = self._column(query, [tuple(records)])
        return [first_id(number, RECORD) + place for number in numbers for place in range(6)]

    def edits(self, file: str) -> dict[int, int]:
        query = "SELECT path, source, turn FROM edits WHERE name = ? ORDER BY turn DESC"
        rows = self._execute(query, [file.rpartition("/")[2]])
        # Either may be given from further up: from the repository's top, or from a subfolder.
        return {
            source: turn
            for path, source, turn in rows
            if f"/{path}".endswith(f"/{file}") or ("/" in path and file.endswith(f"/{path}"))
        }

    def passages(self, ids: Collection[int]) -> dict[int, Passage]:
        rows = self._rows(
            Passage.__struct_fields__, "passages WHERE id IN ? ORDER BY id", [tuple(ids)]
        )
        return {row["id"]: Passage(**row) for row in rows}

    def sources(self, numbers: Collection[int]) -> dict[int, Source]:
        rows = self._rows(_SOURCE, "sources WHERE number IN ? ORDER BY number", [tuple(numbers)])
        return {row["number"]: _source(row) for row in rows}

    def source(self, id: str) -> Source | None:
        return next(map(_source, self._rows(_SOURCE, "sources WHERE id = ?", [id])), None)

    def superseded(self) -> dict[str, str]:
        query = "SELECT id, superseded_by FROM sources WHERE superseded_by IS NOT NULL"
        return dict(self._execute(query, []))

    def edited_paths(self, project: str, name: str) -> list[str]:
        query = (
            "SELECT path FROM edits JOIN sources ON number = source WHERE name = ? AND project = ?"
        )
        return self._column(query, [name, project])

    def ids_like(self, prefix: str) -> list[str]:
        query = (
            "SELECT id FROM sources WHERE id BETWEEN ? AND ?"
            " OR session_id BETWEEN ? AND ? AND turns > 0 ORDER BY id != ? LIMIT 6"
        )

        def up_to(last: str) -> list[str]:
            return self._column(query, [prefix, last, prefix, last, prefix])

        return up_to(prefix)[:1] or up_to(prefix + "\U0010ffff")

    def records(self, where: Filter, limit: int) -> list[Record]:
        conditions, values = _conditions(
            ("project IN ?", where.projects),
            ("type IN ?", where.types),
            (
                f"id IN (SELECT s.id FROM sources s JOIN passages p ON p.id BETWEEN {_RECORD_LANE}"
                " WHERE section = ?)",
                where.section,
            ),
            ("latest >= ?", where.since and where.since.timestamp()),
            ("started <= ?", where.until and where.until.timestamp()),
            (
                "id IN (SELECT id FROM sources WHERE number IN ?)",
                tuple(self.sizes(where)) if replace(where, projects=None).narrows_sources else None,
            ),
        )
        if not where.superseded:
            conditions.append("id NOT IN (SELECT id FROM sources WHERE superseded_by IS NOT NULL)")
        newest = (
            f"SELECT id FROM records WHERE {all_of(conditions)} ORDER BY latest DESC, id LIMIT ?"
        )
        return self._records(newest, [*values, limit])

    def latest_of_branches(self, project: str, limit: int) -> list[Record]:
        newest = (
            "SELECT id FROM (SELECT id, latest, row_number() OVER (PARTITION BY branch"
            " ORDER BY latest DESC, id) AS place FROM records WHERE project = ? AND type = 'gist')"
            " AS gists WHERE place = 1 ORDER BY latest DESC, id LIMIT ?"
        )
        return self._records(newest, [project, limit])

    def twin(self, note: Record) -> str | None:
        ids = self._column("SELECT id FROM records WHERE digest = ?", [note_digest(note)])
        return ids[0] if ids else None

    def relatives(self, lineage: str) -> list[str]:
        return self._column("SELECT id FROM sources WHERE lineage = ?", [lineage])

    def counts(self, project: str | None = None) -> dict[str, int]:
        conditions, values = _conditions(("project = ?", project))
        by_type = f"SELECT type, count(*) FROM records WHERE {all_of(conditions)} GROUP BY type"
        archived = (
            f"SELECT count(*), sum(turns) FROM sources WHERE {all_of(conditions)} AND turns > 0"
        )
        sessions, turns = self._execute(archived, values).fetchone()
        return {"session": sessions, "turn": turns or 0, **dict(self._execute(by_type, values))}

    def sections(self) -> list[str]:
        return self._column("SELECT DISTINCT section FROM passages WHERE section IS NOT NULL", [])

    def projects(self) -> list[str]:
        return self._column("SELECT DISTINCT project FROM sources ORDER BY project", [])

    def sizes(self, where: Filter) -> dict[int, int]:
        """The number of passages of each source that the filter admits."""
        conditions, values = _conditions(
            ("project IN ?", where.projects),
            ("session_id = ?", where.session_id),
            ("number IN ?", tuple(self.edits(where.file)) if where.file else None),
        )
        listing = f"FROM sources WHERE {all_of(conditions)}"
        if not where.metadata:
            return dict(self._execute(f"SELECT number, size {listing}", values))
        rows = self._execute(f"SELECT number, size, metadata {listing} AND metadata > ''", values)
        wanted = where.metadata.items()
        return {number: size for number, size, text in rows if wanted <= _metadata(text).items()}

    def _records(self, ids: str, values: list[Any]) -> list[Record]:
        query = f"SELECT json FROM records WHERE id IN ({ids}) ORDER BY latest DESC, id"
        return list(map(read_record, self._column(query, values)))

    def _column(self, query: str, values: list[Any]) -> list[Any]:
        return [row[0] for row in self._execute(query, values)]

    def _rows(self, names: Sequence[str], listing: str, values: list[Any]) -> list[dict[str, Any]]:
        rows = self._execute(f"SELECT {', '.join(names)} FROM {listing}", values)
        return [dict(zip(names, row, strict=True)) for row in rows]


def passage_conditions(where: Filter) -> tuple[list[str], list[Any]]:
    return _conditions(
        ("at >= ?", where.since and where.since.timestamp()),
        ("at <= ?", where.until and where.until.timestamp()),
        ("type IN ?", where.types),
        ("section = ?", where.section),
    )


def _conditions(*pairs: tuple[str, Any]) -> tuple[list[str], list[Any]]:
    """The conditions whose value is given, and those values."""
    given = [(condition, value) for condition, value in pairs if value is not None]
    return [condition for condition, _ in given], [value for _, value in given]


def all_of(conditions: list[str]) -> str:
    return " AND ".join(conditions) or "1 = 1"


def _source(row: dict[str, Any]) -> Source:
    parsed = {name: _metadata(row[name]) for name in ("metadata", "supersedes")}
    return msgspec.convert(row | parsed, Source)


def _metadata(text: str | None) -> dict[str, Any]:
    return dict(json.loads(text)) if text else {}
