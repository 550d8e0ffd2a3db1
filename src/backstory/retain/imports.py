"""Import transcripts, conversations and exports. Their sessions may go to several banks."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from msgspec import Struct

from backstory.clients import CLIENTS, files_in, is_fork, read_transcript
from backstory.core import time
from backstory.core.errors import InvalidInput, UnreadableFile
from backstory.core.filters import check_name
from backstory.core.results import ImportResult
from backstory.core.sessions import Batch, Bookmark, Origin
from backstory.home import Home
from backstory.home.bank import OnProgress
from backstory.home.operations import Bank
from backstory.home.writer import TURNS_PER_BATCH, Writer
from backstory.local.config import first_match
from backstory.local.repository import Checkout, canonical_remote, read_checkout
from backstory.retain.archive import Arrival
from backstory.store import IndexDamaged
from backstory.sync.export import restore
from backstory.sync.zipfiles import is_export

UNSORTED = "unsorted"  # the project of a client's sessions that do not say where they ran

_CHARS_PER_TURN = 500  # a long turn counts as several, or a batch of pasted logs would be any size

# the writer of a session's bank, and its project; None if it is excluded.
Route = Callable[[Origin], tuple[Writer, str] | None]


class Import:
    def __init__(
        self,
        home: Home,
        bank: str | None,
        project: str | None,
        fallback: Checkout | None,
        on_progress: OnProgress | None,
    ) -> None:
        self._home, self._bank, self._project = home, bank, project
        self._on_progress = on_progress
        self._route_anew = partial(
            route, home, create=True, bank=bank, project=project, fallback=fallback
        )
        self._closing = ExitStack()
        self._writers: dict[str, Writer] = {}  # by bank
        self._routes: dict[object, tuple[Writer, str] | None] = {}

    def run(self, paths: Iterable[str | os.PathLike[str]], *, embed: bool) -> ImportResult:
        transcripts, exports = self._sorted(paths)
        try:
            result = self._read(transcripts)
        except IndexDamaged:  # the second reading adds what the first did not get to
            for name in self._writers:
                self._home.bank(name).reindex()
            result = self._read(transcripts)
        for path in exports:
            restore(self._home.bank(self._bank), path, result, self._on_progress)
        if embed:
            for name in self._writers:
                self._home.bank(name).embed(fetch=True, on_progress=self._on_progress)
        return result

    def _sorted(self, paths: Iterable[str | os.PathLike[str]]) -> tuple[list[Path], list[Path]]:
        """Into transcripts and exports."""
        files = [Path(path).expanduser() for path in paths]
        exports = list(filter(is_export, files))
        if self._project is not None and exports:
            raise InvalidInput(f"{exports[0]} is an export, which has its own projects. Name none.")
        if self._project is not None:
            check_name("project", self._project)
        files = files or [path for client in CLIENTS.values() for path in client.transcripts()]
        return [path for path in files if path not in exports], exports

    def _read(self, transcripts: list[Path]) -> ImportResult:
        self._writers, self._routes = {}, {}
        with self._closing:
            usual = self._writer(self._home.bank(self._bank, self._project))
            importer = Importer(usual, self._route, moves=self._project is not None)
            report = self._on_progress and partial(self._on_progress, "Importing")
            return importer.run(transcripts, report)

    def _route(self, origin: Origin) -> tuple[Writer, str] | None:
        key = origin.folder, origin.remote, origin.client is None
        if key not in self._routes:
            found = self._route_anew(origin)
            self._routes[key] = found and (self._writer(found[0]), found[1])
        return self._routes[key]

    def _writer(self, bank: Bank) -> Writer:
        if bank.name not in self._writers:
            self._writers[bank.name] = self._closing.enter_context(bank.importing())
        return self._writers[bank.name]


def route(
    home: Home,
    origin: Origin,
    *,
    create: bool,
    bank: str | None = None,
    project: str | None = None,
    fallback: Checkout | None = None,
) -> tuple[Bank, str] | None:
    """None if it is excluded. Without `create`, a project that is new stays unknown."""
    checkout = read_checkout(origin.folder) if origin.folder else fallback or Checkout()
    if origin.remote and not checkout.fingerprint:
        checkout.remote = canonical_remote(origin.remote)
    if not (project or origin.client is None or origin.folder or checkout.main):
        project = UNSORTED
    names = [project] if project else []
    if origin.folder or not project:  # naming another project does not lift its own's exclusion
        names.append(home.projects(bank).identify(checkout, create=False))
    if any(first_match(home.settings.exclude, name, checkout) for name in names):
        return None
    if project:
        return home.bank(bank, project, checkout), project
    return home.identify(bank, checkout, create=create)


class _PendingBatch(Struct):
    batch: Batch
    arrival: Arrival
    transcript: str
    bookmark: Bookmark


class Importer:
    """Files are read outside the lock, and their turns are applied in batches."""

    def __init__(self, usual: Writer, route: Route, *, moves: bool) -> None:
        """With `moves`, a session that is archived in another project goes to its route's."""
        self._usual, self._route, self._moves = usual, route, moves
        self._waiting: dict[Writer, list[_PendingBatch]] = {}
        self._waiting_turns = 0
        self._grown: set[str] = set()
        self._excluded: set[str] = set()
        self._result = ImportResult()

    def run(
        self, paths: Iterable[Path], on_progress: Callable[[int, int], None] | None
    ) -> ImportResult:
        result = self._result
        found = {}
        for path in files_in(paths):
            try:
                found[path] = path.stat()
            except OSError as error:
                result.unreadable[str(path)] = f"Cannot read {path}: {error.strerror}."
        done, total = 0, sum(status.st_size for status in found.values())
        # Whichever comes first owns the turns that a session shares with its forks.
        for path in sorted(found, key=lambda path: (is_fork(path), found[path].st_mtime, path)):
            status = found[path]
            try:
                self._read(path, status.st_mtime)
                result.files += 1
            except UnreadableFile as error:
                result.unreadable[str(path)] = str(error)
            done += status.st_size
            if on_progress:
                on_progress(done, total)
        self._apply()
        result.sessions, result.excluded_sessions = len(self._grown), len(self._excluded)
        return result

    def _read(self, path: Path, modified: float, *, resume: bool = True) -> None:
        transcript = os.path.realpath(path)
        saved = self._usual.archiver.resume(transcript) if resume else None
        bookmarks = {saved.session_id: saved} if saved else {}
        for batch in read_transcript(path, cursor=saved.cursor if saved else None):
            self._result.skipped_lines += batch.skipped
            if batch.remark and batch.remark not in self._result.remarks:
                self._result.remarks.append(batch.remark)
            session_id = batch.origin.session_id
            bookmark = bookmarks.setdefault(session_id, Bookmark(session_id=session_id))
            route = self._route(batch.origin)
            if route is None or route[0].archiver.is_forgotten(session_id):
                self._excluded.add(session_id)
                continue
            if saved and route[0] is not self._usual:  # it has been mapped to another bank since
                self._read(path, modified, resume=False)
                return
            if self._waiting_turns >= TURNS_PER_BATCH:
                self._apply()
            arrival = Arrival(project=route[1], at=time.from_timestamp(modified))
            batches = self._waiting.setdefault(route[0], [])
            batches.append(_PendingBatch(batch, arrival, transcript, bookmark))
            self._waiting_turns += 10  # a session has a cost of its own
            self._waiting_turns += sum(1 + len(t.text) // _CHARS_PER_TURN for t in batch.turns)

    def _apply(self) -> None:
        waiting, self._waiting, self._waiting_turns = self._waiting, {}, 0
        for writer, batches in waiting.items():
            with writer.batch():
                for pending in batches:
                    if self._moves:
                        moved = writer.archiver.move(
                            pending.bookmark.session_id, pending.arrival.project
                        )
                        self._result.moved_sessions += moved
                    if added := writer.archiver.add(
                        pending.batch, pending.bookmark, pending.arrival
                    ):
                        self._count(pending, added)
                    if pending.bookmark.cursor:
                        writer.store.put_bookmark(pending.transcript, pending.bookmark)

    def _count(self, pending: _PendingBatch, turns: int) -> None:
        result, project = self._result, pending.arrival.project
        self._grown.add(pending.batch.origin.session_id)
        result.turns += turns
        result.projects = [*(name for name in result.projects if name != project), project]
