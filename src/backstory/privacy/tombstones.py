"""Make tombstones, and recognise what one stands for without ever holding its words."""

import os
import unicodedata
from datetime import datetime
from typing import TYPE_CHECKING

from backstory.core.ids import Address, digest, gist_id
from backstory.core.sessions import Session, Tombstone, Turn

if TYPE_CHECKING:
    from numpy import uint64
    from numpy.typing import NDArray

_CHECKSUMS = 1021
_DIGEST_CHARS = 16


def of_session(session: Session, at: datetime) -> Tombstone:
    id, lineage = gist_id(session.id), session.origin.lineage
    if not lineage:
        return Tombstone(id=id, at=at)
    return Tombstone(id=id, at=at, lineage=salted(id, lineage), until=session.updated_at)


def of_turn(id: str, turn: Turn, at: datetime) -> Tombstone:
    """By its words as well as its number, since a hook and a fork give them under no number."""
    address = str(Address(id, turn.number))
    return Tombstone(id=address, at=at, digest=salted(address, turn.text.strip()))


def of_text(text: str, at: datetime, until: datetime) -> Tombstone:
    id, plain = _random_id(), fold(text)
    return Tombstone(
        id=id,
        at=at,
        kind="text",
        until=until,
        digest=salted(id, plain),
        length=len(plain),
        checksum=int(_checksums(plain, len(plain))[0]),
    )


def of_project(name: str, at: datetime) -> Tombstone:
    id = _random_id()
    return Tombstone(id=id, at=at, kind="project", until=at, digest=salted(id, name))


def of_bank(at: datetime) -> Tombstone:
    return Tombstone(id=_random_id(), at=at, kind="bank", until=at)


def is_for(tombstone: Tombstone, words: str) -> bool:
    return tombstone.digest == salted(tombstone.id, words)


def is_within(tombstone: Tombstone, folded: str) -> bool:
    """Whether the forgotten text stands anywhere in this one."""
    length = tombstone.length
    if not 0 < length <= len(folded):
        return False
    (starts,) = (_checksums(folded, length) == tombstone.checksum).nonzero()
    return any(is_for(tombstone, folded[start : start + length]) for start in starts.tolist())


def fold(text: str) -> str:
    """Case, Unicode forms and the width of spaces make no difference."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def salted(salt: str, text: str) -> str:
    return digest(salt, text, length=_DIGEST_CHARS)


def _checksums(text: str, length: int) -> "NDArray[uint64]":
    """Of each run of that many characters."""
    import numpy as np  # slow to import, and few banks have forgotten a text

    codes = np.frombuffer(f"\0{text}".encode("utf-32-le", "replace"), "<u4").astype(np.uint64)
    sums = np.cumsum(codes * codes)
    checksums: NDArray[uint64] = (sums[length:] - sums[:-length]) % _CHECKSUMS
    return checksums


def _random_id() -> str:
    return f"x{os.urandom(8).hex()}"
