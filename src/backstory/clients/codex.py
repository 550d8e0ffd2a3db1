"""Codex: its rollouts, its settings, and its use as a model.

A rollout has most things twice, as an event and as an item sent to the model.
"""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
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
from backstory.clients.json_entries import fields, parse, string, text_of
from backstory.clients.memories import INDEX, ClientMemory, MemoryFile, entries
from backstory.clients.message_text import DELEGATION, delegated, inside, title_of
from backstory.clients.reader import REMEMBERED, Reader, State, remember
from backstory.local.files import decode, decode_output

_BOOKKEEPING_HEADING = re.compile(r"Task (?:Group|\d)|rollout_summary_files|keywords")
_BOOKKEEPING = re.compile(
    r"turn_context|compacted|world_state|token_\w+|task_(started|complete)|turn_(started|complete)"
    r"|message|agent_message|(agent_)?reasoning\w*|Reasoning|context_compacted|ContextCompaction"
    r"|additional_tools|ghost_snapshot|compaction\w*|(collab|thread|undo|inter_agent|sub_agent)_\w+"
    r"|(dynamic_tool|tool_search|image_generation|view_image|web_search|guardian)_\w+|error|warning"
    r"|(entered|exited)_review_mode|item_(started|completed)|\w+_begin|(Entered|Exited)ReviewMode"
    r"|Extension|ImageView|ImageGeneration|HookPrompt|Collab\w+|SubAgent\w+|DynamicToolCall"
)
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,10})", re.M)
_RUNNING = re.compile(r"^Process running with session ID (\d+)", re.M)
_SCRIPTED = re.compile(
    r"""\btools\.(?:exec_command|shell_command)\(\s*\{[^{}]{0,300}?\b(?:cmd|command)["']?\s*:\s*"""
    r"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*+`)"""
)
_REFUSED = re.compile(r"(?:rejected|aborted) by user")
_THREAD_ID = re.compile(r"[\w-]{1,100}")
_CREDENTIALS = re.compile(r"(?<=://)[^/]*@")
_FEATURES = (
    *("apps", "browser_use", "computer_use", "goals", "hooks", "image_generation", "memories"),
    *("multi_agent", "plugins", "shell_tool", "sleep_tool", "tool_suggest", "view_image"),
)


class CodexState(State, omit_defaults=True):
    started: bool = False
    is_copying: bool = False  # a forked subagent's file opens with its parent's history
    children: list[str] = msgspec.field(default_factory=list)  # the ids of its subagents
    paginated: bool = False  # every command and edit has an event
    # A running process, or a call that polls or scripts one -> its key in `pending`.
    waiting: dict[str, str] = msgspec.field(default_factory=dict)


