"""What the readers of all formats share: a `Reader` for transcripts, `Chats` for chat exports."""

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from backstory.clients import tool_calls
from backstory.clients.json_entries import UNDECODABLE, moment, salvage, string
from backstory.clients.message_text import clean, prose, typed_text
from backstory.clients.tool_calls import Outcome, Pending
from backstory.core.sessions import Batch, Call, Cursor, Origin, Role, Turn, Via
from backstory.core.strings import encodable
from backstory.local.processes import OWN_CALL_MARKER

BATCH_TURNS = 2000
BATCH_CHARS = 2 << 20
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

    @property
    def is_full(self) -> bool:
        return len(self.turns) >= BATCH_TURNS or self.size >= BATCH_CHARS

    def take_batch(
        self,
        client: str,
        session_id: str | None,
        *,
        from_start: bool,
        position: tuple[int, int] | None = None,
        remark: str | None = None,
    ) -> Batch:
        """The turns since the last batch. `position` is its cursor's offset and fingerprint."""
        state, cursor = self.state, None
        state.branch = state.branch and clean(state.branch)  # here, as a cursor keeps it
        if session_id or self.turns:
            state.session_id = encodable(session_id or state.session_id or self.path.stem)
            state.settled = True
        origin = Origin(
            session_id=state.session_id or encodable(self.path.stem),
            client=client,
            folder=state.folder,
            branch=state.branch,
            remote=state.remote,
            title=state.title,
            lineage=state.lineage,
        )
        if position:
            offset, fingerprint = position
            saved = msgspec.json.encode(state).decode()
            cursor = Cursor(offset=offset, fingerprint=fingerprint, reader=client, state=saved)
        batch = Batch(
            origin=origin,
            turns=self.turns,
            from_start=from_start,
            cursor=cursor,
            skipped=self.skipped,
            remark=remark,
        )
        self.turns, self.size, self.skipped = [], 0, 0
        return batch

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
        if text := prose(text):
            self.add(role, text, via)

    def prompt(self, text: str) -> None:
        if found := typed_text(text):
            self.add("user", *found)

    def report(self, text: str) -> None:
        """Add a subagent's report, which can arrive by more than one way."""
        if (text := prose(text)) and self.is_new(text):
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
        if by_subagent and tool_calls.action_of(name) not in ("run", "edit"):
            return
        if pending := tool_calls.begin(name, arguments, self.state.folder):
            pending.by_subagent = by_subagent
            remember(self.state.pending, call_id, pending)

    def finish(self, pending: Pending, outcome: Outcome, output: str = "") -> None:
        call = tool_calls.finish(pending, outcome, output)
        self.add("tool", pending.text, "subagent" if pending.by_subagent else None, call)
        if pending.action == "run" and not pending.by_subagent:
            self.state.branch = tool_calls.branch_after(pending.text, output) or self.state.branch


AnyReader = Reader[Any, Any]


def checksum(text: str) -> int:
    return zlib.crc32(text.encode())


def remember(table: dict[str, V], key: str, value: V) -> None:
    """Add to a table of the state, which forgets its oldest row so as to stay small."""
    table[key] = value
    if len(table) > REMEMBERED:
        del table[next(iter(table))]


class Said(NamedTuple):
    role: Role
    text: str
    stamp: object


class Chat(NamedTuple):
    """One conversation as its page showed it. Nothing in it has been checked or cleaned yet."""

    id: object
    title: object
    started: object
    messages: list[Said]
    strangers: int  # messages of an unknown sender, which mean that the format has changed


class Chats(NamedTuple):
    """How to read the conversations of one app, each of which is a JSON object."""

    recognises: Callable[[dict[str, Any]], bool]
    read: Callable[[dict[str, Any]], Chat]


def fields(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def branch(nodes: dict[str, dict[str, Any]], leaf: str, parent_key: str) -> list[dict[str, Any]]:
    """The nodes from the root down to the leaf."""
    path: dict[str, dict[str, Any]] = {}
    while leaf in nodes and leaf not in path:
        path[leaf] = nodes[leaf]
        leaf = string(nodes[leaf].get(parent_key))
    return list(reversed(path.values()))


def fenced(document: object, *, is_prose: bool) -> str:
    """A document that was written beside the chat, and exists nowhere else."""
    if not (text := string(document)) or is_prose:
        return text
    fence = max(["``", *re.findall("`+", text)], key=len) + "`"
    return f"{fence}\n{text}\n{fence}"
