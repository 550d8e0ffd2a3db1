"""Which of a bank's files may have changed, so that a read need not look at them all.

Linux's inotify queues an event before the call that caused it returns. So no edit can slip between
two reads, and no thread is needed. Where it cannot tell, every file is looked at.
"""

import os
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from io import FileIO
from typing import Any

from backstory.core.strings import encodable
from backstory.store.folder.record_files import walk

FEWEST_FILES = 200  # looking at fewer takes no longer than watching them
FIRST_WALKS = 4  # a command needs no more, and ending a watch would hold it up for 20 ms

_BANKS = 32  # a user may have 128 watchers, in all their programs
_SECONDS = 3600  # an edit through a hard link that was made since makes no event
_FILE_EVENTS = 0x3CE  # written, touched, closed after writing, moved from or to, created, deleted
_CREATED, _FOLDER = 0x100, 0x40000000
_LOST = 0xEC00  # the folder itself was deleted, moved or unmounted, or the queue overflowed
_EVENT = struct.Struct("iIII")
# Another machine's edit to a shared disk makes no event. These are ext4, XFS, Btrfs, ZFS, F2FS,
# tmpfs and overlayfs.
_LOCAL = {0xEF53, 0x58465342, 0x9123683E, 0x2FC12FC1, 0xF2F52010, 0x01021994, 0x794C7630}


class Watch:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.revision: tuple[int, int] | None = None  # of the index that was last compared
        self.suspects: set[str] = set()
        self.links: set[str] = set()  # files that can be edited from elsewhere
        self._events: FileIO | None = None
        self._folders: dict[int, str] = {}
        self._tops: dict[str, object] = {}
        self._began, self._walks = 0.0, 0

    def __del__(self) -> None:
        self._end()

    def begin(self, tops: list[str], files: int) -> Iterator[os.DirEntry[str]]:
        """Walk the folders, and watch them from then on if that is possible and worth it."""
        self._end()
        self.suspects, self.links, self._folders = set(), set(), {}
        self._walks += 1
        if sys.platform != "linux" or files < FEWEST_FILES or self._walks <= FIRST_WALKS:
            return walk(tops)
        if (events := _libc().inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) >= 0:
            self._events, self._began = FileIO(events), time.monotonic()
            self._tops = {top: _identity(top) for top in tops}
        return self._walk([top for top in tops if _identity(top)])

    def follow(self) -> bool:
        """Add to the suspects, and say whether they are all that can have changed."""
        is_moved = any(_identity(top) != was for top, was in self._tops.items())
        if is_moved or time.monotonic() - self._began > _SECONDS:
            self._end()
        while self._events and (data := self._events.read(1 << 16)):
            start = 0
            while start < len(data):
                folder, mask, _, length = _EVENT.unpack_from(data, start)
                start += _EVENT.size + length
                self._note(folder, mask, os.fsdecode(data[start - length : start].rstrip(b"\0")))
        return self._events is not None

    def folders(self) -> list[str]:
        return list(self._folders.values())

    def _note(self, folder: int, mask: int, name: str) -> None:
        if name.startswith(".") or name != encodable(name):  # as `walk` passes them over
            return
        if mask & _LOST or (mask & _FOLDER and not mask & _CREATED):
            self._end()
            return
        path = os.path.join(self._folders[folder], name)
        if mask & _FOLDER:
            self.suspects.update(e.path for e in self._walk([path]) if _is_markdown(e.name))
        elif os.path.islink(path) and not os.path.isfile(path):
            self._end()
        elif _is_markdown(name):
            self.suspects.add(path)
            with suppress(OSError):
                if os.path.islink(path) or os.stat(path).st_nlink > 1:
                    self.links.add(path)

    def _walk(self, tops: list[str]) -> Iterator[os.DirEntry[str]]:
        """Each folder is watched before it is listed."""
        try:
            for top in tops:
                self._add(top)
            for entry in walk(tops):
                with suppress(OSError):  # gone since the listing
                    if entry.is_symlink() and not entry.is_file():  # it may lead anywhere
                        self._end()
                    elif entry.is_dir():
                        self._add(entry.path)
                    elif _is_markdown(entry.name) and (
                        entry.is_symlink() or entry.stat().st_nlink > 1
                    ):
                        self.links.add(entry.path)
                yield entry
        except BaseException:
            self._end()
            raise

    def _add(self, folder: str) -> None:
        if self._events:
            path, mask = os.fsencode(folder), _FILE_EVENTS | _LOST
            number = _libc().inotify_add_watch(self._events.fileno(), path, mask)
            if (
                number < 0
                or not _is_local(path)
                or self._folders.setdefault(number, folder) != folder
            ):
                self._end()

    def _end(self) -> None:
        if self._events:
            self._events.close()
        self._events = None


@lru_cache(maxsize=_BANKS)
def watch_of(bank_folder: str) -> Watch:
    return Watch()


if hasattr(os, "register_at_fork"):  # a child would take its parent's events
    os.register_at_fork(after_in_child=watch_of.cache_clear)


@cache
def _libc() -> Any:
    import ctypes

    return ctypes.CDLL(None)


def _is_local(path: bytes) -> bool:
    import ctypes

    status = (ctypes.c_uint32 * 64)()
    return _libc().statfs(path, status) == 0 and status[0] in _LOCAL


def _identity(path: str) -> object:
    with suppress(OSError):
        return os.stat(path)[1:3]  # its inode and its device
    return None


def _is_markdown(name: str) -> bool:
    return name[-3:].lower() == ".md"
