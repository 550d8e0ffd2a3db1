"""Tells whether two sentences are about the same thing, by the words they share."""

import re
from functools import lru_cache

from backstory.text.terms import stem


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
_SPAN = re.compile(r"`[^`]*`")
_NAME = re.compile(r"[a-z][A-Z]|\w[_/.]\w")


@lru_cache(maxsize=1024)
def topic(text: str) -> frozenset[str]:
    """What a text is about: the stems of its uncommon words."""
    words = _WORD.findall(text.lower()) + ([] if text.isascii() else _UNSPACED.findall(text))
    return frozenset(stem(word) for word in words if word not in _COMMON)


# What could be said of any edit.
_SHOP_TALK = topic(
    """actual all already both call called case cause clean code correct correctly create created
    detail existing file final following function implementation key line logic main method modified
    move moved package properly removed renamed result root small solution step successfully
    summary three four five update work working see clearly identified feedback address addressed
    review comment refactored recommendations"""
)


def substance(text: str) -> int:
    """How many words tell something, besides names from the code. Counting stops at three."""
    found: set[str] = set()
    for word in (_SPAN.sub("", text) if "`" in text else text).split():
        found |= _salient(word)
        if len(found) >= 3:
            return 3
    return len(found)


@lru_cache(maxsize=4096)
def _salient(word: str) -> frozenset[str]:
    return frozenset() if _NAME.search(word) else topic.__wrapped__(word) - _SHOP_TALK


def overlap(one: str, other: str) -> float:
    """The share of the smaller topic that the other has too. A word or two proves little."""
    a, b = topic(one), topic(other)
    return len(a & b) / max(min(len(a), len(b)), 3)
