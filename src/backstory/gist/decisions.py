"""The decisions and discoveries that still stand at a session's end.

A passage is described by features, most of them of its place in the session and its shape, which
hold in any language. Its weight is the sum of theirs, which benchmarks/fit_gists.py fits.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import repeat

from msgspec import Struct
from msgspec.structs import replace

from backstory.core.bullets import OVERTAKEN, Bullet
from backstory.gist.weights import BASE, FITTED
from backstory.text.cues import Cue, cues_of
from backstory.text.sentences import LONGEST, Sentence
from backstory.text.topics import length, overlap, substance, topic

KEPT = 40
_BARS = (-2.6, -0.6, -0.4, -0.2, 0.1, 0.4)  # what the first line must weigh, the second, and so on
_TALK = -1.2  # what a line must weigh that reports no edits
_AGAIN = 0.3  # how much more for each line that its message has already
_ROOM = 385  # characters of a line's quotation
_SAME, _RELATED = 0.6, 0.35  # overlaps
_PASSAGE = 60  # words
# What some passages weigh at least, however short. They are too rare to be fitted.
FLOORS = {
    "ruling": 0.6,
    "chosen": 0.3,
    "personal": 0.3,
    "diagnoses": -0.2,
    "explains": -0.6,
    "reports": -0.6,
    "interrupted": -0.6,
    "summary": _TALK,
}
_OBJECTED = 1.5

# The cues that paid on projects which the fit had not seen.
SALIENT: set[Cue] = {"cause", "reason", "change", "hedge", "errand", "tests"}
_ASIDES: set[Cue] = {"narration", "offer", "relayed"}
_LASTING = {"report", "person", "chosen", "choice"}  # features that later edits do not date
# A commit's hash, a pull request, a link or a remote branch: the state of a moment.
_PASSING = r"\b(?=[a-f]{0,39}\d)(?=\d{0,39}[a-f])[0-9a-f]{7,40}\b|#\d|://|\borigin/"
# A pattern that opens with plain characters is tried only where they stand, which is far quicker.
PASSING = re.compile(rf"[0-9a-f#:o](?<!\w\w)(?<=(?={_PASSING}).)")
_SHAPES = {
    "opens with a file": re.compile(r"^\S*\w\.[a-z]{1,4}\b(?!\()"),
    "hash or link": PASSING,
    "line number": re.compile(r":\d(?<=\w:\d)|l(?<!\wl)ines? ~?\d"),
    "clauses": re.compile("[,、，—]"),
    "quotation": re.compile('["“「]'),
    "first person": re.compile(r"I\b(?<!\wI)"),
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
    lead: str = ""  # the heading or lead-in that names its subject
    place: int = 0  # among its message's passages

    @property
    def weight(self) -> float:
        return _weight(*self.features)

    def mark(self, feature: str) -> None:
        if feature not in self.features:
            self.features.append(feature)

    def bullet(self) -> Bullet:
        text = Bullet.quoting(self.label, self.text, self.asked or None).line
        return Bullet.citing(text, self.turn)


@lru_cache(maxsize=4096)  # the kept quotes are ranked again after each message
def _weight(*features: str) -> float:
    fitted = BASE + sum(map(FITTED.get, features, repeat(0.0)))
    weight = max([fitted, *(FLOORS[name] for name in FLOORS.keys() & features)])
    return round(weight - _OBJECTED * ("objected to" in features), 2)


def _passages(said: list[Sentence], asides: set[Cue]) -> Iterator[list[Sentence]]:
    """The runs of a paragraph's statements that fit on a line. They stand alone far more often."""
    run: list[Sentence] = []
    for sentence in said:
        states = sentence.whole and not sentence.question and asides.isdisjoint(sentence.cues)
        continues = sentence.follows and not sentence.gap and "status" not in sentence.cues
        if run and not (states and continues and _fit([*run, sentence])):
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


def _fit(run: list[Sentence]) -> bool:
    joined = " ".join([sentence.text for sentence in run])
    return len(joined) <= LONGEST and length(joined) <= _PASSAGE


def _lead(first: Sentence, text: str) -> str:
    """What an item, or a section's first words, stand under, unless that is only "Changes"."""
    lead = first.with_lead.removesuffix(first.text)
    names = substance(first.lead) > 2 and len(first.lead) <= 60 and not first.under & _ASIDES
    return lead if names and len(lead + text) <= LONGEST else ""


def shape(text: str) -> list[str]:
    """The features that any words have."""
    told, words = substance(text), length(text)
    return [
        *(name for name, pattern in _SHAPES.items() if pattern.search(text)),
        *(f"over {least} terms" for least in (8, 12, 18) if told > least),
        *["over 9 words"] * (words > 9),
    ]


def _place(first: Sentence, place: int) -> Iterator[str]:
    facts = {
        "first": place == 0,
        "early": place < 3,
        "late": place > 8,
        "in a section": bool(first.lead),
        "under cause": "cause" in first.under,
        "under option": "option" in first.under,
    }
    return (name for name, holds in facts.items() if holds)


@lru_cache(maxsize=1)
def _salient(request: str) -> set[Cue]:
    asked = cues_of(request) & {"tests"}  # then they are the subject, and no routine
    return {*SALIENT, "choice", "status"} - asked


