"""Find the secrets in a text.

Every pattern starts from a literal and looks a bounded way around it, or consumes what it looks
at, so the time is linear. Most text holds none of the literals and meets no pattern at all.
"""

import re
from collections.abc import Callable, Iterator

from backstory.privacy.secrets import assignments, keys, places
from backstory.privacy.secrets.values import Span

_PRIVATE = re.compile(r"<(/?)private(?: +\w{1,30}=[^<>\n]{0,100}| *)>")


def find_secrets(text: str) -> list[Span]:
    """Where each secret stands, and whatever is marked `<private>`. Spans may overlap."""
    # One byte for each character, so that a position in it is a position in the text.
    narrow = text.encode("ascii", "replace")
    lower = narrow.lower().decode()
    spans = list(keys.issued_keys(text, narrow))
    for literal, find in _FINDERS:
        if literal in lower:
            spans += find(text, lower, literal)
    return spans


def _private(text: str, lower: str, literal: str) -> Iterator[Span]:
    """From a tag to the one that closes it, or else to the end."""
    depth = start = 0
    for tag in _PRIVATE.finditer(lower):
        if lower[tag.start() - 1 : tag.start()] == lower[tag.end() : tag.end() + 1] == "`":
            continue  # only a mention
        if not tag[1]:
            start, depth = start if depth else tag.start(), depth + 1
        elif depth and not (depth := depth - 1):
            yield start, tag.end()
    if depth:
        yield start, len(text)


_FINDERS: tuple[tuple[str, Callable[[str, str, str], Iterator[Span]]], ...] = (
    ("<private", _private),
    ("private key", keys.key_blocks),
    ("private-lines", keys.putty_keys),
    ("://", places.in_urls),
    *((literal, places.in_headers) for literal in ("authorization", "bearer ", "cookie")),
    *((literal, places.in_settings) for literal in places.SETTINGS),
    *((word, assignments.assigned) for word in assignments.ASSIGNMENTS),
)
