"""Weighs sentences as decisions and discoveries, and keeps the best that still stand."""

import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from backstory.gist.artefacts import is_supporting
from backstory.gist.cues import Cue, cues_of
from backstory.gist.lines import Line, Quote
from backstory.gist.sentences import LONGEST, Sentence, shorten
from backstory.gist.topics import overlap, topic

_KEPT, _PER_MESSAGE = 28, 6
_FLOOR = 2.0  # the least weight of a candidate
_BAR = (_FLOOR, 2.5, 3.5, 3.5, 3.5, 3.7, 3.9, 4.1)  # what each further bullet must weigh
_SAME = 0.6  # the overlap at which two quotations say one thing

Done = Literal["", "support", "work"]  # what was edited: nothing, tests and documents, or more
_DONE: dict[Done, float] = {"": 0, "support": -0.3, "work": 1.2}
_WEIGHTS: dict[Cue, float] = {
    "cause": 3.5,
    "choice": 2.8,
    "change": 2.0,
    "reason": 1.5,
    "state": 1.0,
    "measure": 3.0,
    "limit": 0.7,
    "verdict": 0.7,
    "points": -2.0,
    "hedge": -3.0,
    "status": -3.0,
    "outdated": -2.0,
}
# What a heading or a list's lead-in passes on to the sentences under it.
_INHERITED: dict[Cue, float] = {
    "cause": 2.3,
    "choice": 1.5,
    "change": 1.0,
    "verdict": 0.5,
    "tests": -0.7,
    "chore": -0.7,
    "hedge": -2.0,
    "proposal": -2.0,
    "offer": -4.0,
    "option": -4.0,
    "agenda": -4.0,
}
_FINDINGS: set[Cue] = {"cause", "choice", "reason", "measure"}
_NEVER: set[Cue] = {"narration", "offer", "refers", "hearsay"}
_DROPPED = re.compile(
    r"\b(?:instead of|rather than|revert(?:ed)?|undid|abandoned|scrap|removed?|drop(?:ped)?|"
    r"deleted|replaced|rolled back|no longer|(?:switched|moved|changed) from) "
    r"(.{3,60}?)(?=[,;:(—]| - |\. |\.?$| (?:with|to|and|in|from|since|because|so|for) )",
    re.IGNORECASE,
)


def _weigh(sentence: Sentence) -> float:
    cues, under, text = sentence.cues, sentence.under, sentence.text
    weight = sum([_WEIGHTS[cue] for cue in cues & _WEIGHTS.keys()])
    weight += sum([_INHERITED[cue] for cue in under & _INHERITED.keys()])
    if under & {"cause", "choice"}:  # a section makes its point first
        weight += 0.7 if sentence.opens else -0.7
    weight = round(weight + min(sentence.words - 11, 9) * 0.11, 2)  # the same in any order of sets
    if weight < 0:
        return weight
    if weight > 4:
        weight = 2 + weight / 2  # a pile of cues is no better than the right one
    if cues & {"change", "state"}:
        weight -= 1.5 if "tests" in cues else is_supporting(text)
        weight -= 0.6 * bool(sentence.marker and not cues & _FINDINGS)  # a changelog's entry
    elif sentence.marker and not cues & _FINDINGS and "change" not in under:
        weight -= 0.7  # most such items are steps of an explanation
    weight -= 2 * ("chore" in cues)
    if "proposal" in cues and "directive" not in cues:
        weight -= 0.5 if "choice" in cues else 4  # "The fix is" may report; "I'd" cannot
    if sum(map(len, text.split("`")[1::2])) > 0.55 * len(text):
        weight -= 1  # mostly code, which the diff tells better
    return weight


def _statements(said: list[Sentence]) -> list[Sentence]:
    return [s for s in said if _NEVER.isdisjoint(s.cues) and s.quotable and not s.question]


