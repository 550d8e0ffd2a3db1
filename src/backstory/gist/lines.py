"""What the gist writer produces."""

from typing import Literal

from msgspec import Struct

# Labels that distillation and reflections look for in a gist.
OVERTAKEN = "before the change"  # follows the speaker, after a comma
UNSTARTED = "Planned, not started"
UNCOMMITTED = "Edits not committed"
AWAITING = "Agent, awaiting your choice"
FAILED = "Last run failed"

# What later turns can do to a quotation depends on what it is.
Kind = Literal[
    "finding",  # stays true
    "diagnosis",  # tells of a fault that edits may mend
    "description",  # tells how the code works, until it is edited
    "work",  # may be redone
    "incidental",  # work on tests or documents
    "rule",  # the person's own
]


class Line(Struct, frozen=True):
    """One finished bullet."""

    text: str
    turn: int | None = None
    weight: float = 0.0  # higher is better; comparable within a section


class Gist(Struct, frozen=True):
    """What a colleague should know about a session."""

    title: str
    opening: Line | None
    decisions: tuple[Line, ...]
    threads: tuple[Line, ...]
    artefacts: tuple[Line, ...]


class Quote(Struct, frozen=True, array_like=True):
    """Words that may become a bullet."""

    label: str
    text: str
    turn: int
    weight: float
    kind: Kind = "finding"

    def line(self) -> Line:
        return Line(f'{self.label}: "{self.text}"', self.turn, round(self.weight, 2))


def quoted_in(line: str) -> str:
    """The words of a line that `Quote.line` made."""
    return line.partition('"')[2][:-1]
