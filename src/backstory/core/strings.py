"""Make remembered text fit, and harmless, wherever it is shown."""

import re
from collections.abc import Mapping

CHARS_PER_TOKEN = 4

# Escape sequences, other control characters, bidirectional overrides and lone surrogates.
_CONTROL = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_LINK = re.compile(r"\[([^\[\]]{1,200})\]\([^()\s]{1,300}\)")
# Our frame, and those that clients put around it. At a text's end, the next text could finish one.
_FRAME = re.compile(
    r"[<＜](?=[\s/\\\xad\u200b-\u200f\u2060\ufeff]*+"
    r"(?:backstory|system[-_]reminder|hook_context|\Z))",
    re.IGNORECASE,
)
_TAG_CHARACTERS = re.compile("[\U000e0000-\U000e007f]")  # a model reads them; a person cannot


def printable(text: str) -> str:
    return _CONTROL.sub("", text)


def printable_json(text: str) -> str:
    """JSON of the same value, with escapes for the control characters that JSON lets stand."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def encodable(text: str) -> str:
    """Without the lone surrogates that JSON and undecodable arguments can bring."""
    try:
        text.encode()  # far quicker than the search
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text)
    return text


def unframed(text: str) -> str:
    """Text that can neither close the frame around remembered words, nor open another."""
    return _FRAME.sub("‹", _TAG_CHARACTERS.sub("", printable(text)))


def unlinked(text: str) -> str:
    """With each markdown link reduced to its words."""
    return _LINK.sub(r"\1", text) if "](" in text else text


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters, ending at a word where there is one near."""
    if len(text) <= limit:
        return text
    head = text[: max(limit - 1, 0)]
    space = head.rfind(" ")
    return (head[:space] if space > limit * 0.7 else head).rstrip().rstrip(" ,;:-—") + "…"


def one_line(text: str, limit: int) -> str:
    return shorten(" ".join(printable(text[: limit * 8]).split()), limit)


def count(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def counts(numbers: Mapping[str, int], between: str = ", ") -> str:
    """Each noun with its number, but for those of which there are none."""
    return between.join(count(number, noun) for noun, number in numbers.items() if number)
