"""The part of the index that both back ends share: keeping it up to date, and searching it.

Its SQL is what SQLite and PostgreSQL have in common, with `?` for a value. It names no bank: a
connection shows one bank's rows and no others.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from backstory.core.filters import Filter, meets
from backstory.core.ids import digest, gist_id
from backstory.core.passages import (
    ASIDE,
    RECORD,
    SOURCE_SHIFT,
    TALK,
    Passage,
    Postings,
    Source,
    first_id,
    lane_of,
)
from backstory.core.records import RECORD_TYPES, Record
from backstory.core.sessions import Session, Turn
from backstory.text.passages import record_passages, turn_lane, turn_passages
from backstory.text.terms import index_terms

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SAMPLE = 1000  # vectors that stand for a bank as a whole
_PATH_BYTES = 1000  # a longer one may not fit in a key
_WRITERS = ("agent", "person", "client")
_columns = attrgetter(
    "type", "at", "turn", "role", "via", "speaker", "section", "context", "digest", "text"
)
_SOURCE = ("number", *Source.__struct_fields__)
_RECORD_LANE = " AND ".join(
    f"(number << {SOURCE_SHIFT}) + {first_id(0, lane)}" for lane in (RECORD, RECORD + 1)
)
_record = msgspec.json.Decoder(Record)


class Rows(Protocol):
    def __iter__(self) -> Iterator[Any]: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...


class Sql(Protocol):
    def execute(self, query: str, values: Sequence[Any] = ..., /) -> Rows: ...

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> object: ...


# Indexing


class Garbled(Exception):
    """A stored value is damaged. SQLite has no checksums, so it would not notice."""


class SqlIndexer(ABC):
    """All but the inverted index, which each database has in its own way."""

    def __init__(self, db: Sql) -> None:
        self._db = db
        self._uncounted: Counter[tuple[str, str]] | None = None

    @abstractmethod
    def _post(self, terms: dict[int, str]) -> None:
        """Enter passages, given as id -> spaced terms, in the inverted index."""

    @abstractmethod
    def _unpost(self, first: int, last: int) -> None:
        """Take a run of passages out of it, while their rows still stand."""

    def record(self, id: str) -> Record | None:
        row = self._db.execute("SELECT json FROM records WHERE id = ?", [id]).fetchone()
        return read_record(row[0]) if row else None

    def put_record(self, record: Record) -> None:
        with self._counting(record.id):
            self._put_record(record)

    def _put_record(self, record: Record) -> None:
        passages = record_passages(record)
        writer = "agent" if record.written_by == "agent" else "person"
        writer = "client" if record.memory_of else writer
        self._db.execute("DELETE FROM records WHERE id = ?", [record.id])
        self._db.execute(
            "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                *(record.id, record.type, record.project, record.branch),
                *(record.occurred_at.timestamp(), record.latest_at.timestamp()),
                *(
                    note_digest(record),
                    msgspec.json.encode(record),
                    _WRITERS.index(writer),
                ),
            ],
        )
        source = self._source(record.id, record.project)
        self._db.execute(
            "UPDATE sources SET project = ?, session_id = ?, title = ?, client = ?, branch = ?,"
            " metadata = ?, superseded_by = ?, supersedes = ? WHERE number = ?",
            [
                *(record.project, record.session_id, record.title, record.client, record.branch),
                *(_json(record.metadata), record.superseded_by, _json(record.supersedes), source),
            ],
        )
        self._clear(source, RECORD)
        self._add(source, RECORD, passages)

    def drop_record(self, id: str) -> None:
        with self._counting(id):
            self._db.execute("DELETE FROM records WHERE id = ?", [id])
            self._clear(self._source(id, ""), RECORD)
            self._db.execute("DELETE FROM sources WHERE id = ? AND turns = 0", [id])
        self._db.execute(  # its session stays, without what the gist said of it
            "UPDATE sources SET title = NULL, superseded_by = NULL, supersedes = NULL WHERE id = ?",
            [id],
        )

    def turns(self, id: str) -> int:
        row = self._db.execute("SELECT turns FROM sources WHERE id = ?", [id]).fetchone()
        return int(row[0]) if row else 0

    def add_turns(self, session: Session, turns: Iterable[Turn]) -> None:
        with self._counting(gist_id(session.id)):
            self._add_turns(session, turns)

    def _add_turns(self, session: Session, turns: Iterable[Turn]) -> None:
        origin = session.origin
        source = self._source(gist_id(session.id), session.project)
        lanes: dict[int, list[Passage]] = {TALK: [], ASIDE: []}
        edits: list[tuple[str, str, int, int]] = []
        for turn in turns:
            lanes[turn_lane(turn)] += turn_passages(turn)
            if turn.call and not turn.rewound:
                paths = [made.name for made in turn.call.artefacts if made.kind == "file"]
                edits += [(path.rpartition("/")[2], path, source, turn.number) for path in paths]
        self._db.executemany(
            "INSERT INTO edits VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
            [edit for edit in edits if len(edit[1].encode()) <= _PATH_BYTES],
        )
        for lane, passages in lanes.items():
            self._add(source, lane, passages)
        self._db.execute(
            "UPDATE sources SET session_id = ?, lineage = ?, client = ?, branch = ?, metadata = ?,"
            " turns = ?, project = coalesce((SELECT project FROM records WHERE id = sources.id), ?)"
            " WHERE number = ?",
            [
                *(session.id, origin.lineage, origin.client, origin.branch),
                *(_json(session.metadata), session.turns, session.project, source),
            ],
        )

    def drop_turns(self, id: str) -> None:
        with self._counting(id):
            source = self._source(id, "")
            for lane in (TALK, ASIDE):
                self._clear(source, lane)
            self._db.execute("DELETE FROM edits WHERE source = ?", [source])
            self._db.execute("UPDATE sources SET turns = 0 WHERE number = ?", [source])

    @contextmanager
    def counting_once(self) -> Iterator[Counter[tuple[str, str]]]:
        """PostgreSQL slows with each change that one transaction makes to the same row."""
        if self._uncounted is not None:
            yield self._uncounted
            return
        self._uncounted = changes = Counter[tuple[str, str]]()
        try:
            yield changes
        finally:
            self._uncounted = None
        for key, by in changes.items():
            if by:
                total = "totals WHERE project = ? AND kind = ?"
                [(was,)] = self._db.execute(f"SELECT coalesce(max(count), 0) FROM {total}", key)
                if not was:
                    self._db.execute("INSERT INTO totals VALUES (?, ?, ?)", [*key, by])
                elif was + by:
                    update = "UPDATE totals SET count = ? WHERE project = ? AND kind = ?"
                    self._db.execute(update, [was + by, *key])
                else:  # nothing may keep the name of a project that is forgotten
                    self._db.execute(f"DELETE FROM {total}", key)

    @contextmanager
    def _counting(self, id: str) -> Iterator[None]:
        """Keep the projects' totals in step with a change to one source."""
        with self.counting_once() as changes:
            changes.subtract(self._counts(id))
            yield
            changes.update(self._counts(id))

    def _counts(self, id: str) -> dict[tuple[str, str], int]:
        query = (
            "SELECT project, turns, (SELECT type FROM records WHERE id = sources.id)"
            " FROM sources WHERE id = ?"
        )
        return {
            (project, kind): count
            for project, turns, type in self._db.execute(query, [id])
            for kind, count in (
                ("source", 1),
                ("session", min(turns, 1)),
                ("turn", turns),
                (type, 1),
            )
            if kind
        }

    def _source(self, id: str, project: str) -> int:
        row = self._db.execute("SELECT number FROM sources WHERE id = ?", [id]).fetchone()
        if row:
            return int(row[0])
        number = self._db.execute("SELECT coalesce(max(number), 0) + 1 FROM sources").fetchone()[0]
        self._db.execute(
            "INSERT INTO sources (number, id, project) VALUES (?, ?, ?)", [number, id, project]
        )
        return int(number)

    def _add(self, source: int, lane: int, passages: Sequence[Passage]) -> None:
        if not passages:
            return
        last = "SELECT id FROM passages WHERE id BETWEEN ? AND ? ORDER BY id DESC LIMIT 1"
        row = self._db.execute(last, _span(source, lane)).fetchone()
        numbered = list(enumerate(passages, row[0] + 1 if row else first_id(source, lane)))
        self._db.executemany(
            "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [(id, *_columns(passage)) for id, passage in numbered],
        )
        self._post({id: passage_terms(p.context, p.text) for id, p in numbered})
        self._grow(source, len(passages))

    def _clear(self, source: int, lane: int) -> None:
        span, within = _span(source, lane), "FROM passages WHERE id BETWEEN ? AND ?"
        if count := self._db.execute(f"SELECT count(*) {within}", span).fetchone()[0]:
            self._unpost(*span)
            self._db.execute(f"DELETE {within}", span)
            self._grow(source, -count)

    def _grow(self, source: int, by: int) -> None:
        self._db.execute("UPDATE sources SET size = size + ? WHERE number = ?", [by, source])


