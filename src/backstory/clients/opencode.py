"""OpenCode: its exports, its database and its settings. Its hooks are `opencode_plugin.js`.

Version 1 gives a message as `info` and `parts`; version 2 as one object with a `type`. The SQLite
database holds every session, and OpenCode may be writing to it.
"""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from backstory.clients import tool_calls
from backstory.clients.client import Client, Container, Hooks, Server
from backstory.clients.json_entries import fields, parse, string, text_of
from backstory.clients.message_text import title_of
from backstory.clients.reader import Reader, State, checksum
from backstory.core.errors import UnreadableFile
from backstory.core.sessions import Batch, Cursor
from backstory.local.files import decode_output

# OpenCode's own tools, each with a better-known one that does the same.
_ALIKE = {
    "webfetch": "WebFetch",
    "websearch": "WebSearch",
    "codesearch": "WebSearch",
    "patch": "apply_patch",
    **dict.fromkeys(("edit", "multiedit", "write"), "Edit"),
    **dict.fromkeys(("read", "grep", "list", "lsp"), "Read"),
    **dict.fromkeys(("todowrite", "todoread"), "TodoWrite"),
}
_NOT_SAID = ("synthetic", "system", "skill", "shell", "compaction")
_REFUSED = re.compile(r"The user (?:rejected|declined|dismissed)(?:.*? feedback: (.*))?", re.DOTALL)
_UNTITLED = re.compile(r"(?:New|Child) session - \d{4}-|\W*$")
_QUOTED = re.compile(r'"((?:\\"|[^"])*+)"')  # `opencode run` quotes an argument with a space in it
_TASK_NOTES = re.compile(
    r"\Atask_id: .*|</?(?:task|subagent)(?:_result| [^>\n]{0,200})?>|<task_metadata>[\s\S]*"
)

_NAME = "opencode"
_PATIENCE = 2  # seconds, for a lock


