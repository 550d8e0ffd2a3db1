"""What a row of the table says."""

import os
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from backstory.clients.reader import AnyReader
from backstory.clients.wiring import Wiring
from backstory.core.turns import Batch


class Bundle(Struct, frozen=True, kw_only=True):
    """A kind of file that holds many sessions, and is always read whole."""

    recognises: Callable[[bytes], bool]  # given the file's first bytes
    read: Callable[[Path], Iterator[Batch]]


class Format(Struct, frozen=True, kw_only=True):
    """Something that can be imported."""

    name: str
    title: str
    reader: type[AnyReader] | None = None  # for a file that holds one session
    bundle: Bundle | None = None


class Client(Format, frozen=True, kw_only=True):
    """A format with a coding client behind it, whose history can be found and settings wired."""

    dotfolder: str  # under the home folder
    variable: str  # moves the folder
    variable_is_home: bool = False  # it names the folder's parent
    history: tuple[str, ...]  # patterns under the folder
    resume: str
    wiring: Wiring

    def folder(self) -> Path:
        """Its configuration folder, which need not exist."""
        if not (moved := os.environ.get(self.variable)):
            return Path.home() / self.dotfolder
        return Path(moved).expanduser() / (self.dotfolder if self.variable_is_home else "")

    def transcripts(self) -> list[Path]:
        """The sessions on disk, without those that their path shows to be a subagent's."""
        found = (path for pattern in self.history for path in self.folder().glob(pattern))
        return sorted(p for p in found if p.is_file() and not p.name.startswith("agent-"))

    def resume_command(self, session_id: str) -> str:
        return f"{self.resume} {shlex.quote(session_id)}"
