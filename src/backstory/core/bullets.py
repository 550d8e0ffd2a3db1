"""A bullet: one line of a record, with the words that it quotes and where they came from.

    Agent: "The lock is gone." [t4]                        by rules
    You, to "Shall I add a limit?": "Later." [t3] [t4]     by rules, with what was answered
    "/review", then "Look at the lock." [t1] [t4]          a gist's opening request
    The lock was dropped. [t4] [t6]                        by a model; its record keeps the evidence
    The lock was dropped. (Agent: "lock is gone") [t4]     by a model, with the evidence in line
    3 Mar 2026, Agent: "The lock is gone." [g7k2qx9m4c:t4] outside its gist

A person may have edited it, so the line is kept as written and its parts are read from that.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from msgspec import Struct

from backstory.core.ids import CITATION, Address, cited_in, digest

# Labels that tell what became of the words.
OVERTAKEN = "before the change"  # follows the speaker, after a comma
UNSTARTED = "Planned, not started"
UNCOMMITTED = "Edits not committed"
AWAITING = "Agent, awaiting your choice"
FAILED = "Last run failed"

_ITEM = re.compile(r"^[-*] +(.+(?:\n[ \t]+\S.*)*)", re.MULTILINE)
_TURN = re.compile(r"\[t(\d+)\]")
_NOT_IN_ID = re.compile(r'^[\w, ]{1,30}: (?=")')  # ids are on disk, so this never changes
_MARKS = re.compile(r"\[t\d+\]|^- [\w, ]{1,30}: ", re.MULTILINE)
_THEN = '", then "'
_QUOTING = re.compile(r'(?P<label>[^:"]{1,60}?(?:, to "(?P<answered>.+?)")?): "(?P<quote>.*)"')
# A model's words and its quotation may both hold brackets, so the usual speakers are tried first.
_BY_SPEAKER = re.compile(r'(?P<words>.*?) \((?P<label>You|Agent): "(?P<quote>.*)"\)')
_BY_ANY = re.compile(r'(?P<words>.*) \((?:(?P<label>[^:"(]{1,40}): )?"(?P<quote>.*)"\)')


def unmarked(markdown: str) -> str:
    """Without its bullets' labels and turns, to be compared with what they quote."""
    return _MARKS.sub("", markdown)


class _Parts(NamedTuple):
    label: str
    words: str
    quotations: tuple[str, ...] = ()


class Bullet(Struct, frozen=True):
    line: str  # without its dash
    record: str = ""  # the id of the record that holds it
    evidence: tuple["Bullet", ...] = ()  # the quotations behind a model's words, kept out of sight

    @classmethod
    def citing(cls, text: str, source: int | str | Address | None) -> Self:
        """A number is a turn of the record's own session."""
        cited = f"t{source}" if isinstance(source, int) else source
        return cls(f"{text} [{cited}]" if source else text)

    @classmethod
    def quoting(cls, label: str, words: str, source: int | str | Address | None) -> Self:
        return cls.citing(f'{label}: "{words}"' if label else f'"{words}"', source)

    @classmethod
    def stating(cls, words: str, label: str, quote: str, source: int | str | Address) -> Self:
        """A model's own words, with the quotation that bears them out."""
        return cls.citing(f"{words} ({cls.quoting(label, quote, None)})", source)

    @classmethod
    def resting_on(cls, words: str, evidence: Sequence["Bullet"]) -> Self:
        """A model's own words in a gist. It cites the turns that its evidence quotes."""
        turns = sorted({turn for quotation in evidence for turn in quotation.turns})
        return cls(" ".join([words, *(f"[t{turn}]" for turn in turns)]), evidence=tuple(evidence))

    @classmethod
    def parse(cls, markdown: str, record: str = "") -> Self | None:
        """None if it does not start as a list item."""
        is_item = markdown.startswith(("- ", "* "))
        return cls(" ".join(markdown[2:].split()), record) if is_item else None

    @classmethod
    def all_in(cls, markdown: str, record: str = "") -> list[Self]:
        return [cls(" ".join(item.split()), record) for item in _ITEM.findall(markdown)]

    def __str__(self) -> str:
        return self.line

    def then(self, words: str, turn: int) -> Self:
        """An opening that was only a greeting or a command, with the request that followed."""
        return self.citing(f'{self.text[:-1]}{_THEN}{words}" [t{self.turn}]', turn)

    @property
    def id(self) -> str:
        """Within its record. From its words, so that it holds as labels and neighbours change."""
        return "b" + digest(_NOT_IN_ID.sub("", self.line), length=4)

    @property
    def address(self) -> Address:
        return Address(self.record, bullet=self.id)

    @property
    def turn(self) -> int | None:
        """The last turn of its own session that it cites."""
        return max(self.turns, default=None)

    @property
    def turns(self) -> list[int]:
        return list(map(int, _TURN.findall(self.line, len(self.text))))

    @property
    def source(self) -> Address:
        """For a gist's bullet, what to cite for it elsewhere: its turn, or else its gist."""
        return Address(self.record, self.turn)

    @property
    def cites(self) -> list[Address]:
        own = [Address(self.record, turn) for turn in self.turns]
        return own or list(map(Address.parse, cited_in(self.line)))

    @property
    def text(self) -> str:
        """Without the citations at its end."""
        end = len(self.line)
        while (start := self.line.rfind("[", 0, end)) >= 0:
            if not CITATION.fullmatch(self.line[start:end].rstrip(" ")):
                break
            end = start
        return self.line[:end].rstrip(" ")

    @property
    def label(self) -> str:
        """Who is quoted, and on what occasion. Empty if it does not say."""
        return self._parts().label

    @property
    def words(self) -> str:
        """What it says: a model's own words, or else what follows the label."""
        return self._parts().words

    @property
    def quotations(self) -> tuple[str, ...]:
        """The words that it takes from its sources, whoever wrote it."""
        return self._parts().quotations

    @property
    def quoted(self) -> str:
        return " ".join(self.quotations)

    @property
    def is_stated(self) -> bool:
        """Whether its words are a model's, and only borne out by its quotation."""
        return bool(self.quotations) and (bool(self.evidence) or self.text.endswith(")"))

    def _parts(self) -> _Parts:
        text = self.text
        if self.evidence:
            return _Parts("", text, tuple(quotation.words for quotation in self.evidence))
        if text.startswith(f"{FAILED}: `"):  # the error after it may look like a quotation
            return _Parts(FAILED, text.removeprefix(f"{FAILED}: "))
        if text.endswith('")'):
            return _stated(text)
        if text.endswith('"'):
            if text.startswith('"'):
                return _Parts("", text[1:-1], tuple(text[1:-1].split(_THEN, 1)))
            if found := _QUOTING.fullmatch(text):
                quotations = filter(None, found.group("answered", "quote"))
                return _Parts(found["label"], found["quote"], tuple(quotations))
        return _Parts("", text)


def _stated(text: str) -> _Parts:
    """A reflection's line may have a quotation and a citation for each of several sources."""
    label, quotations = "", list[str]()
    while text.endswith('")') and (found := _BY_SPEAKER.fullmatch(text) or _BY_ANY.fullmatch(text)):
        label = label or found["label"] or ""
        quotations.insert(0, found["quote"])
        text = Bullet(found["words"]).text
        if text == found["words"]:
            break
    return _Parts(label, text, tuple(quotations))
