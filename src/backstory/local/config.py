"""Read config.toml."""

from __future__ import annotations

import os

from backstory.local.files import decode, read_file, read_json, stamp, write_file
from backstory.local.layout import DEFAULT_BANK, local

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


SETTINGS = (  # as in core.settings, which the hook cannot afford to import
    *("bank", "banks", "exclude", "embeddings", "recall_on_prompt", "recall_on_prompt_seconds"),
    *("brief_chars", "llm", "llm_base_url", "llm_context_tokens", "llm_timeout_seconds"),
    *("llm_daily_tokens", "llm_total_daily_tokens", "agentic_reflect", "redact", "reminders"),
    "agents_read_all_projects",
)
BANK_VARIABLE = "BACKSTORY_BANK"
PROMPT_SECONDS = 1.5  # how long a prompt may wait for its reminder
BRIEF_CHARS = 3000
QUIET_SECONDS = 30 * 60  # after which a session counts as over, since terminals get closed
MAX_BYTES = 9000  # of a brief: clients cut or hide what goes past 10,000


def config_path(home: str) -> str:
    return os.path.join(home, "config.toml")


def read_config(home: str) -> dict[str, Any]:
    """Raises ValueError if the file is not text, or not TOML."""
    data = read_file(config_path(home))
    if not data:
        return {}
    import tomllib

    try:
        config = tomllib.loads(decode(data))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    # Or the project would fall through to the usual bank, across the boundary that was meant.
    if isinstance(banks := config.get("banks"), dict) and "" in banks.values():
        raise ValueError("a project in `banks` has an empty name for its bank")
    return config


def cached_config(home: str) -> dict[str, Any]:
    """The same, through a copy in JSON: importing tomllib would cost more than the whole hook."""
    current = stamp(config_path(home))
    if not current:
        return {}
    path = local(home, "config.json")
    cache = read_json(path)
    if cache.get("stamp") != current:
        import json

        cache = {"stamp": current, "config": read_config(home)}
        write_file(path, json.dumps(cache, default=str).encode())
    config = dict(cache["config"])
    if unknown := config.keys() - set(SETTINGS):
        raise ValueError(f"there is no setting `{min(unknown)}`")
    if not isinstance(config.get("exclude", []), list):
        raise ValueError("`exclude` is not a list")
    banks = config.get("banks", {})
    if not isinstance(banks, dict) or not all(isinstance(bank, str) for bank in banks.values()):
        raise ValueError("`banks` is not a table of names; other settings must stand above it")
    return config


def choose_bank(usual: str | None, mapped: str | None = None) -> str:
    """The environment's bank, else the one that the project is mapped to, else the usual one."""
    return os.environ.get(BANK_VARIABLE) or mapped or usual or DEFAULT_BANK
