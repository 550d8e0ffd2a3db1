"""Say what a file is when there is no reader for it, and how to bring it in all the same."""

import re
from collections import Counter
from pathlib import Path

from backstory.core.errors import UnreadableFile

HEAD = 8192  # bytes that are looked at

_CONVERT = (
    'Convert it to the plain format, JSON Lines of {"session", "role", "content", "timestamp", '
    '"speaker"} with a message a line, and import that.'
)
_MEETING = "a meeting's transcript"
_CUE = r"\d+:[\d:.,]{1,12} ?--> ?\d+:"
_KNOWN = {
    r'\A\s*\{.{0,200}"type": ?"(?:session\.start|(?:user|assistant)\.message)"'
    r'|"producer": ?"copilot': "a GitHub Copilot session",
    r'"(?:requester|responder)Username":|"GitHub\.copilot': "a GitHub Copilot chat from VS Code",
    r"\A\s*WEBVTT": f"{_MEETING} (WebVTT)",
    rf"\A\s*\d+\s*\n{_CUE}": f"{_MEETING} or subtitles (SRT)",
    rf"(?m)^{_CUE}": _MEETING,
    r"\A(?:%PDF-)": "a PDF",
    r"(?i)\A\s*<(?:!doctype html|html)": "a web page",
    r"(?i)\A[^\n{]{0,200}\brole\"?[,;\t][^\n]{0,200}\bcontent\b": "a table",
}
_SPEAKER = re.compile(r"^(\w[\w .'()-]{0,40}): \S", re.MULTILINE)


def refuse(path: Path, head: str, readable: list[str]) -> UnreadableFile:
    if kind := kind_of(head):
        reason = f"it is {kind}, which backstory has no reader for"
    else:
        reason = f"it is not a transcript or an export of a known client ({', '.join(readable)})"
    return UnreadableFile(f"Cannot read {path}: {reason}. {_CONVERT}")


def kind_of(head: str) -> str | None:
    """What a file that begins with this text seems to be."""
    for pattern, kind in _KNOWN.items():
        if re.search(pattern, head):
            return kind
    # Unlike the keys of a settings file, the same few names come back.
    speakers = Counter(_SPEAKER.findall(head))
    lines = sum(bool(line.strip()) for line in head.splitlines())
    if len(speakers) > 1 and speakers.total() >= max(2 * len(speakers), lines / 2):
        return f"{_MEETING} (lines of Name: text)"
    return None
