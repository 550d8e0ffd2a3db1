"""Weighs sentences as decisions and discoveries, and keeps the best that still stand."""

import re

from msgspec import Struct
from msgspec.structs import replace

from backstory.gist.cues import Cue, cues_of, overlap, topic
from backstory.gist.lines import Line, Quote
from backstory.gist.sentences import Sentence

_KEPT, _SHOWN, _PER_MESSAGE = 28, 8, 6
_WORTH = 3.0  # the least weight that earns a bullet
_FLOOR = 1.8  # enough for the first two bullets
_SAME = 0.7  # the overlap at which two quotations say one thing

_WEIGHTS: dict[Cue, float] = {
    "cause": 3.5,
    "choice": 2.5,
    "change": 2.0,
    "reason": 1.5,
    "state": 1.0,
    "limit": 0.7,
    "verdict": 0.7,
    "chore": -0.5,
    "points": -2.0,
    "hedge": -3.0,
    "option": -1.0,
    "status": -3.0,
    "proposal": -1.0,
}
# What a heading or a list's lead-in passes on to the sentences under it.
_INHERITED: dict[Cue, float] = {
    "cause": 2.3,
    "choice": 1.5,
    "change": 1.0,
    "verdict": 0.5,
    "chore": -0.7,
    "hedge": -2.0,
    "proposal": -2.0,
    "offer": -4.0,
    "option": -4.0,
    "agenda": -4.0,
}
_NEVER: set[Cue] = {"narration", "offer", "refers", "hearsay"}
_SUPPORTING_FILE = re.compile(r"[_./](?:test|spec)s?[_./]|`[Tt]est|\.md\b")
_DROPPED = re.compile(
    r"\b(?:instead of|rather than|revert(?:ed)?|undid|abandoned|scrap|removed?|drop(?:ped)?|"
    r"deleted|replaced|rolled back|no longer|(?:switched|moved|changed) from) "
    r"(.{3,60}?)(?=[,;:(—]|\. |\.?$| (?:with|to|and|in|from|since|because|so|for) )",
    re.IGNORECASE,
)


def _weigh(sentence: Sentence) -> float:
    # Sorted, so that the sum is the same to the last bit in every process.
    weight = sum(_WEIGHTS.get(cue, 0) for cue in sorted(sentence.cues))
    weight += sum(_INHERITED.get(cue, 0) for cue in sorted(sentence.under))
    if "change" not in sentence.cues:
        if sentence.marker and "change" not in sentence.under:
            weight -= 0.7  # most such items are steps of an explanation
    elif "chore" in sentence.cues or _SUPPORTING_FILE.search(sentence.text):
        weight -= 1.5
    if weight > 4:
        weight = 2 + weight / 2  # a pile of cues is no better than the right one
    return weight + min(sentence.words - 11, 9) * 0.11


def _statements(said: list[Sentence]) -> list[Sentence]:
    return [s for s in said if _NEVER.isdisjoint(s.cues) and s.quotable and not s.question]


