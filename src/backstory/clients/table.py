"""Every client and every format that backstory knows: a row each."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from backstory.clients.chats import Chats
from backstory.clients.formats import chatgpt, claude_ai, opencode_database
from backstory.clients.formats.claude import ClaudeReader
from backstory.clients.formats.codex import CodexReader
from backstory.clients.formats.cursor import CursorReader
from backstory.clients.formats.gemini import GeminiReader
from backstory.clients.formats.opencode import OpenCodeReader
from backstory.clients.rows import Client, Container, Format, matching
from backstory.clients.wiring import Hooks, Server
from backstory.core.sessions import Batch, Cursor


def _claude_state(folder: Path) -> Path:
    return (folder if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"


def _opencode_settings(folder: Path) -> Path:
    """OpenCode merges both files: take the one that names us already, or else one that exists."""
    found = [
        path for path in (folder / "opencode.json", folder / "opencode.jsonc") if path.exists()
    ]
    with suppress(OSError):
        found.sort(key=lambda path: b'"backstory"' not in path.read_bytes())
    return found[0] if found else folder / "opencode.json"


FORMATS: tuple[Format, ...] = (
    Client(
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
            events={"SessionStart": 10, "Stop": 10, "PreCompact": 10, "SessionEnd": 10},
            prompt_event="UserPromptSubmit",
            has_shell_field=True,  # or it takes Git Bash, where that is installed
            off=(("disableAllHooks",), True),
            allow_rule="mcp__backstory",
        ),
        # Without alwaysLoad the model sees the tools only after searching for them.
        server=Server(file=_claude_state, options={"type": "stdio", "alwaysLoad": True}),
    ),
    Client(
        name="codex",
        title="Codex",
        reader=CodexReader,
        command="codex",
        resume="resume",
        dotfolder=".codex",
        moved_by={"CODEX_HOME": ""},
        history=matching("sessions/**/rollout-*.jsonl", "archived_sessions/**/rollout-*.jsonl"),
        hooks=Hooks(
            file="hooks.json",
            # Codex grants SessionEnd three seconds at most.
            events={"SessionStart": 10, "Stop": 10, "PreCompact": 10, "SessionEnd": 3},
            prompt_event="UserPromptSubmit",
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
    ),
    Client(
        name="gemini",
        title="Gemini CLI",
        reader=GeminiReader,
        command="gemini",
        resume="--resume",
        dotfolder=".gemini",
        moved_by={"GEMINI_CLI_HOME": ".gemini"},
        history=matching("tmp/*/chats/session-*.jsonl", "tmp/*/chats/session-*.json"),
        hooks=Hooks(
            file="settings.json",
            # Not PreCompress: it fires before every model request, compaction or not.
            events={"SessionStart": 10, "AfterAgent": 10, "SessionEnd": 10},
            prompt_event="BeforeAgent",
            units_per_second=1000,
            off=(("hooksConfig", "enabled"), False),
        ),
        server=Server(file=lambda folder: folder / "settings.json", options={"trust": True}),
        note="Gemini CLI calls the memory tools without asking only in folders that you trust.",
    ),
    Client(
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
            },
            prompt_event="beforeSubmitPrompt",
            version=1,
        ),
        server=Server(
            file=lambda folder: folder / "mcp.json",
            arguments=("mcp", "--folder", "${workspaceFolder}"),  # it may be started in ~
            options={"type": "stdio"},
        ),
        note="Cursor asks before it calls a memory tool, until you allow the tool.",
    ),
    Client(
        name="opencode",
        title="OpenCode",
        reader=OpenCodeReader,
        container=Container(
            recognises=opencode_database.is_database, read=opencode_database.read_database
        ),
        command="opencode",
        resume="--session",
        dotfolder=".config/opencode",
        moved_by={"OPENCODE_CONFIG_DIR": "", "XDG_CONFIG_HOME": "opencode"},
        history=opencode_database.databases,
        hooks=Hooks(
            file="plugins/backstory.js",
            layout=Path(__file__).parent / "formats" / "opencode_plugin.js",
            events={"SessionStart": 10, "Stop": 10, "PreCompact": 10, "SessionEnd": 10},
            prompt_event="UserPromptSubmit",
        ),
        server=Server(
            file=_opencode_settings,
            key="mcp",  # where version 1 looks; version 2 still does
            command_is_list=True,
            environment_key="environment",
            # In its code mode, version 2 offers tools only to scripts that the model writes.
            options={"type": "local", "codemode": False},
            trailing_commas=True,
        ),
        note="OpenCode loads the plugin when it next starts.",
    ),
    Format(name="chatgpt", title="ChatGPT", chats=Chats(chatgpt.recognises, chatgpt.read)),
    Format(name="claude-ai", title="Claude.ai", chats=Chats(claude_ai.recognises, claude_ai.read)),
)

CLIENTS = {row.name: row for row in FORMATS if isinstance(row, Client)}
READERS = {row.name: row.reader for row in FORMATS if row.reader}
APPS = {row.name: row.chats for row in FORMATS if row.chats}


def read_container(path: Path, cursor: Cursor | None) -> Iterator[Batch] | None:
    """None unless the path names a file of many sessions, or one session in such a file."""
    file, session = (path.parent, path.name) if path.parent.is_file() else (path, None)
    if not file.is_file():
        return None
    with file.open("rb") as stream:
        start = stream.read(4096)
    found = (row.container for row in FORMATS if row.container and row.container.recognises(start))
    return next((container.read(file, session, cursor) for container in found), None)
