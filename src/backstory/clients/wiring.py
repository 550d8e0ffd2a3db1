"""How a client is told to run backstory's hook and MCP server."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct


class Wiring(Struct, frozen=True, kw_only=True):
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
