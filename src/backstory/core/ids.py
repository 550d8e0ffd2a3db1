"""Ids. They derive from content or from a session's own id, so two machines agree on them."""

import hashlib
import re
from typing import Self

from msgspec import Struct

_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"
_ADDRESS = re.compile(r"(?P<base>.+?)(?::t(?P<turn>\d{1,9})|:(?P<bullet>b\w{4})|#(?P<section>.+))?")
_BRACKETED = re.compile(r"\[([\w.-]+(?::\w+)?)\]")

# How the ids that we make look in text. Within a gist, `[t4]` is a turn of its own session.
RECORD_ID = rf"[gnrsom][{_ALPHABET}]{{9}}"
PART_OF_ID = r"(?::t\d{1,9}|:b\w{4}|#[\w-]+)"
ID = f"{RECORD_ID}{PART_OF_ID}?"
CITATION = re.compile(rf"\[(t\d{{1,9}}|{ID})\]")
_SPELLING = _ALPHABET.encode() * 8  # a letter for each byte


def digest(*parts: str, length: int = 10) -> str:
    data = hashlib.sha256("\0".join(parts).encode(errors="replace")).digest()
    return data[:length].translate(_SPELLING).decode()


def gist_id(session_id: str) -> str:
    """Also the short id of the session, whether or not it has a gist."""
    return "g" + digest(session_id, length=9)


def note_id(*parts: str) -> str:
    return "n" + digest(*parts, length=9)


def line_digest(line: str) -> str:
    return digest(line.strip(), length=6)


def slug(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.lower()))


class Address(Struct, frozen=True):
    """`ID`, `ID#section`, `ID:t4` or `ID:b7k2q`, taken apart."""

    base: str
    turn: int | None = None
    bullet: str | None = None
    section: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _ADDRESS.fullmatch(text.strip().strip("[]"))
        if match is None:
            return cls(text)
        turn, section = match["turn"], match["section"]
        return cls(
            match["base"], int(turn) if turn else None, match["bullet"], section and slug(section)
        )

    @property
    def is_whole(self) -> bool:
        """Whether it names a record or a session, and no part of one."""
        return self.turn is None and not (self.bullet or self.section)

    def __str__(self) -> str:
        if self.turn is not None:
            return f"{self.base}:t{self.turn}"
        if self.bullet:
            return f"{self.base}:{self.bullet}"
        return f"{self.base}#{self.section}" if self.section else self.base


def cited_in(text: str) -> list[str]:
    """Whatever in brackets could be an id: a note that a person wrote may have any."""
    return _BRACKETED.findall(text)


def with_whole_ids(text: str, record: str) -> str:
    """A gist's text as it must read elsewhere, where `[t4]` could be any session's."""
    return CITATION.sub(lambda id: f"[{record}:{id[1]}]" if id[1][0] == "t" else id[0], text)
