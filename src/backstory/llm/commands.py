"""How each coding client is run with nothing but its model, and how its output is read."""

import json
import shutil
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from backstory.clients import CLIENTS
from backstory.llm.exchange import Failure, Response
from backstory.llm.interface import Reply

_CODEX_FEATURES = (
    *("apps", "browser_use", "computer_use", "goals", "hooks", "image_generation", "memories"),
    *("multi_agent", "plugins", "shell_tool", "sleep_tool", "tool_suggest", "view_image"),
)


class Command(Struct, frozen=True, kw_only=True):
    prepare: Callable[[Path], list[str]]  # from the working folder to the arguments
    read: Callable[[Any], Response | None]  # one JSON value of its output; may raise Failure
    tidy: Callable[[Path], None] | None = None
    environment: dict[str, str] = {}


def _claude(_: Path) -> list[str]:
    return [
        *("--print", "--output-format", "json", "--no-session-persistence"),
        *("--tools=", "--strict-mcp-config", "--disable-slash-commands"),
        '--settings={"disableAllHooks":true}',
        "--system-prompt=Follow the instructions that open the message.",
    ]


def _read_claude(value: Any) -> Response | None:
    match value:
        case [*_, last]:  # with `verbose` set, it lists every message
            return _read_claude(last)
        case {"is_error": True}:
            raise reported(value.get("result") or value.get("subtype"))
        case {"result": str(text)}:
            usage = value.get("usage")
            inputs = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
            cut = value.get("stop_reason") == "max_tokens"
            return Response(Reply(text), cut, _sum(usage, *inputs), _sum(usage, "output_tokens"))
    return None


def _codex(_: Path) -> list[str]:
    # It has no one switch for tools or for servers. `--disable` would fail on an unknown feature.
    settings = [f"features.{feature}=false" for feature in _CODEX_FEATURES]
    settings += ["agents.enabled=false", "web_search=disabled", "notify=[]"]
    config = CLIENTS["codex"].folder() / "config.toml"
    with suppress(OSError, ValueError):  # then Codex cannot read it either
        servers = tomllib.loads(config.read_text("utf-8-sig")).get("mcp_servers", {})
        off = (f"{json.dumps(name, ensure_ascii=False)}={{enabled=false}}" for name in servers)
        settings.append(f"mcp_servers={{{','.join(off)}}}")
    return [
        *("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox=read-only"),
        *(f"--config={setting}" for setting in settings),
        "-",
    ]


def _read_codex(value: Any) -> Response | None:
    match value:
        case {"type": "turn.failed", "error": {"message": message}}:
            raise reported(message)
        case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
            return Response(Reply(text))
        case {"type": "turn.completed", "usage": usage}:
            tokens = _sum(usage, "input_tokens"), _sum(usage, "output_tokens")
            return Response(Reply(""), False, *tokens)
    return None


def _gemini(folder: Path) -> list[str]:
    # Only a settings file can turn its tools and hooks off. One that can do nothing here stays:
    # with none it sends an empty list of functions, which Google's API can refuse.
    settings = {"tools": {"core": ["list_background_processes"]}, "hooksConfig": {"enabled": False}}
    (folder / ".gemini").mkdir()
    (folder / ".gemini" / "settings.json").write_text(json.dumps(settings), encoding="utf-8")
    return [
        *("--output-format", "json", "--approval-mode=default"),
        *("--extensions=none", "--allowed-mcp-server-names=none"),
    ]


def _read_gemini(value: Any) -> Response | None:
    match value:
        case {"error": {"message": message}}:
            raise reported(message)
        case {"response": str(text), "stats": {"models": dict(models)}}:
            usages = [model.get("tokens") for model in models.values()]
            inputs = sum(_sum(usage, "prompt") for usage in usages)
            outputs = sum(_sum(usage, "candidates", "thoughts") for usage in usages)
            return Response(Reply(text), False, inputs, outputs)
        case {"response": str(text)}:
            return Response(Reply(text))
    return None


def _tidy_gemini(folder: Path) -> None:
    """It always saves a transcript, which would hold memories where `forget` cannot reach."""
    root = CLIENTS["gemini"].folder()
    for marker in list(root.glob("*/backstory-*/.project_root")):
        with suppress(OSError):
            if folder.samefile(marker.read_text("utf-8", "replace").strip() or root):
                shutil.rmtree(marker.parent)


def reported(message: object) -> Failure:
    return Failure("lost", "failed; check that the client works and is signed in", str(message))


def _sum(usage: Any, *keys: str) -> int:
    counts = [usage.get(key) for key in keys] if isinstance(usage, dict) else []
    return sum(count for count in counts if isinstance(count, int))


COMMANDS = {
    "claude-code": Command(prepare=_claude, read=_read_claude),
    "codex": Command(prepare=_codex, read=_read_codex),
    "gemini": Command(
        prepare=_gemini,
        read=_read_gemini,
        tidy=_tidy_gemini,
        environment={"GEMINI_CLI_TRUST_WORKSPACE": "true"},  # or it ignores our settings
    ),
}
