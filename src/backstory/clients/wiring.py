"""How a client is told to run backstory's hook and MCP server."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct


class Hooks(Struct, frozen=True, kw_only=True):
    """A changed timeout makes Codex ask for approval again."""

    file: str  # under the client's folder
    # An event lists groups of hooks, or just hooks; or the file is a script that runs them.
    layout: Literal["groups", "list"] | Path = "groups"
    events: Mapping[str, int]  # each with its timeout in seconds
    prompt_event: str
    prompt_timeout: int = 10
    units_per_second: int = 1  # of the client's `timeout` field
    has_shell_field: bool = False  # on Windows, a hook must say that it is meant for PowerShell
    version: int | None = None  # which the file must state
    off: tuple[tuple[str, ...], bool] | None = None  # a setting, in either file, that silences all
    allow_rule: str | None = None  # for `permissions.allow` in the same file


class Server(Struct, frozen=True, kw_only=True):
    file: Callable[[Path], Path]  # given the client's folder
    key: str = "mcpServers"
    arguments: tuple[str, ...] = ("mcp",)
    command_is_list: bool = False  # it holds the arguments too
    environment_key: str = "env"
    options: Mapping[str, object] = {}
    trailing_commas: bool = False  # the client allows them in the file
