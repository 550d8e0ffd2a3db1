"""What the readers of all formats share: a `Reader` for transcripts, `Chats` for chat exports."""

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from backstory.clients import tool_calls
from backstory.clients.json_entries import UNDECODABLE, moment, open_transcript, salvage, string
from backstory.clients.message_text import clean, is_scheduled, prose, read_prompt, without_hooks
from backstory.clients.tool_calls import Outcome, Pending
from backstory.core.sessions import (
    Batch,
    Call,
    Cursor,
    Origin,
    Rewind,
    Role,
    Turn,
    Via,
    context_turn,
)
from backstory.core.strings import encodable
from backstory.local.processes import OWN_CALL_MARKER

BATCH_TURNS = 2000
BATCH_CHARS = 2 << 20
REMEMBERED = 64  # of anything that a reader's state lists
CHECKPOINTS = 500


class Checkpoint(Struct, array_like=True):
    """A place that the person can go back to."""

    keys: list[int]  # checksums of the ids by which the client may name it
    position: int  # how many turns came before it
    first: Rewind | None = None  # the turn that came after it


class State(Struct, omit_defaults=True):
    """All that a reader carries from one entry to the next. It is saved in the cursor."""

    session_id: str | None = None
    settled: bool = False  # the id has been given out, or is beyond doubt
    folder: str | None = None
    visited: list[str] = []  # the folders that it has moved to since, the present one last
    branch: str | None = None
    remote: str | None = None
    title: str | None = None
    recap: str | None = None
    recap_at: datetime | None = None
    lineage: str | None = None
    at: datetime | None = None  # the latest time, for entries that have none
    is_subagent: bool = False
    prompted: bool = False  # the first prompt has been read
    opening: int | None = None  # its checksum
    is_headless: bool = False  # a program started the session
    is_attended: bool = False  # a person has taken part all the same, as through a host app
    given: int = 0  # turns in earlier batches
    checkpoints: list[Checkpoint] = []
    # A subagent -> the size of its transcript when last read, and the calls taken from it.
    subagents: dict[str, tuple[int, int]] = {}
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
    deletes_rewound: ClassVar[bool] = False  # the client takes such turns out of the transcript

    def __init__(self, path: Path, state: str = "{}") -> None:
        self.path = path
        self.state = msgspec.json.decode(state, type=self.state_type)
        self.turns: list[Turn] = []
        self.size = 0  # characters in the turns
        self.skipped = 0
        self.rewinds: list[Rewind] = []
        self.moves = [(0, folder) for folder in self.state.visited]
        self.is_whole = state == "{}"  # this reading began at the start

    @staticmethod
    @abstractmethod
    def recognises(entry: dict[str, Any]) -> bool:
        """Whether no other format has an entry like this one."""

    @abstractmethod
    def read(self, entry: E) -> None:
        """Take one entry, adding to `turns`, or to `skipped` if its type is unknown."""

    def end(self) -> None:
        """Take what the client keeps outside the transcript, once that is read."""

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
        is_document: bool = False,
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
            recap=state.recap,
            recap_at=state.recap_at,
            lineage=state.lineage,
            automated=state.is_headless and not state.is_attended,
        )
        state.given += len(self.turns)
        if position:
            offset, fingerprint = position
            saved = msgspec.json.encode(state).decode()
            cursor = Cursor(offset=offset, fingerprint=fingerprint, reader=client, state=saved)
        batch = Batch(
            origin=origin,
            turns=self.turns,
            from_start=from_start,
            cursor=cursor,
            moves=tuple(self.moves),
            rewinds=tuple(self.rewinds),
            lacks_rewound=self.is_whole and (self.deletes_rewound or is_document),
            skipped=self.skipped,
            remark=remark,
        )
        self.turns, self.rewinds, self.size, self.skipped = [], [], 0, 0
        self.moves = [(0, folder) for folder in state.visited]
        return batch

    def work_in(self, folder: str | None) -> None:
        state = self.state
        state.folder = state.folder or folder or None
        if folder and folder != (state.visited[-1] if state.visited else state.folder):
            state.visited = [*(at for at in state.visited if at != folder), folder][-REMEMBERED:]
            self.moves.append((len(self.turns), folder))

    def clock(self, stamp: object) -> None:
        self.state.at = moment(stamp) or self.state.at

    def add(self, role: Role, text: str, via: Via | None = None, call: Call | None = None) -> None:
        """Add a turn whose text is already clean."""
        state = self.state
        if role == "user" and not state.prompted:
            state.prompted, state.opening = True, checksum(text)
            # A client that backstory ran as its model counts as backstory's subagent.
            state.is_subagent |= text.startswith(OWN_CALL_MARKER)
        elif role == "user" and text:  # a schedule may send the same words again
            state.is_attended |= checksum(text) != state.opening
        self._keep(Turn(role=role, text=text, at=state.at, via=via, call=call))

    def _keep(self, turn: Turn) -> None:
        for checkpoint in reversed(self.state.checkpoints):
            if checkpoint.first:
                break
            checkpoint.first = Rewind(checksum(turn.text), turn.at)
        self.turns.append(turn)
        self.size += len(turn.text)

    def say(self, role: Role, text: str, via: Via | None = None) -> None:
        if text := prose(text):
            self.add(role, text, via)

    def prompt(self, text: str) -> None:
        self.state.is_headless |= is_scheduled(text) and not self.state.prompted
        prompt = read_prompt(text)
        if prompt.text or prompt.via:
            self.add("user", prompt.text, prompt.via)
        for block in prompt.context:
            self.add_context(block)

    def add_context(self, text: str) -> None:
        if text:
            self._keep(context_turn(text, self.state.at))

    def checkpoint(self, *keys: int) -> None:
        state = self.state
        state.checkpoints.append(Checkpoint(list(keys), state.given + len(self.turns)))
        del state.checkpoints[:-CHECKPOINTS]

    def find_checkpoint(self, key: int) -> int | None:
        places = reversed(list(enumerate(self.state.checkpoints)))
        return next((index for index, place in places if key in place.keys), None)

    def rewind(self, index: int | None) -> None:
        """Mark all that has come since a checkpoint."""
        state = self.state
        if index is None or not (undone := state.checkpoints[index:]):
            return
        del state.checkpoints[index:]
        start = max(undone[0].position - state.given, 0)
        self.turns[start:] = [replace(turn, rewound=True) for turn in self.turns[start:]]
        if undone[0].first:
            self.rewinds.append(undone[0].first)
            state.recap = None

    def read_subagents(self, paths: Iterable[Path]) -> None:
        """Take the edits and commands that are new in subagents' own transcripts."""
        for path in () if self.state.is_subagent else paths:
            with suppress(OSError):
                size = path.stat().st_size
                if path.is_file() and size > self.state.subagents.get(path.stem, (0, 0))[0]:
                    self.take_work(path.stem, size, self._read_subagent(path))

    def _read_subagent(self, path: Path) -> list[Turn]:
        reader = type(self)(path)
        reader.state.folder, reader.state.is_subagent = self.state.folder, True
        with open_transcript(path) as source:
            document = source.document()
            for line in [document] if document else (line for line, _ in source.lines(0)):
                reader.feed(line)
        return reader.turns

    def take_work(self, subagent: str, size: int, turns: list[Turn]) -> None:
        calls = [turn for turn in turns if turn.call and turn.call.action in ("run", "edit")]
        _, taken = self.state.subagents.get(subagent, (0, 0))
        self.state.subagents[subagent] = size, len(calls)
        for turn in calls[taken:]:
            self._keep(replace(turn, via="subagent", at=turn.at or self.state.at))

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
        output = without_hooks(output)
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
    pasted: str = ""  # long text that the app made an attachment of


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
