"""Find the observations and the passages that plainly bear on a prompt.

A word counts by how rare it is in the bank. What a text shares with the prompt must reach a bar
that rises, but slowly, with all that the prompt says: so three keywords must all be there, and
of a long report only its subject.
"""

from __future__ import annotations

import math
import re
import time

from backstory.brief.index import SOURCE_SHIFT, Index
from backstory.brief.reminders import BUDGET_PROMPT, SPECIFIC, Observations, Reminder
from backstory.core.strings import one_line, unframed
from backstory.text.terms import STOP_TERMS, query_terms, terms, words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from backstory.brief.index import Row
    from backstory.brief.reminders import Line, Match

_OBSERVATIONS = 3
_PROMPT_CHARS = 4000
_TERMS = 120
_SHORT_PROMPT = 300
_REAL_WORDS = 3  # "yes" and "run the tests" name no subject
_SMALL_BANK = 200  # passages added to every bank's size, since a few say little about rarity
_COMMON = 0.05  # a term in this share of the passages counts for nothing
_COUNTED = 2000
_HOLDERS = 300
_PART = 0.5  # the weight of an identifier's part, and of a pair of characters in unspaced script
_NEW_TERMS = 5  # a passage that only repeats the prompt adds nothing
_CANDIDATES = 30
_PASSAGE_CHARS = 500
_ANSWER_PASSAGES = 12
_GROWTH = 0.4  # the bars rise with this power of the number of a prompt's terms
_OBSERVATION_BAR = 0.85
_PASSAGE_BAR = 1.1
_AMENDMENT = 0.65  # how well another session must match, beside the best, to be given with it

# What a client wrote, and the name of a slash command.
_NOT_TYPED = re.compile(
    r"<(backstory|hook_context|system[-_]reminder|\w+[-_]notification|teammate-message"
    r"|ide_\w+|local-command-\w+|command-\w+e|bash-\w+)\b.*?(?:</\1>|\Z)|\A\s*/[\w:-]+(?!\S)",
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
                if term not in STOP_TERMS and not (term.isdecimal() and len(term) < 3):
                    self._shares.setdefault(term, _PART if is_part else 1)
        self._shares = dict(list(self._shares.items())[:_TERMS])
        self._weights: dict[str, float] = {}
        self._size = 0
        self.is_real = sum(self._shares.values()) >= _REAL_WORDS

    def offer_observations(self, reminder: Reminder, known: list[Observations]) -> None:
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
            for number, found in shared.items():
                if len(found) > 1 and (score := self._score(found)) >= _OBSERVATION_BAR:
                    line = observations.line(int(number))
                    matches.append((score * SPECIFIC / _OBSERVATION_BAR, line, "shares rare words"))
        # Cut before those already given are dropped, or each repeat would dig up weaker ones.
        best = {m[1]["text"]: m for m in sorted(matches, key=lambda m: (m[0], m[1]["text"]))}
        ranked = sorted(best.values(), key=lambda match: -match[0])
        reminder.offer_best(ranked[:_OBSERVATIONS], _OBSERVATIONS, BUDGET_PROMPT)

    def offer_passages(
        self, reminder: Reminder, known: list[Observations], projects: Collection[str], session: str
    ) -> None:
        """From the session that matches best and the latest that comes close, the later first."""
        outdated = set().union(*(observations.outdated() for observations in known))
        sources: dict[int, list[tuple[float, Row]]] = {}
        for score, id in self._passages():
            passage = self._index.passage(id)
            is_other = passage["project"] in projects and passage["session_id"] != session
            if is_other and passage["type"] in ("turn", "note") and _holds(passage, outdated):
                sources.setdefault(id >> SOURCE_SHIFT, []).append((score, passage))
                if sum(map(len, sources.values())) == _CANDIDATES:
                    break
        chosen = [
            (found[0][0], deciding)
            for found in sources.values()
            if (deciding := self._deciding(found, outdated))
        ]
        if not chosen or chosen[0][0] < _PASSAGE_BAR:
            return
        score, best = chosen[0]
        close = [passage for other, passage in chosen[1:] if other >= score * _AMENDMENT]
        for each in _latest_first([best, *_latest_first(close)[:1]]):
            reminder.offer(self._line(each), "an earlier session bears on it", BUDGET_PROMPT)

    def _passages(self) -> list[tuple[float, int]]:
        """Those that may be worth giving, best first."""
        shared: dict[int, list[str]] = {}
        for term in self._shares:
            if self._weight(term):
                for id in self._index.holders(term, _HOLDERS):
                    shared.setdefault(id, []).append(term)
        scored = [(self._score(found), id) for id, found in shared.items() if len(found) > 2]
        least = _PASSAGE_BAR * _AMENDMENT
        return sorted((pair for pair in scored if pair[0] >= least), reverse=True)[:300]

    def _deciding(self, found: list[tuple[float, Row]], outdated: set[str]) -> Row | None:
        """A talk ends in its decision, so of the passages that match well, the last one."""
        good = [passage for score, passage in found if score >= found[0][0] * _AMENDMENT]
        passage = max(good, key=lambda passage: (passage["turn"] or 0, -good.index(passage)))
        if passage["role"] == "user" and not self._adds(passage):
            passage = self._answer(passage) or passage
        return passage if self._adds(passage) and _holds(passage, outdated) else None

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
        new = set(terms(passage["text"])) - STOP_TERMS - set(terms(self._text))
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
        for sentence in re.split(r"(?<=[.!?。])\s+|\n+", text)[:-1]:
            if len(text) <= _PASSAGE_CHARS or len(self._shares.keys() & terms(sentence)) > 1:
                break
            text = text.partition(sentence)[2].lstrip() if sentence else text
        return text

    def _score(self, shared: list[str]) -> float:
        said = sum(self._shares.values())
        return float(sum(map(self._weight, shared)) / max(said, _REAL_WORDS) ** _GROWTH)

    def _weight(self, term: str) -> float:
        """From 1, for a term that the bank has once, to 0 for a common one."""
        if term not in self._weights:
            self._size = self._size or self._index.size() + _SMALL_BANK
            common = min(self._size * _COMMON + 20, _COUNTED)
            count = max(self._index.count(term, math.ceil(common)), 1)
            rarity = max(1 - math.log(count) / math.log(common), 0)
            self._weights[term] = self._shares[term] * rarity**0.5
        return self._weights[term]


def _latest_first(passages: list[Row]) -> list[Row]:
    return sorted(passages, key=lambda passage: -passage["at"])


def _address(passage: Row) -> str:
    return f"{passage['source']}:t{passage['turn']}" if passage["turn"] else str(passage["source"])


def _holds(passage: Row, outdated: set[str]) -> bool:
    return outdated.isdisjoint((passage["source"], _address(passage)))
