"""What a session was given unasked, kept in two files.

The log has ids and sizes and no remembered words, so it stays. It is how each thing is given once
and within a budget. The words are kept for a project's latest sessions, for the person to read,
and `forget` removes them.
"""

from __future__ import annotations

import os
import sys
import time

from backstory.local import quick_json
from backstory.local.files import (
    decode_output,
    modified_at,
    names_in,
    open_private,
    read_file,
    remove,
)
from backstory.local.layout import Layout, folder_name, tag

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import BinaryIO

# The kinds of entry. The last two give nothing.
BRIEF, REMINDER, COMPACTED, ASKED = "brief", "reminder", "compacted", "asked"

_KEPT_SESSIONS = 10
_LOCK_TRIES, _LOCK_WAIT_SECONDS = 200, 0.005


class Entry:
    """A line of the log."""

    def __init__(self, at: str, agent: str, kind: str, chars: str, ids: str) -> None:
        self.at, self.agent, self.kind = int(at), agent, kind
        self.chars, self.ids = int(chars), ids.split()


def read_log(data: bytes) -> list[Entry]:
    rows = (line.split("\t") for line in decode_output(data).split("\n"))
    return [Entry(*row) for row in rows if len(row) == 5 and _is_number(row[0], row[3])]


def _is_number(*texts: str) -> bool:
    return all(map(str.isdecimal, texts))


class Given:
    """What one agent has in its context: the session's own, or one of its subagents.

    Hooks run side by side, so they take turns: use it in a `with` block.
    """

    def __init__(self, layout: Layout, project: str, session_id: str, agent: str = "") -> None:
        self._path, self._words = layout.given(session_id), layout.given_words(project, session_id)
        self._agent = agent and tag(agent)
        self.ids: set[str] = set()
        self.reminder_chars = 0
        self.has_asked = False

    def __enter__(self) -> Given:
        self._file = open_private(self._path, append=True)
        try:
            _lock(self._file)
            entries = read_log(self._file.read())
        except OSError:
            self._file.close()
            raise
        for entry in entries:
            if entry.agent == self._agent:
                self._take(entry)
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, kind: str, text: str = "", ids: Iterable[str] = (), why: str = "") -> None:
        """`why` is shown to the person. Nothing redacts it, so it must not quote the session."""
        row = (str(int(time.time())), self._agent, kind, str(len(text)), " ".join(ids))
        self._file.write("\t".join(row).encode() + b"\n")
        self._take(entry := Entry(*row))
        if text:
            whom = "to a subagent, " if self._agent else ""
            line = quick_json.encode({"at": entry.at, "why": whom + why, "text": text})
            with open_private(self._words, append=True) as file:
                file.write(f"{line}\n".encode())

    def _take(self, entry: Entry) -> None:
        if entry.kind == COMPACTED:
            self.ids, self.reminder_chars = set(), 0
        self.ids.update(entry.ids)
        self.reminder_chars += entry.chars if entry.kind == REMINDER else 0
        self.has_asked |= entry.kind == ASKED


def _lock(file: BinaryIO) -> None:
    """Until the file is closed. `filelock` takes too long to import."""
    for _ in range(_LOCK_TRIES):
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                os.lockf(file.fileno(), os.F_TLOCK, 0)
            return
        except (BlockingIOError, PermissionError):
            time.sleep(_LOCK_WAIT_SECONDS)
    raise TimeoutError("another hook of this session did not finish")


def given_words(layout: Layout, project: str, session_id: str | None) -> list[tuple[int, str, str]]:
    """When, why and what. With no session, for the project's that was last given anything."""
    found = []
    named = [layout.given_words(project, session_id)] if session_id else None
    for path in named or _words_files(layout, project)[-1:]:
        for line in decode_output(read_file(path) or b"").splitlines():
            try:
                entry = quick_json.first_value(line)
                found.append((int(entry["at"]), str(entry["why"]), str(entry["text"])))
            except (ValueError, KeyError, TypeError):  # a hook was killed as it wrote
                continue
    return found


def remove_old_words(layout: Layout, project: str) -> None:
    for path in _words_files(layout, project)[:-_KEPT_SESSIONS]:
        remove(path)


def _words_files(layout: Layout, project: str) -> list[str]:
    """Oldest first."""
    ours, folder = folder_name(project), layout.briefs
    names = (name for name in names_in(folder, ".last") if name.rsplit(".", 2)[0] == ours)
    return sorted((os.path.join(folder, name) for name in names), key=modified_at)
