"""A bank in a folder: the files are the truth, and SQLite holds an index of them."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Self, TypeVar

import msgspec

from backstory.core.errors import StoreError
from backstory.core.ids import gist_id
from backstory.core.records import Record
from backstory.core.sessions import Bookmark, Session, Tombstone, Turn
from backstory.core.statuses import StatusChange, Uses
from backstory.local import files
from backstory.local.layout import FORMAT, GLOBAL, Layout
from backstory.privacy.tombstones import by_key
from backstory.store.base import Log, State, Store
from backstory.store.folder import database
from backstory.store.folder.aliases import AliasFile
from backstory.store.folder.archive import Archive, append_log, read_log
from backstory.store.folder.hook_files import HookFiles
from backstory.store.folder.inbox import FolderInbox
from backstory.store.folder.index import FileIndexer, SqliteIndexer, SqliteSearch
from backstory.store.folder.record_files import RecordFiles, project_of
from backstory.store.folder.status_log import StatusLog
from backstory.store.folder.traces import remove_traces
from backstory.store.interface import Busy, Health

if TYPE_CHECKING:
    import sqlite3

    from backstory.store.folder.vectors import FileVectors

T = TypeVar("T")

_RESCAN_SECONDS = 5  # a long run of batches need not list every file before each


class FolderStore(Store):
    """Use it in a `with` block, which also turns failures of the disk into StoreError.

    Writes are synced to the disk unless `durable` is off, as for an import, which can be repeated.
    `rebuild` throws the index away unread.
    """

    search: SqliteSearch
    inbox: FolderInbox
    files: HookFiles

    def __init__(self, layout: Layout, *, durable: bool = True, rebuild: bool = False) -> None:
        self._layout = layout
        self._durable, self._rebuild = durable, rebuild
        self._archive = Archive(layout.processed)
        self.inbox = FolderInbox(layout, self._later)
        self._record_files = RecordFiles(layout, self._is_forgotten)
        self._on_commit: list[Callable[[], None]] | None = None  # None outside `writing`
        self._bookmarks: dict[str, bytes] = {}  # by path, until the commit
        self._scanned = -float("inf")
        self._db: sqlite3.Connection | None = None

    def __enter__(self) -> Self:
        try:
            self._check_format()
            self._attach(None if self._rebuild else database.open_anywhere(self._layout.index))
        except Exception as error:
            self.__exit__(None, error, None)
            raise
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._db:
            self._db.close()
        if error and (explained := database.explain(error, self._layout.root)):
            raise explained from error

    def _attach(self, db: sqlite3.Connection | None) -> sqlite3.Connection:
        if self._db:
            self._db.close()
        self._indexed, self._db = db is not None, db or database.open_empty()
        self._indexer = SqliteIndexer(self._db)
        self._drop_caches()
        self.search = SqliteSearch(self._db, self._indexer)
        self._status_log = StatusLog(self._layout.status_changes, self._db)
        self._file_indexer = FileIndexer(
            self._record_files, self._indexer, self.search, self._is_forgotten
        )
        self.files = HookFiles(self._layout, self._record_files, self._file_indexer)
        return self._db

    def _check_format(self) -> None:
        if os.path.isfile(self._layout.home):
            raise NotADirectoryError("a file is in the folder's place")
        if (found := self._format()) not in ("", "1", str(FORMAT)):
            raise StoreError(
                f"The store at {self._layout.root} has format {found[:20]}, and this backstory "
                f"reads format {FORMAT}. It is untouched; upgrade backstory to use it."
            )

    def _format(self) -> str:
        return files.decode_output(files.read_file(self._layout.format) or b"").strip()

    def _write_format(self) -> None:
        files.write_file(self._layout.format, b"%d\n" % FORMAT, durable=True)

    def _upgrade(self) -> None:
        from backstory.store import upgrade

        with AliasFile(self._layout.home).locked():
            upgrade.move_kept_files(self._layout)
        durable, self._durable = self._durable, True
        for step in upgrade.STEPS:
            step(self)
        self._durable = durable
        self._file_indexer.touched.update(self.search.projects(), [GLOBAL])
        self._later(self._write_format)

    # Writing

    @contextmanager
    def writing(self, wait: float | None = None) -> Iterator[set[str]]:
        # With no index there is nothing to read meanwhile, so there is no giving up.
        try:
            with self._writing(wait if self._indexed else None) as touched:
                yield touched
        except Exception as error:
            if wait is None or not database.is_own_failure(error) or database.is_damage(error):
                raise
            self._attach(database.open_anywhere(self._layout.index))
            if not self._indexed:  # and none can be written, so this reader has one in memory
                self._index_files()
            raise Busy(f"Cannot write to {self._layout.root}: {error}.") from error

    @contextmanager
    def _writing(self, wait: float | None) -> Iterator[set[str]]:
        from filelock import FileLock, Timeout

        files.make_folder(os.path.dirname(self._layout.lock))
        lock = FileLock(self._layout.lock, mode=0o600)
        try:
            lock.acquire(-1 if wait is None else wait, poll_interval=0.01)
        except Timeout:
            raise Busy(f"Another process is writing to {self._layout.root}.") from None
        try:
            interrupted = os.path.exists(self._layout.unfinished)
            files.open_private(self._layout.unfinished).close()
            self._drop_caches()
            self._on_commit, self._bookmarks = [], {}
            db = self._begin(interrupted)
            try:
                yield self._file_indexer.touched
                self._indexer.flush()
                db.execute("COMMIT")
            except BaseException:
                db.rollback()
                raise
            for path, bookmark in self._bookmarks.items():
                files.write_file(path, bookmark)
            for step in self._on_commit:
                step()
            self.inbox.sweep()
            files.remove(self._layout.unfinished)
        finally:
            self._on_commit = None
            self._indexer.unposted.clear()  # if it failed
            lock.release()

    def _begin(self, interrupted: bool) -> sqlite3.Connection:
        if not files.read_file(self._layout.format):
            self._write_format()
        # Opened again, since another writer may have replaced the file.
        self._attach(None)
        found = None if self._rebuild else database.open_to_read(self._layout.index)
        db = self._attach(found or database.open_anew(self._layout.index))
        self._rebuild = False
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("BEGIN IMMEDIATE")
        if not found or files.read_file(self._layout.unfinished):
            self.reindex()
        elif interrupted:
            self._catch_up()
        elif time.monotonic() - self._scanned > _RESCAN_SECONDS:
            self._file_indexer.take_in(self._file_indexer.changed_paths())
            self._scanned = time.monotonic()
        self._status_log.take_in()
        if self._format() != str(FORMAT):
            self._upgrade()
        return db

    def _later(self, step: Callable[[], None]) -> None:
        assert self._on_commit is not None
        self._on_commit.append(step)

    def is_behind(self) -> bool:
        if self._format() not in ("", str(FORMAT)):
            return True
        if not self._indexed:
            return bool(self._archive.ids() or self._record_files.stamps())
        if os.path.exists(self._layout.unfinished) or self._status_log.is_behind():
            return True
        return bool(self._file_indexer.changed_paths())

    def is_own_failure(self, error: Exception) -> bool:
        return database.is_own_failure(error)

    def reindex(self) -> None:
        assert self._db
        database.create_tables(self._db)
        self._indexer.unposted.clear()
        self._catch_up()
        self._later(self._prune_vectors)

    def _index_files(self) -> None:
        """Index whatever the files hold and the index does not."""
        self._index_archive()
        self._file_indexer.take_in(self._file_indexer.changed_paths())
        self._index_archive()  # a gist can stand in for its session's lost header

    def _catch_up(self) -> None:
        self._index_files()
        self._file_indexer.touched.update(self.search.projects())
        for name in files.names_in(self._layout.briefs, ".json"):
            path = os.path.join(self._layout.briefs, name)
            self._file_indexer.touched.add(files.read_json(path).get("project", GLOBAL))
        self._sweep()

    def _index_archive(self) -> None:
        for id in self._archive.ids():
            is_behind = self._archive.length(id) > self._indexer.turns(id)
            if is_behind and not self._is_forgotten(id) and (session := self.session(id)):
                self._index_turns(session, ())

    def _sweep(self) -> None:
        """Remove what writers left half written."""
        layout = self._layout
        record_folders = [
            path for p in self.search.projects() for path in self._record_files.folders(p)
        ]
        ours = (layout.processed, layout.bookmarks, layout.drafts, layout.briefs, layout.failed)
        for folder in (*ours, layout.session_facts, *record_folders):
            for name in filter(files.is_unfinished, files.names_in(folder)):
                files.remove(os.path.join(folder, name))

    # Sessions

    def session(self, id: str) -> Session | None:
        if session := self._archive.session(id):
            return session
        known = self.search.source(id) if self._archive.length(id) else None
        return self._archive.recovered(known) if known else None

    def sessions(self) -> Iterator[Session]:
        return filter(None, map(self.session, self._archive.ids()))

    def turns(self, id: str, after: int = 0) -> Iterator[Turn]:
        return self._archive.turns(id, after)

    def _append(self, session: Session, turns: Sequence[Turn]) -> None:
        self._archive.append(session, turns, durable=self._durable)
        self._index_turns(session, turns)
        self._file_indexer.touched.add(session.project)

    def _rewrite(self, session: Session, turns: Sequence[Turn]) -> None:
        self._distrust_index()
        self._archive.rewrite(session, turns)
        self._indexer.drop_turns(gist_id(session.id))
        self._index_turns(session, turns)
        self._file_indexer.touched.add(session.project)

    def _index_turns(self, session: Session, latest: Sequence[Turn]) -> None:
        id = gist_id(session.id)
        indexed = self._indexer.turns(id)
        in_step = indexed + len(latest) == session.turns
        self._indexer.add_turns(session, latest if in_step else self._archive.turns(id, indexed))

    def bookmark(self, transcript: str) -> Bookmark | None:
        with suppress(ValueError):
            data = files.read_file(self._layout.bookmark(transcript))
            return msgspec.json.decode(data or b"", type=Bookmark)
        return None

    def put_bookmark(self, transcript: str, bookmark: Bookmark) -> None:
        self._bookmarks[self._layout.bookmark(transcript)] = msgspec.json.encode(bookmark)

    def state(self, kind: State, key: str) -> bytes | None:
        return files.read_file(self._layout.state(kind, key))

    def put_state(self, kind: State, key: str, state: bytes) -> None:
        files.write_file(self._layout.state(kind, key), state)

    # Records

    def record(self, id: str) -> Record | None:
        return (self._indexer if self._on_commit is None else self._file_indexer).record(id)

    def _put_record(self, record: Record) -> None:
        self._file_indexer.put(record, durable=self._durable)

    # Logs

    def _read_log(self, log: Log, type: type[T]) -> Iterator[T]:
        return read_log(self._log_folder(log), type)

    def _append_log(self, log: Log, entry: object) -> None:
        append_log(self._log_folder(log), self._layout.home, entry)

    def changes_but_uses(self) -> list[StatusChange]:
        return self._status_log.changes()

    def _uses(self, ids: Collection[str]) -> dict[str, Uses]:
        return self._status_log.uses(ids)

    def _log_folder(self, log: Log) -> str:
        return self._layout.status_changes if log == "marks" else self._layout.tombstones

    def _is_forgotten(self, id: str) -> bool:
        return self.forgotten.names(id)

    def _tombstones_under(self, key: str) -> Sequence[Tombstone]:
        if self._indexer.tombstone_log() != (log := self._tombstone_log()):
            if self._on_commit is None and self._indexed:  # a reader may not change the index
                return by_key(self.tombstones().values()).get(key, ())
            self._indexer.put_tombstones(self.tombstones().values(), log, anew=True)
        return self._indexer.tombstones(key)

    def _index_tombstone(self, tombstone: Tombstone) -> None:
        self._indexer.put_tombstones([tombstone], self._tombstone_log(), anew=False)

    def _tombstone_log(self) -> str:
        folder = self._layout.tombstones
        return " ".join(files.stamp(os.path.join(folder, name)) for name in files.names_in(folder))

    # Forgetting

    def discard(self, id: str) -> None:
        self._file_indexer.delete(id, with_turns=False)

    def erase(self, tombstone: Tombstone) -> None:
        self._distrust_index()
        # The file goes first: one that stands where a forgotten one stood is a new note.
        self._file_indexer.delete(tombstone.id, with_turns=True)
        self._add_tombstone(tombstone)
        self._archive.delete(tombstone.id)

    def scrub(self, ids: Collection[str], holds: Callable[[str], bool]) -> None:
        self._bookmarks.clear()
        for id in ids:
            self._file_indexer.delete_copies(id)
        self._file_indexer.touched |= remove_traces(self._layout, ids, holds)
        self._later(self._indexer.scrub)
        self._later(self._prune_vectors)

    def _distrust_index(self) -> None:
        """If this write is cut short, the index may hold words that the archive has lost."""
        if not files.read_file(self._layout.unfinished):
            files.write_file(self._layout.unfinished, b"forgetting", durable=True)

    def _prune_vectors(self) -> None:
        for name in files.names_in(self._layout.vectors):
            self.vectors(name).prune()

    def vectors(self, model: str) -> FileVectors:
        from backstory.store.folder.vectors import FileVectors  # numpy is slow to import

        return FileVectors(os.path.join(self._layout.vectors, model), self.search)

    def health(self) -> Health:
        failed = self.inbox.failed()
        problems = [
            f"An event could not be applied: {files.read_json(path).get('reason')} (see {path})"
            for path in failed[-3:]
        ]
        problems += self._file_indexer.hidden_copies()
        broken = {file.problem: file for file in self._indexer.broken() if file.problem}
        claims = {why: (f.id, project_of(f.path)) for why, f in broken.items() if f.id}
        unindexed = (id for id in self._archive.ids() if not self._indexer.turns(id))
        unread = [*broken, *(self._archive.problem(id) for id in unindexed if not self.session(id))]
        return Health(len(self.inbox.pending()), len(failed), unread + problems, unread, claims)
