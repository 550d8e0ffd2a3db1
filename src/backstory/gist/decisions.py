"""The decisions and discoveries that still stand: how they are weighed, agreed and overtaken."""

import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from backstory.core.bullets import OVERTAKEN, Bullet
from backstory.core.strings import one_line
from backstory.gist.artefacts import is_supporting
from backstory.text.cues import Cue, cues_of
from backstory.text.sentences import LONGEST, Sentence
from backstory.text.topics import overlap, substance, topic

# What later turns can do to a quotation depends on what it is.
Kind = Literal[
    "finding",  # stays true
    "diagnosis",  # tells of a fault that edits may mend
    "description",  # tells how the code works, until it is edited
    "work",  # may be redone
    "incidental",  # work on tests or documents
    "rule",  # the person's own
]

FINDINGS: set[Cue] = {"cause", "choice", "reason", "measure", "fault"}
SALIENT: set[Cue] = FINDINGS | {"change", "state"}
_WEIGHTS: dict[Cue, float] = {
    "cause": 3.2,
    "choice": 2.8,
    "change": 2.3,
    "fault": 1.8,
    "reason": 2.1,
    "state": 1.0,
    "measure": 3.0,
    "limit": 1.0,
    "verdict": 0.7,
    "points": -2.0,
    "hedge": -3.0,
    "status": -3.0,
    "outdated": -2.0,
    "stumble": -1.0,
}
# What a heading or a list's lead-in passes on to the sentences under it.
_INHERITED: dict[Cue, float] = {
    "cause": 2.0,
    "choice": 1.2,
    "change": 1.3,
    "verdict": 0.1,
    "narration": -1.0,
    "hedge": -2.0,
    "proposal": -2.0,
    "offer": -4.0,
    "option": -4.0,
    "agenda": -4.0,
}
_TEST_NAME = re.compile(r"\b(?:Test[A-Z]|test_)")

_KEPT, _PER_MESSAGE = 28, 6
_FLOOR = 2.0  # the least weight of a candidate
_SHOWN = 8
_BAR = (2.5, 2.9, 3.5, 3.8)  # what the first bullet must weigh, the second, and so on
_SAME = 0.6  # the overlap at which two quotations say one thing

Done = Literal["", "support", "work"]  # what was edited: nothing, tests and documents, or more
_DONE: dict[Done, float] = {"": 0, "support": -0.3, "work": 1.2}
_NEVER: set[Cue] = {"narration", "offer", "refers", "relayed", "invites"}
_PASSING: set[Cue] = {"hedge", "refers", "momentary", "pending"}
_DROPPED = re.compile(
    r"\b(?:instead of|rather than|revert(?:ed)?|undid|abandoned|scrap|removed?|drop(?:ped)?|"
    r"deleted|replaced|rolled back|backed out|got rid of|no longer(?: uses?)?|"
    r"(?:switched|moved|changed)(?: away)? from|(?:don't|do not|never|stop) us(?:e|ing)) "
    r"(.{3,60}?)(?=[,;:(—]| - |\. |\.?$| (?:with|to|and|in|from|since|because|so|for) )",
    re.IGNORECASE,
)

_OPTION = re.compile(r"(?:option|approach) ([1-4a-d])\b", re.IGNORECASE)
_PICK = re.compile(
    r"(?:\w+,? )?(?:(?:let'?s )?(?:do|go with|go for|use|try|implement) )?(?:options? )?"
    r"([1-4a-d])(?:[.!]|, \D|$| please)",
    re.IGNORECASE,
)
_RESERVATION = re.compile(r"\?|\b(?:but|however|instead|wait|not|don'?t|no)\b", re.IGNORECASE)
_PICKED = 240  # characters of a question and its answer
_BARE = 60  # characters; "ok" before a longer message only acknowledges


class Quote(Struct, frozen=True, array_like=True):
    """Words that may become a bullet."""

    label: str
    text: str
    turn: int
    weight: float
    kind: Kind = "finding"

    def bullet(self) -> Bullet:
        return Bullet.quoting(self.label, self.text, self.turn)


