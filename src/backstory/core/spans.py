"""The sentences of a turn that a bullet quotes. They are what is superseded or forgotten with it.

A sentence is known by a digest of its letters, so it is found again whatever its turn's number.
Those digests are on disk, so where a sentence ends must never change.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import accumulate, islice, pairwise, takewhile
from typing import NamedTuple

from backstory.core.bullets import Bullet
from backstory.core.ids import Address
from backstory.core.sessions import Turn
from backstory.core.strings import unlinked

TurnsAfter = Callable[[str, int], Iterator[Turn]]

_END = re.compile(
    r"""(?=\n) | [\n。！？；]
    | (?<!^\d) (?<!^\d\d) (?<!e\.g) (?<!i\.e) (?<!\bvs) [.!?;] ["')*`\]]* [ \t]+""",
    re.VERBOSE | re.MULTILINE,
)
_NO_LETTER = re.compile(r"[\W_]+")
_RUN = 12  # bytes in a row that a quotation does not share with a turn by chance
_REACH = 60  # turns back in which the question that a person answered may stand


class Span(NamedTuple):
    session: str  # its short id
    turn: Turn
    sentences: frozenset[str]  # the letters of each

    @classmethod
    def whole(cls, session: str, turn: Turn) -> "Span":
        return cls(session, turn, frozenset(sentences_of(turn.text)))

    @property
    def address(self) -> str:
        return str(Address(self.session, self.turn.number))


def letters(text: str) -> str:
    """What a quotation keeps of a text, whatever becomes of its markup."""
    return _NO_LETTER.sub("", unlinked(text)).casefold()


def pieces(text: str) -> list[str]:
    """Its sentences and line ends, so that joined they are the text again."""
    ends = sorted({0, *(end.end() for end in _END.finditer(text)), len(text)})
    return [text[start:end] for start, end in pairwise(ends)]


def sentences_of(text: str) -> list[str]:
    return list(filter(None, map(letters, pieces(text))))


def cut(text: str, sentences: Container[str]) -> str:
    """The text without those; empty if no word is left."""
    rest = "".join(piece for piece in pieces(text) if letters(piece) not in sentences)
    if rest == text:
        return text
    return re.sub(r"\n{3,}", "\n\n", rest).strip() if letters(rest) else ""


def locate(quotation: str, text: str) -> frozenset[str]:
    """The sentences that it was taken from. It may skip some words, or have a few of its own."""
    sentences, wanted = sentences_of(text), letters(quotation)
    if wanted in sentences:
        return frozenset([wanted])
    flat, ends = "".join(sentences), list(accumulate(map(len, sentences)))
    found, place, rest, matched = set(), 0, wanted, 0
    while rest:
        run = _longest_opening(rest, flat)
        if run == wanted or len(run.encode()) >= _RUN:
            start = later if (later := flat.find(run, place)) >= 0 else flat.find(run)
            place, matched = start + len(run), matched + len(run)
            for sentence, end in zip(sentences, ends, strict=True):
                shared = min(end, place) - max(end - len(sentence), start)
                if shared >= min(len(sentence), len(run), _RUN // 2):
                    found.add(sentence)
            rest = rest[len(run) :]
        else:
            rest = rest[1:]
    return frozenset(found if matched * 2 >= len(wanted) else ())


def _longest_opening(text: str, within: str) -> str:
    lengths = range(1, len(text) + 1)
    return text[: bisect_left(lengths, True, key=lambda length: text[:length] not in within)]


def spans_of(bullets: Iterable[Bullet], turns: TurnsAfter) -> Iterator[Span]:
    """What they quote of the turns that they cite. A tool call is taken whole."""
    for bullet in (each for given in bullets for each in given.evidence or [given]):
        for cited in bullet.cites:
            if cited.turn and (turn := turn_at(cited, turns)):
                yield from _spans(bullet, cited.base, turn, turns)


def turn_at(address: Address, turns: TurnsAfter) -> Turn | None:
    turn = next(turns(address.base, address.turn - 1), None) if address.turn else None
    return turn if turn and turn.number == address.turn else None


def _spans(bullet: Bullet, session: str, cited: Turn, turns: TurnsAfter) -> Iterator[Span]:
    if cited.call:
        yield Span.whole(session, cited)
        return
    for quotation in bullet.quotations or [bullet.words]:
        for turn in _near(session, cited, turns) if bullet.quotations else [cited]:
            if found := locate(quotation, turn.text):
                yield Span(session, turn, found)
                break


def _near(session: str, cited: Turn, turns: TurnsAfter) -> Iterator[Turn]:
    """The cited turn, and then what it answers or goes on with."""
    yield cited
    around = islice(turns(session, max(cited.number - _REACH, 0)), 2 * _REACH)
    said = [turn for turn in around if not turn.call and turn.text]
    before = list(takewhile(lambda turn: turn.number < cited.number, said))
    yield from before[-1:]
    yield from islice((t for t in said[len(before) + 1 :] if t.role == cited.role == "user"), 2)
