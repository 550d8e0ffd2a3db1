"""Keep the index in step with records and turns."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

import msgspec

from backstory.core.ids import digest, gist_id
from backstory.core.passages import ASIDE, RECORD, TALK, Passage, first_id
from backstory.core.records import Record
from backstory.core.sessions import Session, Turn
from backstory.store.sql.connection import Sql
from backstory.text.passages import record_passages, turn_lane, turn_passages
from backstory.text.terms import spaced_terms

_PATH_BYTES = 1000  # a longer one may not fit in a key
_columns = attrgetter(
    "type", "at", "turn", "role", "via", "speaker", "section", "context", "digest", "text"
)
_record = msgspec.json.Decoder(Record)


class Garbled(Exception):
    """A stored value is damaged. SQLite has no checksums, so it would not notice."""


class SqlIndexer(ABC):
    """All but the inverted index, which each database has in its own way."""

    def __init__(self, db: Sql) -> None:
        self._db = db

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
        passages = record_passages(record)
        self._db.execute("DELETE FROM records WHERE id = ?", [record.id])
        self._db.execute(
            "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [
                *(record.id, record.type, record.project, record.branch),
                *(record.occurred_at.timestamp(), record.latest_at.timestamp()),
                *(note_digest(record), msgspec.json.encode(record)),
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
        origin = session.origin
        source = self._source(gist_id(session.id), session.project)
        lanes: dict[int, list[Passage]] = {TALK: [], ASIDE: []}
        edits: list[tuple[str, str, int, int]] = []
        for turn in turns:
            lanes[turn_lane(turn)] += turn_passages(turn)
            if turn.call:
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
        source = self._source(id, "")
        for lane in (TALK, ASIDE):
            self._clear(source, lane)
        self._db.execute("DELETE FROM edits WHERE source = ?", [source])
        self._db.execute("UPDATE sources SET turns = 0 WHERE number = ?", [source])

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
    return spaced_terms(f"{context} {text}")


def _json(metadata: Mapping[str, object]) -> str | None:
    return json.dumps(metadata, sort_keys=True, default=str) if metadata else None
