"""Tell a value that may be a secret from a placeholder, a word or a piece of code."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

_PLACEHOLDER = re.compile(
    r"[$<{%(\[~](?!(?=\S{0,64}\d)\S{0,64}[!#^*@])|\.{0,2}/[a-z]|&\w|https?:"
    r"|.*(?:\.\.\.|…|xxxxx|\*\*\*|\$[{(]|redacted|your[_ -]|placeholder|change.?me)"
    r"|(?:xxx|example|dummy|fake)"
    r"|(?:true|false|null|none|nil|undefined|str|string|bytes|required|optional|test|value"
    r"|bool(?:ean)?|text|options?|flags?|arguments?|requires)\Z"
    r"|(?:(?:my|the|test|new|old|db|user|api)[_ -]?)?(?:pass(?:word|wd)?|pwd?|secret|token|key)\Z",
    re.I,
)
_CODE = re.compile(
    r"[*&!]?[A-Za-z_][\w.:]*(?:[(\[<{]|\)\.[a-z])|[A-Za-z_]\w{0,30}(?:\.[A-Za-z_]+\d{0,2})+\Z"
)
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+|\d{1,4}+(?!\d)|[_./:-])++\Z")
_NAMES_ONE = re.compile(r"[\w.-]*(?:Token|Key|Secret|Credentials?)T?\Z")  # a type, or a header


def is_placeholder(value: str) -> bool:
    return _PLACEHOLDER.match(value) is not None


def is_code(value: str) -> bool:
    return _CODE.match(value) is not None


def is_words(text: str) -> bool:
    if _NAMES_ONE.match(text):
        return True
    return _WORDS.match(text) is not None and len(re.findall(r"\d+", text)) < 3


def random_values(text: str, matches: Iterator[re.Match[str]]) -> Iterator[Span]:
    """Of each match, its last group, unless that reads as words or code."""
    for start, end in real_values(text, matches):
        value = text[start:end]
        if not is_code(value) and (not is_words(value) or re.search(r"\d", value)):
            yield start, end


def real_values(text: str, matches: Iterator[re.Match[str]]) -> Iterator[Span]:
    """Of each match, its last group, unless that is a placeholder."""
    for match in matches:
        start, end = match.span(match.lastindex or 0)
        if not is_placeholder(text[start:end]):
            yield start, end