class Decisions(Struct):
    """The best candidates so far, in the order they were said."""

    kept: list[Quote] = []

    def take(
        self, said: list[Sentence], message: Quote, request: str = "", advises: bool = False
    ) -> None:
        """Take a message's statements, which all have its label, turn and features.

        Of a chatbot's advice, `best` wants only causes and choices, so the rest is not weighed.
        """
        quotes: list[Quote] = []
        salient = _salient(request)
        runs = _passages(said, set() if "person" in message.features else _ASIDES)
        passages = ((run, " ".join(sentence.text for sentence in run)) for run in runs)
        for place, (run, text) in enumerate(each for each in passages if length(each[1]) >= 5):
            cues = set[Cue]().union(*(sentence.cues for sentence in run))
            if advises and cues.isdisjoint(("cause", "choice")):
                continue
            features = [*message.features, *shape(text), *_place(run[0], place)]
            features += sorted(cues & salient)
            features += ["on the request"] * (len(topic(text) & topic(request)) > 1)
            features += _plainly(text, cues, features)
            lead = _lead(run[0], text) if run[0].marker or (run[0].opens and place) else ""
            quotes.append(Quote(message.label, text, message.turn, features, 0, lead, place))
        self.keep(quotes)

    def keep(self, quotes: list[Quote]) -> None:
        self.kept += quotes
        if len(self.kept) > KEPT:
            best = set(map(id, sorted(self.kept, key=_rank)[:KEPT]))
            self.kept = [quote for quote in self.kept if id(quote) in best]

    def overtake(self, report: list[Sentence]) -> None:
        """The code has changed, so what was said of the same things before may be in the past."""
        told = " ".join(sentence.text for sentence in report)
        for quote in self.kept:
            # A plan opens with how things stood.
            if overlap(quote.text, told) > _RELATED or {"plan", "first"} <= {*quote.features}:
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
            # To rule a remedy out is not to dispute the diagnosis.
            if quote.turn == turn and not (
                "forbids" in objection.cues and "cause" in quote.features
            ):
                quote.mark("objected to")

    def relate(self, about: str) -> None:
        """Once the session's subject is known."""
        for quote in self.kept:
            quote.features += ["on the subject"] * (len(topic(quote.text) & topic(about)) > 3)

    def drop_personal(self) -> None:
        """What people tell of themselves is what a chat is kept for, but no part of work."""
        self.kept = [quote for quote in self.kept if "personal" not in quote.features]

    def best(self, threads: Sequence[Bullet], *, chat: bool) -> list[Quote]:
        """The heaviest first, without repeats. A lighter passage may fill its message's line."""
        lines: list[list[Quote]] = []
        for quote in sorted(self.kept, key=_rank):
            if quote.weight < _BARS[0]:
                break
            # A chatbot's advice is general knowledge, unless it states a choice or a cause.
            if chat and quote.label == "Agent" and not _decides(quote):
                continue
            if any(t.turn == quote.turn and overlap(quote.text, t.words) > 0.8 for t in threads):
                continue
            if any(_repeats(quote, other) for line in lines for other in line):
                continue
            own = [
                line for line in lines if (line[0].turn, line[0].label) == (quote.turn, quote.label)
            ]
            # Each cause or choice has a line, so that it can be superseded or forgotten alone.
            is_apart = _decides(quote) and any(_decides(each) for line in own for each in line)
            if not is_apart and _fill(own, quote):
                continue
            weight = quote.weight - _AGAIN * len(own) * (not is_apart)
            if len(lines) < len(_BARS) and weight >= _BARS[len(lines)] and _may_lead(quote):
                lines.append([quote])
        return list(map(_joined, lines))


def _decides(quote: Quote) -> bool:
    return not {"cause", "choice"}.isdisjoint(quote.features)


def _may_lead(quote: Quote) -> bool:
    """In mid-work, or after a mere commit, only a cause is news."""
    told = {*quote.features}
    passing = {"remark", "committed"} & told and {"cause", "summary"}.isdisjoint(told)
    return "report" in told or (quote.weight >= _TALK and not passing)


def _fill(lines: list[list[Quote]], quote: Quote) -> bool:
    """Add it to a line if it fits, and opens their message or is a worthy neighbour."""
    if quote.asked or not {"status", "hash or link", "hedge"}.isdisjoint(quote.features):
        return False
    for line in lines:
        near = quote.weight >= _TALK and any(abs(quote.place - o.place) == 1 for o in line)
        if (near or quote.place == 0) and len(_joined([*line, quote]).text) <= _ROOM:
            line.append(quote)
            return True
    return False


def _joined(line: list[Quote]) -> Quote:
    """A message's passages in their order, each behind its lead unless that has been said."""
    head, words = line[0], ""
    for quote in sorted(line, key=lambda quote: quote.place):
        lead = quote.lead * (quote.lead.rstrip(" :…") not in words)
        words = f"{words.removesuffix(' …')} … {lead}{quote.text}" if words else lead + quote.text
    dated = "revisited" in head.features and _LASTING.isdisjoint(head.features)
    return replace(head, label=head.label + f", {OVERTAKEN}" * dated, text=words)


def _plainly(text: str, cues: set[Cue], features: list[str]) -> Iterator[str]:
    """The kinds of passage that matter even when they are short."""
    if "pasted" in features or cues & {"momentary", "hedge", "status"} or substance(text) < 2:
        return
    if "person" not in features:
        if {"remark", "under option", "line number", "tests"}.isdisjoint(features):
            yield from ["diagnoses"] * ("cause" in cues)
            yield from ["explains"] * bool(cues & {"choice", "reason"})
            yield from ["reports"] * ({"report", "first", "change"} <= {*features})
    elif "forbids" in cues or ("dissent" in cues and "first" in features):
        yield "ruling"
    elif "errand" not in cues:
        yield from ["ruling"] * ("refused" in features)
        yield from ["interrupted"] * ("after a stop" in features)
        yield from ["explains"] * ("choice" in cues or {"directive", "reason"} <= cues)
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
