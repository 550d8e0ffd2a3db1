"""Cuts a markdown message into sentences that can be quoted alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from backstory.core.strings import shorten, unlinked
from backstory.text.cues import Cue, cues_of
from backstory.text.split import split
from backstory.text.topics import length

LONGEST = 360  # characters of a quotation
_JOINED = 280  # sentences are joined only up to this length
_HEAD, _TAIL = 5000, 2000  # a long message makes its points at the two ends

_COLONS = (":", "：")
_NOT_PROSE = ("::", ">", "|", "---", "<", "{", "//", "$ ", "❯", "⏺", "⎿")
_WRAPPED = re.compile(r"\n(?<=[^\n]{60}[\w,]\n) {0,8}(?=[a-z])")
_LETTER = re.compile(r"\w")
_ITEM = re.compile(r"(?:[-*+•]|\d{1,2}[.)]) +(?:\[.\] )?")
# It opens with plain characters, since a pattern is then tried only where one stands.
# Stars between two letters or digits are a power, and stay. The others match the empty group.
_CODE_OR_BOLD = re.compile(r"`[^`]*`|\*\*(?a:(?<=[\w)]\*\*)(?=[\w(])|())")
_INTERJECTION = re.compile(
    r"(?:(?:yes|yeah|ok|okay|right|done|sure|exactly|actually|ah|oh|i see|got it|good|perfect|great"
    r"|also|you're right|(?:good|great|fair) \w+)(?:[,!:]| [-—–]+|—) ?)+",
    re.IGNORECASE,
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
    follows: bool = False  # whether another precedes it in its paragraph
    next_to_lead: bool = False
    gap: bool = False  # whether words that come just before it are left out
    whole: bool = True  # False if it introduces something that is left out, such as code

    @property
    def question(self) -> bool:
        return self.text.rstrip("\"')").endswith(("?", "？"))

    @property
    def quotable(self) -> bool:
        """Whether it has the size and shape to stand as a bullet."""
        return self.whole and len(self.text) <= LONGEST and self.words >= 5

    @property
    def with_lead(self) -> str:
        """Behind its heading or lead-in, with a mark for whatever stands between them."""
        lead = shorten(self.lead.rstrip(":："), 60)
        return f"{lead}: {'' if self.next_to_lead else '… '}{self.text}"

    @property
    def words(self) -> int:
        return length(self.text)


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
    """The prose of a message, without its headings, code, tables and quotations."""
    found: list[Sentence] = []
    heading, fresh, after_heading, gap = "", False, False, False
    section: set[Cue] = set()
    leads: list[tuple[int, Sentence, str]] = []  # open lead-ins: depth, sentence, its own words
    for indent, line in _prose(message):
        if not line:
            gap, after_heading = True, False
            continue
        marker = item[0].strip() if (item := _ITEM.match(line)) else ""
        line = line[item.end() :] if item else line
        if not item and _is_heading(line):
            heading = _plain(line).strip("# :")
            section, leads = cues_of(heading), []
            fresh = after_heading = gap = True
            continue
        if item and line.endswith("**") and _is_heading(line):
            line = f"{line[:-2].rstrip(':')}:**"  # an item in bold leads the items under it
        depth = indent + bool(item)
        leads = [lead for lead in leads if lead[0] < depth]
        lead, under = (leads[-1][2], section | leads[-1][1].cues) if leads else (heading, section)
        if not (parts := _paragraph(_plain(line), under, lead)):
            gap, after_heading = True, False
            continue
        first, last = parts[0], parts[-1]
        first.marker, first.opens, fresh = marker, fresh, False
        numbered = bool(item and _LETTER.search(item[0]))
        after_lead = found[-1] is leads[-1][1] and not gap if leads else after_heading
        first.next_to_lead = after_lead and not (first.gap or numbered)
        first.gap, gap, after_heading = first.gap or gap or numbered, False, False
        if leads and item:
            _continue(leads[-1][1], leads[-1][2], first, found[-1])
        if last.text.endswith(_COLONS):
            leads.append((depth, last, last.text))
            # Until a list finishes it, it must be a statement in its own right.
            last.whole = last.words > 17 or "change" in last.cues
        found += parts
    for sentence in found:
        sentence.text = sentence.text.rstrip(":：")
    return found


def _prose(message: str) -> Iterator[tuple[int, str]]:
    """Its lines with their indents. What is not prose gives an empty one."""
    fenced = False
    for raw in _WRAPPED.sub(" ", abridge(message)).splitlines():
        line = raw.lstrip()
        if line.startswith(("```", "~~~")):
            fenced ^= line.count("```") < 2
            yield 0, ""
        elif line:
            is_prose = not (fenced or line.startswith(_NOT_PROSE))
            yield len(raw) - len(line), " ".join(line.split()) * is_prose


def _is_heading(line: str) -> bool:
    if line.startswith("#"):
        return line.lstrip("#")[:1] in ("", " ")
    bold = line.startswith("**") and line.rstrip(":").endswith("**") and line.count("**") == 2
    return bold and line.count(" ") < 7 and not line.endswith((".**", "?**"))


def _plain(line: str) -> str:
    if "**" in line:
        line = _CODE_OR_BOLD.sub(lambda found: "" if found.lastindex else found[0], line)
    return unlinked(line)


def _paragraph(line: str, under: set[Cue], lead: str) -> list[Sentence]:
    found: list[Sentence] = []
    if item := _ITEM.match(line):  # its number was in bold
        line = line[item.end() :]
    gap = bool(item)
    for piece in split(line):
        text = piece.strip(" —–✅✓")
        if filler := _INTERJECTION.match(text):
            text, gap = text[filler.end() :], True
        if not text:
            continue
        sentence = Sentence(text, cues_of(text), under, lead, follows=bool(found), gap=gap)
        gap = False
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
        and not sentence.gap
        and not (sentence.question or on.question or sentence.text.endswith(_COLONS))
        and not (sentence.cues | on.cues) & _ASIDES
    )


def _continue(lead: Sentence, own_words: str, item: Sentence, before: Sentence) -> None:
    """Finish a lead-in with the items of its list, as far as they fit."""
    text = item.text.rstrip(".:。：")
    if lead.text.endswith("…"):
        return
    first = lead.text == own_words
    room = (LONGEST - 10 if first else _JOINED) - len(lead.text)
    if item.text.endswith(_COLONS) or len(text) > room:
        lead.text += "" if first else "; …"
    else:
        adjoins = item.next_to_lead or (
            not item.gap and lead.text.endswith(before.text.rstrip(".。"))
        )
        lead.text += (" " if first else "; ") + "… " * (not adjoins) + text
        lead.whole = True