class OpenCodeReader(Reader[State, dict[str, Any]]):
    state_type = State
    decoder = msgspec.json.Decoder(dict[str, Any])
    deletes_rewound = True
    messages_of: Callable[[str], list[Any]] | None = None  # of another session in its database
    _reverted = ""  # the first of the messages that are undone, and go at the next prompt

    @staticmethod
    def recognises(entry: dict[str, Any]) -> bool:
        match entry:
            case {"info": {"id": str()}, "messages": list()}:
                return True
        return False

    def read(self, entry: dict[str, Any]) -> None:
        if not self.recognises(entry):
            self.skipped += 1
            return
        self.describe(entry["info"])
        for message in entry["messages"]:
            self.message(message)
        self.end()

    def end(self) -> None:
        self.rewind(0)

    def describe(self, session: dict[str, Any]) -> None:
        state, title = self.state, string(session.get("title"))
        state.session_id = string(session.get("id")) or None
        state.is_subagent |= bool(session.get("parentID"))
        folder = session.get("directory") or _at(session, "location", "directory")
        state.folder = string(folder) or None
        state.title = None if _UNTITLED.match(title) else title_of(title)
        self._reverted = string(_at(session, "revert", "messageID"))
        # `opencode run` has no one to ask.
        rules = session.get("permission")
        state.is_headless |= isinstance(rules, list) and any(
            (_at(rule, "permission"), _at(rule, "action")) == ("question", "deny") for rule in rules
        )

    def message(self, message: Any) -> None:
        match message:
            case {"info": {"role": role} as info, "parts": list(parts)}:
                pass
            case {"type": "assistant" as role, "content": list(parts)} as info:
                pass
            case {"type": "user" as role, "text": text} as info:
                parts = [{"type": "text", "text": text}]
            case {"type": "idle", "outcome": "interrupted"}:
                self.add("user", "", "interruption")
                return
            case {"type": str(kind)} if kind in (*_NOT_SAID, "idle") or kind.endswith("-switched"):
                return
            case _:
                self.skipped += 1
                return
        self.clock(_at(info, "time", "created"))
        if self._reverted and info.get("id") == self._reverted:
            self.checkpoint()
        if self.state.lineage is None and self.state.at:  # a fork's copies keep their times
            self.state.lineage = f"opencode {self.state.at.isoformat()}"
        if role == "user":
            self.prompt(_unquoted(text_of([part for part in parts if _is_said(part)])))
        elif info.get("summary") is not True:  # which marks a compaction's
            self._answer(parts)
            if _at(info, "error", "name") == "MessageAbortedError":
                self.add("user", "", "interruption")

    def _answer(self, parts: list[Any]) -> None:
        for part in parts:
            match part:
                case {"type": "tool", "state": {"status": "completed" | "error"} as state}:
                    self._call(string(part.get("tool") or part.get("name")), state)
                case _ if _is_said(part):
                    self.say("assistant", string(part.get("text")))

    def _call(self, name: str, state: dict[str, Any]) -> None:
        arguments, failed = state.get("input"), state["status"] == "error"
        error = string(_at(state, "error", "message") or state.get("error"))
        output = error or string(state.get("output")) or text_of(state.get("content"))
        if name == "question":
            self.say("assistant", tool_calls.questions(arguments))
            if isinstance(given := _at(state, "metadata", "answers"), list):
                self.say("user", tool_calls.answers({"answers": dict(enumerate(given))}), "answer")
            return
        # Version 2 calls MCP tools from a script, and lists the calls that it made.
        if isinstance(inner := _at(state, "metadata", "toolCalls"), list) and inner:
            for call in inner:
                made = {"status": _at(call, "status"), "input": _at(call, "input")}
                self._call(string(_at(call, "tool")), made)
            return
        arguments = _at(arguments, "patchText") or arguments
        if not (pending := tool_calls.begin(_ALIKE.get(name, name), arguments, self.state.folder)):
            return
        pending.name = name if name in _ALIKE else pending.name
        if refusal := _REFUSED.match(error):
            self.finish(pending, "rejected")
            self.say("user", refusal[1] or "", "rejection")
            return
        self.finish(pending, "failed" if failed or _at(state, "metadata", "exit") else "ok", output)
        if name in ("task", "subagent"):
            about = state.get("metadata")
            self._read_child(string(_at(about, "sessionId") or _at(about, "sessionID")))
            self.report("" if failed else _TASK_NOTES.sub("", output))

    def _read_child(self, id: str) -> None:
        if not re.fullmatch(r"\w{1,100}", id):
            return
        if self.messages_of is None:
            self.read_subagents([self.path.with_name(f"{id}.json")])
            return
        child = OpenCodeReader(self.path)
        child.state.folder, child.state.is_subagent = self.state.folder, True
        for message in self.messages_of(id):
            child.message(message)
        self.take_work(id, 0, child.turns)


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = fields(value).get(key)
    return value


def _is_said(part: Any) -> bool:
    return _at(part, "type") == "text" and not (part.get("synthetic") or part.get("ignored"))


def _unquoted(prompt: str) -> str:
    quoted = _QUOTED.fullmatch(prompt.strip())
    return quoted[1].replace('\\"', '"') if quoted and " " in prompt else prompt


class _Tables(NamedTuple):
    sessions: str
    messages: str  # a session's, as (id, type, data), from an offset on
    parts: str  # a message's


_VERSION_1 = _Tables(
    "session",
    "SELECT id, NULL, data FROM message WHERE session_id = ? ORDER BY time_created, id",
    "SELECT data FROM part WHERE message_id = ? ORDER BY id",
)
_VERSION_2 = _Tables(
    "session_v2",
    "SELECT id, type, data FROM session_message WHERE session_id = ? ORDER BY seq",
    "SELECT data FROM session_part WHERE message_id = ? ORDER BY ordinal",
)


def databases(_: Path) -> list[Path]:
    """Those on this machine: each release channel has its own."""
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "opencode")
    named = os.environ.get("OPENCODE_DB")
    return [data / named] if named else list(data.glob("opencode*.db"))


