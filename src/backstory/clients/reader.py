"""What the readers of all formats share. Each adds only `recognises` and `read`."""

import zlib
from abc import ABC, abstractmethod
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
from msgspec import Struct

from backstory.clients import calls, shell, words
from backstory.clients.calls import Outcome, Pending
from backstory.clients.entries import UNDECODABLE, moment, salvage
from backstory.core.sessions import Call, Role, Turn, Via
from backstory.local.processes import OWN_CALL_MARKER

REMEMBERED = 64  # of anything that a reader's state lists


class State(Struct, omit_defaults=True):
    """All that a reader carries from one entry to the next. It is saved in the cursor."""

    session_id: str | None = None
    settled: bool = False  # the id has been given out, or is beyond doubt
    folder: str | None = None
    branch: str | None = None
    remote: str | None = None
    title: str | None = None
    lineage: str | None = None
    at: datetime | None = None  # the latest time, for entries that have none
    is_subagent: bool = False
    prompted: bool = False  # the first prompt has been read
    pending: dict[str, Pending] = {}
    seen: list[int] = []  # checksums of recent things that a client may write twice


S = TypeVar("S", bound=State)
E = TypeVar("E")
V = TypeVar("V")


class Reader(ABC, Generic[S, E]):
    """Turns a format's entries into turns, one entry at a time, never looking ahead."""

    state_type: type[S]
    decoder: msgspec.json.Decoder[E]
    id_at_end: ClassVar[bool] = False  # the first entries may carry another session's id

    def __init__(self, path: Path, state: str = "{}") -> None:
        self.path = path
        self.state = msgspec.json.decode(state, type=self.state_type)
        self.turns: list[Turn] = []
        self.size = 0  # characters in the turns
        self.skipped = 0

    @staticmethod
    @abstractmethod
    def recognises(entry: dict[str, Any]) -> bool:
        """Whether no other format has an entry like this one."""

    @abstractmethod
    def read(self, entry: E) -> None:
        """Take one entry, adding to `turns`, or to `skipped` if its type is unknown."""

    def feed(self, line: bytes) -> None:
        try:
            entries = [self.decoder.decode(line)]
        except UNDECODABLE:
            entries = self._salvage(line)
        for entry in entries:
            try:
                self.read(entry)
            except RecursionError:  # nested just shallowly enough to be decoded
                self.skipped += 1

    def _salvage(self, line: bytes) -> list[E]:
        entries = []
        found, damaged = salvage(line)
        self.skipped += damaged
        for data in found:
            try:
                entries.append(self.decoder.decode(data))
            except UNDECODABLE:
                self.skipped += 1
        return entries

    def clock(self, stamp: object) -> None:
        self.state.at = moment(stamp) or self.state.at

    def add(self, role: Role, text: str, via: Via | None = None, call: Call | None = None) -> None:
        """Add a turn whose text is already clean."""
        if role == "user" and not self.state.prompted:
            self.state.prompted = True
            # A client that backstory ran as its model counts as backstory's subagent.
            self.state.is_subagent |= text.startswith(OWN_CALL_MARKER)
        self.turns.append(Turn(role=role, text=text, at=self.state.at, via=via, call=call))
        self.size += len(text)

    def say(self, role: Role, text: str, via: Via | None = None) -> None:
        if text := words.prose(text):
            self.add(role, text, via)

    def prompt(self, text: str) -> None:
        if found := words.typed(text):
            self.add("user", *found)

    def report(self, text: str) -> None:
        """Add a subagent's report, which can arrive by more than one way."""
        if (text := words.prose(text)) and self.is_new(text):
            self.add("assistant", text, "subagent")

    def is_new(self, key: str) -> bool:
        """True the first time that a key is met, among the recent ones."""
        seen, mark = self.state.seen, checksum(key)
        if mark in seen:
            return False
        seen.append(mark)
        del seen[: -4 * REMEMBERED]
        return True

    def begin(self, call_id: str, name: str, arguments: Any, *, by_subagent: bool = False) -> None:
        if by_subagent and calls.action_of(name) not in ("run", "edit"):
            return
        if pending := calls.begin(name, arguments, self.state.folder):
            pending.by_subagent = by_subagent
            remember(self.state.pending, call_id, pending)

    def finish(self, pending: Pending, outcome: Outcome, output: str = "") -> None:
        call = calls.finish(pending, outcome, output)
        self.add("tool", pending.text, "subagent" if pending.by_subagent else None, call)
        if pending.action == "run" and not pending.by_subagent:
            self.state.branch = shell.branch_after(pending.text, output) or self.state.branch


AnyReader = Reader[Any, Any]


def checksum(text: str) -> int:
    return zlib.crc32(text.encode())


def remember(table: dict[str, V], key: str, value: V) -> None:
    """Add to a table of the state, which forgets its oldest row so as to stay small."""
    table[key] = value
    if len(table) > REMEMBERED:
        del table[next(iter(table))]
