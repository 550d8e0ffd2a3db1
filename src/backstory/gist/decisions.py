"""The decisions and discoveries that still stand at a session's end.

A passage is described by features, most of them of its place in the session and its shape, which
hold in any language. Its weight is the sum of theirs, which benchmarks/fit_gists.py fits.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from backstory.core.bullets import OVERTAKEN, Bullet
from backstory.gist.artefacts import is_supporting
from backstory.gist.weights import BASE, FITTED
from backstory.text.cues import Cue
from backstory.text.sentences import LONGEST, Sentence
from backstory.text.topics import length, overlap, substance, topic

KEPT = 40
_BARS = (-1.2, -0.6, -0.45, -0.3, 0.0, 0.2)  # what the first line must weigh, the second, and so on
_SAME, _RELATED = 0.6, 0.35  # overlaps
_PASSAGE = 60  # words
# What some passages weigh at least, however short. They are too rare to be fitted.
FLOORS = {
    "ruling": 0.6,
    "chosen": 0.3,
    "personal": 0.3,
    "explains": -0.4,
    "reports": -0.5,
    "interrupted": -0.5,
    "summary": _BARS[0],
}
_OBJECTED = 1.5

# The cues that paid on projects which the fit had not seen.
TELLING: set[Cue] = {
    "cause", "fault", "choice", "change", "directive", "hedge", "status", "tests", "docs",
}  # fmt: skip
_ASIDES: set[Cue] = {"narration", "offer", "relayed"}
_LASTING = {"report", "person", "chosen", "choice"}  # features that later edits do not date
_SHAPES = {
    "code": re.compile("`"),
    "opens with a file": re.compile(r"^\S*\w\.[a-z]{1,4}\b(?!\()"),
    "opens with code": re.compile("^`"),
    "line number": re.compile(r"\w:\d|\blines? ~?\d|#\d"),
    "clauses": re.compile("[,、，—]"),
    "quotation": re.compile('["“「]'),
    "first person": re.compile(r"\bI\b"),
    "label": re.compile("^[^:：]{1,40}[:：]"),
    "list": re.compile("[:：] .*; "),
    "full stop": re.compile("[.。]$"),
    "two sentences": re.compile(r"\. [A-Z`]|。."),
}
_UNDONE = re.compile(r"(?:no,? )?(?:please )?(?:undo|revert) (?:that|this|it)\b", re.IGNORECASE)
_DROPPED = re.compile(
    r"\b(?:instead of|rather than|revert(?:ed)?|removed?|drop(?:ped)?|replaced|backed out|"
    r"got rid of|(?:switched|moved)(?: away)? from|(?:don't|do not|never|stop) us(?:e|ing)) "
    r"(.{3,60}?)(?=[,;:(—]| - |\. |\.?$| (?:with|to|and|in|from|since|because|so|for) )",
    re.IGNORECASE,
)


class Quote(Struct, array_like=True):
    """Words that may become a bullet."""

    label: str
    text: str
    turn: int
    features: list[str] = []
    asked: int = 0  # the turn of the question that its label quotes

    @property
    def weight(self) -> float:
        fitted = BASE + sum(FITTED.get(feature, 0) for feature in self.features)
        weight = max([fitted, *(FLOORS[name] for name in FLOORS.keys() & self.features)])
        return round(weight - _OBJECTED * ("objected to" in self.features), 2)

    def mark(self, feature: str) -> None:
        if feature not in self.features:
            self.features.append(feature)

    def bullet(self) -> Bullet:
        text = Bullet.quoting(self.label, self.text, self.asked or None).line
        return Bullet.citing(text, self.turn)


def _passages(said: list[Sentence], asides: set[Cue]) -> Iterator[list[Sentence]]:
    """The runs of a paragraph's statements that fit on a line. They stand alone far more often."""
    run: list[Sentence] = []
    for sentence in said:
        states = sentence.whole and not sentence.question and asides.isdisjoint(sentence.cues)
        joined = " ".join(s.text for s in [*run, sentence])
        fits = len(joined) <= LONGEST and length(joined) <= _PASSAGE
        continues = sentence.follows and not sentence.gap and "status" not in sentence.cues
        if run and not (states and fits and continues):
            yield run
            run = []
        # "Done." and "Found it!" are no way to begin.
        opens = (
            "refers" not in sentence.cues and sentence.words > 2 and len(sentence.text) <= LONGEST
        )
        muses = bool(asides) and sentence.text.startswith("If ")
        if states and (run or (opens and not muses)):
            run.append(sentence)
            if "status" in sentence.cues:
                yield run
                run = []
    if run:
        yield run


def shape(text: str) -> list[str]:
    """The features that any words have."""
    told, words = substance(text), length(text)
    return [
        *(name for name, pattern in _SHAPES.items() if pattern.search(text)),
        *(f"over {least} terms" for least in (5, 8, 12, 18) if told > least),
        *["over 9 words"] * (words > 9),
        *["supporting"] * is_supporting(text),
    ]


def _place(first: Sentence, place: int) -> Iterator[str]:
    facts = {
        "first": place == 0,
        "early": place < 3,
        "late": place > 8,
        "in a section": bool(first.lead),
        "opens a later section": first.opens and place > 0,
        "item": bool(first.marker),
        "under cause": "cause" in first.under,
        "under option": "option" in first.under,
    }
    return (name for name, holds in facts.items() if holds)