def weigh(sentence: Sentence) -> float:
    cues, under, text = sentence.cues, sentence.under, sentence.text
    weight = sum([_WEIGHTS[cue] for cue in cues & _WEIGHTS.keys()])
    weight += sum([_INHERITED[cue] for cue in under & _INHERITED.keys()])
    if under & {"cause", "choice"}:  # a section makes its point first
        weight += 0.4 if sentence.opens else -1.3
    weight = round(weight, 2)  # the same in any order of sets
    if weight < 0:
        return weight
    if weight > 3.5:
        weight = 2.1 + weight * 0.4  # a pile of cues is no better than the right one
    # Names and places alone repeat the diff, unless one name is set against another.
    told = substance(text)
    shifts = "change" in cues and " to " in text.partition(" from ")[2]
    told += 2 * (shifts or cues >= {"reversal", "choice"}) + (told > 0 and text.count("`") > 2)
    weight += 1.0 * shifts  # "from this to that" tells the old way too
    weight += 0.1 * min(sentence.words - 14, 14) - 1.0 * max(3 - told, 0)
    if sentence.marker:  # a changelog's entry is worth keeping for the reason that it gives
        weight += 0.3 if "reason" in cues else -0.3
    weight += 1.2 * (cues >= {"change", "surface"})
    if not cues & FINDINGS:
        weight -= 0.3 * bool(sentence.marker) + 0.3 * ("plumbing" in cues)
    weight -= 2.3 * ("chore" in cues) + 0.7 * ("chore" in under) + 3 * ("example" in cues)
    if "proposal" in cues and "directive" not in cues:
        weight -= 0.5 if "choice" in cues else 4  # "The fix is" may report; "I'd" cannot
    return weight - 0.6 * text.endswith("…")


def is_incidental(sentence: Sentence) -> bool:
    """Whether it reports on the tests or documents that go with some work."""
    return "cause" not in sentence.cues and (
        not {"tests", "docs"}.isdisjoint(sentence.cues | sentence.under)
        or is_supporting(f"{sentence.lead} {' '.join(sentence.text.split(' ', 3)[:3])}")
        or bool(_TEST_NAME.search(sentence.text))
    )


def _statements(said: list[Sentence]) -> list[Sentence]:
    return [s for s in said if _NEVER.isdisjoint(s.cues) and s.quotable and not s.question]


def _salient(sentence: Sentence) -> bool:
    return bool(sentence.cues & SALIENT or sentence.under & {"cause", "choice", "change"})


def _kind(sentence: Sentence, done: Done = "") -> Kind:
    cues = sentence.cues | sentence.under
    if "cause" in cues or ("fault" in cues and not done):
        return "finding" if done == "work" or "insight" in cues else "diagnosis"
    if done or "change" in sentence.cues:
        return "incidental" if done == "support" or is_incidental(sentence) else "work"
    return "finding" if cues & {"choice", "measure"} else "description"


