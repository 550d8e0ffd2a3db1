"""The settings of config.toml, checked."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from backstory.core.errors import InvalidInput
from backstory.local.config import BRIEF_CHARS, MAX_BYTES, PROMPT_SECONDS, config_path, read_config
from backstory.local.matching import Entry


class AgenticReflect(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    enabled: bool = False
    max_iterations: Annotated[int, Meta(ge=1, le=50)] = 6


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    bank: str | None = None
    banks: dict[str, str] = {}  # a project's name, or a folder -> its bank
    exclude: tuple[str, ...] = ()  # projects' names and folders that are never captured
    agents_read_all_projects: bool = False  # of their bank; they still change only their own
    redact: tuple[str, ...] = ()  # regular expressions for the user's own kinds of secret
    embeddings: str | bool = "on"  # "off", or a model on the hub, or a folder that holds one
    reminders: bool = True  # all that is given in mid-session
    recall_on_prompt: bool = True
    recall_on_prompt_seconds: Annotated[float, Meta(gt=0)] = PROMPT_SECONDS
    brief_chars: Annotated[int, Meta(ge=400, le=MAX_BYTES)] = BRIEF_CHARS
    llm: str | None = None  # PROVIDER:MODEL; no model is called until the user names one
    llm_base_url: str | None = None
    llm_context_tokens: Annotated[int, Meta(ge=1000)] | None = None  # by default, the provider's
    llm_timeout_seconds: Annotated[float, Meta(gt=0)] = 120
    llm_daily_tokens: Annotated[int, Meta(ge=0)] = 1_000_000  # of each bank
    llm_total_daily_tokens: Annotated[int, Meta(ge=0)] | None = None  # by default, ten times that
    agentic_reflect: AgenticReflect = AgenticReflect()

    def __post_init__(self) -> None:
        for entry in (*self.exclude, *self.banks):
            Entry(entry)
        # A pattern may spell out a secret, and these messages are logged: so only its number.
        for number, pattern in enumerate(self.redact, 1):
            which = f"pattern {number} of `redact`"
            try:
                if re.fullmatch(pattern, ""):
                    raise ValueError(f"{which} matches empty text (use + in place of *)")
            except (re.error, OverflowError, RecursionError) as error:
                raise ValueError(f"{which} is not a regular expression: {error}") from None


def load_settings(home: str, overrides: Mapping[str, Any]) -> Settings:
    path = config_path(home)
    try:
        config = read_config(home)
        msgspec.convert(config, Settings)
    except (OSError, ValueError) as error:
        raise InvalidInput(f"Cannot use {path}: {_explain(error)}. Mend it or remove it.") from None
    try:
        return msgspec.convert(config | dict(overrides), Settings)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"Cannot use these settings: {_explain(error)}.") from None


def _explain(error: Exception) -> str:
    message = str(error).replace("`$.", "`").replace("Object contains unknown field", "no setting")
    if message.startswith("no setting") and " - at " not in message:
        message += f" exists (there are {', '.join(Settings.__struct_fields__)})"
    return message
