"""Every client and every format that backstory knows: a row each."""

import os
from pathlib import Path

from backstory.clients.claude import ClaudeReader
from backstory.clients.codex import CodexReader
from backstory.clients.gemini import GeminiReader
from backstory.clients.rows import Client, Format
from backstory.clients.wiring import Wiring


def _claude_state(folder: Path) -> Path:
    return (folder if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"


FORMATS: tuple[Format, ...] = (
    Client(
        name="claude-code",
        title="Claude Code",
        dotfolder=".claude",
        variable="CLAUDE_CONFIG_DIR",
        history=("projects/*/*.jsonl",),
        resume="claude --resume",
        reader=ClaudeReader,
        wiring=Wiring(
            command="claude",
            hooks_file=lambda folder: folder / "settings.json",
            events={"SessionStart": 10, "Stop": 10, "PreCompact": 10, "SessionEnd": 10},
            prompt_event="UserPromptSubmit",
            windows_shell="sh",  # Git Bash
            hooks_off=(("disableAllHooks",), True),
            allow_rule="mcp__backstory",
            servers_file=_claude_state,
            # Without alwaysLoad the model sees the tools only after searching for them.
            server_options={"type": "stdio", "alwaysLoad": True},
        ),
    ),
    Client(
        name="codex",
        title="Codex",
        dotfolder=".codex",
        variable="CODEX_HOME",
        history=("sessions/**/rollout-*.jsonl", "archived_sessions/**/rollout-*.jsonl"),
        resume="codex resume",
        reader=CodexReader,
        wiring=Wiring(
            command="codex",
            hooks_file=lambda folder: folder / "hooks.json",
            # Codex grants SessionEnd three seconds at most.
            events={"SessionStart": 10, "Stop": 10, "PreCompact": 10, "SessionEnd": 3},
            prompt_event="UserPromptSubmit",
            windows_shell="powershell",
            servers_file=lambda folder: folder / "config.toml",
            servers_key="mcp_servers",
            server_options={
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
            note="Codex runs no hook until you approve it: start `codex` and approve backstory's "
            "hooks in /hooks.",
        ),
    ),
    Client(
        name="gemini",
        title="Gemini CLI",
        dotfolder=".gemini",
        variable="GEMINI_CLI_HOME",
        variable_is_home=True,
        history=("tmp/*/chats/session-*.jsonl", "tmp/*/chats/session-*.json"),
        resume="gemini --resume",
        reader=GeminiReader,
        wiring=Wiring(
            command="gemini",
            hooks_file=lambda folder: folder / "settings.json",
            # Not PreCompress: it fires before every model request, compaction or not.
            events={"SessionStart": 10, "AfterAgent": 10, "SessionEnd": 10},
            prompt_event="BeforeAgent",
            units_per_second=1000,
            windows_shell="powershell",
            hooks_off=(("hooksConfig", "enabled"), False),
            servers_file=lambda folder: folder / "settings.json",
            server_options={"trust": True},
            note="Gemini CLI calls the memory tools without asking only in folders that you trust.",
        ),
    ),
)

CLIENTS = {row.name: row for row in FORMATS if isinstance(row, Client)}
READERS = {row.name: row.reader for row in FORMATS if row.reader}
BUNDLES = {row.name: row.bundle for row in FORMATS if row.bundle}