class Decisions(Struct):
    """The best candidates so far, in the order they were said."""

    kept: list[Quote] = []
    answered: int = 0  # the turn of the latest answer

    def answer(self, said: list[Sentence], turn: int, *, done: Done, bonus: float = 0) -> None:
        """Take an answer. One that follows edits reports facts; others may only muse."""
        statements = _statements(said)
        if done:
            for sentence in said:
                self._reverse(sentence, turn)
        if done == "work" and self.kept:
            self._overtake(said)
        quotes = []
        for place, sentence in enumerate(statements):
            leads = place < 2 and not sentence.marker  # an answer leads with its point
            if not (leads or _salient(sentence)):
                continue
            weight = weigh(sentence) + _DONE[done] + min(bonus, 0)
            if leads:
                weight += (1.3 + max(bonus, 0)) / (place + 1)
            weight -= 0.08 * min(place, 12)
            if not done and sentence.cues & {"advice", "directive", "hedge"}:
                weight -= 2.5
            if weight >= _FLOOR:
                quotes.append(Quote("Agent", sentence.text, turn, weight, _kind(sentence, done)))
        self.keep(quotes)
        self.answered = turn

    def summary(self, said: list[Sentence], turn: int) -> None:
        """Take the gist of an answer that is all there is of its session, however plain."""
        salient = (s for s in said if topic(s.text) and s.words > 2 and not s.question)
        first = next((s for s in salient if not s.cues & {"status", "narration", "offer"}), None)
        if first and not self.kept:
            self.kept = [Quote("Agent", one_line(first.text, LONGEST), turn, _BAR[0])]

    def aside(self, said: list[Sentence], turn: int, *, edited: bool) -> None:
        """Take what the agent said between tool calls, which is often a guess."""
        found = [s for s in _statements(said) if FINDINGS & (s.cues | s.under)]
        quotes = [
            Quote("Agent", s.text, turn, weigh(s) + 0.2 - 0.6 * edited, _kind(s))
            for s in found
            if "advice" not in s.cues or "cause" in s.cues
        ]
        self.keep(quotes, 2)

    def plan(self, said: list[Sentence], turn: int, *, approved: bool) -> None:
        """Take a plan's diagnosis and, once the person has approved it, its choices."""
        wanted: set[Cue] = {"cause", "choice", "verdict"} if approved else {"cause"}
        quotes = []
        for s in _statements(said):
            if wanted & (s.cues | s.under):
                aim = s.opens and "verdict" in s.under  # "Goal" and "Context" open with the why
                kind: Kind = (
                    "diagnosis" if _kind(s) == "diagnosis" and "choice" not in s.cues else "work"
                )
                quotes.append(Quote("Plan", s.text, turn, weigh(s) + 0.5 + 1.5 * aim, kind))
        self.keep(quotes, 3)

    def reply(self, said: list[Sentence], turn: int, speaker: str, *, typed: bool) -> None:
        """Take the person's corrections and instructions."""
        if said and "dissent" in said[0].cues and "errand" not in said[0].cues:
            self._doubt(said[0])
        quotes = []
        for sentence in said:
            cues = sentence.cues
            # Further down, "No ..." more often describes than objects.
            corrects = "forbids" in cues or ("dissent" in cues and sentence is said[0])
            instructs = corrects or "directive" in cues or cues >= {"choice", "advice"}
            if not instructs or cues & _PASSING or sentence.question:
                continue
            self._reverse(sentence, turn)
            if not sentence.quotable or substance(sentence.text) < 3 - corrects:
                continue
            weight = 3 + 2.5 * corrects + 1.5 * bool(cues & FINDINGS) + 0.7 * ("limit" in cues)
            weight -= 2 * ("errand" in cues and "forbids" not in cues) + 2 * (not typed)
            is_minor = bool(cues & {"points", "chore", "tests", "unnamed"})
            weight -= 2 * is_minor + (sentence.words > 35)
            quotes.append(Quote(speaker, sentence.text, turn, weight, "rule"))
        self.keep(quotes, 2)

    def confide(self, said: list[Sentence], turn: int, speaker: str) -> None:
        """Take what people tell of themselves, which is what a plain conversation is kept for."""
        found = [s for s in _statements(said) if "personal" in s.cues and "hedge" not in s.cues]
        self.keep([Quote(speaker, s.text, turn, 3 + min(s.words, 20) / 10) for s in found], 2)

    def best(
        self, about: str, threads: tuple[Bullet, ...], *, chat: bool, coded: bool
    ) -> list[Quote]:
        """In order, preferring those on the session's subject and spreading over its answers."""
        subject = topic(about)
        # Tests and documents are incidental, unless they are all the work there was.
        incidental = 2.5 * coded
        left = [
            replace(
                quote,
                weight=quote.weight
                + 0.4 * min(len(topic(quote.text) & subject), 3)
                - incidental * (quote.kind == "incidental"),
            )
            for quote in self.kept
            if all(quote.text[:60] not in thread.line for thread in threads)
            # A chatbot's advice is general knowledge, unless it states a choice or a cause.
            and not (chat and quote.label == "Agent" and quote.weight < 5)
        ]
        chosen: list[Quote] = []
        repeats = dict.fromkeys(left, 0.0)  # how much each would repeat those chosen
        while repeats and len(chosen) < _SHOWN:
            best = max(repeats, key=lambda quote: quote.weight - repeats[quote])
            if best.weight - repeats.pop(best) < _BAR[min(len(chosen), len(_BAR) - 1)]:
                break
            chosen.append(best)
            for quote in repeats:
                if (quote.kind == "rule") == (best.kind == "rule"):
                    likeness = max(overlap(quote.text, best.text) - 0.3, 0)
                    repeats[quote] += 4.0 * likeness + 0.1 * (quote.turn == best.turn)
        return [q for q in sorted(left, key=lambda q: q.turn) if q in chosen]

    def keep(self, quotes: list[Quote], most: int = _PER_MESSAGE) -> None:
        worthy = [q for q in quotes if q.weight >= _FLOOR and len(topic(q.text)) > 1]
        for quote in _best(worthy, most):
            same = [
                old
                for old in self.kept
                # The agent's echo is no substitute for the person's own words.
                if overlap(old.text, quote.text) >= _SAME
                and (old.kind != "rule" or quote.kind == "rule")
            ]
            # The later wording is nearer to how things ended, unless it says much less.
            if all(old.weight <= quote.weight + (old.turn < quote.turn) for old in same):
                self.kept = _best([*(old for old in self.kept if old not in same), quote], _KEPT)

    def _overtake(self, report: list[Sentence]) -> None:
        """The code has changed, so what was said of the same things before is in the past."""
        changes = [s.text for s in report[:12] if s.cues & {"change", "state", "choice"}]
        touched = frozenset[str]().union(*(topic(s.text) for s in report[:12]))
        for place, quote in enumerate(self.kept):
            if quote.kind == "description":
                self.kept[place] = _past(quote, 1)
            elif quote.kind == "diagnosis" and len(topic(quote.text) & touched) > 1:
                self.kept[place] = _past(quote, 0)
            elif quote.kind == "work" and quote.turn == self.answered:
                # Straight back to the same thing: a second attempt, in whatever words.
                redone = any(0.35 < overlap(quote.text, text) < _SAME for text in changes)
                self.kept[place] = replace(quote, weight=quote.weight - 1.5 * redone)

    def _reverse(self, sentence: Sentence, turn: int) -> None:
        """Forget earlier choices of what this sentence drops. Their diagnoses stay true."""
        cues = sentence.cues
        if not cues & {"reversal", "forbids"} or sentence.question or cues & {"hedge", "offer"}:
            return
        for words in _DROPPED.findall(sentence.text):
            dropped = topic(words)
            # One word is too little to go by, unless it is a name.
            if len(dropped) > 1 or (dropped and (not words.islower() or "`" in words)):
                self.kept = [q for q in self.kept if q.turn == turn or not _chose(q, dropped)]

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


