"""Conversations that come from no coding client: plain lines, API messages, a hook's own words."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import starmap
from pathlib import Path
from typing import Any

from backstory.clients import meetings, tool_calls
from backstory.clients.api_messages import as_data, in_chat_form
from backstory.clients.json_entries import (
    CUT_SHORT,
    MAX_ENTRY,
    NOT_UTF8,
    Item,
    TranscriptFile,
    item_of,
    moment,
    parse,
    string,
    text_of,
)
from backstory.clients.message_text import clean, prose, typed_text, without_hooks
from backstory.clients.reader import BATCH_CHARS, BATCH_TURNS, remember
from backstory.core.errors import InvalidInput, UnreadableFile
from backstory.core.ids import digest
from backstory.core.sessions import Batch, Origin, Role, Turn
from backstory.core.strings import encodable, one_line
from backstory.local.files import NotText, decode

NAME_CHARS = 1000  # of a session or a speaker
_HELD_BYTES = 32 << 20  # of all the open sessions of a file

_ROLES: dict[str, Role | None] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
    **dict.fromkeys(("system", "developer"), None),
}
_SIDES = ("user", "human", "assistant", "ai", "system")


def read_exchange(prompt: str | None, answer: str | None, at: datetime) -> list[Turn]:
    """A hook's own prompt and answer, with the very text that a transcript would give them."""
    turns = []
    if typed := typed_text(prompt or ""):
        turns.append(Turn(role="user", text=typed[0], via=typed[1], at=at))
    if text := prose(answer or ""):
        turns.append(Turn(role="assistant", text=text, at=at))
    return turns


def read_messages(messages: Iterable[Any]) -> list[Turn]:
    """The turns of plain conversation lines, or of an API's or a framework's messages.

    Raises InvalidInput, naming the first message that cannot be used.
    """
    conversation = _Conversation()
    for number, given in enumerate(as_data(messages), 1):
        try:
            for message in in_chat_form(given):
                if message.get("timestamp") and not moment(message["timestamp"]):
                    raise InvalidInput("its timestamp is no date; write it as 2026-03-01T20:00:00Z")
                conversation.add(message)
        except InvalidInput as error:
            raise InvalidInput(f"Cannot use message {number}: {error}.") from None
    if conversation.is_wordless and not conversation.turns:
        raise InvalidInput("There is nothing to keep: the messages hold no words.")
    return conversation.turns


def is_plain(entry: dict[str, Any]) -> bool:
    return entry.keys() >= {"session", "role", "content"}


def read_plain(source: TranscriptFile, path: Path, session_id: str | None) -> Iterator[Batch]:
    """A batch for each session of a plain file; more, where one would not fit in memory."""

    def lines() -> Iterator[Item]:
        offset = source.base
        for line, end in source.lines(offset):
            yield item_of(line)
            offset = end
        if offset < source.end:
            rest = item_of(source.read(offset, source.end - offset))
            yield Item([], rest.fault or CUT_SHORT)

    return _batches(lines(), path, "line", session_id, None)


def is_message(entry: dict[str, Any]) -> bool:
    return "content" in entry and string(entry.get("role")).strip().lower() in _ROLES


def read_array(
    items: Iterable[Item], opening: list[dict[str, Any]], path: Path, session_id: str | None
) -> Iterator[Batch]:
    """Messages that give no session belong to one whose id the importer chooses."""
    # This id is where a store of format 1 has it.
    first = next((message for message in opening if message.get("role") == "user"), opening[0])
    name = f"{encodable(path.stem)}-{digest(ascii(first), length=4)}"
    return _batches(items, path, "message", session_id, name)


def read_meeting(source: TranscriptFile, path: Path, session_id: str | None) -> Iterator[Batch]:
    """Everyone in it is a person, but for one who is called `Assistant` or the like."""
    if source.end > MAX_ENTRY:
        raise UnreadableFile(f"Cannot read {path}: it is over {MAX_ENTRY >> 20} MB. Split it.")
    try:
        text = decode(source.read(0, source.end)).lstrip("\ufeff \t\n")
    except NotText:
        raise UnreadableFile(f"Cannot read {path}: {NOT_UTF8}.") from None

    def item(speaker: str, words: str) -> Item:
        who = {"role": speaker} if speaker.lower() in _SIDES else {"role": "user", "name": speaker}
        return Item([who | {"content": words}], size=len(words))

    items = starmap(item, meetings.speeches(text))
    return _batches(items, path, "speech", session_id, encodable(path.name))


