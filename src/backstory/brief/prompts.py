"""Find the observations and the passages that plainly bear on a prompt.

A word counts by how rare it is in the bank. A text matches by how much it shares with the whole
prompt, or with one of its sentences, beside all that this says: so three keywords must all be
there, and of a long report only its subject.
"""

from __future__ import annotations

import math
import re
import time
from collections import Counter
from itertools import chain

from backstory.brief.index import SOURCE_SHIFT, Index
from backstory.brief.reminders import BUDGET_PROMPT, SPECIFIC, Observations, Reminder
from backstory.core.strings import one_line, unframed
from backstory.text.terms import STOP_TERMS, content_terms, query_terms, terms, words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from backstory.brief.index import Row
    from backstory.brief.reminders import Line, Match

_OBSERVATIONS = 3
_PROMPT_CHARS = 4000
_TERMS = 100
_SHORT_PROMPT = 300
_REAL_WORDS = 3  # "yes" and "run the tests" name no subject
_SMALL_BANK = 200  # passages added to every bank's size, since a few say little about rarity
_COMMON = 0.05  # a term in this share of the passages counts for nothing
_COUNTED = 1000
_RAREST = 60  # the terms by which passages are found
_HOLDERS = 250
_PART = 0.5  # the weight of an identifier's part, and of a pair of characters in unspaced script
_NEW_TERMS = 5  # a passage that only repeats the prompt adds nothing
_CANDIDATES, _LEADING = 100, 20
_PASSAGE_CHARS = 500
_ANSWER_PASSAGES = 12
_TALK = 3  # the last turn at which an answer to the first has had no work before it
_PASTED = 4  # a turn of the user's with this many passages is a document
_UNSAID = ("plan", "context", "rewound")

# The powers by which a match counts for less or more. They were chosen on the coding set's
# questions, bare and inside a long report, in banks of 2 to 289 sessions.
_ASKED = 0.55  # all that the sentence, or the prompt, says
_BESIDE = 0.2  # the rest of the prompt, beside the sentence
_LENGTH, _USUAL_CHARS = 0.35, 300  # a long text shares more words by chance
_SUPPORT = 0.2  # the number of a session's passages among the leading ones

_PASSAGE_BAR, _OBSERVATION_BAR = 0.8, 0.67
# A decision is in its project's everyday words, so it must have most of a typed sentence's.
_TYPED, _DECISION_TERMS, _DECISION_SHARE = 500, 4, 0.55
_CLOSE = 0.8  # how much a passage must share, beside the best, to be as good
_ROUTINE = 5  # what so many sessions match as well is a chore, and not a subject
_AMENDING = 0.4  # and to be looked at as an amendment
_TAKEN_UP = 0.15  # the share of an amendment's words that it has from the decision

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=。)|\n+")
# What a client wrote, the name of a slash command, and the start of a link, which many share.
_NOT_TYPED = re.compile(
    r"<(backstory|hook_context|system[-_]reminder|\w+[-_]notification|teammate-message"
    r"|ide_\w+|local-command-\w+|command-\w+e|bash-\w+)\b.*?(?:</\1>|\Z)|\A\s*/[\w:-]+(?!\S)"
    r"|https?://(?:[^\s/]+/){1,3}",
    re.DOTALL,
)


