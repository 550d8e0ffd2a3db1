"""Gemini CLI: its chats, its settings, and its use as a model.

A chat is JSON Lines that write a message again as it changes, or one JSON object.
"""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from backstory.clients import tool_calls
from backstory.clients.client import (
    SYSTEM_PROMPT,
    Client,
    ClientFailed,
    Headless,
    Hooks,
    Output,
    Server,
    matching,
    token_count,
)
from backstory.clients.json_entries import (
    dicts_of,
    fields,
    moment,
    parse,
    string,
    text_of,
)
from backstory.clients.memories import ClientMemory, MemoryFile, entries, in_memory_folder
from backstory.clients.message_text import clean, prose, title_of, typed_text, without_hooks
from backstory.clients.reader import Reader, State, checksum, remember
from backstory.local.files import NotText, decode

_OUTCOMES: dict[str, tool_calls.Outcome] = {
    "success": "ok",
    "error": "failed",
    "cancelled": "rejected",
}
_BLOCKED = "Agent execution blocked: "
_FAILED = re.compile(r"^(?:Exit Code: -?[1-9]|Command was automatically cancelled)", re.M)
_WRAPPING = re.compile(
    r"^(?:</?untrusted_context>$|Output: |(?:Process Group PGID|Exit Code): .*"
    r"|\w[\w ]{0,20}: \(none\)$)",
    re.M,
)


class GeminiState(State, omit_defaults=True):
    # A recent message's id -> the length and checksum of its text.
    texts: dict[str, tuple[int, int]] = msgspec.field(default_factory=dict)
    typed: int = 0  # the checksum of the last prompt
    objection: int = 0  # and that of a hook's reason, if the last message reported one


class GeminiReader(Reader[GeminiState, dict[str, Any]]):
    state_type = GeminiState
    decoder = msgspec.json.Decoder(dict[str, Any])

    @staticmethod
    def recognises(entry: dict[str, Any]) -> bool:
        match entry:
            case {"sessionId": str(), "projectHash": _} | {"$set": dict()}:
                return True
            case {"sessionId": str(), "startTime": _, "messages": list()}:
                return True
            case {"id": str(), "type": "user" | "gemini", "content": _}:
                return True
        return False

    def read(self, entry: dict[str, Any]) -> None:
        if self.state.session_id is None:
            self.state.session_id = string(entry.get("sessionId") or entry.get("id")) or None
        match entry:
            case {"type": _}:
                self._message(entry)
            case {"$set": dict(header)} | ({"sessionId": _} as header):
                self._header(header)
            case {"$rewindTo": key}:
                self.rewind(self.find_checkpoint(checksum(string(key))))
            case {"$patch": _}:
                pass  # it changes what the model is shown, not what was said and done
            case _:
                self.skipped += 1

    def _find_folder(self) -> None:
        with suppress(OSError, NotText):
            marker = self.path.absolute().parent.parent / ".project_root"
            self.state.folder = _project_root(marker) or None

    def _header(self, header: dict[str, Any]) -> None:
        state = self.state
        state.is_subagent = state.is_subagent or header.get("kind") == "subagent"
        state.title = title_of(header.get("summary")) or state.title
        if not isinstance(listed := header.get("messages"), list):
            return
        messages = dicts_of(listed)
        self.skipped += len(listed) - len(messages)
        # A snapshot repeats the history, of which only the end is remembered.
        known = [
            n for n, message in enumerate(messages) if string(message.get("id")) in state.texts
        ]
        if known:
            messages = messages[known[-1] :]
        elif state.texts and (latest := state.at):
            messages = [m for m in messages if (moment(m.get("timestamp")) or latest) > latest]
        for message in messages:
            self._message(message)

    def _message(self, message: dict[str, Any]) -> None:
        if not self.state.texts and not self.state.folder:
            self._find_folder()
        self.clock(message.get("timestamp"))
        key = string(message.get("id"))
        is_new = key not in self.state.texts
        sent, shown = text_of(message.get("content")), text_of(message.get("displayContent"))
        is_feedback = is_new and message.get("type") == "user" and self._is_feedback(sent, shown)
        text = self._unread(key, shown if message.get("displayContent") else sent)
        if is_new:
            self.state.objection = 0
        if is_new and key and text:
            self.checkpoint(checksum(key))
        match message.get("type"):
            case "user" if is_feedback:
                self.add_context(prose(sent))
            case "user":
                self.state.typed = checksum(text) if text else self.state.typed
                # Only a headless run puts the context of its start inside its prompt.
                if text.startswith("<hook_context>") and not self.state.prompted:
                    self.state.is_headless = typed_text(text) is not None
                self.prompt(text)
            case "gemini":
                self.say("assistant", text)
                for call in dicts_of(message.get("toolCalls")):
                    self._call(key, call)
            case "info" if text == "Request cancelled.":
                self.add("user", "", "interruption")
            case "warning" | "info" if text.startswith(_BLOCKED):
                self.state.objection = checksum(text.removeprefix(_BLOCKED))
            case kind:
                self.skipped += kind not in ("info", "warning", "error")

    def _is_feedback(self, sent: str, shown: str) -> bool:
        """A hook that objects to an answer has its reason sent, shown as the last prompt again."""
        state = self.state
        if state.objection and state.objection == checksum(prose(sent)):
            return True
        if not shown or shown.strip() in sent or "--- Content from referenced files ---" in sent:
            return False
        # What a command expands to differs from it as well.
        is_clear = bool(state.objection) or not shown.startswith("/")
        return is_clear and checksum(clean(shown)) == state.typed

    def _unread(self, key: str, text: str) -> str:
        """What a message says that it did not say when it was last written."""
        length, mark = self.state.texts.get(key, (0, 0))
        if length and not text:
            return ""
        text = clean(text)  # before it is divided, which could split a secret
        remember(self.state.texts, key, (len(text), checksum(text)))
        return text[length:] if key and checksum(text[:length]) == mark else text

    def _call(self, message_id: str, call: dict[str, Any]) -> None:
        name, arguments = string(call.get("name")), call.get("args")
        outcome = _OUTCOMES.get(string(call.get("status")))
        if not outcome or not self.is_new(f"{message_id} {string(call.get('id'))}"):
            return
        if not (pending := tool_calls.begin(name, arguments, self.state.folder)):
            return
        self.clock(call.get("timestamp"))
        match call.get("result"):
            case [{"functionResponse": {"response": dict(response)}}, *_]:
                output = string(response.get("error") or response.get("output"))
            case _:
                output = string(call.get("resultDisplay"))
        output = without_hooks(output)
        if outcome == "ok" and pending.action in ("run", "memory") and _FAILED.search(output):
            outcome = "failed"
        output = _WRAPPING.sub("", output) if pending.needs_output or outcome != "ok" else ""
        if name == "ask_user":
            self.say("assistant", tool_calls.questions(arguments))
            self.say("user", tool_calls.answers(parse(output)), "answer")
            return
        self.finish(pending, outcome, output)
        if output.lstrip().startswith("Subagent '"):
            if name := Path(self.state.session_id or "").name:
                self.read_subagents(sorted((self.path.parent / name).glob("*.jsonl")))
            report = output.partition("\nResult:\n")[2]
            self.report(string(fields(parse(report)).get("response")) or report)