class CodexReader(Reader[CodexState, dict[str, Any]]):
    state_type = CodexState
    decoder = msgspec.json.Decoder(dict[str, Any])

    @staticmethod
    def recognises(entry: dict[str, Any]) -> bool:
        match entry:
            case {"type": "session_meta" | "response_item" | "event_msg", "payload": dict()}:
                return True
            case {"id": _, "timestamp": _, "instructions": _} | {"record_type": "state"}:
                return True
        return False

    def read(self, entry: dict[str, Any]) -> None:
        self.clock(entry.get("timestamp"))
        match entry:
            case {"type": "session_meta", "payload": dict(header)}:
                self._header(header)
            case {"type": "turn_context", "payload": {"cwd": str(folder)}}:
                self.work_in(folder)
            case {"type": "event_msg", "payload": {"type": "item_completed", "item": dict(item)}}:
                self._event(item)
            case {"type": "event_msg", "payload": dict(event)}:
                self._event(event)
            case {"type": "response_item", "payload": dict(item)}:
                self._item(item)
            # The oldest files have bare items, and no events.
            case {"type": "message", "role": "user", "content": content}:
                text = text_of(content)
                if text.startswith("<environment_context>") and not self.state.folder:
                    self.state.folder = inside("cwd", text) or None
                self.prompt(text)
            case {"type": "message", "role": "assistant", "content": content}:
                self.say("assistant", text_of(content))
            case {"id": str(), "timestamp": _} if "type" not in entry:
                self._header(entry)
            case _ if "record_type" not in entry:
                self._item(entry)

    def end(self) -> None:
        """A session's name is in a file of its own, where the last line about it counts."""
        roots = (p.parent for p in self.path.absolute().parents if p.name.endswith("sessions"))
        if (root := next(roots, None)) and self.state.session_id:
            with suppress(OSError):
                index = root / "session_index.jsonl"
                name = _names(index, index.stat().st_mtime_ns).get(self.state.session_id)
                self.state.title = title_of(name) or self.state.title

    def _header(self, header: dict[str, Any]) -> None:
        state = self.state
        if state.started:  # a fork repeats its parent's
            return
        state.started = True
        own = string(header.get("id")) or None
        state.session_id = state.session_id or own
        state.lineage = string(header.get("forked_from_id")) or own
        state.folder = string(header.get("cwd")) or None
        state.paginated = header.get("history_mode") == "paginated"
        source = header.get("source")
        state.is_subagent |= isinstance(source, dict) and "subagent" in source
        state.is_copying = state.is_subagent and bool(header.get("forked_from_id"))
        state.is_headless = source == "exec" or header.get("thread_source") == "automation"
        if isinstance(git := header.get("git"), dict):
            state.branch = string(git.get("branch")) or None
            state.remote = _CREDENTIALS.sub("", string(git.get("repository_url"))[:2000]) or None

    def _event(self, event: dict[str, Any]) -> None:
        folder = self.state.folder
        match event:
            case {"type": "user_message" | "UserMessage"}:
                self._prompt(text_of(event.get("message") or event.get("content")))
            case {"type": "thread_rolled_back", "num_turns": int(turns)} if turns > 0:
                self.rewind(-turns)
            case {"type": "task_started", "turn_id": str(turn)} if self.state.is_copying:
                if turn >= (self.state.session_id or ""):  # ids begin with their time
                    self.state.is_copying, self.turns = False, []
            case {"new_thread_id": str(child)} | {"agent_thread_id": str(child)}:
                self._spawned(child)
            case {"type": "CollabAgentToolCall", "agents_states": dict(statuses)}:
                self._reports(statuses)
            case {"type": "agent_message" | "AgentMessage"}:
                self.say("assistant", text_of(event.get("message") or event.get("content")))
            case {"type": "Plan", "text": str(plan)}:
                self.say("assistant", plan, "plan")
            case {"type": "turn_aborted"}:
                if event.get("reason") == "interrupted":
                    self.add("user", "", "interruption")
            case {"type": "thread_name_updated", "thread_name": str(title)}:
                self.state.title = title_of(title)
            case {"type": "exec_command_end" | "CommandExecution"}:
                self.state.pending.pop("script", None)  # the event tells it better
                self._ended(
                    event, tool_calls.begin("shell", {"command": event.get("command")}, folder)
                )
            case {"type": "patch_apply_end" | "FileChange"}:
                paths = list(fields(event.get("changes")))
                self._ended(event, tool_calls.edit("apply_patch", paths, folder))
            case {"type": "mcp_tool_call_end", "invocation": dict(tool)} | (
                {"type": "McpToolCall"} as tool
            ):
                name = f"mcp__{string(tool.get('server'))}__{string(tool.get('tool'))}"
                self._ended(event, tool_calls.begin(name, tool.get("arguments"), folder))
            case {"type": "web_search_end" | "WebSearch", "query": str(query)} if query:
                self._ended(event, tool_calls.begin("web_search", query, folder))
            case {"type": "collab_waiting_end", "statuses": dict(statuses)}:
                self._reports(statuses)
            case _:
                self.skipped += not _BOOKKEEPING.fullmatch(string(event.get("type")))

    def _prompt(self, text: str) -> None:
        self.checkpoint()
        if text.startswith(DELEGATION):
            self.state.is_headless |= not self.state.prompted
            self.report(delegated(text))
        else:
            self.prompt(text)

    def _ended(self, event: dict[str, Any], described: tool_calls.Pending | None) -> None:
        key = string(event.get("call_id") or event.get("id"))
        pending = self.state.pending.pop(key, None) or described
        if pending is None or (key and not self.is_new(key)):
            return
        output = string(event.get("aggregated_output") or event.get("stderr"))
        failed = (
            event.get("exit_code") not in (0, None)
            or event.get("success") is False
            or event.get("status") == "failed"
        )
        match event.get("result"):
            case {"Err": error}:
                failed, output = True, string(error)
            case {"Ok": dict(result)} | dict(result):
                failed, output = (
                    failed or bool(result.get("isError")),
                    text_of(result.get("content")),
                )
        declined = event.get("status") == "declined"
        self.finish(pending, "rejected" if declined else "failed" if failed else "ok", output)

    def _item(self, item: dict[str, Any]) -> None:
        key = string(item.get("call_id"))
        match item:
            case {"type": "custom_tool_call", "name": "exec", "input": str(script)}:
                commands = [string(parse(s)) or s[1:-1] for s in _SCRIPTED.findall(script)]
                if commands and not self.state.paginated:
                    self.begin("script", "exec_command", "\n".join(commands))
                    remember(self.state.waiting, key, "script")
            case {"type": "function_call" | "custom_tool_call", "name": str(name)}:
                given = item.get("arguments") or item.get("input")
                self._call(key, name, (parse(given) or given) if isinstance(given, str) else given)
            case {"type": "agent_message", "author": str(), "content": content}:
                self._read_children()
                self.report(text_of(content).partition("\nPayload:\n")[2])
            case {"type": "message", "role": "user", "content": content}:
                if (text := text_of(content)).startswith("<subagent_notification>"):
                    notice = fields(parse(inside("subagent_notification", text)))
                    child = string(notice.get("agent_id") or notice.get("agent_path"))
                    self._reports({child: notice.get("status")})
            case {"type": "local_shell_call"}:
                self._call(key, "local_shell", item.get("action"))
            case {"type": "function_call_output" | "custom_tool_call_output"}:
                self._output(self.state.waiting.pop(key, key), item.get("output"))
            case _:
                self.skipped += not _BOOKKEEPING.fullmatch(string(item.get("type")))

    def _call(self, key: str, name: str, arguments: Any) -> None:
        state = self.state
        if name == "request_user_input":
            self.say("assistant", tool_calls.questions(arguments))
        if name == "write_stdin":
            process = fields(arguments).get("session_id")
            if started := state.waiting.pop(f"process {process}", None):
                remember(state.waiting, key, started)
        elif not (state.paginated and tool_calls.action_of(name) in ("run", "edit")):
            self.begin(key, name, arguments)

    def _output(self, key: str, content: object) -> None:
        if key not in self.state.pending:
            return
        text = text_of(content)
        heading, divided, body = text.partition("\nOutput:\n")
        if running := _RUNNING.search(heading):
            remember(self.state.waiting, f"process {running[1]}", key)
            return
        pending = self.state.pending.pop(key)
        self.is_new(key)  # its event may still follow
        codes, outputs = [int(code) for code in _EXIT_CODE.findall(heading)], []
        for piece in body.splitlines() if key == "script" else [text]:
            match parse(piece) if piece.startswith("{") else None:
                case {"output": str(output), "exit_code": int(code)} | {
                    "output": str(output),
                    "metadata": {"exit_code": int(code)},
                }:
                    codes.append(code)
                    outputs.append(output)
                case {"answers": dict()} as result if pending.name == "request_user_input":
                    self.say("user", tool_calls.answers(result), "answer")
                    return
                case {"agent_id": str(child)} if pending.name == "spawn_agent":
                    self._spawned(child)
                case {"status": dict(statuses)} if pending.name in ("wait", "wait_agent"):
                    self._reports(statuses)
                    return
        output = "\n".join(outputs) or (body if divided else text)
        if not codes and _REFUSED.search(text[:200]):
            self.finish(pending, "rejected")
            return
        # A command or a patch that could not even start has a message and no exit code.
        unstarted = not codes and bool(re.match(r"[\w ]{0,40}(failed|error)\b", text, re.I))
        self.finish(pending, "failed" if any(codes) or unstarted else "ok", output)

    def _reports(self, statuses: dict[str, Any]) -> None:
        for child in statuses:
            self._spawned(child)
        self._read_children()
        for status in statuses.values():
            self.report(string(fields(status).get("completed")))

    def _spawned(self, child: str) -> None:
        if _THREAD_ID.fullmatch(child) and child not in self.state.children:
            self.state.children = [*self.state.children, child][-REMEMBERED:]

    def _read_children(self) -> None:
        """Each has a file of its own, in the folder of the day on which it started."""
        folder = self.path.absolute().parent
        roots = [parent for parent in folder.parents if parent.name == "sessions"]
        for child in self.state.children:
            found = list(folder.glob(f"*{child}.jsonl*"))
            if roots and not found:
                found = list(roots[0].glob(f"*/*/*/*{child}.jsonl*"))
            self.read_subagents(sorted(found)[:1])  # a compressed one, if there is no other


