"""The settings of config.toml, checked."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from backstory.core.errors import InvalidInput
from backstory.lean.brief import BRIEF_CHARS, MAX_BYTES
from backstory.lean.config import config_path, read_config


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    bank: str | None = None
    banks: dict[str, str] = {}  # a project's name, or a folder -> its bank
    exclude: tuple[str, ...] = ()  # projects' names and folders that are never captured
    brief_chars: Annotated[int, Meta(ge=400, le=MAX_BYTES)] = BRIEF_CHARS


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
