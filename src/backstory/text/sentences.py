"""Cuts a markdown message into sentences that can be quoted alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from backstory.core.strings import unlinked
from backstory.text.cues import Cue, cues_of
from backstory.text.topics import substance, topic

LONGEST = 360  # characters of a quotation
_JOINED = 280  # sentences are joined only up to this length
_HEAD, _TAIL = 5000, 2000  # a long message makes its points at the two ends

_WRAPPED = re.compile(r"\n(?<=[^\n]{60}[\w,]\n) {0,8}(?=[a-z])")
_ITEM = re.compile(r"(?:[-*+•]|\d{1,2}[.)]) +(?:\[.\] )?")
_CODE_OR_BOLD = re.compile(r"(`[^`]*`)|\*\*")
_CODE_OR_STOP = re.compile(
    r"""`[^`\n]*` | "[^"\n]{0,120}[^".!?\n]"  # a stop inside either ends nothing
    | ( [.!?] (?<!e\.g\.) (?<!i\.e\.) (?<!vs\.) (?<!etc\.) (?<!\.\.) (?<!^\d\.) ["')*]* [ ]
      | [。！？\n] )""",
    re.VERBOSE | re.MULTILINE,
)
_STOP = re.compile(r"""[.!?]["')*]* |[。！？\n]""")
_INTERJECTION = re.compile(
    r"(?:(?:(?:and )?yes|yeah|yep|ok|okay|right|done|sure|agreed|exactly|correct|actually|ah|oh|"
    r"hmm+|mmm+|i see|got it|all done|good|perfect|great|also|you're (?:absolutely )?right|"
    r"(?:good|great|nice|fair|valid) (?:catch|point|question|call|idea))(?:[,!:]| [-—–]+|—) ?)+",
    re.IGNORECASE,
)
_NO_SUBJECT = re.compile(r"(?:Now:? )?(?!This|Tests|Always|Changes)[A-Z][a-z]+[^s\W]s |Now \w+s ")
_UNFINISHED = re.compile(
    r"\b(?:is|are|was|were|be|by|with|to|in|at|from|like|as|of|for|this|that|because|has|have|"
    r"here|includes?|shows?|see|get|does|do|now|when|\w+ing|(?:that|which) \w+):$"
)
_ASIDES: set[Cue] = {"narration", "status", "offer", "hedge"}


@dataclass(slots=True)
class Sentence:
    """A sentence, with any that cannot be understood without it."""

    text: str
    cues: set[Cue]
    under: set[Cue]  # the cues of its heading and of its list's lead-in
    lead: str = ""  # that lead-in, or else that heading
    marker: str = ""  # of the list item that it opens: "-", "2."
    opens: bool = False  # whether it is the first under its heading
    whole: bool = True  # False if it introduces something that is left out, such as code

    @property
    def question(self) -> bool:
        return self.text.rstrip("\"')").endswith(("?", "？"))

    @property
    def quotable(self) -> bool:
        """Whether it has the size and shape to stand as a bullet."""
        return self.whole and len(self.text) <= LONGEST and self.words >= 5

    @property
    def words(self) -> int:
        """Its length in words, estimated for scripts that are written without spaces."""
        spaced = self.text.count(" ") + 1
        return spaced if spaced > 4 or self.text.isascii() else len(self.text) // 3


def split(text: str) -> list[str]:
    """Its sentences and lines as they stand, so that joined they are the text again."""
    if not _STOP.search(text):  # most lines hold one sentence, and this is far quicker
        return [text]
    stops = [stop.end() for stop in _CODE_OR_STOP.finditer(text) if stop[1]]
    return [text[start:end] for start, end in pairwise([0, *stops, len(text)])]


def abridge(message: str) -> str:
    """A message of bounded size, cut between lines."""
    if len(message) <= _HEAD + _TAIL + 10:
        return message
    head = message[:_HEAD].rpartition("\n")[0] or message[:_HEAD]
    tail = message[-_TAIL:].partition("\n")[2] or message[-_TAIL:].partition(". ")[2]
    # Each end must still know whether it is inside a code block.
    close = "```\n" * (head.count("```") % 2)
    reopen = "```\n" * (message.count("```", 0, len(message) - len(tail)) % 2)
    return f"{head}\n{close}#\n{reopen}{tail}"


def sentences(message: str) -> list[Sentence]:
    """The prose of a message, without its headings, code and quotations."""
    found: list[Sentence] = []
    heading, fresh = "", False
    section: set[Cue] = set()
    leads: list[tuple[int, Sentence, str]] = []  # open lead-ins: depth, sentence, its own words
    for indent, line in _prose(message):
        marker = item[0].strip() if (item := _ITEM.match(line)) else ""
        line = line[item.end() :] if item else line
        if not item and _is_heading(line):
            heading = _plain(line).strip("# :")
            section, leads, fresh = cues_of(heading), [], True
            continue
        if item and line.endswith("**") and _is_heading(line):
            line = f"{line[:-2].rstrip(':')}:**"  # an item in bold leads the items under it
        depth = indent + bool(item)
        leads = [lead for lead in leads if lead[0] < depth]
        lead, under = (leads[-1][2], section | leads[-1][1].cues) if leads else (heading, section)
        if not item:
            under = under - {"agenda"}  # only a list is an agenda
        parts = _paragraph(_plain(line), under, lead)
        if not parts:
            continue
        first = parts[0]
        first.marker, first.opens, fresh = marker, fresh, False
        if leads and item and _introduces(leads[-1][1], leads[-1][2]):
            _continue(leads[-1][1], leads[-1][2], first)
        if item and _NO_SUBJECT.match(first.text):
            first.whole = len(lead) < 50 and bool(topic(lead))
            first.text = f"{lead[:50].rstrip(':')}: {first.text}"
        last = parts[-1]
        if last.text.endswith(":"):
            leads.append((depth, last, last.text))
            # Until a list finishes it, it must be a statement in its own right.
            stands = last.words > 17 or bool(last.cues & {"change", "state"})
            stands &= not last.text.startswith(("When", "Now when", "If")) or ", " in last.text
            stands &= "points" not in last.cues
            last.whole &= stands and not _UNFINISHED.search(last.text[-30:])
        for part in parts:
            if found and "cause" in found[-1].cues and found[-1].words < 8:  # "Found the bug!"
                part.under, part.opens = part.under | {"cause"}, True
            found.append(part)
    for sentence in found:
        sentence.text = sentence.text.removesuffix(":")
    return found


def _prose(message: str) -> Iterator[tuple[int, str]]:
    fenced = False
    for raw in _WRAPPED.sub(" ", abridge(message)).splitlines():
        line = raw.lstrip()
        if line.startswith(("```", "~~~")):
            fenced ^= line.count("```") < 2
        elif fenced or not line:
            continue
        elif line.startswith("|"):
            # A table's row reads as a list item, if some cell is more than a value.
            cells = [cell.strip() for cell in line.split("|") if len(cell.strip()) > 3]
            if any(cell.count(" ") > 4 for cell in cells):
                yield 0, " ".join(("- " + " — ".join(cells)).split())
        elif not line.startswith((">", "---", "<", "{", "//", "$ ", "❯", "⏺", "⎿")):
            yield len(raw) - len(line), " ".join(line.split())


