"""GitHub Copilot: its CLI and VS Code's agent mode, which share their settings and event log.

It is not run as a model: the CLI saves each prompt in a database, where `forget` cannot reach.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from backstory.clients import tool_calls
from backstory.clients.client import Client, Hooks, Server
from backstory.clients.json_entries import dicts_of, fields, items_of, parse, string
from backstory.clients.message_text import title_of
from backstory.clients.reader import Reader, State, remember
from backstory.local.files import NotText, decode

# Its own tools, each with a better-known one that does the same.
_ALIKE = {
    **dict.fromkeys(("powershell", "run_in_terminal"), "Bash"),
    **dict.fromkeys(("create", "edit", "create_file", "edit_notebook_file"), "Edit"),
    **dict.fromkeys(("insert_edit_into_file", "replace_string_in_file"), "Edit"),
    **dict.fromkeys(("view", "grep", "rg", "list_dir", "file_search", "semantic_search"), "Read"),
    **dict.fromkeys(("report_intent", "sql", "update_todo", "manage_todo_list"), "TodoWrite"),
    "fetch_webpage": "WebFetch",
}
_EVENT = re.compile(r"[a-z_]+(?:\.\w+)+")
_EXIT = re.compile(r"\n?<(?:shellId: \S+ completed|exited) with exit code (-?\d+)>\s*\Z")
_ANSWER = re.compile(r"User (?:selected|responded): ")
_IN_VS_CODE = "Code*/User/workspaceStorage/*/GitHub.copilot-chat/transcripts/*.jsonl"
_REFUSALS = ("rejected", "denied")


class CopilotReader(Reader[State, dict[str, Any]]):
    state_type = State
    decoder = msgspec.json.Decoder(dict[str, Any])

    @staticmethod
    def recognises(entry: dict[str, Any]) -> bool:
        match entry:
            case {"type": "session.start" | "user.message" | "assistant.message", "data": dict()}:
                return True
            case {"kind": 0, "v": {"requests": list()}}:
                return True
        return "responderUsername" in entry and "requests" in entry

    def read(self, entry: dict[str, Any]) -> None:
        match entry:
            case {"type": str(kind), "data": dict(data)}:
                self.clock(entry.get("timestamp"))
                self._event(kind, data, bool(entry.get("agentId") or data.get("parentToolCallId")))
            # A chat that VS Code has saved: whole, or as a snapshot and then changes to it.
            case {"kind": 0, "v": dict(chat)} | ({"requests": list()} as chat):
                self._open(chat.get("sessionId"))
                self.state.title = title_of(chat.get("customTitle"))
                self._requests(chat.get("requests"))
            case {"kind": 2, "k": ["requests"], "v": requests}:
                self._requests(requests)
            case {"kind": 1, "k": ["requests", int(), "result"], "v": result}:
                self._rounds(result)
            case _:
                self.skipped += "k" not in entry

    def _open(self, session_id: object) -> None:
        self.state.session_id = self.state.session_id or string(session_id) or None
        self.state.folder = self.state.folder or _workspace_of(self.path)

    def _event(self, kind: str, data: dict[str, Any], by_subagent: bool) -> None:
        state = self.state
        match kind:
            case "tool.execution_start":
                name, arguments = string(data.get("toolName")), data.get("arguments")
                self._begin(string(data.get("toolCallId")), name, arguments, by_subagent)
            case "tool.execution_complete":
                self._complete(data)
            case _ if by_subagent:
                pass  # its report is the result of the call that started it
            case "session.start" | "session.resume" | "session.context_changed":
                place = fields(data.get("context")) or data
                state.folder = state.folder or string(place.get("cwd")) or None
                state.branch = string(place.get("branch")) or state.branch
                self._open(data.get("sessionId"))
            case "user.message" if data.get("source") in (None, "user"):  # or it was injected
                self.prompt(string(data.get("content")))
            case "assistant.message":
                self.say("assistant", string(data.get("content")))
            case "system.message":
                state.is_headless |= "in non-interactive mode" in string(data.get("content"))[:300]
            case "abort" if string(data.get("reason")).startswith("user"):
                self.add("user", "", "interruption")
            case _:  # there are dozens of other kinds, and more with each release
                self.skipped += kind != "abort" and not _EVENT.fullmatch(kind)

    def _begin(self, key: str, name: str, arguments: Any, by_subagent: bool = False) -> None:
        given = fields(arguments)
        if name == "ask_user" and not by_subagent:
            options = [{"label": each} for each in items_of(given.get("choices"))]
            asked = {"question": given.get("question") or given.get("message"), "options": options}
            self.say("assistant", tool_calls.questions({"questions": [asked]}))
        elif name == "exit_plan_mode" and not by_subagent:
            self.say("assistant", string(given.get("summary")), "plan")
        elif name == "multi_replace_string_in_file":
            paths = [string(each.get("filePath")) for each in dicts_of(given.get("replacements"))]
            remember(self.state.pending, key, tool_calls.edit(name, paths, self.state.folder))
            return
        self.begin(key, _ALIKE.get(name, name), arguments, by_subagent=by_subagent)
        if name in _ALIKE and (pending := self.state.pending.get(key)):
            pending.name = name

    def _complete(self, data: dict[str, Any]) -> None:
        if not (pending := self.state.pending.pop(string(data.get("toolCallId")), None)):
            return
        error = fields(data.get("error"))
        output = string(error.get("message") or fields(data.get("result")).get("content"))
        outcome: tool_calls.Outcome = "ok"
        if data.get("success") is False:
            outcome = "rejected" if error.get("code") in _REFUSALS else "failed"
        elif pending.action in ("run", "memory") and (status := _EXIT.search(output)):
            # A command that ran counts as a success there, whatever its status.
            outcome, output = "ok" if status[1] == "0" else "failed", output[: status.start()]
        if pending.name == "ask_user" and (answer := _ANSWER.match(output)):
            self.say("user", output[answer.end() :], "answer")
            return
        self.finish(pending, outcome, output)
        if pending.name == "task" and outcome == "ok":
            self.report(output)

    def _requests(self, requests: object) -> None:
        for request in dicts_of(requests):
            self.clock(request.get("timestamp"))
            self.prompt(string(fields(request.get("message")).get("text")))
            if not self._rounds(request.get("result")) and "result" in request:
                parts = (part for part in dicts_of(request.get("response")) if "kind" not in part)
                self.say("assistant", "".join(string(part.get("value")) for part in parts))

    def _rounds(self, result: object) -> bool:
        """What the agent said and did for one request. How each call ended is not saved."""
        rounds = dicts_of(fields(fields(result).get("metadata")).get("toolCallRounds"))
        for each in rounds:
            self.say("assistant", string(each.get("response")))
            for call in dicts_of(each.get("toolCalls")):
                self._begin("", string(call.get("name")), parse(string(call.get("arguments"))))
                self._complete({})
        return bool(rounds)


def _workspace_of(transcript: Path) -> str | None:
    """VS Code names the folder only in a file at the top of the workspace's storage."""
    for storage in transcript.absolute().parents:
        if storage.parent.name == "workspaceStorage":
            with suppress(OSError, NotText):
                workspace = fields(parse(decode((storage / "workspace.json").read_bytes())))
                if (url := string(workspace.get("folder"))).startswith("file:///"):
                    return re.sub("^/(?=.:)", "", unquote(url.removeprefix("file://")))
    return None


