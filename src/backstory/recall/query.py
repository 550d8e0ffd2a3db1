"""A query, parsed once. It has no syntax: every character is either part of a word or ignored."""

import re
from datetime import datetime
from itertools import pairwise
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from backstory.text.terms import (
    SPACED_WORD,
    STOP_TERMS,
    UNSPACED,
    other_stems,
    query_terms,
    terms,
    words,
)

if TYPE_CHECKING:
    from backstory.text.dates import Period

MAX_TERMS = 48
_ASKING_CHARS = 500

# Words of a question that ask for something, and are not expected in the answer.
_ASKING_TERMS = frozenset(
    terms("""
    many much kind type rather instead come ever still although though remind remember recall tell
    said say mention mentioned previous conversation chat discuss discussed talk talked please
    happen happened reason thing anything something like likely wonder wondering
    suggest suggestion recommend recommendation advice tip idea think good useful interesting
    total number amount order earliest latest most recently lately currently soon ago long often
    day week month year time since between passed
    """)
)
# Grammar that is no stop word, as it can matter: "logged out". In terse transcripts it is rare, and
# would weigh as much as a subject.
_GRAMMAR_TERMS = frozenset(
    terms("""
    across against along among around down off onto out over per through toward under up upon via
    within without another anyone each either else every everyone itself one other several somebody
    someone themselves already always even never sometimes unless way whether
    """)
)
# With a period and nothing else, these ask for that period's sessions.
_ACTIVITY_TERMS = frozenset(
    terms("""
    work do done go going get got up project repo repository session change changed make made
    progress spend time accomplish busy show list summarize summarise summary recap everything
    """)
)
_OVERVIEW = re.compile(
    r"\b(?:overview|overall|in general|big picture|so far|recap|(?:history|state|summary) of"
    r"|^summari[sz]e|tell me about|what (?:has|have|was|did) (?:we |i |been )?(?:been )?"
    r"(?:work\w*|done|do|doing|happen\w*) (?:on|with|about|around|in|to)|what work"
    r"|what is (?:this|the) (?:project|repo\w*) about)\b",
    re.IGNORECASE,
)
_OVERVIEW_TERMS = frozenset(
    terms("overview overall general big picture far history state give around")
)
_EARLIER = re.compile(
    r"\b(?:at first|first (?:tr|us|cho|pick|plan|want|attempt|approach|version|idea|design)\w*"
    r"|(?:we|i|you|it) (?:first|used to)|use to|(?:original|initial|previous|former)(?:ly)?"
    r"|earlier|earliest|back then|at the time|in the past)\b"
    r"|\b(?:did|was|were|had)\b.*\b(?:before|first|old|until)\b",
    re.IGNORECASE,
)
_PAST = re.compile(r"\b(?:(?:did|was|were|had)(?:n.t)?|why|happened|ago)\b", re.IGNORECASE)
_PRESENT = re.compile(
    r"\b(?:(?:is|are|do|does|should)(?:n.t)?|am|can|happens|what.s|where.s|now|current(?:ly)?"
    r"|latest|still)\b",
    re.IGNORECASE,
)
_OF_ONESELF = re.compile(r"\bI (?:\w+ )?(?:live|work)(?: (?:in|at|for|now))*\W*$", re.IGNORECASE)
_CHANGED_BY = {"live": terms("moved relocated"), "work": terms("job")}
_MINOR = 0.3  # the weight of a word that asks or dates
_PART = 0.5  # of a part of an identifier
_HINT_OF_TIME = re.compile(
    r"\d|days?\b|week|month|year|night|\bthis (?:morn|after|even)"
    r"|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)",
    re.IGNORECASE,
)


class Query(Struct, frozen=True, kw_only=True):
    text: str
    weights: dict[str, float]  # its terms
    stems: dict[str, tuple[str, ...]]  # what else stands for a term, mostly in other languages
    pairs: list[tuple[str, str]]  # those that follow one another
    literal: str  # the query itself, if it is long enough to be a quotation: an error, a command
    period: "Period | None"
    # Whether it asks how things are, or how they were before a change. Most queries do not say.
    tense: Literal["present", "earlier"] | None
    is_question: bool  # a sentence, rather than keywords
    is_broad: bool  # it asks for an overview, rather than for one thing
    has_subject: bool
    only_period: bool  # it asks what was done then, and names no subject


def matching_spans(query: str, text: str) -> list[tuple[int, int]]:
    """Where the text has the query's words, in any form."""
    asked = set(terms(query))
    asked = asked - STOP_TERMS or asked
    # A character at a time where there are no spaces; that pattern is slow to compile.
    word = r"\w+" if query.isascii() else f"(?:[{UNSPACED}]|{SPACED_WORD})"
    found = re.finditer(word + r"(?:['’]\w+|\+\+)?", text)
    return [match.span() for match in found if not asked.isdisjoint(terms(match[0]))]


def parse_query(text: str, now: datetime) -> Query:
    period = None
    if _HINT_OF_TIME.search(text):  # compiling the patterns would take a tenth of a cold start
        from backstory.text.dates import find_period

        period = find_period(text, now)
    dating = set(terms(period.words)) if period else set()
    every: dict[str, float] = {}
    sequence = []
    stems: dict[str, tuple[str, ...]] = {}
    for word in words(text):
        found = query_terms(word)
        if len(found) == 1 and len(stems) < 2 * MAX_TERMS:
            stems[found[0]] = other_stems(word)
        sequence += found if len(found) < 3 else found[1:]
        for place, term in enumerate(found):
            minor = term in dating or term in _ASKING_TERMS or term in _GRAMMAR_TERMS
            weight = _MINOR if minor else _PART if place and found[0].isascii() else 1.0
            every[term] = max(weight, every.get(term, 0))
    salient = {term: weight for term, weight in every.items() if term not in STOP_TERMS} or every
    weights = dict(list(salient.items())[:MAX_TERMS])
    subject = every.keys() - STOP_TERMS - _ASKING_TERMS - _ACTIVITY_TERMS - dating
    if is_broad := bool(_OVERVIEW.search(text)):
        subject -= _OVERVIEW_TERMS
        if subject:
            weights = {term: weight for term, weight in weights.items() if term in subject | dating}
    if _OF_ONESELF.search(text):
        stems |= {term: (*stems.get(term, ()), *more) for term, more in _CHANGED_BY.items()}
    return Query(
        text=text,
        weights=weights,
        stems={term: stems.get(term, ()) for term in weights},
        pairs=list(dict.fromkeys(pairwise(term for term in sequence if term in weights))),
        literal=text.strip(" \"'`").casefold() if len(words(text)) > 1 else "",
        period=period,
        tense=None if period else _tense(text[:_ASKING_CHARS]),
        is_broad=is_broad,
        has_subject=bool(subject),
        is_question=len(salient) > 1 and len(every) - len(salient) > 1,
        only_period=period is not None and not subject,
    )


def _tense(text: str) -> Literal["present", "earlier"] | None:
    if _EARLIER.search(text):
        return "earlier"
    return "present" if _PRESENT.search(text) and not _PAST.search(text) else None
