"""Tells whether two sentences are about the same thing, by the words they share."""

import re
from functools import lru_cache

from backstory.text.terms import Memo, has_ascii_words, stem


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = re.compile(r"[^\W\d_]{3,}")
# These are slow to compile, which waits until such text is met.
_UNSPACED = r"[\u3040-\u9fff]"  # Chinese and Japanese
_PAIR = r"(?=([\u30a0-\u9fff]{2}))"  # without hiragana, which is mostly grammar
_COMMON = vocabulary(
    """about add added additional adds after ahead all also and any are because been before bug but
    can change changed changes complete completed could does doesn don done during each fix fixed
    fixes for found from give good great had has have here how implemented instead into issue issues
    its just let lets like made make makes more need needs new not now okay one only other our out
    please problem rather same should since some sounds still task tasks than that the their them
    then there they think this try two updated use used uses using want was were what when which why
    will with would yeah yes you your"""
)
_LETTERS = bytes(c if chr(c).isalpha() else 32 for c in range(256))
_stems = Memo(lambda word: "" if len(word) < 3 or word in _COMMON else stem(word))


@lru_cache(maxsize=1024)
def topic(text: str) -> frozenset[str]:
    """What a text is about: the stems of its uncommon words."""
    if has_ascii_words(text):  # far quicker than the patterns
        pairs, narrow = [], text.encode("ascii", "replace").lower()
        words = narrow.translate(_LETTERS).decode().split()
    else:
        pairs, words = re.findall(_PAIR, text), _WORD.findall(re.sub(_UNSPACED, " ", text).lower())
    return frozenset([*filter(None, map(_stems.__getitem__, words)), *pairs])


def substance(text: str) -> float:
    """How many uncommon words it has. A word with no spaces round it gives two pairs or so."""
    pairs = () if has_ascii_words(text) else set(re.findall(_PAIR, text))
    return len(topic(text)) - len(pairs) / 2


def length(text: str) -> int:
    """In words, estimated for scripts that are written without spaces."""
    return text.count(" ") + 1 + (0 if text.isascii() else len(re.findall(_UNSPACED, text)) // 2)


def overlap(one: str, other: str) -> float:
    """The share of the smaller topic that the other has too. A word or two proves little."""
    a, b = topic(one), topic(other)
    return len(a & b) / max(min(len(a), len(b)), 3)
