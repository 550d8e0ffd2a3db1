"""The one rule for whatever a model cites: is the quote really there, and which ids may stay."""

import re
from collections.abc import Callable, Collection

from backstory.core.strings import unframed, unlinked
from backstory.text.terms import STOP_TERMS, terms

_LEAST_BYTES = 8  # bytes, as a few characters of Chinese say as much as a phrase of English
_QUOTE_MARKS = str.maketrans("‘’“”„«»", '\'\'"""""')
_MARKUP = re.compile(
    r"`+ | (?<![^\W_])[*_]+ | [*_]++(?![^\W_]) | (?<!\S)(?:[-•]|\#+)(?=\s) | ^>(?=\s)",
    re.VERBOSE | re.MULTILINE,
)
_RECORD, _PART = r"[g-s][0-9a-hjkmnp-tv-z]{9}", r"(?::b\w{4}|#[\w-]+)"
_SHAPES = (
    r"[\w-]{1,40}:t\d+",
    _RECORD + _PART,
    rf"(?=\w{{0,9}}\d){_RECORD}",  # "namespaces" has the shape too, so it takes a digit or brackets
    rf"(?<!\w\[)(?<=\[)(?:t\d+|{_RECORD})(?=\](?!\())",
)
_GONE = "\0"
_EMPTIED = re.compile(r" ?[\[(](?:(?:see|sources?|memory|id):? )?[,; `]*\0[\0,; `]*[\])]")
_LISTED = re.compile(r"[,;] ?\0(?=[,;\])])|(?<=[\[(])(?:\0[,;] ?)+")


def stands_in(quote: str, text: str) -> bool:
    """Whether the text has these very words, whole, and they are enough to mean something."""
    quote, text = _bare(quote).strip("\"'… "), _bare(text)
    trivial = len(quote.encode()) < _LEAST_BYTES or STOP_TERMS.issuperset(terms(quote))
    if not quote or (trivial and quote != text):
        return False
    # "port 80" does not stand in "port 8080", nor "in C" in "in C++".
    opens, closes = (end.isascii() and end.isalnum() for end in (quote[0], quote[-1]))
    pattern = r"\b" * opens + re.escape(quote) + r"(?![\w+#])" * closes
    return re.search(pattern, text, re.ASCII) is not None


def ids_in(text: str) -> list[str]:
    return _ids(()).findall(text)


def keep_ids(
    text: str, kept: Callable[[str], bool], *, named: Collection[str] = (), mark: str = ""
) -> str:
    """The text without the other ids, which would pass for citations, or their emptied brackets.

    `named` are ids of any shape. `mark` takes the place of one that is part of a sentence.
    """
    text = _ids(named).sub(lambda id: id[0] if kept(id[0]) else _GONE, text)
    return _LISTED.sub("", _EMPTIED.sub("", text)).replace(_GONE, mark).strip()


def without_ids(text: str) -> str:
    return keep_ids(text, lambda _: False)


def _ids(named: Collection[str]) -> re.Pattern[str]:
    # What a model gives as an id may be any word or number of its answer.
    odd = [
        re.escape(id)
        for id in sorted(named, key=len, reverse=True)
        if re.fullmatch(_RECORD, id) or (len(id) > 3 and not (id.isalpha() or id.isdigit()))
    ]
    return re.compile(rf"(?<!\w)(?:{'|'.join([*_SHAPES, *odd])})(?!\w)")


def _bare(text: str) -> str:
    text = unlinked(unframed(text)).translate(_QUOTE_MARKS)
    return " ".join(_MARKUP.sub("", text).split())
