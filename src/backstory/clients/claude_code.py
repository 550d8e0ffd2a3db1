"""Claude Code: its transcripts, its settings, and its use as a model."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from backstory.clients import tool_calls
from backstory.clients.client import (
    Client,
    ClientFailed,
    Headless,
    Hooks,
    Output,
    Server,
    matching,
    token_count,
)
from backstory.clients.json_entries import UNDECODABLE, TranscriptFile, parse, string, text_of
from backstory.clients.message_text import NOTIFICATIONS, inside, title_of, typed_text
from backstory.clients.reader import REMEMBERED, Reader, State, checksum
from backstory.core.sessions import Call, Via

_BOOKKEEPING = frozenset(
    {
        *("system", "file-history-snapshot", "file-history-delta", "attribution-snapshot"),
        *("last-prompt", "mode", "permission-mode", "tag", "cost-state", "tools-used"),
        *("agent-name", "agent-color", "agent-setting", "worktree-state", "content-replacement"),
        *("api-request", "api-request-blob", "api-request-route", "api-request-shape"),
        *("call-started", "atis-latch"),
    }
)
_ABSENT = Raw(b"null")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_REFUSALS = ("The user doesn't want to", "[Request interrupted by user", "Permission to use ")
_REASON = re.compile(r"(?:the user said|reason for the rejection):\s*(.*?)(?:\n\nNote: |\Z)", re.S)
_CLARIFY = "The user wants to clarify these questions."  # the client's words, given as a reason
_REPORT_FOOTER = re.compile(r"^agentId: \w+ \(", re.M)


# The parts of a line that are read. The decoder passes over all the rest.
class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Raw = _ABSENT  # most results are never looked at
    is_error: bool | None = None


class Message(Struct, gc=False):
    content: str | list[Block | str | None] | None = None
    model: str | None = None

    @property
    def blocks(self) -> list[Block]:
        parts = self.content if isinstance(self.content, list) else [self.content]
        return [Block("text", p) if isinstance(p, str) else p for p in parts if p]


class Nested(Struct, gc=False):
    message: Message | None = None


class Progress(Struct, rename="camel", gc=False):
    message: Nested | str | None = None
    agent_id: str | None = None


class Attachment(Struct, rename="camel", gc=False):
    type: str = ""
    prompt: Any = None
    origin: Any = None
    is_meta: bool | None = None


class Line(Struct, rename="camel", gc=False):
    type: str = ""
    uuid: str | None = None
    session_id: str | None = None
    timestamp: Any = None
    cwd: str | None = None
    git_branch: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    origin: Any = None
    message: Message | None = None
    tool_use_result: Raw = _ABSENT
    data: Progress | None = None
    attachment: Attachment | None = None
    operation: str | None = None
    content: Any = None
    custom_title: str | None = None
    ai_title: str | None = None
    summary: Any = None
    leaf_uuid: str | None = None
    pr_url: str | None = None


class ClaudeState(State, omit_defaults=True):
    leaf: str | None = None  # the latest message's uuid
    named: bool = False  # the title is one that the person chose
    # What was typed in mid-turn and still waits; None stands for a notice of the client's.
    queue: list[tuple[str, Via | None] | None] = msgspec.field(default_factory=list)
    dequeued: bool = False
    echoes: list[int] = msgspec.field(default_factory=list)  # just taken from the queue


class ClaudeReader(Reader[ClaudeState, Line]):
    state_type = ClaudeState
    decoder = msgspec.json.Decoder(Line)
    id_at_end = True

    @staticmethod
    def recognises(entry: dict[str, Any]) -> bool:
        match entry:
            case {"type": "user" | "assistant", "message": {"content": _}}:
                return True
            case {"type": "summary", "leafUuid": _} | {"type": "file-history-snapshot"}:
                return True
            case {"type": str(kind), "sessionId": _}:
                return kind in _BOOKKEEPING or kind in ("progress", "queue-operation", "attachment")
        return False

    def read(self, line: Line) -> None:
        state = self.state
        match line.type:
            case "user" | "assistant" if line.message:
                self._message(line, line.message)
            case "progress":
                data = line.data
                if data and isinstance(data.message, Nested) and data.message.message:
                    self.is_new(f"agent {data.agent_id}")  # its own file would repeat these
                    self._subagent(line, data.message.message)
            case "queue-operation":
                self._queue(line)
            case "attachment":
                note = line.attachment
                if note and note.type == "queued_command" and not line.is_sidechain:
                    self.clock(line.timestamp)
                    self._typed(text_of(note.prompt), note.origin, note.is_meta, attached=True)
            case "custom-title" | "ai-title" | "summary":
                # A summary is filed in whichever session was open, and mostly describes another.
                summary = line.summary if state.leaf and line.leaf_uuid == state.leaf else None
                made = None if state.named else line.ai_title or summary
                if title := title_of(line.custom_title or made):
                    state.title, state.named = title, bool(line.custom_title)
            case "pr-link":
                for link in tool_calls.pull_requests(line.pr_url or ""):
                    if self.is_new(link.note):
                        call = Call(name="pr-link", action="other", artefacts=(link,))
                        self.add("tool", link.note, call=call)
            case kind:
                self.skipped += kind not in _BOOKKEEPING

    def _message(self, line: Line, message: Message) -> None:
        state = self.state
        if line.is_sidechain:
            state.is_subagent = state.leaf is None
            return self._subagent(line, message)
        if line.uuid and line.uuid == state.leaf and _UUID.fullmatch(line.uuid):
            return None
        self._locate(line)
        self.clock(line.timestamp)
        if line.type == "user":
            texts = []
            for block in message.blocks:
                if block.type == "tool_result":
                    self._result(block, line)
                elif block.text:
                    texts.append(block.text)
            if texts:
                self._typed("\n".join(texts), line.origin, line.is_meta or line.is_compact_summary)
        elif message.model != "<synthetic>" and not line.is_api_error_message:
            state.echoes.clear()
            for block in message.blocks:
                if block.type == "tool_use":
                    self._call(block)
                elif block.type == "text" and block.text:
                    self.say("assistant", block.text)
        return None

    def _locate(self, line: Line) -> None:
        state = self.state
        if state.leaf is None and _UUID.fullmatch(line.uuid or ""):
            state.lineage = line.uuid
        state.leaf = line.uuid or ""
        state.folder = state.folder or line.cwd or None
        if line.git_branch and line.git_branch != "HEAD":
            state.branch = line.git_branch
        # A session that continues another opens under the other's id, but answers under its own.
        if line.session_id and not state.settled:
            state.settled = line.session_id == self.path.stem
            if state.settled or line.type == "assistant" or not state.session_id:
                state.session_id = line.session_id

    def _typed(self, text: str, origin: Any, is_meta: bool | None, attached: bool = False) -> None:
        state = self.state
        dequeued, state.dequeued = state.dequeued, False
        if text.startswith(NOTIFICATIONS):
            return self._notification(text)
        if text.startswith("<bash-input>"):
            return self.begin("!", "Bash", inside("bash-input", text))
        if text.startswith("<bash-std") and (pending := state.pending.pop("!", None)):
            output = f"{inside('bash-stdout', text)}\n{inside('bash-stderr', text)}"
            return self.finish(pending, "ok", output)
        by_client = is_meta or (isinstance(origin, dict) and origin.get("kind", "human") != "human")
        if by_client or not (typed := typed_text(text)):
            return None
        if attached and typed in state.queue:
            state.queue[state.queue.index(typed)] = None
        elif not attached and not dequeued and typed[1] != "interruption":
            # Whatever still waits was left by a client that was closed.
            for waiting in state.queue:
                if waiting and waiting[0] not in typed[0]:
                    self.add("user", *waiting)
            state.queue.clear()
        if (mark := checksum(typed[0])) in state.echoes:
            state.echoes.remove(mark)
        else:
            self.add("user", *typed)
        return None

    def _queue(self, line: Line) -> None:
        """Words typed in mid-turn count when the agent gets them, which is on `remove`.

        After `dequeue` they come as a message, and `popAll` takes them back for editing.
        """
        state, text = self.state, text_of(line.content)
        typed = typed_text(text)
        if line.operation == "enqueue":
            if text.startswith(NOTIFICATIONS):
                self._notification(text)
            state.queue = [*state.queue, typed][-REMEMBERED:]
        elif line.operation == "popAll":
            state.queue = [waiting for waiting in state.queue if not waiting]
        elif state.queue and (not text or typed in state.queue):
            taken = state.queue.pop(state.queue.index(typed) if text else 0)
            state.dequeued = line.operation == "dequeue"
            if taken and line.operation == "remove":
                self.clock(line.timestamp)
                self.add("user", *taken)
                state.echoes = [*state.echoes, checksum(taken[0])][-REMEMBERED:]

    def _call(self, block: Block) -> None:
        if block.name == "AskUserQuestion":
            self.say("assistant", tool_calls.questions(block.input))
        elif block.name == "ExitPlanMode" and isinstance(block.input, dict):
            self.say("assistant", string(block.input.get("plan")), "plan")
        self.begin(block.id, block.name, block.input)

    def _result(self, block: Block, line: Line) -> None:
        pending = self.state.pending.pop(block.tool_use_id, None)
        if pending is None and not block.is_error:
            return
        wanted = pending is None or block.is_error or pending.needs_output
        output = text_of(parse(block.content)) if wanted else ""
        if block.is_error and output.startswith(_REFUSALS):
            found = _REASON.search(output)
            reason = found[1] if found and not found[1].startswith(_CLARIFY) else ""
            if pending:
                self.finish(pending, "rejected", reason)
            if not (pending and pending.is_mcp):
                self.say("user", reason, "rejection")
        elif pending is None or "Sibling tool call errored" in output[:50]:
            pass  # it never ran
        elif block.is_error:
            self.finish(pending, "failed", output)
        elif pending.name == "AskUserQuestion":
            self.say("user", tool_calls.answers(parse(line.tool_use_result)), "answer")
        elif pending.name == "TaskOutput":
            if "<task_type>local_agent" in output and "<status>completed" in output:
                lines = inside("output", output).splitlines()
                self.report("\n".join(text for text in lines if not text.startswith("[Tool: ")))
        else:
            self.finish(pending, "ok", output)
            if pending.name in ("Task", "Agent") and not output.startswith("Async agent launched"):
                if isinstance(details := parse(line.tool_use_result), dict):
                    self._sidecar(string(details.get("agentId")))
                self.report(_REPORT_FOOTER.split(output)[0])

    def _notification(self, text: str) -> None:
        if report := inside("result", text):
            self._sidecar(inside("task-id", text))
            self.report(report)

    def _subagent(self, line: Line, message: Message) -> None:
        for block in message.blocks:
            if block.type == "tool_use":
                self.begin(block.id, block.name, block.input, by_subagent=True)
            elif block.tool_use_id in self.state.pending:
                self.clock(line.timestamp)
                self._result(block, line)

    def _sidecar(self, agent: str) -> None:
        """Take a finished subagent's edits and commands from its own file, if it has one."""
        if not agent.isalnum() or not self.is_new(f"agent {agent}"):
            return
        path = self.path.parent / self.path.stem / "subagents" / f"agent-{agent}.jsonl"
        now = self.state.at
        with suppress(OSError), path.open("rb") as file:
            for data, _ in TranscriptFile(file).lines(0):
                with suppress(*UNDECODABLE):
                    line = self.decoder.decode(data)
                    self._subagent(line, line.message or Message())
        self.state.at = now


