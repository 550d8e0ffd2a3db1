"""The instruction files that a client loads by itself, so that what they say is not said again.

Only whole sentences count, with their words in order: "use npm" does not stand in a file that
says "never use npm".
"""

from __future__ import annotations

import os

from backstory.local.files import decode_output

# Of each client's groups of files, it loads the first of which there is any.
_CLAUDE = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_FILES = {
    "claude-code": (_CLAUDE, ("AGENTS.md",)),
    "codex": (("AGENTS.override.md",), ("AGENTS.md",)),
    "gemini": (("GEMINI.md",),),
    "cursor": (("AGENTS.md", "CLAUDE.md"),),
    "opencode": (("AGENTS.md",), ("CLAUDE.md",)),
    "copilot": (("AGENTS.md", ".github/copilot-instructions.md"),),
    "": (("AGENTS.md", "CLAUDE.md"),),  # where the client is not known
}
_IMPORTERS = ("claude-code", "gemini")  # they follow `@path`
_MOST_FILES = 12
_MOST_BYTES = 32 * 1024  # of each; Codex reads no further
_WRAPPED = 60  # a line this long may have been broken in mid-sentence

_FILLERS = frozenset(("", "a", "an", "the", "always", "please", "important"))
_PUNCTUATION = "*_`\"'“”‘’.,;:!?()[]#>-—–…。"
_ENDS = (". ", "! ", "? ", "; ", "。")


class Instructions:
    """Nothing is read until a line is asked about."""

    def __init__(self, client: str, top: str, cwd: str = "") -> None:
        self.client, self._top, self._cwd = client, top, cwd
        self._blocks: list[tuple[str, str]] | None = None

    def say(self, line: str) -> bool:
        """Whether they hold all that a line of a brief or a reminder states."""
        if self._blocks is None:
            self._blocks = [(each.casefold(), each) for each in self._read().split("\n\n") if each]
        sentences = _sentences(statement := _statement(line)) if self._blocks else []
        cut = sentences[-1] if sentences and statement.rstrip('"').endswith("…") else None
        return bool(sentences) and all(self._has(words, words is cut) for words in sentences)

    def _has(self, words: list[str], is_cut: bool) -> bool:
        words = words[:-1] if is_cut else words
        for folded, block in self._blocks or ():
            for item in _items(block) if all(map(folded.__contains__, words)) else ():
                for found in _sentences(item) if words and words[-1] in item.casefold() else ():
                    if (found[: len(words)] if is_cut else found) == words:
                        return True
        return False

    def _read(self) -> str:
        if not self._top:
            return ""
        folders, below = [self._top], os.path.realpath(self._cwd or self._top)
        while below.startswith(os.path.join(self._top, "")) and below != self._top:
            folders.append(below)
            below = os.path.dirname(below)
        paths: list[str] = []
        for names in _FILES.get(self.client, ()):
            found = (os.path.join(folder, name) for folder in folders for name in names)
            paths = paths or list(filter(os.path.isfile, found))
        texts: list[str] = []
        while paths and len(texts) < _MOST_FILES:
            path = paths.pop(0)
            try:
                with open(path, "rb") as file:
                    text = decode_output(file.read(_MOST_BYTES)).replace("\r\n", "\n")
            except OSError:
                continue
            texts.append(text := _without_comments(text))
            if self.client in _IMPORTERS and "@" in text:
                named = (word[1:] for word in text.split() if word[0] == "@")
                found = (os.path.join(os.path.dirname(path), name) for name in named)
                paths += filter(os.path.isfile, found)
        return "\n\n".join(texts)


def _without_comments(text: str) -> str:
    first, *rest = text.removeprefix("\ufeff").split("<!--")
    return first + "".join(part.partition("-->")[2] for part in rest)


def _statement(line: str) -> str:
    """A line without its ids, and without the label before or after it."""
    while line.endswith("]") and " [" in line:
        line = line.rpartition(" [")[0]
    if line.endswith(")") and " (" in line:
        line = line.rpartition(" (")[0]
    label, _, quoted = line.partition(': "')
    is_label = label in ("- The team", "- You") or label[2:6].isdecimal()  # or it is dated
    return quoted if quoted and is_label else line


def _items(block: str) -> list[str]:
    """A paragraph's headings, items and lines, with those that were wrapped joined again."""
    items, before = [], "#"
    for line in map(str.strip, block.split("\n")):
        marker, _, rest = line.partition(" ")
        if marker in ("-", "*", "+") or (marker[:-1].isdecimal() and marker[-1] in ".)"):
            items.append(rest)
        elif "#" in (line[:1], before[:1]) or (line[:1].isupper() and len(before) < _WRAPPED):
            items.append(line)
        else:
            items[-1] += f" {line}"
        before = line
    return items


def _sentences(text: str) -> list[list[str]]:
    for end in _ENDS:
        text = text.replace(end, "\n")
    parts = text.casefold().split("\n")
    stripped = ([word.strip(_PUNCTUATION) for word in part.split()] for part in parts)
    return list(filter(None, ([w for w in words if w not in _FILLERS] for words in stripped)))
