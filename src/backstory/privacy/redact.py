"""Take secrets out of text before it is stored."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

REDACTED = "[redacted]"

# Text must be redacted before it is cut, deep inside each reader, so the user's patterns go with
# the operation under way. Another thread or task, at work on another home, does not see them.
_patterns: ContextVar[tuple[re.Pattern[str], ...]] = ContextVar("patterns", default=())


@contextmanager
def also_redacting(patterns: Iterable[str]) -> Iterator[None]:
    """Within the block, whatever these regular expressions match is a secret too."""
    token = _patterns.set(tuple(map(re.compile, patterns)))
    try:
        yield
    finally:
        _patterns.reset(token)


def redact(text: str) -> str:
    from backstory.privacy.secrets import find_secrets  # a read need not compile its patterns

    spans = list(find_secrets(text))
    if patterns := _patterns.get():
        # Earlier marks count as well, so that a match inside one leaves it as it is.
        for pattern in (*patterns, re.compile(re.escape(REDACTED))):
            spans += (match.span() for match in pattern.finditer(text) if match[0])
    kept: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not kept:
            kept += text[position:start], REDACTED
        position = max(position, end)
    return "".join(kept) + text[position:]


def redact_within(value: Any, name: str = "") -> Any:
    """The same for all the text in a JSON value. `name` is the key that the value stands under."""
    if isinstance(value, dict):
        return {redact(key): redact_within(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_within(item, name) for item in value]
    if isinstance(value, str | int) and _is_secret_by_name(name, value):
        return REDACTED
    return redact(value) if isinstance(value, str) else value


def _is_secret_by_name(name: str, value: str | int) -> bool:
    """Only its name can tell that a value is a password."""
    from backstory.privacy.secrets import find_secrets

    lead, written = f"{name}: ", json.dumps(value, ensure_ascii=False)
    # What the value gives away by itself is redacted in place, so that the rest of it stays.
    own = {len(lead) + start for start, _ in find_secrets(written)}
    return any(start not in own and end > len(lead) for start, end in find_secrets(lead + written))