def _batches(
    items: Iterable[Item], path: Path, unit: str, session_id: str | None, default: str | None
) -> Iterator[Batch]:
    sessions: dict[str, _Conversation] = {}
    skipped = held_bytes = 0
    damage = undated = ""

    def batch(name: str, remark: str | None = None) -> Batch:
        nonlocal skipped
        held = sessions[name]
        made = Batch(
            origin=Origin(session_id=name),
            is_unnamed=name == default,
            turns=held.turns,
            from_start=held.is_first,
            skipped=skipped,
            remark=remark,
        )
        held.turns, held.size, held.is_first, skipped = [], 0, False, 0
        return made

    for number, (found, fault, size, has_bad_bytes) in enumerate(items, 1):
        if has_bad_bytes and found:  # a person's file, which they can save again with nothing lost
            found, fault = [], NOT_UTF8
        for entry in found:
            given = session_id or entry.get("session", default)
            if not isinstance(given, str | int) or not (name := str(given).strip()):
                fault = fault or "it names no session"
                continue
            if len(name) > NAME_CHARS:
                fault = fault or f"its session's name is over {NAME_CHARS:,} characters"
                continue
            held = sessions.get(name) or sessions.setdefault(name, _Conversation())
            try:
                for message in in_chat_form(entry):
                    held.add(message)
            except InvalidInput as error:
                fault = fault or str(error)
                continue
            if not undated and (stamp := entry.get("timestamp")) and not moment(stamp):
                value = one_line(clean(str(stamp)), 40)
                undated = (
                    f' The timestamp of {unit} {number}, "{value}", is not a date like '
                    "2026-03-01T20:00:00Z. Such a message takes the time of the one before it, "
                    "or the file's modification time if its session has no dates."
                )
            if len(held.turns) >= BATCH_TURNS or held.size >= BATCH_CHARS:
                yield batch(name)
        if fault:
            skipped += 1
            damage = damage or f" Skipped {unit} {number}, the first that is damaged: {fault}."
        if (held_bytes := held_bytes + size) > _HELD_BYTES:
            yield from (batch(name) for name, held in sessions.items() if held.turns)
            held_bytes = 0
    if damage and not sessions:
        raise UnreadableFile(f"Cannot read anything in {path}.{damage}")
    remark = encodable(f"{path}:{damage}{undated}") if damage or undated else None
    for name, held in sessions.items():
        if held.turns or skipped or remark:
            yield batch(name, remark)
            remark = None


class _Conversation:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.size = self.calls = 0
        self.is_first = True
        self.is_wordless = False  # whether a message had neither words nor a tool's call or result
        self.pending: dict[str, tool_calls.Pending] = {}

    def add(self, message: Mapping[str, Any]) -> None:
        at, content = moment(message.get("timestamp")), message.get("content")
        if "role" not in message and isinstance(message.get("type"), str):
            return self._add_part(dict(message), at)  # an item of OpenAI's Responses API
        if (name := string(message.get("role")).strip().lower()) not in _ROLES:
            raise InvalidInput('its role must be "user", "assistant", "tool" or "system"')
        if (role := _ROLES[name]) is None:
            return None
        if role == "tool":
            failed = message.get("status") == "error"
            return self._finish(message.get("tool_call_id"), content, failed, at)
        requested = message.get("tool_calls")
        silent = content is None and (role == "assistant" or "content" in message)
        if not (silent or isinstance(content, str | list | tuple | dict)):
            raise InvalidInput("its content must be a string or a list of parts")
        calls = self.calls
        for parts in (content, requested):
            for part in parts if isinstance(parts, list | tuple) else ():
                if isinstance(part, dict):
                    self._add_part(part, at)
        if text := prose(text_of(content)):
            speaker = clean(string(message.get("speaker") or message.get("name")))[:NAME_CHARS]
            self.turns.append(Turn(role=role, text=text, at=at, speaker=speaker or None))
            self.size += len(text)
        self.is_wordless |= not (text or self.calls > calls)
        return None

    def _add_part(self, part: dict[str, Any], at: datetime | None) -> None:
        match part:
            case {"type": "tool_use", "id": key, "name": str(name)}:
                self._begin(key, name, part.get("input"))
            case {"id": key, "function": {"name": str(name)} as function}:
                self._begin(key, name, function.get("arguments"))
            case {"id": key, "name": str(name), "args": arguments}:  # LangChain's
                self._begin(key, name, arguments)
            case {"type": "function_call", "call_id": key, "name": str(name)}:
                self._begin(key, name, part.get("arguments"))
            case {"type": "tool_result", "tool_use_id": key}:
                self._finish(key, part.get("content"), bool(part.get("is_error")), at)
            case {"type": "function_call_output", "call_id": key}:
                self._finish(key, part.get("output"), False, at)

    def _begin(self, key: object, name: str, arguments: Any) -> None:
        self.calls += 1
        arguments = parse(arguments) if isinstance(arguments, str) else arguments
        if pending := tool_calls.begin(name, arguments, None):
            remember(self.pending, string(key), pending)

    def _finish(self, key: object, output: object, failed: bool, at: datetime | None) -> None:
        self.calls += 1
        if pending := self.pending.pop(string(key), None):
            text = clean(without_hooks(text_of(output)))
            call = tool_calls.finish(pending, "failed" if failed else "ok", text)
            self.turns.append(Turn(role="tool", text=pending.text, at=at, call=call))
