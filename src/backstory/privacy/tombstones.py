"""Make tombstones, and recognise what one stands for without ever holding its words."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise, takewhile
from typing import TYPE_CHECKING
from zlib import crc32

from backstory.core.ids import Address, digest, gist_id
from backstory.core.records import Record
from backstory.core.sessions import Session, Tombstone, Turn
from backstory.core.spans import Span, cut, sentences_of

if TYPE_CHECKING:
    from numpy import uint64
    from numpy.typing import NDArray

WIDE = ""  # the key of those that could concern any session or record

_CHECKSUMS = 1021
_DIGEST_CHARS = 16
_SALIENT = 20  # bytes; fewer, such as a "yes", are said again without meaning the same
_LINEAGE = "lineage-"


def of_session(session: Session, at: datetime, turns: Iterable[Turn] = ()) -> Tombstone:
    id, lineage = gist_id(session.id), session.origin.lineage
    if not lineage:
        return Tombstone(id=id, at=at)
    said = tuple(sorted({_short(id, turn) for turn in turns}))
    return Tombstone(
        id=id, at=at, lineage=lineage_key(lineage), until=session.updated_at, turns=said
    )


def copies_of(tombstone: Tombstone, turns: Sequence[Turn]) -> int:
    """How many of a fork's leading turns it has from the forgotten session."""
    until, said = tombstone.until or tombstone.at, set(tombstone.turns)
    early = list(takewhile(lambda turn: turn.at is None or turn.at <= until, turns))
    known = [not said or _short(tombstone.id, turn) in said for turn in early]
    # A copy may be redacted otherwise, and a fork may run the same commands by itself.
    ends = (n for n, pair in enumerate(pairwise([True, *known]), 1) if all(pair))
    last = max((n for n in ends if not early[n - 1].call), default=0)
    return last + len(list(takewhile(bool, known[last:])))


def _short(salt: str, turn: Turn) -> str:
    return digest(salt, *turn.words, length=4)


def of_span(session: Session, span: Span, at: datetime) -> Tombstone:
    """By its words alone: a hook and a fork give them under no number, and a merge changes that."""
    id, text, lineage = f"{span.session}#{_random_id()}", span.turn.text, session.origin.lineage
    is_whole = span.turn.call or not cut(text, span.sentences)
    is_short = len("".join(span.sentences).encode()) < _SALIENT
    return Tombstone(
        id=id,
        at=at,
        until=max(at, session.updated_at) if is_short and session.origin.client else None,
        lineage=lineage_key(lineage) if lineage else None,
        digest=salted(id, text.strip()) if is_whole else None,
        sentences=() if is_whole else tuple(sorted(salted(id, each) for each in span.sentences)),
    )


def of_text(text: str, at: datetime) -> Tombstone:
    id, plain = _random_id(), fold(text)
    return Tombstone(
        id=id,
        at=at,
        kind="text",
        until=at,
        digest=salted(id, plain),
        length=len(plain),
        checksum=int(_checksums(_sums(plain), len(plain))[0]),
    )


def of_record(record: Record, at: datetime) -> Tombstone:
    """Its checksum tells a late retry from other words, and is too small to confirm a guess."""
    return Tombstone(id=record.id, at=at, checksum=crc32(record.body.encode()) % _CHECKSUMS + 1)


def of_project(name: str, at: datetime) -> Tombstone:
    id = _random_id()
    return Tombstone(id=id, at=at, kind="project", until=at, digest=salted(id, name))


def of_bank(at: datetime) -> Tombstone:
    return Tombstone(id=_random_id(), at=at, kind="bank", until=at)


def lineage_key(lineage: str) -> str:
    return _LINEAGE + salted(_LINEAGE, lineage)


def keys_of(tombstone: Tombstone) -> list[str]:
    """Under which it is looked up: the id of what it takes from, and that session's lineage."""
    if tombstone.kind != "id":
        return [WIDE]
    keys = [Address.parse(tombstone.id).base]
    if tombstone.lineage:  # format 1 salted it with the id, so there is no looking that up
        keys.append(tombstone.lineage if tombstone.lineage.startswith(_LINEAGE) else WIDE)
    return keys


def by_key(tombstones: Iterable[Tombstone]) -> dict[str, list[Tombstone]]:
    found: dict[str, list[Tombstone]] = {}
    for tombstone in tombstones:
        for key in keys_of(tombstone):
            found.setdefault(key, []).append(tombstone)
    return found


def is_for(tombstone: Tombstone, words: str) -> bool:
    return tombstone.digest == salted(tombstone.id, words)


def sentences_in(tombstone: Tombstone, text: str) -> set[str]:
    """The forgotten ones, if the text has enough of them that it says the same."""
    if not tombstone.sentences:
        return set()
    found = {s for s in sentences_of(text) if salted(tombstone.id, s) in tombstone.sentences}
    is_salient = len("".join(found).encode()) >= _SALIENT
    return found if is_salient or len(found) == len(tombstone.sentences) else set()


class Texts:
    """Forgotten texts. A search for them costs by how many lengths they have, not by how many."""

    def __init__(self, tombstones: Sequence[Tombstone]) -> None:
        self._by_length: dict[int, dict[int, list[Tombstone]]] = {}
        for each in tombstones:
            self._by_length.setdefault(each.length, {}).setdefault(each.checksum, []).append(each)

    def __bool__(self) -> bool:
        return bool(self._by_length)

    def are_in(self, text: str) -> bool:
        import numpy as np  # slow to import, and few banks have forgotten a text

        sums = _sums(folded := fold(text))
        for length, known in self._by_length.items():
            if 0 < length <= len(folded):
                checksums, wanted = _checksums(sums, length), np.zeros(_CHECKSUMS, bool)
                wanted[list(known)] = True
                for start in wanted[checksums].nonzero()[0].tolist():
                    words = folded[start : start + length]
                    if any(is_for(each, words) for each in known[int(checksums[start])]):
                        return True
        return False


def fold(text: str) -> str:
    """Case, Unicode forms and the width of spaces make no difference."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def salted(salt: str, text: str) -> str:
    return digest(salt, text, length=_DIGEST_CHARS)


def _sums(text: str) -> "NDArray[uint64]":
    import numpy as np

    codes = np.frombuffer(f"\0{text}".encode("utf-32-le", "replace"), "<u4").astype(np.uint64)
    return np.cumsum(codes * codes)


def _checksums(sums: "NDArray[uint64]", length: int) -> "NDArray[uint64]":
    """Of each run of that many characters."""
    checksums: NDArray[uint64] = (sums[length:] - sums[:-length]) % _CHECKSUMS
    return checksums


def _random_id() -> str:
    return f"x{os.urandom(8).hex()}"
