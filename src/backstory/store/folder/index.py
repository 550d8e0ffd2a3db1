"""What a folder adds to the shared index: terms in FTS5, and following the record files."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from backstory.core.filters import Filter
from backstory.core.passages import SOURCE_SHIFT
from backstory.core.records import Record
from backstory.core.sessions import Tombstone
from backstory.local.files import read_file, stamp
from backstory.privacy.tombstones import keys_of
from backstory.store.folder.record_files import File, RecordFiles, project_of
from backstory.store.folder.watch import Watch, watch_of
from backstory.store.index import (
    Garbled,
    Rows,
    Sql,
    SqlIndexer,
    SqlSearch,
    all_of,
    passage_conditions,
    passage_terms,
)

Revision = tuple[int, int]

_REVISIONS = 10_000  # that are kept
_LAST_CHANGED = 10
_HELD_PASSAGES = 2000
_FILES = "SELECT path, stamp, id, problem FROM files"
_tombstone = msgspec.json.Decoder(Tombstone)


class SqliteIndexer(SqlIndexer):
    """It also knows the files that the records came from."""

    def __init__(self, db: Sql) -> None:
        super().__init__(db)
        self.unposted: dict[int, str] = {}  # until a search, or the end of the transaction

    def stamps(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT path, stamp FROM files"))

    def stamp(self, path: str) -> str:
        row = self._db.execute("SELECT stamp FROM files WHERE path = ?", [path]).fetchone()
        return row[0] if row else ""

    def last_changed(self, project: str) -> list[str]:
        query = "SELECT path FROM files WHERE project = ? ORDER BY CAST(stamp AS INTEGER) DESC"
        return [path for (path,) in self._db.execute(f"{query} LIMIT {_LAST_CHANGED}", [project])]

    def files(self, id: str) -> list[File]:
        """The files that hold a record, the last changed first."""
        rows = self._db.execute(f"{_FILES} WHERE id = ?", [id])
        files = [File(*row) for row in rows]
        return sorted(files, key=lambda file: (len(file.stamp.split("-")[0]), file.stamp))[::-1]

    def copied(self) -> list[str]:
        query = "SELECT id FROM files WHERE problem IS NULL GROUP BY id HAVING count(id) > 1"
        return [id for (id,) in self._db.execute(query)]

    def broken(self) -> list[File]:
        return [File(*row) for row in self._db.execute(f"{_FILES} WHERE problem > ''")]

    def put_file(self, file: File) -> None:
        row = (*msgspec.structs.astuple(file), project_of(file.path))
        self._db.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", row)

    def drop_file(self, path: str) -> str | None:
        """Returns the id that the file held."""
        row = self._db.execute("SELECT id FROM files WHERE path = ?", [path]).fetchone()
        self._db.execute("DELETE FROM files WHERE path = ?", [path])
        return row[0] if row else None

    def tombstones(self, key: str) -> list[Tombstone]:
        rows = self._db.execute("SELECT json FROM tombstones WHERE key = ?", [key]).fetchall()
        try:
            return [_tombstone.decode(data) for (data,) in rows]
        except (ValueError, TypeError) as error:
            raise Garbled(f"a tombstone is garbled ({error})") from None

    def tombstone_log(self) -> str | None:
        """The stamp that the log had when its tombstones were entered here."""
        row = self._db.execute("SELECT stamp FROM tombstone_log").fetchone()
        return row[0] if row else None

    def put_tombstones(self, tombstones: Iterable[Tombstone], log: str, *, anew: bool) -> None:
        if anew:
            self._db.execute("DELETE FROM tombstones")
        rows = ((key, msgspec.json.encode(each)) for each in tombstones for key in keys_of(each))
        self._db.executemany("REPLACE INTO tombstones VALUES (?, ?)", rows)
        self._db.execute("UPDATE tombstone_log SET stamp = ?", [log])

    def scrub(self) -> None:
        """Deleted words linger in FTS5's segments, in free pages and in the write-ahead log."""
        self._db.execute("INSERT INTO postings (postings) VALUES ('optimize')")
        self._db.execute("VACUUM")
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _post(self, terms: dict[int, str]) -> None:
        self.unposted |= terms
        if len(self.unposted) > _HELD_PASSAGES:
            self.flush()

    def flush(self) -> None:
        """FTS5 writes a segment at nearly any other statement, so it is given many at once."""
        rows, self.unposted = sorted(self.unposted.items()), {}
        if rows:
            self._db.executemany("INSERT INTO postings (rowid, terms) VALUES (?, ?)", rows)

    def _unpost(self, first: int, last: int) -> None:
        self.flush()
        listing = "SELECT id, context, text FROM passages WHERE id BETWEEN ? AND ?"
        rows = self._db.execute(listing, [first, last]).fetchall()
        self._db.executemany(
            "INSERT INTO postings (postings, rowid, terms) VALUES ('delete', ?, ?)",
            [(id, passage_terms(context, text)) for id, context, text in rows],
        )

    def _grow(self, source: int, by: int) -> None:
        super()._grow(source, by)
        self._db.execute("INSERT INTO revisions VALUES (NULL, random(), ?)", [source])
        self._db.execute(f"DELETE FROM revisions WHERE number < last_insert_rowid() - {_REVISIONS}")


