"""The files that a bank shares with the hook."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import msgspec

from backstory.core.sessions import Delivery, OpenSession
from backstory.core.status_results import Delivered
from backstory.core.time import from_timestamp
from backstory.local import files
from backstory.local.given import REMINDER, given_words, read_log
from backstory.local.layout import Layout
from backstory.store.folder.index import FileIndexer
from backstory.store.folder.record_files import RecordFiles

_OPEN_SECONDS = 7 * 24 * 3600  # a client that was killed never says that its session ended
_IDS_ONLY = "of which only the ids are still kept"


class HookFiles:
    def __init__(self, layout: Layout, record_files: RecordFiles, indexer: FileIndexer) -> None:
        self._layout, self._record_files, self._file_indexer = layout, record_files, indexer

    def paths(self, id: str) -> list[str]:
        return self._file_indexer.paths(id)

    def put_brief_cache(self, project: str, cache: object, quoted: Sequence[str]) -> None:
        # With these the hook notices a person's edits, however many records there are.
        watched = self._file_indexer.watched_by_hooks(project)
        watched += [path for id in quoted for path in self._file_indexer.paths(id)]
        stamps = {self._record_files.relative(path): files.stamp(path) for path in watched}
        content = {"project": project, "lines": cache, "stamps": stamps}
        files.write_file(self._layout.brief_cache(project), msgspec.json.encode(content))

    def put_observations(self, project: str, prepared: bytes) -> None:
        path = self._layout.observations(project)
        if prepared:
            files.write_file(path, prepared)
        else:
            files.remove(path)

    def briefed(self, session_id: str) -> list[str]:
        entries = read_log(files.read_file(self._layout.given(session_id)) or b"")
        return list(dict.fromkeys(id for entry in entries for id in entry.ids))

    def given(self, project: str, session_id: str | None) -> list[Delivery]:
        words = given_words(self._layout, project, session_id)
        if session_id and not words:
            log = read_log(files.read_file(self._layout.given(session_id)) or b"")
            words = [(e.at, f"a {e.kind}, {_IDS_ONLY}", " ".join(e.ids)) for e in log if e.chars]
        return [Delivery(from_timestamp(at), why, text) for at, why, text in words]

    def given_since(self, since: datetime) -> Delivered:
        sessions, start = [], since.timestamp()
        for name in files.names_in(self._layout.given_logs):
            path = os.path.join(self._layout.given_logs, name)
            if files.modified_at(path) >= start:
                log = read_log(files.read_file(path) or b"")
                sessions.append([entry for entry in log if entry.chars and entry.at >= start])
        entries = [entry for session in sessions for entry in session]
        return Delivered(
            sessions=sum(map(bool, sessions)),
            reminders=sum(entry.kind == REMINDER for entry in entries),
            chars=sum(entry.chars for entry in entries),
        )

    def open_sessions(self) -> list[OpenSession]:
        found = []
        for name in files.names_in(self._layout.open_sessions, ".json"):
            path = os.path.join(self._layout.open_sessions, name)
            with suppress(ValueError, FileNotFoundError):
                if time.time() - os.path.getmtime(path) > _OPEN_SECONDS:
                    files.remove(path)
                found.append(msgspec.json.decode(files.read_file(path) or b"", type=OpenSession))
        return found