def _past(quote: Quote, loss: float) -> Quote:
    label = f"{quote.label}, {OVERTAKEN}"
    return Quote(label, quote.text, quote.turn, quote.weight - loss)


def _best(quotes: list[Quote], most: int) -> list[Quote]:
    """The heaviest, in their own order. Of equals, the later stay."""
    if len(quotes) <= most:
        return quotes
    places = sorted(range(len(quotes)), key=lambda place: quotes[place].weight)[-most:]
    return [quotes[place] for place in sorted(places)]


def _chose(quote: Quote, thing: frozenset[str]) -> bool:
    text = quote.text
    if not thing <= topic(text) or any(thing & topic(words) for words in _DROPPED.findall(text)):
        return False
    return not cues_of(text) & {"cause", "forbids", "dissent"}


class Proposals(Struct):
    """Those of the latest answer."""

    advice: Quote | None = None  # what a plain "yes" accepts
    options: dict[str, Quote] = {}  # what "2" or "go with B" picks

    def accepted(self, reply: str) -> Quote | None:
        if pick := _PICK.match(reply):
            return None if " but " in reply[:_BARE] else self.options.get(pick[1].lower())
        if "assent" not in cues_of(reply[:_BARE]) or _RESERVATION.search(reply[:200]):
            return None
        # "ok, now add a changelog" moves on; it accepts nothing.
        if self.advice and (len(topic(reply[:200]) - topic(self.advice.text)) < 2 or _yes(reply)):
            return self.advice
        return None


def proposals(said: list[Sentence], turn: int) -> Proposals:
    found = Proposals()
    for sentence in said:
        cues, text = sentence.cues, sentence.text
        if "proposal" in cues and sentence.quotable and not cues & {"errand", "refers"}:
            weight = (
                2
                + min(len(topic(text)), 9) * 0.35
                - sentence.question
                - bool(cues & {"chore", "tests"})
            )
            either = sentence.question and " or " in text
            if not either and weight >= (found.advice.weight if found.advice else 0):
                found.advice = Quote("Agreed", text, turn, weight)
        if "errand" in cues or ("option" not in cues and "option" not in sentence.under):
            continue
        if option := _OPTION.match(text):
            name = option[1]
        elif option := _OPTION.match(sentence.lead):
            name, text = option[1], f"{sentence.lead.rstrip(':')}: {text}"
        elif sentence.marker in ("1.", "2.", "3.", "4."):
            name = sentence.marker[0]
        else:
            continue
        if len(text) <= LONGEST and len(topic(text)) > 3 and len(found.options) < 4:
            found.options.setdefault(name.lower(), Quote("Agreed", text, turn, 4.5))
    return found


def picks(questions: str, answers: str, turn: int) -> list[Quote]:
    """What the person chose in a client's form, which has a line for each question."""
    found = []
    for asked, answer in zip(questions.splitlines()[:4], answers.splitlines(), strict=False):
        question, _, choices = asked.partition("? (")
        answer = answer.removesuffix(" (Recommended)")
        routine = cues_of(f"{question} {answer[:80]}") & {"errand", "chore", "agenda", "momentary"}
        if answer and answer in choices and len(question + answer) < _PICKED and not routine:
            text = " ".join(f"{question}? … {answer}".split())
            found.append(Quote("Asked, and you chose", text, turn, 4.5, "rule"))
    return found


def _yes(reply: str) -> bool:
    return reply.lower().startswith(("ye", "yup", "sure", "agreed", "go ahead", "do it"))
