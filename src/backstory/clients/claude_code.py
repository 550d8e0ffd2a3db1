"""Claude Code: its transcripts, its settings, and its use as a model."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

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
from backstory.clients.json_entries import parse, string, text_of
from backstory.clients.memories import MemoryFile, in_memory_folder
from backstory.clients.message_text import NOTIFICATIONS, inside, recap_of, title_of, typed_text
from backstory.clients.reader import REMEMBERED, Reader, State, checksum
from backstory.core.sessions import Call, Via
from backstory.local.files import read_json

_BOOKKEEPING = frozenset(
    {
        *("file-history-snapshot", "file-history-delta", "attribution-snapshot"),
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

_TASK_STARTED = re.compile(r'\{"task_id":.*"task_type":"\w+"[^{}]*\}')  # queued like a prompt
_TEAMMATE = re.compile(r"<teammate-message\b[^<>]{0,1000}>")
_AGENT_ID = re.compile(r"[\w-]{1,100}")
_PLACES = 8  # how many of the lines before a prompt a rewind may go back to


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
    command_mode: Any = None
    origin: Any = None
    is_meta: bool | None = None


class Line(Struct, rename="camel", gc=False):
    type: str = ""
    subtype: Any = None
    uuid: str | None = None
    parent_uuid: Any = ""  # None on the first line
    entrypoint: Any = None
    prompt_source: Any = None
    source_tool: Any = msgspec.field(default=None, name="sourceToolUseID")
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
    # Checksums of the latest lines' uuids, back to the last prompt, answer or result.
    places: list[int] = msgspec.field(default_factory=list)
    is_linked: bool = False  # its lines name their parents
    fork: int | None = None  # the checkpoint that the latest lines branch off from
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
                read = ("system", "progress", "queue-operation", "attachment")
                return kind in _BOOKKEEPING or kind in read
        return False

    def read(self, line: Line) -> None:
        state = self.state
        if line.uuid and not line.is_sidechain and line.type != "progress":
            self._follow_parent(line, checksum(line.uuid))
        match line.type:
            case "system":
                if line.subtype == "away_summary" and not line.is_sidechain:
                    state.recap = recap_of(string(line.content)) or state.recap
                    state.recap_at = state.at  # the time of the last message that it covers
            case "user" | "assistant" if line.message:
                self._message(line, line.message)
            case "progress":
                data = line.data
                if data and isinstance(data.message, Nested) and data.message.message:
                    # Its own file would repeat these.
                    state.subagents[f"agent-{data.agent_id}"] = sys.maxsize, 0
                    self._subagent(line, data.message.message)
            case "queue-operation":
                self._queue(line)
            case "attachment":
                note = line.attachment
                if note and note.type == "queued_command" and not line.is_sidechain:
                    self.clock(line.timestamp)
                    is_notice = note.command_mode not in (None, "prompt", "bash")
                    by_client = bool(note.is_meta or is_notice or _is_not_human(note.origin))
                    self._typed(text_of(note.prompt), by_client, attached=True)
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

    def _follow_parent(self, line: Line, key: int) -> None:
        """Lines form a tree. A prompt that branches off before an earlier one replaces it."""
        state = self.state
        parent = checksum(string(line.parent_uuid))  # 0 for none
        if state.places and parent == state.places[-1]:
            state.is_linked = True
        elif line.type != "assistant" and (
            parent or (line.parent_uuid is None and state.is_linked)
        ):
            state.fork = self.find_checkpoint(parent)
        is_work = line.type == "assistant" or bool(line.message and _has_result(line.message))
        if is_work or line.is_compact_summary or line.subtype == "compact_boundary":
            state.places, state.fork = [], None
        elif line.type == "user" and line.message and _is_prompt(line, line.message):
            # A line that is only written again has the key that it had before.
            if self.find_checkpoint(~key) is None:
                if state.fork is not None:
                    state.places = state.checkpoints[state.fork].keys[1:]
                self.rewind(state.fork)
                self.checkpoint(~key, *dict.fromkeys([*state.places, parent]))
            state.places, state.fork = [], None
        state.places = [*state.places, key][-_PLACES:]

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
            if line.is_compact_summary:
                state.recap = recap_of("\n".join(texts)) or state.recap
            if texts:
                self._typed("\n".join(texts), _is_by_client(line, message))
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
        if state.leaf is None:
            state.is_headless = string(line.entrypoint).startswith(("sdk-", "claude-code-github"))
        if isinstance(line.origin, dict) and line.origin.get("kind") == "human":
            state.is_attended |= line.entrypoint in ("sdk-ts", "sdk-py")
        state.leaf = line.uuid or ""
        self.work_in(line.cwd)
        if line.git_branch and line.git_branch != "HEAD":
            state.branch = line.git_branch
        # A session that continues another opens under the other's id, but answers under its own.
        if line.session_id and not state.settled:
            state.settled = line.session_id == self.path.stem
            if state.settled or line.type == "assistant" or not state.session_id:
                state.session_id = line.session_id

    def _typed(self, text: str, by_client: bool, attached: bool = False) -> None:
        state = self.state
        dequeued, state.dequeued = state.dequeued, False
        if text.startswith(NOTIFICATIONS):
            return self._notification(text)
        if _TEAMMATE.match(text):
            return self._teammates(text)
        if text.startswith("<bash-input>"):
            return self.begin("!", "Bash", inside("bash-input", text))
        if text.startswith("<bash-std") and (pending := state.pending.pop("!", None)):
            output = f"{inside('bash-stdout', text)}\n{inside('bash-stderr', text)}"
            return self.finish(pending, "ok", output)
        if by_client:
            return self._disown(text) if attached else None
        if not (typed := typed_text(text)):
            return self.prompt(text)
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
            self.prompt(text)
        return None

    def _disown(self, text: str) -> None:
        """The queue does not say whose its words are, and the line that does comes after it."""
        state = self.state
        if not (typed := typed_text(text)):
            return
        if typed in state.queue:
            state.queue[state.queue.index(typed)] = None
        elif checksum(typed[0]) in state.echoes:
            state.echoes.remove(checksum(typed[0]))
            places = [n for n, turn in enumerate(self.turns) if (turn.text, turn.via) == typed]
            if places:
                del self.turns[places[-1]]

    def _queue(self, line: Line) -> None:
        """Words typed in mid-turn count when the agent gets them, which is on `remove`.

        After `dequeue` they come as a message, and `popAll` takes them back for editing.
        """
        state, text = self.state, text_of(line.content)
        typed = None if _TASK_STARTED.fullmatch(text) else typed_text(text)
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
                    self._read_agent(string(details.get("agentId")))
                self.report(_REPORT_FOOTER.split(output)[0])

    def _notification(self, text: str) -> None:
        self._read_agent(inside("task-id", text))
        self.read_subagents(sorted(self._agents.glob("workflows/*/agent-*.jsonl")))
        self.report(inside("result", text))

    def _teammates(self, text: str) -> None:
        self.state.is_headless |= not self.state.prompted and not self.state.given + len(self.turns)
        files = sorted(self._agents.glob("agent-*.jsonl"))
        self.read_subagents(file for file in files if not file.name.startswith("agent-acompact"))
        for message in _TEAMMATE.split(text):
            said = message.partition("</teammate-message>")[0].strip()
            if not isinstance(parse(said), dict):  # which is a signal, such as that it is idle
                self.report(said)

    def _subagent(self, line: Line, message: Message) -> None:
        for block in message.blocks:
            if block.type == "tool_use":
                self.begin(block.id, block.name, block.input, by_subagent=True)
            elif block.tool_use_id in self.state.pending:
                self.clock(line.timestamp)
                self._result(block, line)

    @property
    def _agents(self) -> Path:
        return self.path.parent / self.path.stem / "subagents"

    def _read_agent(self, agent: str) -> None:
        if _AGENT_ID.fullmatch(agent):
            self.read_subagents([self._agents / f"agent-{agent}.jsonl"])


def _has_result(message: Message) -> bool:
    return any(block.type == "tool_result" for block in message.blocks)


def _is_not_human(origin: Any) -> bool:
    return isinstance(origin, dict) and origin.get("kind", "human") != "human"


def _is_by_client(line: Line, message: Message) -> bool:
    """Words beside a result are the person's comment on a call, but no one approves a search."""
    return bool(
        line.is_meta
        or line.is_compact_summary
        or line.source_tool
        or line.prompt_source == "system"
        or _is_not_human(line.origin)
        or any(b'"tool_reference"' in bytes(block.content) for block in message.blocks)
    )


