"""Import transcripts and conversations from files."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from backstory.clients import read_transcript
from backstory.clients.finding import files_in, is_fork
from backstory.core import time
from backstory.core.errors import UnreadableFile
from backstory.core.results.carrying import ImportResult
from backstory.core.sessions import Bookmark
from backstory.core.turns import Batch, Origin
from backstory.normalize.normalizer import TURNS_PER_BATCH, Normalizer
from backstory.normalize.sessions import Arrival

_CHARS_PER_TURN = 500  # a long turn counts as several, or a batch of pasted logs would be any size

# The normalizer of a session's bank, and its project; None if it is excluded.
Route = Callable[[Origin], tuple[Normalizer, str] | None]


class _Parcel(Struct):
    batch: Batch
    arrival: Arrival
    transcript: str
    bookmark: Bookmark


class Importer:
    """Files are read outside the lock, and their turns are applied in batches."""

    def __init__(self, usual: Normalizer, route: Route, *, moves: bool) -> None:
        """With `moves`, a session that is archived in another project goes to its route's."""
        self._usual, self._route, self._moves = usual, route, moves
        self._waiting: dict[Normalizer, list[_Parcel]] = {}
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
            parcels = self._waiting.setdefault(route[0], [])
            parcels.append(_Parcel(batch, arrival, transcript, bookmark))
            self._waiting_turns += 10  # a session has a cost of its own
            self._waiting_turns += sum(1 + len(t.text) // _CHARS_PER_TURN for t in batch.turns)

    def _apply(self) -> None:
        waiting, self._waiting, self._waiting_turns = self._waiting, {}, 0
        for normalizer, parcels in waiting.items():
            with normalizer.batch():
                for parcel in parcels:
                    if self._moves:
                        moved = normalizer.archiver.move(
                            parcel.bookmark.session_id, parcel.arrival.project
                        )
                        self._result.moved_sessions += moved
                    if added := normalizer.archiver.add(
                        parcel.batch, parcel.bookmark, parcel.arrival
                    ):
                        self._count(parcel, added)
                    if parcel.bookmark.cursor:
                        normalizer.store.put_bookmark(parcel.transcript, parcel.bookmark)

    def _count(self, parcel: _Parcel, turns: int) -> None:
        result, project = self._result, parcel.arrival.project
        self._grown.add(parcel.batch.origin.session_id)
        result.turns += turns
        result.projects = [*(name for name in result.projects if name != project), project]
