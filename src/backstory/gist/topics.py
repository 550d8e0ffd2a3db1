"""Tells whether two sentences are about the same thing, by the words they share."""

import re
from functools import lru_cache


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = re.compile(r"[^\W\d_]{3,}")
_UNSPACED = re.compile(r"(?=([\u3040-\u9fff]{2}))")  # Chinese and Japanese, taken in pairs
_COMMON = vocabulary(
    """about add added additional adds after ahead all also and any are because been before bug but
    can change changed changes complete completed could does doesn don done during each fix fixed
    fixes for found from give good great had has have here how implemented instead into issue issues
    its just let lets like made make makes more need needs new not now okay one only other our out
    please problem rather same should since some sounds still task tasks than that the their them
    then there they think this try two updated use used uses using want was were what when which why
    will with would yeah yes you your"""
)


@lru_cache(maxsize=1024)
def topic(text: str) -> frozenset[str]:
    """What a text is about: its uncommon words, roughly stemmed."""
    words = _WORD.findall(text.lower()) + ([] if text.isascii() else _UNSPACED.findall(text))
    return frozenset(word.removesuffix("s")[:7] for word in words if word not in _COMMON)


def overlap(one: str, other: str) -> float:
    """The share of the smaller topic that the other has too. A word or two proves little."""
    a, b = topic(one), topic(other)
    return len(a & b) / max(min(len(a), len(b)), 3)
