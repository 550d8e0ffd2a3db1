"""Cursor: its transcripts and its settings. Its hooks' payloads are read in `hook/cursor.py`.

A transcript is JSON Lines with no ids, no folder and no results of tool calls.
"""

import os
import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from backstory.clients import tool_calls
from backstory.clients.client import Client, Hooks, Server, matching
from backstory.clients.json_entries import items_of, moment, string, text_of
from backstory.clients.message_text import clean, inside
from backstory.clients.reader import Reader, State

# Cursor's own tools, each with a better-known one that does the same.
_ALIKE = {
    "Shell": "Bash",
    "ApplyPatch": "apply_patch",
    **dict.fromkeys(("StrReplace", "Delete", "EditNotebook"), "Edit"),
    **dict.fromkeys(("ReadFile", "ReadLints", "SemanticSearch", "rg"), "Read"),
    **dict.fromkeys(("GetMcpTools", "GetDynamicTools", "SwitchMode", "AwaitShell"), "TodoWrite"),
}
_ARGUMENTS = {"search_term": "query", "glob_pattern": "pattern", "target_notebook": "path"}
_CONTEXT = re.compile(r"\s*<(?:timestamp|user_info|system_notification|attached_files|rules)>")
_STAMP = re.compile(
    r"<timestamp>\w+, (\w{3})\w* (\d\d?), (\d{4}), (\d\d?):(\d\d)\s([AP])M "
    r"\(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)</timestamp>"
)
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_THOUGHTS = re.compile(r"^\[REDACTED\]$", re.MULTILINE)  # stands where the model reasoned


class CursorReader(Reader[State, dict[str, Any]]):
    state_type = State
    decoder = msgspec.json.Decoder(dict[str, Any])
    deletes_rewound = True

    @staticmethod
    def recognises(entry: dict[str, Any]) -> bool:
        match entry:
            case {"role": "user" | "assistant", "message": {"content": list()}}:
                return "type" not in entry and "content" not in entry
        return entry.get("type") == "turn_ended"

    def read(self, entry: dict[str, Any]) -> None:
        if self.state.session_id is None:
            self._open()
        match entry:
            case {"role": "user", "message": {"content": content}}:
                self._prompt(text_of(content))
            case {"role": "assistant", "message": {"content": content}}:
                if self.path.parent.name == self.path.stem:  # it has a folder of its own
                    self.read_subagents(sorted(self.path.parent.glob("subagents/*.jsonl")))
                self.say("assistant", _THOUGHTS.sub("", text_of(content)))
                for block in items_of(content):
                    match block:
                        case {"type": "tool_use" | "tool_call", "name": str(name)}:
                            self._call(name, block.get("input"))
            case {"type": "turn_ended"}:
                if "abort" in f"{entry.get('status')} {entry.get('error')}":
                    self.add("user", "", "interruption")
            case _:
                self.skipped += 1

    def _open(self) -> None:
        self.state.session_id = clean(self.path.stem)
        self.state.is_subagent = self.path.parent.name == "subagents"
        if not self.state.folder and (slug := self._slug()):
            self.state.folder = _find_folder(slug)

    def _slug(self) -> str | None:
        """The workspace's path, with dashes for all but its letters and digits."""
        folders = (p for p in self.path.absolute().parents if p.name == "agent-transcripts")
        return next((_slug_of(folder.parent.name) for folder in folders), None)

    def _prompt(self, text: str) -> None:
        context, wrapped, _ = text.partition("<user_query>")
        if wrapped and (not context.strip() or context.lstrip().startswith(("<", "[Image]"))):
            text = inside("user_query", text)
        elif not text or _CONTEXT.match(text):
            return
        self.state.at = moment(_time_in(context))  # the answers have none of their own
        self.prompt(text)

    def _call(self, name: str, arguments: Any) -> None:
        if isinstance(arguments, dict):
            if name in ("CallMcpTool", "CallDynamicTool"):
                self._call(string(arguments.get("toolName")) or "MCP", arguments.get("arguments"))
                return
            if name == "CreatePlan":
                self.say("assistant", string(arguments.get("plan")), "plan")
                return
            arguments = {_ARGUMENTS.get(key, key): value for key, value in arguments.items()}
            self.state.folder = self.state.folder or self._folder_of(string(arguments.get("path")))
        if pending := tool_calls.begin(_ALIKE.get(name, name), arguments, self.state.folder):
            pending.name = name if name in _ALIKE else pending.name
            self.finish(pending, "ok")

    def _folder_of(self, file: str) -> str | None:
        """A workspace that is no longer on disk, from the path of a file that was in it."""
        if not (slug := self._slug()):
            return None
        parents = PurePosixPath(file[: tool_calls.MAX_TARGET].replace("\\", "/")).parents
        return next((str(folder) for folder in parents if _slug_of(str(folder)) == slug), None)


def _slug_of(path: str) -> str:
    return re.sub("[^a-z0-9]+", "-", path.lower()).strip("-")


def _find_folder(slug: str) -> str | None:
    folders = [Path(f"{slug[0].upper()}:/" if os.name == "nt" else "/")]
    for folder in folders:  # which grows, by the subfolders that the slug could lead through
        if _slug_of(str(folder)) == slug:
            return str(folder)
        with suppress(OSError):
            folders += [
                child
                for child in sorted(folder.iterdir())
                if _slug_of(child.name) and f"{slug}-".startswith(f"{_slug_of(str(child))}-")
                if child.is_dir()
            ]
    return None


def _time_in(context: str) -> datetime | None:
    """The time that Cursor tells the model, as in `Tuesday, Sep 8, 2026, 4:08 PM (UTC-7)`.

    It is the minute's last second, or what was typed just after `pause` would seem to precede it.
    """
    if not (stamp := _STAMP.search(context)):
        return None
    month, day, year, hour, minute, half, sign, hours, minutes = stamp.groups("0")
    offset = timedelta(hours=int(hours), minutes=int(minutes))
    try:
        return datetime(
            *(int(year), _MONTHS.index(month) + 1, int(day)),
            *(int(hour) % 12 + 12 * (half == "P"), int(minute), 59),
            tzinfo=timezone(-offset if sign == "-" else offset),
        )
    except ValueError:
        return None


CLIENT = Client(
    name="cursor",
    title="Cursor",
    reader=CursorReader,
    command="cursor-agent",
    resume="--resume",
    dotfolder=".cursor",
    history=matching(
        "projects/*/agent-transcripts/*.jsonl", "projects/*/agent-transcripts/*/*.jsonl"
    ),
    hooks=Hooks(
        file="hooks.json",
        layout="list",
        events={
            "sessionStart": 10,
            "beforeSubmitPrompt": 10,  # this and the next serve where there is no transcript
            "afterAgentResponse": 10,
            "stop": 10,
            "preCompact": 10,
            "sessionEnd": 10,
            "postToolUse": 3,
            "postToolUseFailure": 3,
        },
        matchers={"postToolUse": "Shell|Write", "postToolUseFailure": "Shell"},
        version=1,
    ),
    server=Server(
        file=lambda folder: folder / "mcp.json",
        arguments=("mcp", "--folder", "${workspaceFolder}"),  # it may be started in ~
        options={"type": "stdio"},
    ),
    note="Cursor asks before it calls a memory tool, until you allow the tool.",
)