def is_database(start: bytes) -> bool:
    return start.startswith(b"SQLite format 3\0")


def read_database(path: Path, only: str | None, cursor: Cursor | None) -> Iterator[Batch]:
    """Every session, or `only` one, which alone can be read on from a cursor."""
    try:
        with closing(_connect(path)) as database:
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            if not ({"session", "message", "part"} <= tables or "session_v2" in tables):
                raise UnreadableFile(
                    f"Cannot read {path}: it is a SQLite database, but not OpenCode's. Convert it "
                    'to JSON Lines of {"session", "role", "content", "timestamp"}.'
                )
            for version, session in _sessions(database, tables, only):
                has_parts = version is _VERSION_1 or "session_part" in tables
                reading = _Reading(database, version, session, has_parts, path)
                if only:
                    reading.resume(cursor)
                yield from reading.batches(with_cursor=bool(only))
    except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite's message may quote the damage
        cause = error if isinstance(error, sqlite3.Error) else "its schema is damaged"
        raise UnreadableFile(
            f"Cannot read {path}: {cause}. If OpenCode can still open it, export its sessions "
            "with `opencode export` and import those."
        ) from None


def count_subagents(path: Path) -> int:
    children: set[tuple[str]] = set()
    for version in (_VERSION_1, _VERSION_2):
        # It may lack the table. Damage is reported when its sessions are read.
        with suppress(sqlite3.Error, UnicodeDecodeError), closing(_connect(path)) as database:
            query = f"SELECT id FROM {version.sessions} WHERE parent_id IS NOT NULL"
            children.update(database.execute(query))
    return len(children)


def _connect(path: Path) -> sqlite3.Connection:
    # Reading a closed database takes journal files beside it, unless it is called immutable.
    can_change = os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists()
    uri = f"{path.absolute().as_uri()}?{'mode=ro' if can_change else 'immutable=1'}"
    database = sqlite3.connect(uri, uri=True, timeout=_PATIENCE)
    database.text_factory = decode_output
    return database


def _sessions(
    database: sqlite3.Connection, tables: set[str], only: str | None
) -> list[tuple[_Tables, dict[str, Any]]]:
    """Oldest first. Version 2 copies the sessions of version 1, and the copy used last counts."""
    sessions = []
    for version in (_VERSION_1, _VERSION_2):
        if version.sessions in tables:
            rows = database.execute(
                "SELECT *, CAST(time_created AS INT) AS created, CAST(time_updated AS INT) AS used "
                f"FROM {version.sessions} WHERE parent_id IS NULL {'AND id = ?' if only else ''}",
                [only] if only else [],
            )
            columns = [column for column, *_ in rows.description]
            sessions += [(version, dict(zip(columns, row, strict=True))) for row in rows]
    for _, session in sessions:
        session["id"] = str(session["id"])
        session |= {key: parse(string(session.get(key))) for key in ("revert", "permission")}
    latest = {each[1]["id"]: each for each in sorted(sessions, key=lambda s: s[1]["used"] or 0)}
    return sorted(latest.values(), key=lambda each: each[1]["created"] or 0)


