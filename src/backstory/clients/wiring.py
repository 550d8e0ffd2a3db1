"""How each client is told to run backstory's hook and MCP server."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Wiring:
    """One client's settings. A changed timeout makes Codex ask for approval again."""

    command: str  # the client's own executable
    hooks_file: Callable[[Path], Path]  # given the client's folder
    events: Mapping[str, int]  # each with its timeout in seconds
    prompt_event: str
    prompt_timeout: int = 10
    units_per_second: int = 1  # of the client's `timeout` field
    windows_shell: Literal["sh", "powershell"]
    hooks_off: tuple[tuple[str, ...], bool] | None = None  # the setting that silences every hook
    allow_rule: str | None = None  # for `permissions.allow` in the hooks file
    servers_file: Callable[[Path], Path]
    servers_key: str = "mcpServers"
    server_options: Mapping[str, object]
    note: str | None = None  # what the user must still do


def _claude_state(folder: Path) -> Path:
    return (folder if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"


WIRING = {
    "claude-code": Wiring(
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
    "codex": Wiring(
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
    "gemini": Wiring(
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
}
