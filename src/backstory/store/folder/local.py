"""The part of a folder store that stays on this machine, and can be made again."""

from __future__ import annotations

import os
import time
from contextlib import suppress

import msgspec

from backstory.core.sessions import Bookmark, OpenSession
from backstory.local import files
from backstory.local.layout import Layout, folder_name

_OPEN_SECONDS = 7 * 24 * 3600  # a client that was killed never says that its session ended


class LocalFiles:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def bookmark(self, transcript: str) -> Bookmark | None:
        with suppress(ValueError):
            data = files.read_file(self._layout.bookmark(transcript))
            return msgspec.json.decode(data or b"", type=Bookmark)
        return None

    def draft(self, id: str) -> bytes | None:
        return files.read_file(self._draft_path(id))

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

    def distilling(self, project: str, part: str) -> bytes | None:
        return files.read_file(self._layout.distilling(project, part))

    def put_distilling(self, project: str, part: str, state: bytes) -> None:
        files.write_file(self._layout.distilling(project, part), state)

    def _draft_path(self, id: str) -> str:
        return os.path.join(self._layout.drafts, f"{folder_name(id)}.json")

    def _given(self, session_id: str) -> list[str]:
        return (files.read_file(self._layout.given(session_id)) or b"").decode().split()