class Decisions(Struct):
    """The best candidates so far, in the order they were said."""

    kept: list[Quote] = []

    def take(self, said: list[Sentence], message: Quote) -> None:
        """Take a message's statements, which all have its label, turn and features."""
        quotes: list[Quote] = []
        for run in _passages(said, set() if "person" in message.features else _ASIDES):
            text = " ".join(sentence.text for sentence in run)
            if length(text) < 5:
                continue
            cues = set[Cue]().union(*(sentence.cues for sentence in run))
            features = [*message.features, *shape(text), *_place(run[0], len(quotes))]
            features += sorted(cues & TELLING)
            features += ["cause amid work"] * ("cause" in cues and "remark" in features)
            features += _plainly(text, cues, features)
            quotes.append(Quote(message.label, text, message.turn, features))
        self.keep(quotes)

    def keep(self, quotes: list[Quote]) -> None:
        self.kept += quotes
        if len(self.kept) > KEPT:
            best = set(map(id, sorted(self.kept, key=_rank)[:KEPT]))
            self.kept = [quote for quote in self.kept if id(quote) in best]

    def overtake(self, report: list[Sentence]) -> None:
        """The code has changed, so what was said of the same things before may be in the past."""
        for quote in self.kept:
            if any(overlap(quote.text, s.text) > _RELATED for s in report[:12]):
                quote.mark("revisited")

    def reverse(self, said: list[Sentence]) -> None:
        """Forget earlier choices of what these words drop. Their diagnoses stay true."""
        for sentence in said:
            if sentence.question or sentence.cues & {"hedge", "offer"}:
                continue
            for words in _DROPPED.findall(sentence.text):
                # One word is too little to go by, unless it is a name.
                if (dropped := topic(words)) and (len(dropped) > 1 or not words.islower()):
                    self.kept = [quote for quote in self.kept if not _chose(quote, dropped)]

    def doubt(self, turn: int, objection: Sentence) -> None:
        """The person objects to the answer in that turn, or has its work undone."""
        if _UNDONE.match(objection.text):
            self.kept = [quote for quote in self.kept if quote.turn != turn]
        for quote in self.kept:
            if quote.turn == turn:
                quote.mark("objected to")

    def relate(self, about: str, commits: str) -> None:
        """Once the session's subject is known."""
        for quote in self.kept:
            shared = len(topic(quote.text) & topic(about))
            quote.features += ["on the subject"] * (shared > 1)
            quote.features += ["much on the subject"] * (shared > 3)
            quote.features += ["in a commit"] * (len(topic(quote.text) & topic(commits)) > 1)

    def drop_personal(self) -> None:
        """What people tell of themselves is what a chat is kept for, but no part of work."""
        self.kept = [quote for quote in self.kept if "personal" not in quote.features]

    def best(self, threads: Sequence[Bullet], *, chat: bool) -> list[Quote]:
        """The heaviest first, without repeats."""
        chosen: list[Quote] = []
        for quote in sorted(self.kept, key=_rank):
            if len(chosen) == len(_BARS) or quote.weight < _BARS[len(chosen)]:
                break
            # A chatbot's advice is general knowledge, unless it states a choice or a cause.
            if chat and quote.label == "Agent" and {"cause", "choice"}.isdisjoint(quote.features):
                continue
            if any(
                line.turn == quote.turn and overlap(quote.text, line.words) > 0.8
                for line in threads
            ):
                continue
            if not any(_repeats(quote, other) for other in chosen):
                chosen.append(quote)
        for quote in chosen:
            if "revisited" in quote.features and _LASTING.isdisjoint(quote.features):
                quote.label += f", {OVERTAKEN}"
        return chosen


def _plainly(text: str, cues: set[Cue], features: list[str]) -> Iterator[str]:
    """The kinds of passage that matter even when they are short."""
    if "pasted" in features or cues & {"momentary", "hedge", "status"} or substance(text) < 2:
        return
    if "person" not in features:
        if {"remark", "under option", "line number", "tests", "docs"}.isdisjoint(features):
            yield from ["explains"] * bool(cues & {"cause", "choice", "reason"})
            yield from ["reports"] * ({"report", "first", "change"} <= {*features})
    elif "forbids" in cues or ("dissent" in cues and "first" in features):
        yield "ruling"
    elif "errand" not in cues:
        yield from ["ruling"] * ("refused" in features)
        yield from ["interrupted"] * ("after a stop" in features)
        yield from ["explains"] * ("directive" in cues and "reason" in cues)
    if "personal" in cues and "chatting" in features and "forbids" not in cues:
        yield "personal"


def _rank(quote: Quote) -> tuple[float, int]:
    return -quote.weight, -quote.turn


def _repeats(one: Quote, other: Quote) -> bool:
    """The agent's echo is no substitute for the person's own words."""
    alike = ("person" in one.features) == ("person" in other.features)
    return alike and overlap(one.text, other.text) >= _SAME


def _chose(quote: Quote, thing: frozenset[str]) -> bool:
    text = quote.text
    if not thing <= topic(text) or any(thing & topic(words) for words in _DROPPED.findall(text)):
        return False
    return {"cause", "ruling"}.isdisjoint(quote.features)
