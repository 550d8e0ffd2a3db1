"""Turn text into search terms, the same way for every back end and for queries.

An identifier counts whole and in parts. Scripts written without spaces count as single characters
and as pairs. Case and optional marks are dropped, and so are the endings of a script's likeliest
language. A passage in another language is indexed by that language's stems as well. A query is too
short to tell its language, so it asks for the stems of every one.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from itertools import filterfalse

from backstory.text.languages import languages_of, stem_as, written_like

VERSION = 4  # raise it with any change to terms or passages, so that indexes are rebuilt

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# To `\w` these are no part of a word.
_MARKS = (
    "\u0300-\u036f\u0483-\u0489\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a"
    "\u064b-\u065f\u0670\u06d6-\u06ed\u0711\u0730-\u074a\u07a6-\u07b0\u0900-\u0963\u0966-\u0dff"
    "\u0f71-\u0fbc\u1ab0-\u1aff\u1dc0-\u1dff"
)
SPACED_WORD = rf"[^\W{UNSPACED}](?:[^\W{UNSPACED}]|[{_MARKS}])*"  # slow to compile
_WORD = rf"[{UNSPACED}]+|{SPACED_WORD}(?:'[a-zA-Z]{{1,2}}\b|\+\+|#\B)?"
_LATIN_WORD = r"\w+(?:'[a-zA-Z]{1,2}\b|\+\+|#\B)?"  # the same, but quicker
_ASCII_WORD = re.compile(_LATIN_WORD, re.ASCII)
_BLANKS = bytes(c if chr(c).isalnum() or c in b"_'+#" else 32 for c in range(256))
_UNSPACED_RANGES = list(zip(UNSPACED[::3], UNSPACED[2::3], strict=True))
_UNUSUAL = re.compile(r"[^\0-\x7f—–…→←‘’“”✅✓─│├└]")
_INVISIBLE = re.compile("[\u00ad\u0640\u200c\u200d]")  # and Arabic's stretching stroke
# Unicode's combining classes of accents, nuktas and vowel points. The rest spell the word.
_OPTIONAL_MARKS = frozenset([1, 7, *range(10, 37), *range(200, 241)])
_FOLDED = str.maketrans(
    dict(zip("đðøłħıىیکة", "ddolhiييكه", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
)
_OTHER_STEM = "·"  # keeps those stems apart from English words
_SHORTEST_STEM = 3
_PART = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|\d+")
_HASH = re.compile(r"(?=.*\d)[0-9a-f]{7,}")
_LONGEST = 64
_MEMO_WORDS, _MEMO_CHARS = 100_000, 100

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


def has_ascii_words(text: str) -> bool:
    """Whether it has nothing else but the usual dashes, arrows and quotation marks."""
    return text.isascii() or not _UNUSUAL.search(text)


class Memo(dict[str, str]):
    """Most words have been seen before, and mapping a dict's own lookup is the quickest cache."""

    def __init__(self, work_out: Callable[[str], str]) -> None:
        self._work_out = work_out

    def __missing__(self, word: str) -> str:
        found = self._work_out(word)
        if len(self) > _MEMO_WORDS:
            self.clear()
        if len(word) <= _MEMO_CHARS:
            self[word] = found
        return found


def words(text: str, *, in_order: bool = True) -> list[str]:
    text = text.replace("’", "'")
    if not has_ascii_words(text):
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
        others = {c for c in set(text) if c > "\x7f" and (c.isalnum() or "\u0300" <= c < "\u1e00")}
        if others:
            return re.findall(_LATIN_WORD if max(others) < "\u0300" else _WORD, text)
    if in_order:
        return _ASCII_WORD.findall(text)
    # Splitting is far quicker than the pattern, which few words need.
    found = text.encode("ascii", "replace").translate(_BLANKS).decode().split()
    if odd := " ".join(filterfalse(str.isalnum, found)):
        return [*filter(str.isalnum, found), *_ASCII_WORD.findall(odd)]
    return found


def _is_unspaced(word: str) -> bool:
    return not word.isascii() and any(low <= word[0] <= high for low, high in _UNSPACED_RANGES)


def index_terms(text: str) -> str:
    """With spaces between them, in no order."""
    found = words(text, in_order=False)
    spaced = " ".join(set(map(_known.__getitem__, found)))
    if languages := languages_of(found):
        return " ".join([spaced, *(s for word in found for s in other_stems(word, languages))])
    return spaced


def terms(text: str) -> list[str]:
    return " ".join(map(_known.__getitem__, words(text))).split()


@lru_cache(maxsize=50_000)
def other_stems(word: str, among: frozenset[str] | None = None) -> tuple[str, ...]:
    """The word's stems in the less likely languages of its script, or in some of them."""
    if not _SHORTEST_STEM <= len(word) <= _LONGEST or not word[0].isalpha() or "'" in word:
        return ()
    languages = [name for name in written_like(word)[1:] if among is None or name in among]
    spellings = {word.lower(), _unmarked(word)}
    stems = {_unmarked(stem_as(name, each)) for name in languages for each in spellings}
    # Where the language is a guess, short stems would join words that have nothing in common.
    shortest = _SHORTEST_STEM + 2 * (among is not None and len(languages) > 5)
    return tuple(sorted(_OTHER_STEM + stem for stem in stems if len(stem) >= shortest))


def query_terms(word: str) -> list[str]:
    """As `terms`, but a run of unspaced script asks for its pairs: one character means little."""
    found = _known[word].split()
    return [t for t in found if len(t) > 1] if len(word) > 1 and _is_unspaced(word) else found


def stem(word: str) -> str:
    """Of one word in lower case."""
    if word.isascii():
        return stem_as("english", _BASE_FORMS.get(word, word))
    language = written_like(word)[0]
    if language == "russian":  # й is a letter of its own, and many endings have it
        word = "й".join(map(_unmarked, word.split("й")))
    elif language != "arabic":  # whose stemmer reads the marks, and drops them
        word = _unmarked(word)
    return _unmarked(stem_as(language, word))


def _unmarked(word: str) -> str:
    if word.isascii():
        return word.lower()
    parts = unicodedata.normalize("NFD", word.casefold())
    kept = "".join(char for char in parts if unicodedata.combining(char) not in _OPTIONAL_MARKS)
    return unicodedata.normalize("NFC", kept).translate(_FOLDED)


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


_known = Memo(lambda word: " ".join(_terms_of(word)))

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


def content_terms(text: str) -> set[str]:
    return set(terms(text)) - STOP_TERMS