class SqliteSearch(SqlSearch):
    _JSON_ARRAY = "json_group_array({})"

    def __init__(self, db: Sql, indexer: SqliteIndexer) -> None:
        super().__init__(db)
        self._indexer = indexer

    def revisions_since(self, known: Revision | None) -> tuple[Revision, set[int] | None]:
        """The latest, and the sources changed since: None if this index is not that one's heir."""
        query = (
            "SELECT * FROM revisions WHERE number >= (SELECT min(max(number), ?) FROM revisions)"
            " ORDER BY number"
        )
        if not (rows := self._db.execute(query, [known[0] if known else 1 << 62]).fetchall()):
            raise Garbled("it has no revision")
        return rows[-1][:2], {row[2] for row in rows[1:]} if rows[0][:2] == known else None

    def embeddable(self, sources: Collection[int] | None = None) -> list[list[Any]]:
        """Four columns: the ids, times, digests and types of what should have a vector."""
        within = "passages WHERE"
        if sources is not None:
            within = (
                f"json_each(?) CROSS JOIN passages WHERE passages.id >= value << {SOURCE_SHIFT}"
                f" AND passages.id < (value + 1) << {SOURCE_SHIFT} AND"
            )
        query = (
            "SELECT json_group_array(passages.id), json_group_array(CAST(at AS INTEGER)),"
            " json_group_array(digest), json_group_array(passages.type)"
            f" FROM {within} digest IS NOT NULL"
        )
        values = [] if sources is None else [tuple(sources)]
        return list(map(msgspec.json.decode, self._execute(query, values).fetchone()))

    def in_section(self, section: str) -> list[int]:
        return self._column("SELECT id FROM passages WHERE section = ?", [section])

    def _execute(self, query: str, values: list[Any]) -> Rows:
        return self._db.execute(
            query.replace("IN ?", "IN (SELECT value FROM json_each(?))"),
            [json.dumps(value) if isinstance(value, tuple) else value for value in values],
        )

    def _holders(self, terms: Sequence[str], where: Filter) -> dict[str, list[int]]:
        self._indexer.flush()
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


