"""Redact the strings inside a JSON value."""

from typing import Any

from backstory.core.redact import redact


def redact_within(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redact_field(key, item) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_within(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def _redact_field(key: str, value: Any) -> Any:
    if not isinstance(value, str):
        return redact_within(value)
    # Only its name can tell that a value is a password.
    named = redact(f'{key}: "{redact(value)}"')
    return named[len(key) + 3 : -1] if named.startswith(f'{key}: "') else redact(value)
