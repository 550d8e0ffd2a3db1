"""Choose the runs of whole sentences that are likeliest to answer a question."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec import Struct

from backstory.core.bullets import Bullet
from backstory.core.ids import CITATION, Address
from backstory.core.results import MemoryHit
from backstory.core.strings import printable, shorten
from backstory.recall.changes import conflict
from backstory.recall.rank import RELEVANT
from backstory.reflect.answer.question import Question, log_odds
from backstory.text.cues import cues_of
from backstory.text.split import split
from backstory.text.terms import terms

_EXCERPTS = 4
_CHARS, _LIST_CHARS = 500, 900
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
_BREAK = re.compile(r"\n…\n|^#+ .*$|^[- ─]{3,}$", re.MULTILINE)
_ROW = re.compile(r"\s*(?:\||(?:[-*+•]|\d{1,2}[.)]) )")  # of a table or a list
_TABLE = re.compile(r"^(\|.*\n\|[-|: ]+)\n(?:\|.*\n?)+", re.MULTILINE)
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
    text: str  # as it stands in the hit; only lists, tables and code keep their line breaks
    who: str
    worth: float = 0

    @property
    def with_header(self) -> str:
        """Rows from the middle of a table need its head."""
        first = self.text.partition("\n")[0]
        for table in _TABLE.finditer(self.hit.text) if first.startswith("|") else ():
            if first in table[0].split("\n")[2:]:
                return f"{table[1]}\n{self.text}"
        return self.text

    def is_rival(self, other: "Excerpt", question: Question) -> bool:
        """Whether one changed the other. Recall has not compared the replies beside its hits."""
        pairs = (self.hit, other.hit), (other.hit, self.hit)
        is_marked = any(f" {new.id} " in remark for old, new in pairs for remark in old.remarks)
        return self.hit.id != other.hit.id and (
            is_marked or conflict(question.subject, self.text, other.text)
        )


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
            not excerpt.is_rival(other, question)
            for other in chosen
            if len(own.intersection(terms(other.text))) >= _SAME * len(own)
            or (other.hit.type == "gist" and other.text in excerpt.text)
        )
        if is_related and not repeats and excerpt.worth >= found[0].worth - _BELOW_BEST:
            chosen.append(excerpt)
    chosen = chosen[:_EXCERPTS]
    # However it ranks, what changed the best answer belongs beside it.
    rivals = [each for each in found if chosen and each.is_rival(chosen[0], question)]
    if rivals and (latest := max(rivals, key=precedence)) not in chosen:
        chosen = [*chosen[: _EXCERPTS - 1], latest]
    return chosen


def precedence(excerpt: Excerpt) -> tuple[bool, datetime, int]:
    """The person's note holds, and between equals the later."""
    hit = excerpt.hit
    return hit.type == "note" and not hit.speaker, hit.occurred_at, Address.parse(hit.id).turn or 0


def _best(question: Question, hit: MemoryHit) -> Excerpt | None:
    of_hit = _HIT * log_odds(hit.score)
    runs = (
        Excerpt(
            hit, _joined(run, is_code), who, of_hit + _worth(question, run, who) + _CODE * is_code
        )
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
    sentences = [
        piece
        for line in block.splitlines(keepends=True)
        for piece in ([line] if _ROW.match(line) and len(line) <= _LONGEST else split(line))
        if piece.strip()
    ]
    for first, sentence in enumerate(sentences):
        if not sentence.strip("-|: \n"):  # the rule under a table's head
            continue
        run = [shorten(sentence, _LONGEST)]
        for following in sentences[first + 1 :]:
            room = _LIST_CHARS if _ROW.match(following) else _CHARS
            if sum(map(len, run)) + len(following) > room:
                break
            run.append(following)
        is_last = first + len(run) == len(sentences)
        while len(run) > 1 and run[-1].rstrip("* \n").endswith(":"):
            run.pop()  # it introduces what is left out
        yield run
        if is_last:
            return


def _joined(run: list[str], is_code: bool) -> str:
    if is_code:
        return "".join(run).strip()
    if len(run) == 1:
        return " ".join(_MARKER.sub("", run[0].strip()).split())
    lines = [f"\n{s.rstrip()}\n" if _ROW.match(s) else " ".join(s.split()) + " " for s in run]
    return re.sub(r" *\n+", "\n", "".join(lines)).strip()


def _worth(question: Question, run: list[str], who: str) -> float:
    run = [sentence.strip() for sentence in run]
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