class _Reading:
    """One session. A cursor counts its messages, and holds a checksum of the last one's id."""

    def __init__(
        self,
        database: sqlite3.Connection,
        version: _Tables,
        session: dict[str, Any],
        has_parts: bool,
        path: Path,
    ) -> None:
        self._database, self._version, self._session = database, version, session
        self._has_parts, self._reader = has_parts, OpenCodeReader(path)
        self._read = self._last = 0

    def resume(self, cursor: Cursor | None) -> None:
        if cursor is None or cursor.reader != _NAME or self._session["revert"]:
            return
        last = self._rows(cursor.offset - 1, limit=1).fetchone()
        if last and checksum(str(last[0])) == cursor.fingerprint:  # or turns were undone
            with suppress(msgspec.DecodeError):
                self._reader = OpenCodeReader(self._reader.path, cursor.state)
                self._read, self._last = cursor.offset, cursor.fingerprint

    def batches(self, *, with_cursor: bool) -> Iterator[Batch]:
        reader, from_start = self._reader, not self._read
        reader.describe(self._session)
        reader.messages_of = self._messages_of
        for id, message in self._finished():
            reader.message(message)
            self._read, self._last = self._read + 1, checksum(id)
            if reader.state.is_subagent:
                return
            if reader.is_full:
                yield self._batch(from_start, with_cursor)
                from_start = False
        reader.end()
        if self._session["revert"]:  # which can be taken back, so the next reading must be whole
            self._last = 0
        yield self._batch(from_start, with_cursor)

    def _messages_of(self, id: str) -> list[Any]:
        path = self._reader.path
        other = _Reading(self._database, self._version, {"id": id}, self._has_parts, path)
        return [message for _, message in other._finished()]

    def _rows(self, offset: int, limit: int = -1) -> sqlite3.Cursor:
        query = f"{self._version.messages} LIMIT ? OFFSET ?"
        return self._database.execute(query, (self._session["id"], limit, offset))

    def _finished(self) -> Iterator[tuple[str, Any]]:
        """The unread messages, up to one that is still being written.

        One that a crash cut short looks the same, until a later answer is finished.
        """
        held: list[tuple[str, Any]] = []
        for id, kind, data in self._rows(self._read):
            info = parse(str(data))
            if not isinstance(info, dict):
                info = {}
            info["id"], parts = str(id), self._parts(id)
            if kind is None:
                message, kind = {"info": info, "parts": parts}, info.get("role")
            else:
                message = info | {"type": kind} | ({"content": parts} if parts else {})
            held.append((str(id), message))
            if kind == "assistant":
                done = isinstance(info.get("time"), dict) and "completed" in info["time"]
            else:  # version 1 writes a prompt's parts after the prompt
                done = len(held) == 1 and (bool(parts) or self._version is _VERSION_2)
            if done:
                yield from held
                held = []

    def _parts(self, message: str) -> list[Any]:
        rows = self._database.execute(self._version.parts, [message]) if self._has_parts else ()
        return [parse(str(data)) for (data,) in rows]

    def _batch(self, from_start: bool, with_cursor: bool) -> Batch:
        position = (self._read, self._last) if with_cursor else None
        return self._reader.take_batch(
            _NAME, self._session["id"], from_start=from_start, position=position
        )


def _settings_file(folder: Path) -> Path:
    """OpenCode merges both files: take the one that names us already, or else one that exists."""
    found = [
        path for path in (folder / "opencode.json", folder / "opencode.jsonc") if path.exists()
    ]
    with suppress(OSError):
        found.sort(key=lambda path: b'"backstory"' not in path.read_bytes())
    return found[0] if found else folder / "opencode.json"


CLIENT = Client(
    name=_NAME,
    title="OpenCode",
    reader=OpenCodeReader,
    container=Container(
        recognises=is_database, read=read_database, count_subagents=count_subagents
    ),
    command="opencode",
    resume="--session",
    dotfolder=".config/opencode",
    moved_by={"OPENCODE_CONFIG_DIR": "", "XDG_CONFIG_HOME": "opencode"},
    history=databases,
    hooks=Hooks(
        file="plugins/backstory.js",
        layout=Path(__file__).parent / "opencode_plugin.js",
        events={
            "SessionStart": 10,
            "Stop": 10,
            "PreCompact": 10,
            "SessionEnd": 10,
            "UserPromptSubmit": 10,
            "PostToolUse": 3,
        },
    ),
    server=Server(
        file=_settings_file,
        key="mcp",  # where version 1 looks; version 2 still does
        command_is_list=True,
        environment_key="environment",
        # In its code mode, version 2 offers tools only to scripts that the model writes.
        options={"type": "local", "codemode": False},
        trailing_commas=True,
    ),
    note="OpenCode loads the plugin when it next starts.",
)