def _history(folder: Path) -> Iterator[Path]:
    yield from folder.glob("session-state/*/events.jsonl")
    moved = os.environ.get("APPDATA") or os.environ.get("XDG_CONFIG_HOME")
    for root in (moved or ".config", "Library/Application Support"):
        yield from (Path.home() / root).glob(_IN_VS_CODE)


CLIENT = Client(
    name="copilot",
    title="GitHub Copilot",
    reader=CopilotReader,
    command="copilot",
    resume="--resume",
    dotfolder=".copilot",
    moved_by={"COPILOT_HOME": ""},
    history=_history,
    hooks=Hooks(
        file="hooks/backstory.json",
        layout="list",
        fields={"type": "command"},
        # Spelt so, the events have payloads like Claude Code's. Not PreToolUse: if that hook
        # cannot be run, as when backstory has been moved, the CLI refuses the tool.
        events={
            "SessionStart": 10,
            "Stop": 10,
            "PreCompact": 10,
            "SessionEnd": 10,
            "UserPromptSubmit": 10,
            "PostToolUse": 3,  # after a failed command too
            "SubagentStart": 3,
        },
        matchers={"PostToolUse": "Bash|Edit|Write"},
        version=1,
    ),
    server=Server(
        file=lambda folder: folder / "mcp-config.json", options={"type": "stdio", "tools": ["*"]}
    ),
    note="GitHub Copilot may ask before it calls a memory tool, until you allow the tool.",
)
