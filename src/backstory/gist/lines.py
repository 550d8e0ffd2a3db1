"""What the gist writer produces."""

from msgspec import Struct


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
    perishable: bool = False  # it describes the code, so a later edit may make it untrue

    def line(self) -> Line:
        return Line(f'{self.label}: "{self.text}"', self.turn, round(self.weight, 2))