@lru_cache(maxsize=1)
def _names(index: Path, _modified: int) -> dict[str, object]:
    entries = (fields(parse(line)) for line in decode_output(index.read_bytes()).split("\n"))
    return {string(entry.get("id")): entry.get("thread_name") for entry in entries}


def _config(folder: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(decode((folder / "config.toml").read_bytes()))
    except (OSError, ValueError):  # then Codex cannot read it either
        return {}


def _needs_own_folder(folder: Path) -> bool:
    """A sign-in that is kept in the keyring holds for the real folder alone."""
    in_file = _config(folder).get("cli_auth_credentials_store", "file") == "file"
    return in_file and any(folder.glob("AGENTS*.md"))


def _headless_arguments(folder: Path) -> list[str]:
    # It has no one switch for tools or for servers. `--disable` would fail on an unknown feature.
    settings = [f"features.{feature}=false" for feature in _FEATURES]
    settings += ["agents.enabled=false", "web_search=disabled", "notify=[]"]
    instructions = folder / "instructions.md"  # in place of its own long ones
    instructions.write_text(SYSTEM_PROMPT, encoding="utf-8")
    settings += [f"model_instructions_file={instructions}", 'developer_instructions=""']
    settings += ["project_doc_max_bytes=0", "skills.include_instructions=false"]
    settings += ["include_permissions_instructions=false", "include_environment_context=false"]
    servers = fields(_config(CLIENT.folder()).get("mcp_servers"))
    off = (f"{json.dumps(name, ensure_ascii=False)}={{enabled=false}}" for name in servers)
    settings.append(f"mcp_servers={{{','.join(off)}}}")
    return [
        *("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox=read-only"),
        *(f"--config={setting}" for setting in settings),
        "-",
    ]


def _headless_output(value: Any) -> Output | None:
    match value:
        case {"type": "turn.failed", "error": {"message": message}}:
            raise ClientFailed(message)
        case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
            return Output(text)
        case {"type": "turn.completed", "usage": usage}:
            tokens = token_count(usage, "input_tokens"), token_count(usage, "output_tokens")
            return Output("", *tokens)
    return None


def _memories(folder: Path) -> Iterator[MemoryFile]:
    yield folder / "memories" / INDEX, _task_groups
    yield folder / "memories" / "memory_summary.md", _preferences


def _preferences(summary: str) -> Iterator[ClientMemory]:
    """The rest of the summary is an index to the groups."""
    for heading, entry in entries(summary):
        if heading.lower() == "user preferences":
            yield ClientMemory(entry, everywhere=True, pooled=True)


def _task_groups(text: str) -> Iterator[ClientMemory]:
    for group in re.split(r"(?m)^(?=# Task Group)", text):
        # A model wrote this, so it may be a list, a pattern or a description.
        named = ", ".join(re.findall(r"(?m)^applies_to: *([^;\n]*)", group))
        paths = re.findall(r"\(cwd=(.*?)(?:, \w+=|\)$)", group, re.M)
        paths[:0] = filter(os.path.isdir, map(_path, re.split(r",? and |, ", named)))
        paths += re.split(r",? and |, ", named)
        folders = tuple(p for p in dict.fromkeys(map(_path, paths)) if _is_folder(p))
        sessions = tuple(re.findall(r"\bthread_id=([\w-]+)", group))
        for heading, entry in entries(group):
            if not _BOOKKEEPING_HEADING.match(heading):
                words = re.sub(r" ?\[Task \d+\]", "", entry)
                yield ClientMemory(words, folders, pooled=True, sessions=sessions)


def _path(named: str) -> str:
    return os.path.expanduser(named.strip().removeprefix("cwd=").strip("`"))


def _is_folder(path: str) -> bool:
    return os.path.isabs(path) and set(path).isdisjoint("*<>{}\0")


CLIENT = Client(
    name="codex",
    title="Codex",
    reader=CodexReader,
    command="codex",
    resume="resume",
    dotfolder=".codex",
    moved_by={"CODEX_HOME": ""},
    history=matching(
        *(
            f"{folder}/**/rollout-*.{ending}"
            for folder in ("sessions", "archived_sessions")
            for ending in ("jsonl", "jsonl.zst")
        )
    ),
    memories=_memories,
    hooks=Hooks(
        file="hooks.json",
        events={
            "SessionStart": 10,
            "Stop": 10,
            "PreCompact": 10,
            "SessionEnd": 3,  # the most that Codex grants
            "UserPromptSubmit": 10,
            "PreToolUse": 3,
            "PostToolUse": 3,  # after a failure too
            "SubagentStart": 3,
        },
        matchers={"PreToolUse": "Bash|apply_patch", "PostToolUse": "Bash"},
        off=(("features", "hooks"), False),
    ),
    server=Server(
        file=lambda folder: folder / "config.toml",
        key="mcp_servers",
        options={
            "omit_tools_from": ["deferred"],  # or even the tools' names are hidden
            # Hooks inherit the whole environment, but a server gets only what is named here.
            "env_vars": [
                "BACKSTORY_HOME",
                "BACKSTORY_BANK",
                "BACKSTORY_EMBEDDINGS",
                "BACKSTORY_LLM",
                "BACKSTORY_LLM_BASE_URL",
                "BACKSTORY_LLM_API_KEY",
            ],
        },
    ),
    note="Codex runs no hook until you approve it: start `codex` and approve backstory's "
    "hooks in /hooks.",
    headless=Headless(
        arguments=_headless_arguments, read=_headless_output, needs_own_folder=_needs_own_folder
    ),
)
