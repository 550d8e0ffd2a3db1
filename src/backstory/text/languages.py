"""Tell which languages a text may be in, and stem a word by Snowball's rules for one of them."""

from __future__ import annotations

import threading
import unicodedata
from collections import Counter
from collections.abc import Collection
from functools import cache

import snowballstemmer

TYPE_CHECKING = False  # the prompt hook cannot afford to import typing
if TYPE_CHECKING:
    from typing import Any

# By the first word of a letter's Unicode name. The first language is taken for granted.
_BY_SCRIPT = {
    "ARABIC": ("arabic", "persian"),
    "ARMENIAN": ("armenian",),
    "CYRILLIC": ("russian", "serbian"),
    "DEVANAGARI": ("hindi", "nepali"),
    "GREEK": ("greek",),
    "HEBREW": ("english", "yiddish"),  # Hebrew has no stemmer, and the English one leaves it be
    "TAMIL": ("tamil",),
}

# Each language's commonest words, but for those that are usual in English or in code.
_COMMON_WORDS = {
    "english": "the and of to is that with for it this you are was be not from have what in on i",
    "basque": "eta da ez du dira bat ere baina dute izan behar hau zen dago",
    "catalan": "el la els les de que amb per una és són dels això però també",
    "czech": "je se na že jsou pro ale jako nebo při není byl také když",
    "danish": "og det er en til på af ikke der som med skal har jeg",
    "dutch": "de het een van en niet dat zijn voor op wordt worden ook naar",
    "esperanto": "la kaj estas de en ne por kun ke tiu ĉi sed",
    "estonian": "ja ei et oli ka kui aga või mis ning seda peab",
    "finnish": "ja ei että oli ovat mutta kun myös tai joka tämä kanssa",
    "french": "le la les de des du et est une un dans pour que qui pas sont sur avec nous",
    "german": "der die das und ist nicht ein eine mit für auf den dem wird werden wir sind von im",
    "hungarian": "az és hogy nem egy van meg csak kell vagy már ezt",
    "indonesian": "yang dan di untuk dengan tidak ini itu dari akan kami pada",
    "irish": "agus na ar tá bhí ag sé ní leis atá níl",
    "italian": "il la di che è per una sono della con gli nel del le si",
    "lithuanian": "ir yra kad su į iš bet tai buvo kaip arba reikia",
    "norwegian": "og det er en til på av ikke som med skal har jeg å",
    "persian": "است را که از در به این برای",
    "polish": "się nie na jest że są dla oraz przez jak czy ale",
    "portuguese": "de que não uma um para com da em são é dos das na",
    "romanian": "și şi în de la cu este nu pe pentru sunt că din",
    "serbian": "je se na da su za od nije koji ili је се да су није који",
    "nepali": "छ छन् र मा हो पनि थियो गर्न",
    "sesotho": "ho le ka ya ba ke tsa hore ha empa",
    "spanish": "el la los las de que en es una un por para con del se está",
    "swedish": "och det är en att på av inte som med ska har jag för",
    "turkish": "ve bir bu için ile değil olarak çok daha gibi veya ama",
    "yiddish": "און איז דער די ניט נישט פון מיט",
}
_AVAILABLE = frozenset(snowballstemmer.algorithms())  # Snowball gains a few with each release
_LATIN = ("english", *sorted(_COMMON_WORDS.keys() - {"english", "nepali", "persian", "yiddish"}))
_BRIEF = 8  # words; so short a text may lack all the common ones
_stemming = threading.Lock()  # a Stemmer is not safe to share


def written_like(word: str) -> tuple[str, ...]:
    """The languages that use the word's script, the likeliest first."""
    script = "LATIN" if word.isascii() else unicodedata.name(word[0], "").partition(" ")[0]
    return _LATIN if script == "LATIN" else _BY_SCRIPT.get(script, ("english",))


def languages_of(words: Collection[str]) -> frozenset[str]:
    """Those that the text may be in, if it is not English."""
    speakers = _speakers()
    common = speakers.keys() & words
    if 2 * len(common & _only_english()) > len(common):  # as in most texts
        return frozenset()
    votes = Counter(language for word in common for language in speakers[word])
    if not votes:
        is_prose = all(word[1:] == word[1:].lower() and word[0].isalpha() for word in words)
        is_foreign = not all(map(str.isascii, words)) or 1 < len(words) <= _BRIEF
        return _AVAILABLE if is_prose and is_foreign else frozenset()
    english = votes.pop("english", 0)
    most = max(votes.values(), default=0)
    return frozenset(name for name, count in votes.items() if most >= english and 2 * count > most)


def stem_as(language: str, word: str) -> str:
    if language not in _AVAILABLE:
        return word
    with _stemming:
        return str(_stemmer(language).stemWord(word))


@cache
def _stemmer(language: str) -> Any:
    stemmer = snowballstemmer.stemmer(language)
    stemmer.maxCacheSize = 0  # callers have their own, and PyStemmer's is slower than stemming
    return stemmer


@cache
def _only_english() -> set[str]:
    return {word for word, languages in _speakers().items() if languages == ["english"]}


@cache
def _speakers() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for language, words in _COMMON_WORDS.items():
        for word in {*words.split(), *words.title().split()}:
            found.setdefault(word, []).append(language)
    return found
