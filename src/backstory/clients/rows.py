"""What a row of the table says."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from backstory.clients.chats import Chats
from backstory.clients.reader import AnyReader
from backstory.clients.wiring import Hooks, Server
from backstory.core.sessions import Batch, Cursor
from backstory.text.shell import shell_line


class Container(Struct, frozen=True, kw_only=True):
    """A kind of file that holds many sessions. The path FILE/ID stands for one of them."""

    recognises: Callable[[bytes], bool]  # given the file's first bytes
    read: Callable[[Path, str | None, Cursor | None], Iterator[Batch]]  # all, or the one named


class Format(Struct, frozen=True, kw_only=True):
    """Something that can be imported."""

    name: str
    title: str
    reader: type[AnyReader] | None = None  # for a file that holds one session
    container: Container | None = None
    chats: Chats | None = None  # for a chat app's export


class Client(Format, frozen=True, kw_only=True):
    """A format with a coding client behind it, whose history can be found and settings wired."""

    command: str
    resume: str  # its arguments that reopen a session, up to the id
    dotfolder: str  # under the home folder
    moved_by: Mapping[str, str] = {}  # variables, each with the path from there to the folder
    history: Callable[[Path], Iterable[Path]]  # given the folder
    hooks: Hooks
    server: Server
    note: str | None = None  # what the user must still do after setup

    def folder(self) -> Path:
        """Its configuration folder, which need not exist."""
        for variable, rest in self.moved_by.items():
            if moved := os.environ.get(variable):
                return Path(moved).expanduser() / rest
        return Path.home() / self.dotfolder

    def transcripts(self) -> list[Path]:
        """The sessions on disk, without those that their path shows to be a subagent's."""
        found = self.history(self.folder())
        return sorted(p for p in found if p.is_file() and not p.name.startswith("agent-"))

    def resume_command(self, session_id: str) -> str:
        return shell_line([self.command, *self.resume.split(), session_id])


def matching(*patterns: str) -> Callable[[Path], Iterable[Path]]:
    return lambda folder: (path for pattern in patterns for path in folder.glob(pattern))