def _headless_arguments(_: Path) -> list[str]:
    return [
        *("--print", "--output-format", "json", "--no-session-persistence"),
        *("--tools=", "--strict-mcp-config", "--disable-slash-commands"),
        '--settings={"disableAllHooks":true}',
        "--system-prompt=Follow the instructions that open the message.",
    ]


def _headless_output(value: Any) -> Output | None:
    match value:
        case [*_, last]:  # with `verbose` set, it lists every message
            return _headless_output(last)
        case {"is_error": True}:
            raise ClientFailed(value.get("result") or value.get("subtype"))
        case {"result": str(text)}:
            usage = value.get("usage")
            inputs = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
            cut = value.get("stop_reason") == "max_tokens"
            return Output(
                text, token_count(usage, *inputs), token_count(usage, "output_tokens"), cut
            )
    return None


def _state_file(folder: Path) -> Path:
    return (folder if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"


CLIENT = Client(
    name="claude-code",
    title="Claude Code",
    reader=ClaudeReader,
    command="claude",
    resume="--resume",
    dotfolder=".claude",
    moved_by={"CLAUDE_CONFIG_DIR": ""},
    history=matching("projects/*/*.jsonl"),
    hooks=Hooks(
        file="settings.json",
        events={
            "SessionStart": 10,
            "Stop": 10,
            "PreCompact": 10,
            "SessionEnd": 10,
            "UserPromptSubmit": 10,
            "PreToolUse": 3,
            "PostToolUseFailure": 3,
            "SubagentStart": 3,
        },
        matchers={
            "PreToolUse": "Bash|PowerShell|Edit|MultiEdit|Write|NotebookEdit",
            "PostToolUseFailure": "Bash|PowerShell",
        },
        has_shell_field=True,  # or it takes Git Bash, where that is installed
        off=(("disableAllHooks",), True),
        allow_rule="mcp__backstory",
    ),
    # Without alwaysLoad the model sees the tools only after searching for them.
    server=Server(file=_state_file, options={"type": "stdio", "alwaysLoad": True}),
    headless=Headless(arguments=_headless_arguments, read=_headless_output),
)
