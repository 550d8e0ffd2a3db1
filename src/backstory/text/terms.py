"""Turn text into search terms, the same way for every back end and for queries.

An identifier counts whole and in parts. Scripts written without spaces count as single characters
and as pairs. Case, accents and English endings are dropped.
"""

import re
import threading
import unicodedata

import Stemmer

VERSION = 2  # raise it with any change here, so that indexes are rebuilt

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_WORD = rf"[{_UNSPACED}]+|[^\W{_UNSPACED}]+(?:'[a-zA-Z]{{1,2}}\b|\+\+|#\B)?"  # slow to compile
_ASCII_WORD = re.compile(r"\w+(?:'[a-zA-Z]{1,2}\b|\+\+|#\B)?", re.ASCII)  # the same, but quicker
_UNSPACED_RANGES = list(zip(_UNSPACED[::3], _UNSPACED[2::3], strict=True))
_ACCENT = re.compile("[\u0300-\u036f]")
_FOLDED = {"’": "'", "đ": "d", "Đ": "D", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "ı": "i"}
_UNDECOMPOSED = re.compile(f"[{''.join(_FOLDED)}]")
_PART = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|\d+")
_HASH = re.compile(r"(?=.*\d)[0-9a-f]{7,}")
_LONGEST = 64

# Forms that a stemmer cannot reach. Those that are other words too (left, saw, bit) are not here.
_IRREGULAR_FORMS = """
began:begin begun:begin bought:buy broke:break broken:break brought:bring built:build caught:catch
children:child chose:choose chosen:choose came:come drew:draw drawn:draw drove:drive driven:drive
ate:eat eaten:eat felt:feel flew:fly flown:fly forgot:forget forgotten:forget found:find
froze:freeze frozen:freeze gave:give given:give got:get gotten:get grew:grow grown:grow heard:hear
held:hold hid:hide hidden:hide hung:hang kept:keep knew:know known:know led:lead learnt:learn
lost:lose made:make meant:mean met:meet paid:pay ran:run rewrote:rewrite rewritten:rewrite
rode:ride ridden:ride sang:sing sung:sing seen:see sent:send shown:show slept:sleep sold:sell
spent:spend spoke:speak spoken:speak swam:swim taught:teach thought:think threw:throw thrown:throw
told:tell took:take taken:take went:go gone:go woke:wake won:win wore:wear worn:wear wrote:write
written:write indices:index
"""
_BASE_FORMS = dict(pair.split(":") for pair in _IRREGULAR_FORMS.split())

_stemmer = Stemmer.Stemmer("english", 0)
_stemming = threading.Lock()  # a Stemmer is not safe to share


def words(text: str) -> list[str]:
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
        text = _UNDECOMPOSED.sub(lambda match: _FOLDED[match[0]], text)
        text = unicodedata.normalize("NFC", text)
        if not all(char.isascii() or not char.isalnum() for char in set(text)):
            return re.findall(_WORD, text)
    return _ASCII_WORD.findall(text)


def _is_unspaced(word: str) -> bool:
    return not word.isascii() and any(low <= word[0] <= high for low, high in _UNSPACED_RANGES)


def spaced_terms(text: str) -> str:
    return " ".join(map(_known.__getitem__, words(text)))


def terms(text: str) -> list[str]:
    return spaced_terms(text).split()


def query_terms(word: str) -> list[str]:
    """As `terms`, but a run of unspaced script asks for its pairs: one character means little."""
    found = _known[word].split()
    return [t for t in found if len(t) > 1] if len(word) > 1 and _is_unspaced(word) else found


def stem(word: str) -> str:
    """Of one word in lower case."""
    with _stemming:
        return str(_stemmer.stemWord(_BASE_FORMS.get(word, word)))


def _terms_of(word: str) -> list[str]:
    is_plain = word.isascii() and word.isalpha() and (word.islower() or word.istitle())
    if is_plain and len(word) <= _LONGEST:  # most are, and a cold search meets thousands
        return [stem(word.lower())]
    if _is_unspaced(word):
        return [*word, *(word[i : i + 2] for i in range(len(word) - 1))]
    if len(word) > _LONGEST:
        return []
    if _HASH.fullmatch(word):  # a commit is known by its first seven characters
        return list(dict.fromkeys([word[:7], word]))
    if word.endswith(("++", "#")):
        bare = word.rstrip("+#")
        return [word.casefold()] if len(bare) == 1 else _terms_of(bare)
    parts = _PART.findall(word) if word.isascii() else word.split("_")
    if "'" in word or len(parts) < 2:
        parts = []
    forms = [part.casefold() for part in (word.replace("_", ""), *parts)]
    return [stemmed.replace("'", "") for stemmed in map(stem, forms) if stemmed]


class _Known(dict[str, str]):
    """Most words have been seen before, and a dict's own lookup is the quickest cache."""

    def __missing__(self, word: str) -> str:
        if len(self) > 100_000:
            self.clear()
        self[word] = found = " ".join(_terms_of(word))
        return found


_known = _Known()

STOP_TERMS = frozenset(
    terms("""
    a about after again all also am an and any are as at be because been before being both but by
    can could did didn't do does doesn't doing don't for from had has have having he her here hers
    him his how i i'd i'm i've if in into is isn't it it's its just me might my no nor not of on
    once or our ours she should so some such than that the their theirs them then there these they
    this those to too us very was wasn't we we're were what when where which while who whom whose
    why will with would you your yours
    """)
)