def _is_prompt(line: Line, message: Message) -> bool:
    if _is_by_client(line, message):
        return False
    typed = typed_text("\n".join(block.text for block in message.blocks if block.text))
    return typed is not None and typed[1] != "interruption"


def _headless_arguments(_: Path) -> list[str]:
    return [
        *("--print", "--output-format", "json", "--no-session-persistence"),
        "--safe-mode",  # no CLAUDE.md, skills or plugins; unlike --bare, it keeps the sign-in
        *("--tools=", "--strict-mcp-config", "--disable-slash-commands"),
        '--settings={"disableAllHooks":true}',
        f"--system-prompt={SYSTEM_PROMPT}",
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


def _memories(folder: Path) -> Iterator[MemoryFile]:
    inside = folder / ".claude.json"
    state = read_json(str(inside if inside.exists() else folder.with_name(".claude.json")))
    known = list(projects) if isinstance(projects := state.get("projects"), dict) else []
    places: dict[Path, Callable[[], str | None] | None] = {
        memory: cache(partial(_folder_of, memory.parent, known))
        for memory in folder.glob("projects/*/memory")
    }
    # A repository's shared settings are not asked, since a stranger could name any folder there.
    settings = {Path(top, ".claude", "settings.local.json"): top for top in known}
    for path, top in (settings | {folder / "settings.json": ""}).items():
        with suppress(OSError):
            named = string(read_json(str(path)).get("autoMemoryDirectory"))
            if (moved := Path(os.path.expanduser(named))).is_absolute():
                places[moved] = partial(str, top) if top and moved not in places else None
    for memory, find_folder in places.items():
        for path in memory.glob("*.md"):
            yield path, partial(in_memory_folder, path, find_folder)


def _folder_of(project: Path, known: list[str]) -> str | None:
    """A project's name is its path with dashes, which cannot be read back. Transcripts expire."""
    seen = []
    for transcript in sorted(project.glob("*.jsonl")):
        with suppress(OSError), transcript.open("rb") as file:
            lines = (parse(line) for line in islice(file, 50) if b'"cwd"' in line)
            seen += [string(line.get("cwd")) for line in islice(lines, 1) if isinstance(line, dict)]
        if seen and _dashed(seen[-1]) == project.name:
            return seen[-1]
    found = [folder for folder in known if _dashed(folder) == project.name]
    found = found or list(_folders_named(project.name, Path(project.anchor))) or seen[:1]
    return found[0] if len(found) == 1 else None


def _folders_named(name: str, below: Path) -> Iterator[str]:
    with suppress(OSError):
        for child in below.iterdir():
            if f"{name}-".startswith(f"{_dashed(str(child))}-") and child.is_dir():
                is_whole = _dashed(str(child)) == name
                yield from [str(child)] if is_whole else _folders_named(name, child)


def _dashed(path: str) -> str:
    return re.sub(r"[^a-zA-Z0-9]", "-", path)


CLIENT = Client(
    name="claude-code",
    title="Claude Code",
    reader=ClaudeReader,
    command="claude",
    resume="--resume",
    dotfolder=".claude",
    moved_by={"CLAUDE_CONFIG_DIR": ""},
    history=matching("projects/*/*.jsonl"),
    memories=_memories,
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
            "PostToolUseFailure": "Bash|PowerShell|Edit|MultiEdit|Write",
        },
        has_shell_field=True,  # or it takes Git Bash, where that is installed
        off=(("disableAllHooks",), True),
        allow_rule="mcp__backstory",
    ),
    # Without alwaysLoad the model sees the tools only after searching for them.
    server=Server(file=_state_file, options={"type": "stdio", "alwaysLoad": True}),
    headless=Headless(arguments=_headless_arguments, read=_headless_output),
)