def _is_heading(line: str) -> bool:
    if line.startswith("#"):
        return line.lstrip("#")[:1] in ("", " ")
    bold = line.startswith("**") and line.rstrip(":").endswith("**") and line.count("**") == 2
    return bold and line.count(" ") < 7 and not line.endswith((".**", "?**"))


def _plain(line: str) -> str:
    if "**" in line:
        line = _CODE_OR_BOLD.sub(r"\1", line) if "`" in line else line.replace("**", "")
    return unlinked(line)


def _paragraph(line: str, under: set[Cue], lead: str) -> list[Sentence]:
    found: list[Sentence] = []
    if item := _ITEM.match(line):  # its number was in bold
        line = line[item.end() :]
    for piece in split(line):
        text = piece.strip(" —–✅✓")
        if filler := _INTERJECTION.match(text):
            text = text[filler.end() :]
        if not text:
            continue
        sentence = Sentence(text, cues_of(text), under, lead)
        if found and _leans(sentence, found[-1]):
            found[-1].text += f" {text}"
            found[-1].cues |= sentence.cues - {"refers"}
        else:
            found.append(sentence)
    return found


def _leans(sentence: Sentence, on: Sentence) -> bool:
    return (
        "refers" in sentence.cues
        and len(on.text) + len(sentence.text) < _JOINED
        and on.words > 3
        and not (sentence.question or on.question or sentence.text.endswith(":"))
        and not (sentence.cues | on.cues) & _ASIDES
    )


def _introduces(lead: Sentence, own_words: str) -> bool:
    """Whether a lead-in says more than "The changes:", after which each item speaks for itself."""
    return (
        not lead.cues & {"change", "verdict", "choice"}
        or "`" in own_words
        or substance(own_words) > 1
    )


def _continue(lead: Sentence, own_words: str, item: Sentence) -> None:
    """Finish a lead-in with the items of its list, as far as they fit."""
    text = item.text.rstrip(".:")
    if lead.text.endswith("…"):
        return
    first = lead.text == own_words
    if item.text.endswith(":") or len(lead.text) + len(text) > (LONGEST - 10 if first else _JOINED):
        lead.text += "" if first else "; …"
    else:
        lead.text += f" {text}" if first else f"; {text}"
        lead.whole = True
