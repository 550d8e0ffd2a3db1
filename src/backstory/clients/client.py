"""What a client's module declares: where its sessions are, how it is wired, and how it is run."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from backstory.clients.json_entries import fields
from backstory.clients.memories import MemoryFile
from backstory.clients.reader import AnyReader, Chats
from backstory.core.sessions import Batch, Cursor
from backstory.text.shell import shell_line

SYSTEM_PROMPT = "Follow the instructions that open the message."  # of a headless call


class Hooks(Struct, frozen=True, kw_only=True):
    """How a client is told to run the hook. A changed timeout makes Codex ask for approval."""

    file: str  # under the client's folder
    # An event lists groups of hooks, or just hooks; or the file is a script that runs them.
    layout: Literal["groups", "list"] | Path = "groups"
    fields: Mapping[str, str] = {}  # that each hook of a list must have
    events: Mapping[str, int]  # each with its timeout in seconds
    matchers: Mapping[str, str] = {}  # the tools that an event is limited to, as a pattern
    units_per_second: int = 1  # of the client's `timeout` field
    has_shell_field: bool = False  # on Windows, a hook must say that it is meant for PowerShell
    version: int | None = None  # which the file must state
    off: tuple[tuple[str, ...], bool] | None = None  # a setting, in either file, that silences all
    allow_rule: str | None = None  # for `permissions.allow` in the same file


class Server(Struct, frozen=True, kw_only=True):
    """How a client is told to run the MCP server."""

    file: Callable[[Path], Path]  # given the client's folder
    key: str = "mcpServers"
    arguments: tuple[str, ...] = ("mcp",)
    command_is_list: bool = False  # it holds the arguments too
    environment_key: str = "env"
    options: Mapping[str, object] = {}
    trailing_commas: bool = False  # the client allows them in the file


class Output(Struct, frozen=True):
    """What a client printed when it was run as a model."""

    text: str
    input_tokens: int = 0  # 0 if none were reported
    output_tokens: int = 0
    cut: bool = False  # at the token limit


class ClientFailed(Exception):
    """A client that was run as a model reported an error. The message is the client's own."""


class Headless(Struct, frozen=True, kw_only=True):
    """How a client is run with nothing but its model."""

    arguments: Callable[[Path], list[str]]  # given the working folder, which it may prepare
    read: Callable[[Any], Output | None]  # one JSON value of its output; may raise ClientFailed
    tidy: Callable[[Path], None] | None = None
    environment: Mapping[str, str] = {}
    # Given the client's folder: whether that has instructions which no setting turns off.
    needs_own_folder: Callable[[Path], bool] = lambda _: False


class Container(Struct, frozen=True, kw_only=True):
    """A kind of file that holds many sessions. The path FILE/ID stands for one of them."""

    recognises: Callable[[bytes], bool]  # given the file's first bytes
    read: Callable[[Path, str | None, Cursor | None], Iterator[Batch]]  # all, or the one named
    count_subagents: Callable[[Path], int]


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
    memories: Callable[[Path], Iterable[MemoryFile]] = lambda _: ()  # its own, given the folder
    hooks: Hooks
    server: Server
    headless: Headless | None = None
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


def token_count(usage: Any, *keys: str) -> int:
    counts = map(fields(usage).get, keys)
    return sum(count for count in counts if isinstance(count, int))
