"""What is kept of a session between its turns, and the gist made from that."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec import Struct

from backstory.core.turns import Origin, Turn


@dataclass(frozen=True, slots=True)
class Line:
    """One finished bullet."""

    text: str
    turn: int | None = None
    weight: float = 0.0


@dataclass(frozen=True, slots=True)
class Gist:
    """What a colleague should know about a session."""

    title: str
    opening: Line | None
    decisions: tuple[Line, ...]
    threads: tuple[Line, ...]
    artefacts: tuple[Line, ...]


class Draft(Struct):
    """Everything needed to write the gist so far."""

    turns: int = 0
    opening: Line | None = None
    decisions: list[Line] = []
    threads: list[Line] = []
    made: list[str] = []


def advance(draft: Draft, turns: Iterable[Turn]) -> Draft:
    """Take the session's next turns into the draft."""
    for turn in turns:
        draft.turns = turn.number
        if turn.call:
            names = [artefact.name for artefact in turn.call.artefacts]
            draft.made = list(dict.fromkeys(draft.made + names))[:20]
        elif turn.role == "user":
            if not draft.opening and turn.text:
                draft.opening = Line(f'"{" ".join(turn.text.split())[:300]}"', turn.number)
        else:
            for sentence in re.split(r"(?<=\.) |\n", turn.text):
                line = Line(f'Agent: "{sentence[:380]}"', turn.number)
                if sentence.startswith("Follow-up"):
                    draft.threads = [*draft.threads[-7:], line]
                elif "decided" in sentence or "because" in sentence:
                    draft.decisions = [*draft.decisions[-7:], line]
    return draft


def compose(draft: Draft, origin: Origin) -> Gist | None:
    """The gist so far, or None for a session with nothing in it."""
    if not (draft.opening or draft.decisions or draft.threads):
        return None
    title = origin.title or (draft.opening.text.strip('"')[:60] if draft.opening else "Session")
    made = [f"Branch {origin.branch}"] * bool(origin.branch) + draft.made
    artefacts = tuple(map(Line, made))
    return Gist(title, draft.opening, tuple(draft.decisions), tuple(draft.threads), artefacts)
