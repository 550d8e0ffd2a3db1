"""Choose what to tell a session as it works. A wrong reminder costs more than a missed one.

This runs before every command, so it reads one file that the writer has prepared, and imports
next to nothing. The file has a JSON value on each line: the triggers, the terms, the rules, the
ids of what is superseded or closed, and then each observation and each recent decision.
"""

from __future__ import annotations

import os

from backstory.local import quick_json
from backstory.local.files import decode_output, read_file
from backstory.local.given import REMINDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any, NotRequired, TypedDict

    from backstory.local.given import Given
    from backstory.local.instructions import Instructions

    class Line(TypedDict):
        text: str
        ids: list[str]  # its own, and then that of the gist it came from
        files: list[str]
        session: NotRequired[str]  # of a decision, which that session need not be told

    # How well it matches, the line, and why it is given.
    Match = tuple[float, Line, str]

# How many characters of reminders a session may have had, with this one, since its last
# compaction. The surer moments may go further, so that the others cannot use up their room.
BUDGET_WEAK, BUDGET_PROMPT, BUDGET_TOOL, BUDGET_FAILURE = 1200, 2000, 2600, 4000

FRAME = "<backstory>\nQuoted from earlier sessions. Check it against the code.\n{}\n</backstory>"

_TRIGGERS, _TERMS, _RULES, _OUTDATED, _FIRST = range(5)
_SHORT = 4  # so short a trigger must be a whole word: `rm` is not in `format`
_LEAST_WORTH = 2
SPECIFIC = 8


class Observations:
    """A project's, read from the prepared file only as far as they are needed."""

    def __init__(self, path: str) -> None:
        self._data = self._rest = read_file(path) or b""
        self._lines: list[bytes] = []

    def triggered(self, text: str) -> list[tuple[float, Line, str]]:
        """Those with a trigger in the text, each with its worth and its best trigger."""
        text, triggers = folded(text), self.triggers()
        found: dict[int, tuple[float, str]] = {}
        for trigger in filter(text.__contains__, triggers):
            # A long trigger says more than a short one, and one that many share says little.
            numbers = triggers[trigger].split()
            worth = len(trigger.encode()) / len(numbers)
            if worth >= _LEAST_WORTH and (len(trigger) > _SHORT or _has_word(text, trigger)):
                for number in map(int, numbers):
                    total, best = found.get(number, (0, ""))
                    found[number] = total + worth, max(best, trigger, key=len)
        return [(worth, self.line(n), trigger) for n, (worth, trigger) in sorted(found.items())]

    def holds(self, statement: str) -> bool:
        """Whether one of them says just this."""
        written = statement.replace("\\", "\\\\").replace('"', '\\"').encode()
        return any(start + written in self._data for start in (b'"- ', b'"- \\"'))

    def triggers(self) -> dict[str, str]:
        """The numbers of the observations that have each trigger, with spaces between."""
        return self._value(_TRIGGERS) or {}

    def terms(self) -> dict[str, str]:
        """The numbers of the observations that have each term, with spaces between."""
        return self._value(_TERMS) or {}

    def rules(self) -> list[Line]:
        return list(map(self.line, self._value(_RULES) or ()))

    def outdated(self) -> set[str]:
        return set(self._value(_OUTDATED) or ())

    def line(self, number: int) -> Line:
        line: Line = self._value(_FIRST + number)
        return line

    def _value(self, number: int) -> Any:
        if number >= len(self._lines):
            *more, self._rest = self._rest.split(b"\n", number + 1 - len(self._lines))
            self._lines += more
        if number >= len(self._lines):
            return None
        return quick_json.first_value(decode_output(self._lines[number]))


def folded(text: str) -> str:
    """Triggers are matched without regard to case or to runs of white space."""
    return " ".join(text.casefold().split())


def _has_word(text: str, word: str) -> bool:
    def is_joined(one: str, other: str) -> bool:
        return len(pair := one + other) == 2 and pair.isascii() and pair.isalnum()

    pieces = text.split(word)
    return any(
        not is_joined(pieces[n][-1:], word[0]) and not is_joined(word[-1], pieces[n + 1][:1])
        for n in range(len(pieces) - 1)
    )


def still_there(files: list[str], folder: str) -> bool:
    """Whether any of an observation's files is in the checkout, if it has any and there is one."""
    return not (files and folder) or any(os.path.lexists(os.path.join(folder, f)) for f in files)


class Reminder:
    """Lines that are new to an agent, as far as its budget goes."""

    def __init__(self, given: Given, folder: str, loaded: Instructions) -> None:
        self._given, self._folder, self.loaded = given, folder, loaded
        self._lines: list[Line] = []
        self._reasons: list[str] = []

    def offer(self, line: Line, why: str, budget: int) -> bool:
        if line["ids"][0] in self._given.ids or line in self._lines:
            return False
        size = len(self._text()) + len(line["text"]) + 1
        if self._given.reminder_chars + size > budget:
            return False
        if not still_there(line["files"], self._folder) or self.loaded.say(line["text"]):
            return False
        self._lines.append(line)
        self._reasons.append(why)
        return True

    def offer_best(self, matches: Iterable[Match], most: int, budget: int) -> None:
        for worth, line, why in sorted(matches, key=lambda match: -match[0]):
            if most and self.offer(line, why, budget if worth >= SPECIFIC else BUDGET_WEAK):
                most -= 1

    def record(self, moment: str, kind: str = REMINDER) -> str:
        """Enter it as given, and return its text: empty if it has no line."""
        if not self._lines:
            return ""
        why = "; ".join(filter(None, dict.fromkeys(self._reasons)))
        ids = [id for line in self._lines for id in line["ids"]]
        self._given.add(kind, self._text(), ids, f"{moment}: {why}" if why else moment)
        return self._text()

    def _text(self) -> str:
        return FRAME.format("\n".join(line["text"] for line in self._lines))