class FileIndexer:
    """Brings the index up to date with the record files, whoever changed them."""

    def __init__(
        self,
        record_files: RecordFiles,
        indexer: SqliteIndexer,
        search: SqliteSearch,
        forgotten: Callable[[str], bool],
    ) -> None:
        self._record_files, self._indexer, self._forgotten = record_files, indexer, forgotten
        self._search = search
        self.touched: set[str] = set()  # projects whose records have changed

    def changed_paths(self) -> set[str]:
        """The files that are not as the index has them. This runs before each read."""
        files, watch = self._record_files, self._watch()
        with watch.lock:
            revision, changed = self._search.revisions_since(watch.revision)
            if changed is None or not watch.follow():
                known = self._indexer.stamps()
                found = files.stamps(watch.begin(files.tops, len(known)))
                paths = set() if found == known else {p for p, _ in found.items() ^ known.items()}
                watch.suspects |= {files.absolute(path) for path in paths}
            else:
                suspects = map(files.relative, watch.suspects | watch.links)
                paths = {p for p in suspects if files.stamp(p) != self._indexer.stamp(p)}
                watch.suspects = {files.absolute(path) for path in paths}
            watch.revision = revision
            return paths

    def watched_by_hooks(self, project: str) -> list[str]:
        """The folders in which a record could appear, and the files that a person may be at."""
        files, watch = self._record_files, self._watch()
        with watch.lock:
            folders = files.folders(project, watch.folders() if watch.follow() else None)
        return folders + list(map(files.absolute, self._indexer.last_changed(project)))

    def _watch(self) -> Watch:
        return watch_of(self._record_files.absolute(""))

    def take_in(self, paths: Iterable[str]) -> None:
        parsed: dict[str, Record | None] = {}
        ids = set()
        for path in sorted(paths):
            ids.add(self._indexer.drop_file(path))
            self.touched.add(project_of(path))
            if self._record_files.stamp(path):
                file, parsed[path] = self._record_files.read(path)
                if file.id and self._forgotten(file.id):
                    problem = (
                        f"{self._record_files.absolute(path)} holds a forgotten record. Delete it."
                    )
                    file = File(path, file.stamp, file.id, problem)
                self._indexer.put_file(file)
                ids.add(file.id)
        for id in sorted(filter(None, ids)):
            self._set_copies_apart(id)
            if old := self._indexer.record(id):
                self.touched.add(old.project)
            sound = self._sound_file(id)
            if record := sound and (
                parsed.get(sound.path) or self._record_files.read(sound.path)[1]
            ):
                self._indexer.put_record(record)
                self.touched.add(record.project)
            else:
                self._indexer.drop_record(id)

    def _set_copies_apart(self, id: str) -> None:
        """A copy of a note that is given other words is a note of its own."""
        files = [file for file in self._indexer.files(id) if not file.problem]
        if not files[1:]:
            return
        first = next((file for file in files[::-1] if id in file.path), files[-1])
        original = self._record_files.read(first.path)[1]
        for file in files[: files.index(first)] if original and original.type == "note" else ():
            copy = self._record_files.read(file.path)[1]
            if original and copy and copy.body != original.body:
                with suppress(OSError):  # in a store that is read-only, `status` names it
                    self._record_files.set_apart(file.path, copy)
                    if self._record_files.read(file.path)[0].id != id:
                        self.take_in([file.path])

    def hidden_copies(self) -> Iterator[str]:
        """What to say of each file that differs from the one that counts for its record."""
        for id in self._indexer.copied():
            counting, *others = self.paths(id)
            for path in others:
                if read_file(path) != read_file(counting):
                    yield f"{path} is not remembered, because {counting} has its id. Delete one."

    def record(self, id: str) -> Record | None:
        """As it is on disk this moment, for one who is about to write it."""
        files = self._indexer.files(id)
        self.take_in(f.path for f in files if f.stamp != stamp(self._record_files.absolute(f.path)))
        return self._indexer.record(id)

    def put(self, record: Record, *, durable: bool) -> None:
        old, file = self._indexer.record(record.id), self._sound_file(record.id)
        if old == record or (file is None and self._indexer.files(record.id)):
            return  # a file that a person has broken is theirs to mend, and `status` names it
        written = self._record_files.write(
            record, (file, old) if file and old else None, durable=durable
        )
        if file:
            self._indexer.drop_file(file.path)
        self._indexer.put_file(written)
        self._indexer.put_record(record)
        self.touched.update(each.project for each in (record, old) if each)

    def delete(self, id: str, *, with_turns: bool) -> None:
        self._delete(self._indexer.files(id))
        if with_turns:
            self._indexer.drop_turns(id)
        self._indexer.drop_record(id)

    def delete_copies(self, id: str) -> None:
        """Older ones may still hold what the record has lost."""
        if sound := self._sound_file(id):
            self._delete([file for file in self._indexer.files(id) if file != sound])

    def _delete(self, files: Iterable[File]) -> None:
        for file in files:
            self._record_files.delete(file.path)
            self._indexer.drop_file(file.path)
            self.touched.add(project_of(file.path))

    def paths(self, id: str) -> list[str]:
        return [self._record_files.absolute(file.path) for file in self._indexer.files(id)]

    def _sound_file(self, id: str) -> File | None:
        """Of several copies, the last changed is the record."""
        return next((file for file in self._indexer.files(id) if not file.problem), None)
