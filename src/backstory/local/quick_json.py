"""JSON through the standard library's C scanner alone.

Importing `json` brings in `re` and `enum`, and takes as long as starting Python does. A client
waits for the hook before every command.
"""

from __future__ import annotations

from _json import encode_basestring_ascii, make_scanner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Options:
    strict = False  # control characters may stand in strings
    object_hook = object_pairs_hook = None
    parse_int = int
    parse_float = parse_constant = float


_scan = make_scanner(_Options)  # type: ignore[arg-type]


def first_value(text: str) -> Any:
    """The value with which the text starts. Raises ValueError."""
    try:
        return _scan(text.lstrip("\ufeff \t\r\n"), 0)[0]
    except (StopIteration, SystemError):  # Python 3.11's scanner has no error class of its own
        raise ValueError("it is not JSON") from None


def encode(value: object) -> str:
    """For text, numbers, booleans, and dicts of those."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{encode(key)}: {encode(v)}" for key, v in value.items()) + "}"
    return encode_basestring_ascii(value) if isinstance(value, str) else repr(value).lower()
