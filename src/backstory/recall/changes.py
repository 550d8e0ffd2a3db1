"""Find hits that speak to the same thing, put the one that holds first, and mark the others.

With no model to judge meaning this goes by form: a statement is made again with something else in
it, or one in the same words tells of a change. So a mark asks, and quotes the later words.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cached_property
from itertools import product

from backstory.core.bullets import OVERTAKEN, unmarked
from backstory.core.ids import Address
from backstory.core.passages import ASIDE, TALK, lane_of
from backstory.core.records import ARTEFACTS, CURATED_TYPES, EVIDENCE
from backstory.core.strings import one_line
from backstory.core.time import from_timestamp
from backstory.local.layout import GLOBAL
from backstory.recall.hits import Choice, wording
from backstory.recall.query import Query
from backstory.text.split import split
from backstory.text.terms import STOP_TERMS, terms

_ON_THE_SUBJECT = 0.5  # the share of the query that both sentences must hold
_NOTED = 0.3  # enough for a note, which is short and meant
_SAME_SUBJECT = 0.7  # the share of an older sentence's match that a newer must have too
_RESTATED = 0.6  # the share of their words that two sentences have in common
_ALIKE = 0.35  # enough of them, where the newer tells of a change
_NEAR = 0.33  # the cosine at which a change is on the subject without its words
_QUOTE_CHARS = 300
_CHANGE = re.compile(
    r"\b(?:now|no longer|any ?more|instead|quit|sold|new job|(?:chang|switch|mov|relocat|remov"
    r"|replac|renam|updat|revert|dropp|delet|migrat|stopp|rais|lower|increas|reduc|bump|upgrad)ed)\b",
    re.IGNORECASE,
)
_UNCHANGED = re.compile(r"\b(?:currently|still|already|(?:right|for|just) now)\b", re.IGNORECASE)
_STARTING_POINT = re.compile(
    rf"\b[Cc]urrently\b|{OVERTAKEN}|^#+ (?:Context|Problem|Root [Cc]ause)|\b(?:issue|problem) is\b",
    re.MULTILINE,
)
_REPORT = re.compile(r"\b(?:now|no longer|(?i:changed|added|removed|replaced|updated|fixed))\b")
_NAME = r"""([`"][^`"\n]{2,80}[`"]|\b\d[\w.]{0,20}\b)"""
_REPLACED = re.compile(
    rf"(?:\b(?:from|[Rr]eplaced|[Rr]enamed) |(?=[^→]{{1,90}}→)){_NAME} (?:→|to|with|by) {_NAME}"
)
_NEGATION = re.compile(r"\b(?:not?|never|without|cannot)\b|n['’]t\b", re.IGNORECASE)
_NOT_STATED = re.compile(
    r"[?？]\W*$|^\W*(?:if|let's|now(?! (?:i|we|it|the) )|\[ \])"
    r"|\b(?:let me|i'll|need to|would|could|might|maybe)\b",
    re.IGNORECASE,
)
_VALUE = re.compile(r"\d|^(?:one|two|three|four|five|six|seven|eight|nine|ten|twice)$")
_WHEN_TERMS = terms("first original initial previous previously former formerly earlier old used")
_OF_ONESELF = re.compile(r"\b(?:I|[Mm]y)\b")
# "I moved to Lisbon" has no word of "I live in Berlin", and a small model does not find them near.
_ENDED_BY = {
    "live": re.compile(r"\b(?:I|we)\b.{0,20}\b(?:moved|relocated) (?:back |here )?to\b"),
    "work": re.compile(r"\b(?:new job|quit my job)\b"),
}


class _Statement:
    def __init__(self, text: str) -> None:
        self.text, self.held = text, set(terms(text))
        self.terms = self.held - STOP_TERMS

    @cached_property
    def tells_of_change(self) -> bool:
        return bool(_CHANGE.search(self.text)) and not _UNCHANGED.search(self.text)

    @cached_property
    def words(self) -> set[str]:
        return {word for each in wording(self.text) for word in each} - STOP_TERMS


class _Difference:
    """To add to a statement, to shorten it or to reword it is not to change it."""

    def __init__(self, new: _Statement, old: _Statement) -> None:
        both = new.words - old.words, old.words - new.words  # added, and dropped
        self.negates = bool(_NEGATION.search(new.text)) != bool(_NEGATION.search(old.text))
        self.exists = self.negates or all(both)
        self.in_value = all(any(map(_VALUE.search, words)) for words in both)
        # "staging's port is 8443" and "production's port is 443"
        self.in_name_too = self.in_value and not any(all(map(_VALUE.search, w)) for w in both)
        self.likeness = len(new.terms & old.terms) / math.sqrt(len(new.terms) * len(old.terms) or 1)
        is_slight = self.exists and max(map(len, both)) <= 1 + len(old.words) // 8
        self.restates = self.likeness >= _RESTATED and (self.negates or self.in_value or is_slight)


class _Claim(_Statement):
    """A sentence of a hit, or a whole note."""

    def __init__(self, choice: Choice, text: str, shares: dict[str, float], meaning: float) -> None:
        super().__init__(text)
        self.choice, self.passage, self.meaning = choice, choice.passages[0], meaning
        self.shares = {term: share for term, share in shares.items() if term in self.held}
        self.at = self.passage.at, self.passage.turn or 0
        # An agent's note has a role, and counts for no more than its other words.
        self.is_curated = self.passage.type in CURATED_TYPES and not self.passage.role

    @cached_property
    def states(self) -> bool:
        return self.is_curated or not _NOT_STATED.search(self.text)

    @cached_property
    def replaced(self) -> list[tuple[str, str]]:
        """Old values, each with the new: "raised from 30 to 90", "renamed `a` to `b`"."""
        pairs = _REPLACED.findall(self.text) if self.tells_of_change else []
        return [(old.strip('`"/'), new.strip('`"/')) for old, new in pairs]

    @cached_property
    def is_of_oneself(self) -> bool:
        by_agent = self.passage.role == "assistant" and not self.passage.speaker
        return not by_agent and bool(_OF_ONESELF.search(self.text))


def conflict(subject: Set[str], one: str, other: str) -> bool:
    """Whether a sentence of each speaks of the subject in like words, but with another value."""

    def on_subject(text: str) -> list[_Statement]:
        stated = (_Statement(each) for each in split(text) if not _NOT_STATED.search(each))
        return [
            each for each in stated if len(subject & each.held) > _ON_THE_SUBJECT * len(subject)
        ]

    return any(_Difference(*pair).restates for pair in product(on_subject(one), on_subject(other)))


def settle(
    query: Query, ranked: Sequence[Choice], shares: dict[str, float], cosines: Mapping[int, float]
) -> list[Choice]:
    """The same choices, each after any that holds over it. That one takes its score."""
    if query.tense == "earlier":
        shares = {term: share for term, share in shares.items() if term not in _WHEN_TERMS}
        total = sum(shares.values())
        shares = {term: share / total for term, share in shares.items()}
    claims = [claim for choice in ranked if (claim := _claim(choice, shares, cosines))]
    claims.sort(key=lambda claim: (claim.is_curated, claim.at), reverse=True)
    before: dict[Choice, list[Choice]] = {choice: [] for choice in ranked}
    for place, old in enumerate(claims):
        later = [new for new in claims if new.at > old.at and _changes(new, old)]
        old.choice.remarks += map(_remark, later[:1])
        if query.tense == "earlier":
            for new in later:
                before[new.choice].insert(0, old.choice)
        elif not query.period:
            if query.text.lower().startswith("why"):  # a reason stays true of its time
                later = [new for new in later if new.is_curated]
            before[old.choice] = [
                new.choice
                for new in claims[:place]
                if new in later or (new.is_curated > old.is_curated and _same_subject(new, old))
            ]

    if query.tense == "present":
        for start, outcome in _outcomes(ranked):
            before[start].append(outcome)

    settled: dict[Choice, None] = {}

    def put(choice: Choice, score: float) -> None:
        for other in before.pop(choice, ()):
            put(other, score)
        if choice not in settled:
            settled[choice], choice.score = None, score

    for choice in ranked:
        put(choice, choice.score)
    return list(settled)


def _outcomes(ranked: Sequence[Choice]) -> Iterator[tuple[Choice, Choice]]:
    """Hits that tell what a session set out to change, each with its best later report."""
    addresses = {choice: (choice.source.id, choice.passages[0].turn or 0) for choice in ranked}
    starts = {addresses[c] for c in ranked if _STARTING_POINT.search(c.passages[0].text)}
    reports = [
        choice
        for choice in ranked
        if (passage := choice.passages[0]).role == "assistant"
        and lane_of(passage.id) == TALK
        and _REPORT.search(passage.text)
        and not _STARTING_POINT.search(passage.text)
    ]
    for choice, (id, turn) in addresses.items():
        later = (each for each in reports if each.source.id == id and addresses[each][1] > turn)
        if (id, turn) in starts and (report := next(later, None)):
            yield choice, report


def _claim(choice: Choice, shares: dict[str, float], cosines: Mapping[int, float]) -> _Claim | None:
    """The one that bears most on the query."""
    passage = choice.passages[0]
    is_aside = lane_of(passage.id) == ASIDE or passage.section in (ARTEFACTS, EVIDENCE)
    if is_aside or passage.type not in (*CURATED_TYPES, "turn", "gist"):
        return None
    text = unmarked("\n".join(line for line in passage.text.split("\n") if OVERTAKEN not in line))
    texts = [text] if passage.type in CURATED_TYPES else split(text)
    claims = [_Claim(choice, each, shares, cosines.get(passage.id, 0)) for each in texts]
    most = max(sum(claim.shares.values()) for claim in claims)
    best = (claim for claim in claims if sum(claim.shares.values()) == most)
    return max(best, key=lambda claim: (claim.states, claim.tells_of_change))


def _same_subject(new: _Claim, old: _Claim, *, by_name: bool = False) -> bool:
    ours, theirs = new.choice.source, old.choice.source
    if ours.project != theirs.project and GLOBAL not in (ours.project, theirs.project):
        return False
    if ours.metadata and theirs.metadata and ours.metadata != theirs.metadata:  # another user's
        return False
    if not new.is_curated and new.passage.speaker != old.passage.speaker:
        return False
    shared = sum(share for term, share in old.shares.items() if term in new.shares)
    if by_name:
        return shared >= _NOTED
    least = _NOTED if new.is_curated else _ON_THE_SUBJECT
    return shared >= max(least, _SAME_SUBJECT * sum(old.shares.values())) or _is_news(new, old)


def _is_news(new: _Claim, old: _Claim) -> bool:
    """Whether the person tells, in other words, of a change to what they said of themselves."""
    if not (old.shares and old.is_of_oneself and new.is_of_oneself and new.tells_of_change):
        return False
    is_ended = any(_ENDED_BY[term].search(new.text) for term in old.shares.keys() & _ENDED_BY)
    return is_ended or (min(new.meaning, old.meaning) >= _NEAR and bool(new.terms & old.terms))


def _changes(new: _Claim, old: _Claim) -> bool:
    is_one_source = new.choice.source.id == old.choice.source.id
    if is_one_source and (new.passage.type, old.passage.type) != ("turn", "turn"):
        return False  # a gist and the turns that it sums up
    if not (new.states and old.states):
        return False
    for gone, present in new.replaced:
        is_kept = _has(old.text, gone) and not _has(old.passage.text, present)
        if is_kept and _same_subject(new, old, by_name=not gone[0].isdigit()):
            return True
    if not (_same_subject(new, old) and (difference := _Difference(new, old)).exists):
        return False
    is_named = len(new.shares.keys() & old.shares.keys()) > 1 and new.shares == old.shares
    if difference.in_name_too and not (is_named or new.tells_of_change):
        return False
    if difference.restates:
        return True
    if is_one_source and new.passage.role != "user" and difference.likeness < _RESTATED:
        return False  # the agent, reporting on its work
    if new.is_curated and (difference.negates or difference.in_value):
        return True
    is_alike = difference.likeness >= _ALIKE
    return new.tells_of_change and (new.is_curated or is_alike or _is_news(new, old))


def _has(text: str, value: str) -> bool:
    return bool(value and re.search(rf"(?<![\w.]){re.escape(value)}(?!\w|\.\d)", text))


def _remark(claim: _Claim) -> str:
    id, day = Address(claim.choice.source.id, claim.passage.turn), from_timestamp(claim.passage.at)
    return f'Changed since? {id} of {day:%Y-%m-%d} says: "{one_line(claim.text, _QUOTE_CHARS)}"'
