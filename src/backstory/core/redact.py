"""Take secrets out of text before it is stored."""

from typing import Any

REDACTED = "[redacted]"


def redact(text: str) -> str:
    from backstory.core.secrets import find_secrets  # a read need not compile its patterns

    kept: list[str] = []
    position = 0
    for start, end in sorted(find_secrets(text)):
        if start > position or not kept:
            kept += text[position:start], REDACTED
        position = max(position, end)
    return "".join(kept) + text[position:]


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
