"""A meeting's transcript: WebVTT, SRT, the text of Teams' document, or lines of `Name: text`."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

_TIMES = re.compile(r"^\d+:[\d:.,]{1,12} ?--> ?\d+:.*\n", re.MULTILINE)
_SPEAKER = re.compile(r"^(\w[\w .'()-]{0,40}): (?=\S)", re.MULTILINE)
_NAME = re.compile(r"(\w[^:!?]{0,80}): (?=\S)")
_LOG_LEVEL = re.compile(r"\b(?:debug|info|warn(?:ing)?|error)\b", re.IGNORECASE)
_VOICE = re.compile(r"<v[\w.]{0,40} ([^<>\n]{1,200})>")
_STYLE = re.compile(r"</?(?:[vbiuc]|font|lang)\b[^<>\n]{0,200}>|<[\d:.]{5,13}>")
_UNNAMED = "Speaker"


def is_meeting(head: str) -> bool:
    """Whether a file that begins with this text is one."""
    if head.startswith(("{", "[")):
        return False
    if head.startswith("WEBVTT") or _TIMES.search(head):
        return True
    # Unlike the keys of a settings file, the same few names come back.
    speakers = Counter(name for name in _SPEAKER.findall(head) if not _LOG_LEVEL.search(name))
    lines = sum(bool(line.strip()) for line in head.splitlines())
    return len(speakers) > 1 and speakers.total() >= max(2 * len(speakers), lines / 2)


def speeches(text: str) -> Iterator[tuple[str, str]]:
    """Who spoke, and all that they said until another did."""
    is_timed = text.startswith("WEBVTT") or _TIMES.search(text)
    pieces = _named(_cues(text) if is_timed else iter(text.split("\n")))
    for speaker, said in groupby(pieces, itemgetter(0)):
        yield speaker, (" " if is_timed else "\n").join(words for _, words in said)


def _cues(text: str) -> Iterator[str]:
    """Each as one line, which begins with `Name: ` if it names its speaker."""
    opening, *cues = _TIMES.split(text)
    is_document = not opening.strip()  # it has no header or number, and a name opens each cue
    for cue in cues:
        cue = cue.partition("\n\n")[0].strip()  # what follows is a note, or the next one's number
        if is_document:
            cue = cue.replace("\n", ": ", 1)
        for voiced in _VOICE.sub(r"\0\1: ", cue).split("\0"):
            yield " ".join(html.unescape(_STYLE.sub("", voiced)).split())


def _named(lines: Iterator[str]) -> Iterator[tuple[str, str]]:
    speaker = _UNNAMED
    for line in filter(str.strip, lines):
        # A colon in the middle of a sentence follows no name.
        if (found := _NAME.match(line)) and _is_name(found[1]):
            speaker, line = found[1], line[found.end() :]
        yield speaker, line


def _is_name(words: str) -> bool:
    first, *others = words.partition("(")[0].split()
    return not others or not (first[0].islower() or others[-1][0].islower())
