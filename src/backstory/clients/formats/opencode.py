"""OpenCode's messages, as `opencode export` writes them and as its database holds them.

Version 1 gives a message as `info` and `parts`; version 2 as one object with a `type`.
"""

import re
from typing import Any

import msgspec

from backstory.clients import calls, words
from backstory.clients.entries import string, text_of
from backstory.clients.reader import Reader, State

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


class OpenCodeReader(Reader[State, dict[str, Any]]):
    state_type = State
    decoder = msgspec.json.Decoder(dict[str, Any])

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

    def describe(self, session: dict[str, Any]) -> None:
        state, title = self.state, string(session.get("title"))
        state.session_id = string(session.get("id")) or None
        state.is_subagent |= bool(session.get("parentID"))
        folder = session.get("directory") or _at(session, "location", "directory")
        state.folder = string(folder) or None
        state.title = None if _UNTITLED.match(title) else words.clean(title)[:200] or None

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
            self.say("assistant", calls.questions(arguments))
            if isinstance(given := _at(state, "metadata", "answers"), list):
                self.say("user", calls.answers({"answers": dict(enumerate(given))}), "answer")
            return
        # Version 2 calls MCP tools from a script, and lists the calls that it made.
        if isinstance(inner := _at(state, "metadata", "toolCalls"), list) and inner:
            for call in inner:
                made = {"status": _at(call, "status"), "input": _at(call, "input")}
                self._call(string(_at(call, "tool")), made)
            return
        arguments = _at(arguments, "patchText") or arguments
        if not (pending := calls.begin(_ALIKE.get(name, name), arguments, self.state.folder)):
            return
        pending.name = name if name in _ALIKE else pending.name
        if refusal := _REFUSED.match(error):
            self.finish(pending, "rejected")
            self.say("user", refusal[1] or "", "rejection")
            return
        self.finish(pending, "failed" if failed or _at(state, "metadata", "exit") else "ok", output)
        if name in ("task", "subagent") and not failed:
            self.report(_TASK_NOTES.sub("", output))


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _is_said(part: Any) -> bool:
    return _at(part, "type") == "text" and not (part.get("synthetic") or part.get("ignored"))


def _unquoted(prompt: str) -> str:
    quoted = _QUOTED.fullmatch(prompt.strip())
    return quoted[1].replace('\\"', '"') if quoted and " " in prompt else prompt
