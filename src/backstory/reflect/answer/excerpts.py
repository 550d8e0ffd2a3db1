"""Choose the runs of whole sentences that are likeliest to answer a question."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from backstory.core.bullets import Bullet
from backstory.core.ids import CITATION
from backstory.core.results import MemoryHit
from backstory.core.strings import printable, shorten
from backstory.recall.rank import RELEVANT
from backstory.reflect.answer.question import Question, log_odds
from backstory.text.cues import cues_of
from backstory.text.sentences import split
from backstory.text.terms import terms

_EXCERPTS = 4
_CHARS = 500
_LONGEST = 700  # a single sentence is cut only beyond this
_SAME = 0.7  # the share of an excerpt's words that an earlier one must hold to stand in for it
_FULL_TERMS = 40

# Each beside the share of the question that a run holds.
_HIT = 0.25
_NEW_WORDS = 0.3
_EXPLAINS = 0.15
_OBJECTS = 0.4
_IDLE = -0.5
_CODE = -0.4
_BELOW_BEST = 1.0

_MARKER = re.compile(r"^(?:[-*+•>]|\d{1,2}[.)]) ")
_FENCE = re.compile(r"^ *```[\w+-]* *$", re.MULTILINE)
_BREAK = re.compile(r"\n…\n|^#+ .*$|^[-|: ─]{3,}$", re.MULTILINE)
_GAP = "\n…\n"
_SPEAKERS = {"": "user", "You": "user", "Agent": "assistant"}
_WHY = re.compile(r"\b(?:why|how come|reason|caus|behind|wrong|what made)", re.IGNORECASE)
_BECAUSE = re.compile(
    r"\b(?:because|since|cause[ds]?|reason|so that|otherwise|avoid|the (?:issue|problem|bug|fix))",
    re.IGNORECASE,
)
_NARRATION = re.compile(r"(?:Now,? )?(?:let me|let's|I'll|I need to|I will)\b", re.IGNORECASE)


class Excerpt(Struct, frozen=True):
    hit: MemoryHit
    text: str  # as it stands in the hit, but for its line breaks
    who: str
    worth: float = 0


def excerpts(question: Question, hits: Sequence[MemoryHit]) -> list[Excerpt]:
    """At most one of each hit, the best first. The hits come best first too."""
    found = [best for hit in hits if (best := _best(question, hit))]
    found.sort(key=lambda excerpt: -excerpt.worth)
    chosen: list[Excerpt] = []
    for excerpt in found:
        own, hit = set(terms(excerpt.text)), excerpt.hit
        is_related = hit.score >= min(RELEVANT, hits[0].score) or own & question.subject
        # Two notes that differ in one word may be a rule and its correction.
        repeats = hit.type != "note" and any(
            len(own.intersection(terms(other.text))) >= _SAME * len(own)
            or (other.hit.type == "gist" and other.text in excerpt.text)
            for other in chosen
        )
        if is_related and not repeats and excerpt.worth >= found[0].worth - _BELOW_BEST:
            chosen.append(excerpt)
    return chosen[:_EXCERPTS]


def _best(question: Question, hit: MemoryHit) -> Excerpt | None:
    standing = _HIT * log_odds(hit.score)
    runs = (
        Excerpt(hit, " ".join(run), who, standing + _worth(question, run, who) + _CODE * is_code)
        for who, block, is_code in _blocks(hit)
        for run in _runs(block)
    )
    return max(runs, key=lambda excerpt: excerpt.worth, default=None)


def _blocks(hit: MemoryHit) -> Iterator[tuple[str, str, bool]]:
    """The stretches that a quotation may not run across: who said each, and whether it is code."""
    text, who = printable(hit.text), hit.speaker or hit.type
    if hit.type == "note" and len(text) <= _CHARS:
        yield who, text, False
        return
    if hit.type not in ("turn", "note"):
        rest = []
        for line in text.split("\n"):
            bullet = Bullet.parse(line) or Bullet(line)
            # A label that quotes holds another speaker's words.
            if hit.type == "gist" and bullet.quotations and '"' not in bullet.label:
                name, comma, aside = bullet.label.partition(",")
                for quote in bullet.quotations:
                    yield f"{_SPEAKERS.get(name, name)}{comma}{aside}, in a gist", quote, False
                rest.append(_GAP)
            else:
                rest.append(bullet.words + _GAP if bullet.is_stated else CITATION.sub(_GAP, line))
        text = "\n".join(rest)
    for place, part in enumerate(_FENCE.split(text)):
        for block in _BREAK.split(part):
            yield who, block, place % 2 == 1 or who == "tool"


def _runs(block: str) -> Iterator[list[str]]:
    """From each sentence on, as many as fit: the answer often follows the words that match."""
    sentences = [" ".join(piece.split()) for piece in split(block) if piece.strip()]
    for first, sentence in enumerate(sentences):
        run = [shorten(_MARKER.sub("", sentence), _LONGEST)]
        for following in sentences[first + 1 :]:
            if sum(map(len, run)) + len(following) > _CHARS:
                break
            run.append(following)
        is_last = first + len(run) == len(sentences)
        while len(run) > 1 and run[-1].rstrip("*").endswith(":"):
            run.pop()  # it introduces what is left out
        yield run
        if is_last:
            return


def _worth(question: Question, run: list[str], who: str) -> float:
    text = " ".join(run)
    own = set(terms(text))
    idle = sum(len(s) for s in run if s.endswith(("?", "？", ":")) or _NARRATION.match(s))
    why = bool(_WHY.search(question.query.text))
    # A person's correction is the reason for what followed, though it seldom says "because".
    objects = why and who.startswith("user") and cues_of(run[0]) & {"dissent", "forbids"}
    return (
        # The same question, asked before, has every word and no answer.
        (idle < sum(map(len, run)))
        * sum(share for term, share in question.shares.items() if term in own)
        + _NEW_WORDS * min(len(own - question.shares.keys()) / _FULL_TERMS, 1)
        + _EXPLAINS * bool(why and _BECAUSE.search(text))
        + _OBJECTS * bool(objects and question.subject.intersection(terms(run[0])))
        + _IDLE * idle / len(text)
    )
