"""Count failures of capture, which no one sees, and announce those that keep coming."""

import os
import time

from backstory.lean.files import (
    names_in,
    open_private,
    read_file,
    remove,
    write_file,
)
from backstory.lean.layout import Layout, folder_name, local
from backstory.lean.problems import log_problem

IN_A_ROW = 3
_STUCK_SECONDS = 600


def note_failure(home: str, part: str, message: str) -> None:
    """`part` is what failed, such as "the worker". Never give it remembered text."""
    log_problem(home, message)
    try:
        with open_private(_count(home, part), append=True) as file:
            file.write(b".")
    except OSError:  # `announcement` finds out for itself that nothing can be written
        pass


def note_success(home: str, part: str) -> None:
    remove(_count(home, part))


def failing(home: str) -> list[str]:
    """The parts that have failed several times since they last worked."""
    parts = names_in(folder := local(home, "failing"))
    return [p for p in parts if len(read_file(os.path.join(folder, p)) or b"") >= IN_A_ROW]


def announcement(layout: Layout) -> str:
    """What the next brief says about trouble that it has not told of yet; usually nothing."""
    troubles = [f"{part} keeps failing" for part in failing(layout.home)]
    if names_in(layout.failed, ".json"):
        troubles.append("some events could not be applied")
    long_ago = f"{time.time_ns() - _STUCK_SECONDS * 10**9:020}"  # names begin with the time
    if sum(name < long_ago for name in names_in(layout.pending, ".json")) >= IN_A_ROW:
        troubles.append("events are waiting and nothing applies them")
    try:
        told = (read_file(layout.announced) or b"").decode(errors="replace").split("\n")
        if troubles:
            write_file(layout.announced, "\n".join(troubles).encode())
        elif os.path.lexists(layout.home):
            write_file(layout.announced, b"-")  # not empty, or a full disk would take it
    except OSError:  # with nowhere to keep that this was said, it is said each time
        troubles, told = ["its folder is full or cannot be written"], []
    if new := [trouble for trouble in troubles if trouble not in told]:
        return f"backstory is missing sessions: {'; '.join(new)}. Run `backstory doctor`."
    return ""


def _count(home: str, part: str) -> str:
    return os.path.join(local(home, "failing"), folder_name(part))
