"""What a question asks of memory, and whether the hits are good enough to quote as its answer."""

import math
import re
from collections.abc import Sequence

from msgspec import Struct

from backstory.core.passages import Postings
from backstory.core.results import MemoryHit
from backstory.recall.gather import Matches
from backstory.recall.query import Query
from backstory.text.terms import terms

# A word with a capital that does not open its sentence, or one shaped like an identifier.
_NAME = re.compile(r"(?<=[^.!?\s] )[A-Z]\w{2,}|\b\w*(?:[a-z][A-Z]|[^\W_]_[^\W_]|[A-Z]\d)\w*")
_BEST = 3  # hits that are searched for the question's names
_SMALL = 300  # passages; with fewer, rarity means little
_WELL_READ = 5000  # with so many, memory has seen most ordinary words
_USUAL_WORDS = 5

# In log-odds, beside the best hit's score.
_ENOUGH = -2.25
_PER_WORD = 0.7  # a long question describes its subject, and no passage has all of its words
_IN_PERIOD = 2.0
_NAME_NOT_FIRST = -1.5
_NAME_MISSING = -2.0
_UNKNOWN = -4.5


class Question(Struct, frozen=True):
    query: Query
    shares: dict[str, float]  # how much of the question each term is
    subject: set[str]  # the terms that neither ask nor date
    names: set[str]
    unknown: set[str]  # those of the subject that memory has never seen
    passages: int  # in scope


def study(query: Query, postings: Postings) -> Question:
    subject = {term for term, weight in query.weights.items() if weight >= 1}
    # In Title Case or in capitals, a capital marks nothing.
    marked = re.search(r"\b[a-z]", query.text) or " " not in query.text.strip()
    names = {term for name in _NAME.findall(query.text) for term in terms(name)[:1] if marked}
    return Question(
        query,
        Matches(query.weights, postings).shares,
        subject,
        names & subject,
        {term for term in subject if not postings.passages[term]},
        postings.total,
    )


def holds_answer(question: Question, hits: Sequence[MemoryHit]) -> bool:
    """A question about what never happened still matches in all but the words that name it."""
    held = [set(terms(f"{h.title} {h.speaker} {h.project} {h.text}")) for h in hits[:_BEST]]
    missing, words = question.names.difference(*held), len(question.subject) or 1
    covered = max(len(question.subject & hit) for hit in held) / words
    if question.passages < _SMALL and not missing and covered >= 0.5:
        return True
    period, at = question.query.period, hits[0].occurred_at.timestamp()
    evidence = (
        log_odds(hits[0].score)
        + _PER_WORD * max(min(words - _USUAL_WORDS, 4), -2)
        + _IN_PERIOD * bool(period and period.start <= at < period.end)
        + _NAME_NOT_FIRST * bool(question.names - held[0])
        + _NAME_MISSING * bool(missing)
        + _UNKNOWN * len(question.unknown) / words * min(question.passages / _WELL_READ, 1)
    )
    return evidence >= _ENOUGH


def log_odds(score: float) -> float:
    score = min(max(score, 0.005), 0.995)
    return math.log(score / (1 - score))