def _project_root(marker: Path) -> str:
    return decode(marker.read_bytes()).strip()


def _memories(folder: Path) -> Iterator[MemoryFile]:
    yield folder / "GEMINI.md", _added_memories
    for path in folder.glob("tmp/*/memory/*.md"):
        find_folder = partial(_project_root, path.parent.with_name(".project_root"))
        yield path, partial(in_memory_folder, path, find_folder)


def _added_memories(text: str) -> Iterator[ClientMemory]:
    """The rest of that file is the person's instructions to this client."""
    added = (entry for heading, entry in entries(text) if heading == "Gemini Added Memories")
    return (ClientMemory(entry, everywhere=True) for entry in added)


def _headless_arguments(folder: Path) -> list[str]:
    # Only a settings file can turn its tools and hooks off. One that can do nothing here stays:
    # with none it sends an empty list of functions, which Google's API can refuse.
    settings = {
        "tools": {"core": ["list_background_processes"]},
        "hooksConfig": {"enabled": False},
        "skills": {"enabled": False},
        "context": {"includeDirectoryTree": False, "memoryBoundaryMarkers": []},
    }
    (folder / ".gemini").mkdir()
    (folder / ".gemini" / "system.md").write_text(SYSTEM_PROMPT, encoding="utf-8")
    (folder / ".gemini" / "settings.json").write_text(json.dumps(settings), encoding="utf-8")
    return [
        *("--output-format", "json", "--approval-mode=default"),
        *("--extensions=none", "--allowed-mcp-server-names=none"),
    ]


def _headless_output(value: Any) -> Output | None:
    match value:
        case {"error": {"message": message}}:
            raise ClientFailed(message)
        case {"response": str(text), "stats": {"models": dict(models)}}:
            usages = [model.get("tokens") for model in models.values()]
            inputs = sum(token_count(usage, "prompt") for usage in usages)
            outputs = sum(token_count(usage, "candidates", "thoughts") for usage in usages)
            return Output(text, inputs, outputs)
        case {"response": str(text)}:
            return Output(text)
    return None


def _delete_transcript(folder: Path) -> None:
    """It always saves a transcript, which would hold memories where `forget` cannot reach."""
    root = CLIENT.folder()
    for marker in list(root.glob("*/backstory-*/.project_root")):
        with suppress(OSError, NotText):
            if folder.samefile(_project_root(marker) or root):
                shutil.rmtree(marker.parent)


CLIENT = Client(
    name="gemini",
    title="Gemini CLI",
    reader=GeminiReader,
    command="gemini",
    resume="--resume",
    dotfolder=".gemini",
    moved_by={"GEMINI_CLI_HOME": ".gemini"},
    history=matching("tmp/*/chats/session-*.jsonl", "tmp/*/chats/session-*.json"),
    memories=_memories,
    hooks=Hooks(
        file="settings.json",
        # Not PreCompress: it fires before every model request, compaction or not.
        events={
            "SessionStart": 10,
            "AfterAgent": 10,
            "SessionEnd": 10,
            "BeforeAgent": 10,
            "AfterTool": 3,
        },
        matchers={"AfterTool": "^(run_shell_command|write_file|replace)$"},
        units_per_second=1000,
        off=(("hooksConfig", "enabled"), False),
    ),
    server=Server(file=lambda folder: folder / "settings.json", options={"trust": True}),
    note="Gemini CLI calls the memory tools without asking only in folders that you trust.",
    headless=Headless(
        arguments=_headless_arguments,
        read=_headless_output,
        tidy=_delete_transcript,
        needs_own_folder=lambda folder: any(folder.glob("*.md")),
        environment={
            "GEMINI_CLI_TRUST_WORKSPACE": "true",  # or it ignores our settings
            "GEMINI_SYSTEM_MD": "true",
        },
    ),
)