class Decisions(Struct):
    """The best candidates so far, in the order they were said."""

    kept: list[Quote] = []
    answered: int = 0  # the turn of the latest answer

    def answer(self, said: list[Sentence], turn: int, *, done: Done, asked: bool) -> None:
        """Take an answer. One that follows edits reports facts; others may only muse."""
        if done:
            for sentence in said:
                self._reverse(sentence, turn)
            self.kept = [
                replace(quote, weight=quote.weight - 1, perishable=False)
                if quote.perishable
                else quote
                for quote in self.kept
            ]
        quotes = []
        for place, sentence in enumerate(_statements(said)):
            weight = _weigh(sentence) + _DONE[done]
            if place < 2 and not sentence.marker:  # an answer leads with its point
                weight += (1.3 + asked) / (place + 1)
            if done:
                weight -= 1.5 * (sentence.cues >= {"stumble", "cause"})
            elif sentence.cues & {"advice", "directive", "hedge"}:
                weight -= 2.5
            lasting = done or (sentence.cues | sentence.under) & {"cause", "choice", "measure"}
            quotes.append(Quote("Agent", sentence.text, turn, weight, perishable=not lasting))
        self.keep(quotes)
        self.answered = turn

    def summary(self, said: list[Sentence], turn: int) -> None:
        """Take the gist of an answer that is all there is of its session, however plain."""
        telling = (s for s in said if topic(s.text) and s.words > 2 and not s.question)
        first = next((s for s in telling if not s.cues & {"status", "narration", "offer"}), None)
        if first and not self.kept:
            self.kept = [Quote("Agent", shorten(first.text, LONGEST), turn, _FLOOR)]

    def aside(self, said: list[Sentence], turn: int, *, edited: bool) -> None:
        """Take what the agent said between tool calls, which is often a guess."""
        if edited and any("stumble" in s.cues for s in said):
            return  # a slip of its own, about to be mended
        found = [s for s in _statements(said) if _FINDINGS & (s.cues | s.under)]
        self.keep([Quote("Agent", s.text, turn, _weigh(s) - 0.2 - 0.6 * edited) for s in found], 2)

    def plan(self, said: list[Sentence], turn: int, *, approved: bool) -> None:
        """Take a plan's diagnosis and, once the person has approved it, its choices."""
        wanted: set[Cue] = {"cause", "choice", "verdict"} if approved else {"cause"}
        found = [s for s in _statements(said) if wanted & (s.cues | s.under)]
        self.keep([Quote("Plan", s.text, turn, _weigh(s) + 0.5) for s in found], 3)

    def reply(self, said: list[Sentence], turn: int, speaker: str, *, typed: bool) -> None:
        """Take the person's corrections and instructions."""
        if said and "dissent" in said[0].cues and "errand" not in said[0].cues:
            self._doubt(said[0])
        quotes = []
        for sentence in said:
            cues = sentence.cues
            instructs = cues & {"directive", "dissent"} or cues >= {"choice", "advice"}
            if not instructs or cues & {"hedge", "refers"} or sentence.question:
                continue
            self._reverse(sentence, turn)
            if sentence.quotable:
                weight = 2.4 + _weigh(sentence) + 1.5 * ("dissent" in cues) - 2 * ("errand" in cues)
                quotes.append(Quote(speaker, sentence.text, turn, weight - 2 * (not typed)))
        self.keep(quotes, 2)

    def confide(self, said: list[Sentence], turn: int, speaker: str) -> None:
        """Take what people tell of themselves, which is what a plain conversation is kept for."""
        found = [s for s in _statements(said) if "personal" in s.cues and "hedge" not in s.cues]
        self.keep([Quote(speaker, s.text, turn, 3 + min(s.words, 20) / 10) for s in found], 2)

    def lines(self, about: str, threads: tuple[Line, ...], *, chat: bool) -> tuple[Line, ...]:
        """The best, preferring those on the session's subject and spreading over its answers."""
        subject = topic(about)
        left = [
            replace(quote, weight=quote.weight + 0.4 * min(len(topic(quote.text) & subject), 3))
            for quote in self.kept
            if all(quote.text[:60] not in thread.text for thread in threads)
            # A chatbot's advice is general knowledge, unless it states a choice or a cause.
            and not (chat and quote.label == "Agent" and quote.weight < 5)
        ]
        chosen: list[Quote] = []
        repeats = dict.fromkeys(left, 0.0)  # how much each would repeat those chosen
        while repeats and len(chosen) < len(_BAR):
            best = max(repeats, key=lambda quote: quote.weight - repeats[quote])
            if best.weight - repeats.pop(best) < _BAR[len(chosen)]:
                break
            chosen.append(best)
            for quote in repeats:
                likeness = max(overlap(quote.text, best.text) - 0.3, 0)
                repeats[quote] += 2.5 * likeness + 0.2 * (quote.turn == best.turn)
        return tuple(q.line() for q in sorted(left, key=lambda q: q.turn) if q in chosen)

    def keep(self, quotes: list[Quote], most: int = _PER_MESSAGE) -> None:
        worthy = [q for q in quotes if q.weight >= _FLOOR and len(topic(q.text)) > 2]
        for quote in _best(worthy, most):
            same = [old for old in self.kept if overlap(old.text, quote.text) >= _SAME]
            # The later wording is nearer to how things ended, unless it says much less.
            if all(old.weight <= quote.weight + (old.turn < quote.turn) for old in same):
                self.kept = _best([*(old for old in self.kept if old not in same), quote], _KEPT)

    def _reverse(self, sentence: Sentence, turn: int) -> None:
        """Forget earlier choices of what this sentence drops. Their diagnoses stay true."""
        if (
            "reversal" not in sentence.cues
            or sentence.question
            or sentence.cues & {"hedge", "offer"}
        ):
            return
        for words in _DROPPED.findall(sentence.text):
            dropped = topic(words)
            # One word is too little to go by, unless it is a name.
            if len(dropped) > 1 or (dropped and (not words.islower() or "`" in words)):
                self.kept = [q for q in self.kept if q.turn == turn or not _chose(q.text, dropped)]

    def _doubt(self, objection: Sentence) -> None:
        """Mark down the answer that the person objects to, most of all the part they name."""
        named = topic(objection.text[:400])
        doubt = 9 if "reversal" in objection.cues and not named - topic("revert undo") else 1.5
        self.kept = [
            replace(quote, weight=quote.weight - doubt - 1.5 * len(topic(quote.text) & named))
            if quote.turn == self.answered
            else quote
            for quote in self.kept
        ]
        self.kept = [quote for quote in self.kept if quote.weight >= _FLOOR]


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