class Prompt:
    def __init__(self, text: str, index: Index) -> None:
        self._text = _NOT_TYPED.sub(" ", text[:100_000]).strip()[:_PROMPT_CHARS]
        self._index = index
        self._shares: dict[str, float] = {}
        for word in dict.fromkeys(words(self._text)):
            for place, term in enumerate(found := query_terms(word)):
                is_part = place > 0 or (len(found) > 1 and not word.isascii())
                if not _is_empty(term):
                    self._shares.setdefault(term, _PART if is_part else 1)
        # Each takes a query. Short words are the common ones, but short numbers and codes are not.
        salient = sorted(self._shares, key=lambda term: (term.isalpha(), -len(term.encode())))
        self._shares = {term: self._shares[term] for term in salient[:_TERMS]}
        self._rarities: dict[str, float] = {}
        self._size = 0
        self._sentences: list[tuple[set[str], float]] = []
        self.is_real = sum(self._shares.values()) >= _REAL_WORDS

    def offer_observations(
        self, reminder: Reminder, known: list[Observations], session: str
    ) -> None:
        matches: list[Match] = []
        # A long prompt mentions many things in passing.
        least = SPECIFIC * (0.6 if len(self._text) < _SHORT_PROMPT else 1.5)
        for observations in known:
            for worth, line, trigger in observations.triggered(self._text):
                if worth >= least:
                    matches.append((worth, line, f'matched "{trigger}"'))
            shared: dict[str, list[str]] = {}
            holders = observations.terms()
            for term in self._shares.keys() & holders.keys():
                for number in holders[term].split():
                    shared.setdefault(number, []).append(term)
            several = [(number, found) for number, found in shared.items() if len(found) > 1]
            several.sort(key=lambda pair: -self._sum(pair[1]) - _PART * len(pair[1]))
            for number, found in several[:_LEADING]:
                line = observations.line(int(number))
                if "session" not in line:
                    fit = self._fit(found, line["text"]) / _OBSERVATION_BAR
                else:
                    fit = self._share(found) / _DECISION_SHARE * (line["session"] != session)
                if fit >= 1:
                    matches.append((fit * SPECIFIC, line, "shares its words"))
        # Cut before those already given are dropped, or each repeat would dig up weaker ones.
        best = {m[1]["text"]: m for m in sorted(matches, key=lambda m: (m[0], m[1]["text"]))}
        ranked = sorted(best.values(), key=lambda match: -match[0])
        reminder.offer_best(ranked[:_OBSERVATIONS], _OBSERVATIONS, BUDGET_PROMPT)

    def offer_passages(
        self, reminder: Reminder, known: list[Observations], projects: Collection[str], session: str
    ) -> None:
        """From the session that matches best and another on its subject, the later first."""
        outdated = set().union(*(observations.outdated() for observations in known))

        def by_session(found: list[tuple[float, int]]) -> list[list[tuple[float, Row]]]:
            sources: dict[int, list[tuple[float, Row]]] = {}
            for weight, id in found:
                row = self._index.passage(id)
                is_other = row["project"] in projects and row["session_id"] != session
                is_other &= _memory_of(row) != reminder.loaded.client
                if is_other and _was_said(row) and _holds(row, outdated):
                    sources.setdefault(id >> SOURCE_SHIFT, []).append((weight, row))
            return list(sources.values())

        def deciding(found: list[tuple[float, Row]]) -> Row | None:
            passage = self._deciding(found)
            return passage if passage and _holds(passage, outdated) else None

        rare = sorted(filter(self._weight, self._shares), key=self._weight)[-_RAREST:]
        holders = {term: set(self._index.holders(term, _HOLDERS)) for term in rare}
        candidates = self._passages(holders, _REAL_WORDS)
        support = Counter(id >> SOURCE_SHIFT for _, id in candidates[:_LEADING])

        def fit(row: Row) -> float:
            shared = [term for term, ids in holders.items() if row["id"] in ids]
            others = max(support[row["id"] >> SOURCE_SHIFT], 1)
            return self._fit(shared, row["text"]) * math.pow(others, _SUPPORT)

        sessions = [
            (max(fit(row) for _, row in found[:3]), found) for found in by_session(candidates)[:8]
        ]
        weights = [found[0][0] for _, found in sessions]
        if sum(weight >= weights[0] * _CLOSE for weight in weights) >= _ROUTINE:
            return
        for score, found in sorted(sessions, key=lambda pair: -pair[0]):
            if score >= _PASSAGE_BAR and (best := deciding(found)):
                break
        else:
            return
        weight, top = found[0]
        subject = {term: ids for term, ids in holders.items() if top["id"] in ids}
        near = [pair for pair in self._passages(subject, 2) if pair[0] >= weight * _AMENDING]
        alike = [
            other
            for found in by_session(near[:_LEADING])
            if (other := deciding(found)) and other["source"] != best["source"]
            if found[0][0] >= weight * _CLOSE or self._amends(*_latest_first([other, best]))
            if other["text"][:100] != best["text"][:100]
        ]
        for each in _latest_first([best, *_latest_first(alike)[:1]]):
            reminder.offer(self._line(each), "an earlier session bears on it", BUDGET_PROMPT)

    def _passages(self, holders: dict[str, set[int]], fewest: int) -> list[tuple[float, int]]:
        """Those with this many of the terms, and the weight of what each has, heaviest first."""
        counts = Counter(chain.from_iterable(holders.values()))
        weights = {id: 0.0 for id, count in counts.items() if count >= fewest}
        enough = set(weights)
        for term, ids in holders.items():
            weight = self._weight(term)
            for id in enough & ids:
                weights[id] += weight
        return sorted(zip(weights.values(), weights, strict=True), reverse=True)[:_CANDIDATES]

    def _deciding(self, found: list[tuple[float, Row]]) -> Row | None:
        """A talk ends in its decision, so of the passages that match well, the last one."""
        good = [passage for score, passage in found if score >= found[0][0] * _CLOSE]
        passage = max(good, key=lambda passage: (passage["turn"] or 0, -good.index(passage)))
        is_question = passage["text"].rstrip().endswith(("?", "？"))
        answer = self._answer(passage) if passage["role"] == "user" else None
        # An opening request that set off some work is a task, and what came of it is the answer.
        is_task = passage["turn"] == 1 and answer and answer["turn"] > _TALK
        if passage["role"] == "user" and (is_question or is_task or not self._adds(passage)):
            return answer if answer and self._adds(answer) and _was_said(answer) else None
        return passage if self._adds(passage) else None

    def _amends(self, later: Row, earlier: Row) -> bool:
        """An amendment may have few of the prompt's words, but it takes up the decision's."""
        own, decided = (content_terms(each["text"]) for each in (later, earlier))
        taken_up = own & decided
        return len(taken_up) > 1 and sum(map(self._rarity, taken_up)) >= len(own) * _TAKEN_UP

    def _answer(self, question: Row) -> Row | None:
        """The start of the last thing that the agent said before the person spoke again."""
        answer = None
        for passage in self._index.following(question["id"], _ANSWER_PASSAGES):
            if passage["role"] == "user" and passage["turn"] != question["turn"]:
                break
            if passage["role"] == "assistant" and (not answer or passage["turn"] > answer["turn"]):
                answer = passage
        return answer and self._index.passage(answer["id"])

    def _adds(self, passage: Row) -> bool:
        new = content_terms(passage["text"]) - set(terms(self._text))
        return passage["type"] == "note" or len(new) >= _NEW_TERMS

    def _line(self, passage: Row) -> Line:
        day = time.strftime("%Y-%m-%d", time.localtime(max(passage["at"], 0)))
        who = passage["speaker"] or {"user": "the user", "assistant": "the agent"}.get(
            passage["role"], "a note"
        )
        text, id = one_line(self._excerpt(passage["text"]), _PASSAGE_CHARS), _address(passage)
        return {"text": unframed(f'- {day}, {who}: "{text}" [{id}]'), "ids": [id], "files": []}

    def _excerpt(self, text: str) -> str:
        """Without as many of its first sentences as must go, if they share nothing rare."""
        for sentence in _SENTENCE_END.split(text)[:-1]:
            if len(text) <= _PASSAGE_CHARS or len(self._shares.keys() & terms(sentence)) > 1:
                break
            text = text.partition(sentence)[2].lstrip() if sentence else text
        return text

    def _fit(self, shared: list[str], text: str) -> float:
        """How well a text that has these of the prompt's terms matches it."""
        if not self._sentences:
            parts = (self._shares.keys() & terms(each) for each in _SENTENCE_END.split(self._text))
            spans = [set(self._shares), *(part for part in parts if len(part) >= _REAL_WORDS)]
            self._sentences = [(span, max(self._sum(span), 2)) for span in spans]
        whole = self._sentences[0][1]
        best = max(
            self._sum(found) / math.pow(said, _ASKED) * math.pow(said / whole, _BESIDE)
            for span, said in self._sentences
            if len(found := span.intersection(shared)) >= min(_REAL_WORDS, len(shared))
        )
        return best * math.pow(_USUAL_CHARS / max(len(text), _USUAL_CHARS / 3), _LENGTH)

    def _share(self, shared: list[str]) -> float:
        """The most that these terms are of any one sentence."""
        typed = _SENTENCE_END.split(self._text) if len(self._text) <= _TYPED else []
        said = [self._shares.keys() & terms(sentence) for sentence in typed]
        held = ((len(each.intersection(shared)), len(each)) for each in said)
        return max((part / whole for part, whole in held if part >= _DECISION_TERMS), default=0)

    def _sum(self, found: Collection[str]) -> float:
        return sum(map(self._weight, found))

    def _weight(self, term: str) -> float:
        return self._shares[term] * self._rarity(term)

    def _rarity(self, term: str) -> float:
        """From 1, for a term that the bank has once, to 0 for a common one."""
        if term not in self._rarities:
            self._size = self._size or self._index.size() + _SMALL_BANK
            common = min(self._size * _COMMON + 20, _COUNTED)
            count = max(self._index.count(term, math.ceil(common)), 1)
            self._rarities[term] = math.sqrt(max(1 - math.log(count) / math.log(common), 0))
        return self._rarities[term]


def _is_empty(term: str) -> bool:
    """A small number says as little as a stop word, and Japanese writes its grammar in hiragana."""
    is_grammar = min(term) >= "\u3040" and max(term) <= "\u309f"
    return term in STOP_TERMS or (term.isdecimal() and len(term) < 3) or is_grammar


def _was_said(passage: Row) -> bool:
    """A piece of a plan or a document tells what was to be done, not what was found or decided."""
    if passage["role"] == "user" and passage["pieces"] >= _PASTED:
        return False
    return passage["type"] in ("turn", "note") and passage["via"] not in _UNSAID


def _memory_of(passage: Row) -> str | None:
    return (
        passage["client"] if (passage["type"], passage["role"]) == ("note", "assistant") else None
    )


def _latest_first(passages: list[Row]) -> list[Row]:
    return sorted(passages, key=lambda passage: -passage["at"])


def _address(passage: Row) -> str:
    return f"{passage['source']}:t{passage['turn']}" if passage["turn"] else str(passage["source"])


def _holds(passage: Row, outdated: set[str]) -> bool:
    return outdated.isdisjoint((passage["source"], _address(passage)))