class Decisions(Struct):
    """The best candidates so far, in the order they were said."""

    kept: list[Quote] = []
    answered: int = 0  # the turn of the latest answer

    def answer(self, said: list[Sentence], turn: int, *, worked: bool) -> None:
        """Take an answer. One that follows edits reports facts; others may only muse."""
        quotes = []
        for place, sentence in enumerate(_statements(said)):
            lead = 0 if sentence.marker else (1.3, 0.5, 0)[min(place, 2)]
            if worked:
                self._reverse(sentence, turn)
            quotes.append(Quote("Agent", sentence.text, turn, _weigh(sentence) + lead + worked))
        self.keep(quotes)
        self.answered = turn

    def aside(self, said: list[Sentence], turn: int) -> None:
        """Take what the agent said between tool calls, which is often a guess."""
        found = [s for s in _statements(said) if s.cues & {"cause", "choice", "reason"}]
        self.keep([Quote("Agent", s.text, turn, _weigh(s) - 0.8) for s in found])

    def plan(self, said: list[Sentence], turn: int, *, approved: bool) -> None:
        """Take a plan's diagnosis and, once the person has approved it, its choices."""
        wanted: set[Cue] = {"cause", "choice", "verdict"} if approved else {"cause"}
        found = [s for s in _statements(said) if wanted & (s.cues | s.under)]
        self.keep([Quote("Plan", s.text, turn, _weigh(s) + 0.5) for s in found], 3)

    def reply(self, said: list[Sentence], turn: int, speaker: str, *, typed: bool) -> None:
        """Take the person's corrections and instructions."""
        if said and "dissent" in said[0].cues:
            self._doubt(said[0].text)
        quotes = []
        for sentence in said:
            cues = sentence.cues
            if not cues & {"directive", "dissent", "choice"} or cues & {"hedge", "refers"}:
                continue
            if not sentence.question:
                self._reverse(sentence, turn)
            if sentence.quotable and not sentence.question:
                weight = 2.4 + _weigh(sentence) + 1.5 * ("dissent" in cues) - 2 * ("errand" in cues)
                quotes.append(Quote(speaker, sentence.text, turn, weight - 2 * (not typed)))
        self.keep(quotes, 2)

    def lines(self, about: str, threads: tuple[Line, ...]) -> tuple[Line, ...]:
        """The best, preferring those on the session's subject and spreading over its answers."""
        subject = topic(about)
        left = [
            replace(quote, weight=quote.weight + 0.4 * min(len(topic(quote.text) & subject), 3))
            for quote in self.kept
            if all(overlap(quote.text, thread.text) < _SAME for thread in threads)
        ]
        chosen: list[Quote] = []
        while left and len(chosen) < _SHOWN:
            best = max(left, key=lambda quote: quote.weight - _repeats(quote, chosen))
            if best.weight - _repeats(best, chosen) < (_WORTH if chosen[1:] else _FLOOR + 0.4):
                break
            left.remove(best)
            chosen.append(best)
        order = {quote.text: place for place, quote in enumerate(self.kept)}
        return tuple(q.line() for q in sorted(chosen, key=lambda q: (q.turn, order[q.text])))

    def keep(self, quotes: list[Quote], most: int = _PER_MESSAGE) -> None:
        worthy = [q for q in quotes if q.weight >= _FLOOR and len(topic(q.text)) > 3]
        for quote in _best(worthy, most):
            same = [old for old in self.kept if overlap(old.text, quote.text) >= _SAME]
            # The later wording is nearer to how things ended, unless it says much less.
            if all(old.weight <= quote.weight + (old.turn < quote.turn) for old in same):
                self.kept = _best([*(old for old in self.kept if old not in same), quote], _KEPT)

    def _reverse(self, sentence: Sentence, turn: int) -> None:
        """Forget earlier choices of what this sentence drops. Their diagnoses stay true."""
        if "reversal" not in sentence.cues:
            return
        for words in _DROPPED.findall(sentence.text):
            if dropped := topic(words):
                self.kept = [q for q in self.kept if q.turn == turn or not _chose(q.text, dropped)]

    def _doubt(self, objection: str) -> None:
        """Mark down the answer that the person objects to, most of all the part they name."""
        last = self.answered
        named = topic(objection[:400])
        self.kept = [
            replace(q, weight=q.weight - 1.5 - len(topic(q.text) & named)) if q.turn == last else q
            for q in self.kept
        ]


def _best(quotes: list[Quote], most: int) -> list[Quote]:
    """The heaviest, in their own order. Of equals, the later stay."""
    if len(quotes) <= most:
        return quotes
    places = sorted(range(len(quotes)), key=lambda place: quotes[place].weight)[-most:]
    return [quotes[place] for place in sorted(places)]


def _chose(text: str, thing: frozenset[str]) -> bool:
    if not thing <= topic(text) or any(thing & topic(words) for words in _DROPPED.findall(text)):
        return False
    return "cause" not in cues_of(text)


def _repeats(quote: Quote, chosen: list[Quote]) -> float:
    likeness = max((overlap(quote.text, other.text) for other in chosen), default=0)
    return 3 * max(likeness - 0.3, 0) + 0.3 * sum(other.turn == quote.turn for other in chosen)
