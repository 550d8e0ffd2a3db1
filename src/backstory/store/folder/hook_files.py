"""The files that a bank shares with the hook, which never opens the index."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from backstory.core.sessions import OpenSession
from backstory.local import files
from backstory.local.layout import Layout
from backstory.store.folder.index import FileIndexer
from backstory.store.folder.record_files import RecordFiles

_OPEN_SECONDS = 7 * 24 * 3600  # a client that was killed never says that its session ended


class HookFiles:
    def __init__(self, layout: Layout, record_files: RecordFiles, indexer: FileIndexer) -> None:
        self._layout, self._record_files, self._file_indexer = layout, record_files, indexer

    def paths(self, id: str) -> list[str]:
        return self._file_indexer.paths(id)

    def put_brief_cache(self, project: str, cache: object, quoted: Sequence[str]) -> None:
        # With these the hook notices a person's edits, however many records there are.
        watched = self._record_files.folders(project) + self._record_files.last_changed(project)
        watched += [path for id in quoted for path in self._file_indexer.paths(id)]
        stamps = {self._record_files.relative(path): files.stamp(path) for path in watched}
        content = {"project": project, "fragments": cache, "stamps": stamps}
        files.write_file(self._layout.brief_cache(project), msgspec.json.encode(content))

    def briefed(self, session_id: str) -> list[str]:
        return (files.read_file(self._layout.given(session_id)) or b"").decode().split()

    def open_sessions(self) -> list[OpenSession]:
        found = []
        for name in files.names_in(self._layout.open_sessions, ".json"):
            path = os.path.join(self._layout.open_sessions, name)
            with suppress(ValueError, FileNotFoundError):
                if time.time() - os.path.getmtime(path) > _OPEN_SECONDS:
                    files.remove(path)
                found.append(msgspec.json.decode(files.read_file(path) or b"", type=OpenSession))
        return found

    def last_brief(self, project: str) -> str:
        return files.decode_output(files.read_file(self._layout.last_brief(project)) or b"")