def read_record(data: bytes) -> Record:
    try:
        return _record.decode(data)
    except (ValueError, TypeError) as error:
        raise Garbled(f"a record is garbled ({error})") from None


def note_digest(record: Record) -> str | None:
    if record.type != "note" or record.superseded_by:
        return None
    return digest(record.project, record.body, _json(record.metadata) or "", length=20)


def _span(source: int, lane: int) -> tuple[int, int]:
    return first_id(source, lane), first_id(source, lane + 1) - 1


def passage_terms(context: str, text: str) -> str:
    return index_terms(f"{context} {text}")


def _json(metadata: Mapping[str, object]) -> str | None:
    return json.dumps(metadata, sort_keys=True, default=str) if metadata else None


# Searching


class Scope(NamedTuple):
    """The sources that a filter admits, by those inside it or those outside: whichever are few."""

    size: int
    numbers: set[int]
    inside: bool


class SqlSearch(ABC):
    """In its queries `IN ?` takes a tuple, of any length, as one value."""

    _JSON_ARRAY: str  # a column as one value, which is much quicker to fetch than its rows

    def __init__(self, db: Sql) -> None:
        self._db = db

    @abstractmethod
    def _execute(self, query: str, values: list[Any]) -> Rows: ...

    @abstractmethod
    def _holders(self, terms: Sequence[str], where: Filter) -> dict[str, list[int]]:
        """Each term's passages, in order, of those that pass on time, type and section."""

    def postings(self, terms: Sequence[str], where: Filter) -> Postings:
        found, (count, numbers, inside) = self._holders(terms, where), self.scope(where)
        if numbers or inside:
            found = {
                term: [id for id in ids if (id >> SOURCE_SHIFT in numbers) is inside]
                for term, ids in found.items()
            }
        conditions, values = _conditions(("project IN ?", where.projects))
        query = f"SELECT number, size FROM sources WHERE {all_of(['size != 1', *conditions])}"
        sizes = {n: size for n, size in self._execute(query, values) if (n in numbers) is inside}
        return Postings(found, sizes, count)

    def of_types(self, found: Postings, types: Collection[str]) -> Postings:
        """It goes by the records of these types, or by those of the others: whichever are few."""
        counts = {type: n for type, n in self.counts().items() if type in RECORD_TYPES}
        inside = 2 * sum(n for type, n in counts.items() if type in types) < sum(counts.values())
        listed = tuple(type for type in counts if (type in types) is inside)
        query = "SELECT number FROM records JOIN sources USING (id) WHERE type IN ?"
        numbers, turns = set(self._column(query, [listed]) if listed else ()), "turn" in types
        if not numbers and turns is not inside:  # all passages, or none
            return found if turns else replace(found, passages={t: [] for t in found.passages})

        def passes(id: int) -> bool:
            return (id >> SOURCE_SHIFT in numbers) is inside if lane_of(id) == RECORD else turns

        return replace(found, passages={t: [*filter(passes, v)] for t, v in found.passages.items()})

    def scope(self, where: Filter) -> Scope:
        if replace(where, projects=None).narrows_sources:
            numbers = set(self._admitted(where))
            return Scope(len(numbers), numbers, inside=True)
        totals = dict(self._execute("SELECT project, count FROM totals WHERE kind = 'source'", []))
        own = {name for name in totals if where.projects is None or name in where.projects}
        count = sum(totals[name] for name in own)
        inside = 2 * count < sum(totals.values())
        listed = tuple(own if inside else totals.keys() - own)
        return Scope(count, set(self._admitted(Filter(projects=listed)) if listed else ()), inside)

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
            ("writer = ?", where.writer and _WRITERS.index(where.writer)),
            ("started <= ?", where.until and where.until.timestamp()),
            (
                "length(json) - coalesce((SELECT length(metadata) FROM sources"
                " WHERE sources.id = records.id), 0) <= ?",
                where.bytes_at_most,
            ),
            (
                "id IN (SELECT id FROM sources WHERE number IN ?)",
                tuple(self._admitted(where))
                if replace(where, projects=None).narrows_sources
                else None,
            ),
        )
        if where.after:
            conditions.append("latest <= ? AND (latest < ? OR id > ?)")
            values += [where.after[0], *where.after]
        if not where.superseded:
            conditions.append("(SELECT superseded_by FROM sources WHERE id = records.id) IS NULL")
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
        query = (
            f"SELECT kind, CAST(sum(count) AS bigint) FROM totals WHERE {all_of(conditions)}"
            " AND kind != 'source' GROUP BY kind"
        )
        return {"session": 0, "turn": 0, **dict(self._execute(query, values))}

    def sections(self) -> list[str]:
        return self._column("SELECT DISTINCT section FROM passages WHERE section IS NOT NULL", [])

    def projects(self) -> list[str]:
        return self._column("SELECT project FROM totals WHERE kind = 'source' ORDER BY project", [])

    def _admitted(self, where: Filter) -> list[int]:
        """The numbers of the sources that pass."""
        conditions, values = _conditions(
            ("project IN ?", where.projects),
            ("session_id = ?", where.session_id),
            ("number IN ?", tuple(self.edits(where.file)) if where.file else None),
        )
        listing = f"FROM sources WHERE {all_of(conditions)}"
        if not where.metadata:
            [array] = self._column(f"SELECT {self._JSON_ARRAY.format('number')} {listing}", values)
            return list(msgspec.json.decode(array or "[]"))
        rows = self._execute(f"SELECT number, metadata {listing} AND metadata > ''", values)
        return [number for number, text in rows if meets(_metadata(text), where.metadata)]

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
    given = [
        # Only with `=` does an index also give the order.
        (condition.replace(" IN ?", " = ?"), value[0])
        if isinstance(value, tuple) and len(value) == 1
        else (condition, value)
        for condition, value in pairs
        if value is not None
    ]
    return [condition for condition, _ in given], [value for _, value in given]


def all_of(conditions: list[str]) -> str:
    return " AND ".join(conditions) or "1 = 1"


def _source(row: dict[str, Any]) -> Source:
    parsed = {name: _metadata(row[name]) for name in ("metadata", "supersedes")}
    return msgspec.convert(row | parsed, Source)


def _metadata(text: str | None) -> dict[str, Any]:
    return dict(json.loads(text)) if text else {}


def less_common(
    vector: NDArray[np.float32], total: NDArray[np.float32], count: int
) -> NDArray[np.float32]:
    """Without what a sample of the bank's vectors, given as their sum, have in common."""
    common = total / (count + SAMPLE // 10)  # a few say little about that
    return vector - common.astype(vector.dtype)
