"""What went wrong where no one was watching: logged for `status`, and announced if it goes on."""

import os
import sys
import time

from backstory.local.files import (
    decode_output,
    names_in,
    open_private,
    read_file,
    read_json,
    remove,
    write_file,
)
from backstory.local.layout import WIRING, Layout, folder_name, kept, local

LOG_BYTES = 1_000_000

IN_A_ROW = 3
_STUCK_SECONDS = 600


def recent_problems(home: str) -> list[str]:
    """The last few that were logged within a week."""
    lines = decode_output(read_file(local(home, "problems.log")) or b"").splitlines()
    week_ago = time.strftime("%Y-%m-%d", time.localtime(time.time() - 7 * 24 * 3600))
    latest = {line.partition(" ")[2]: line for line in lines if line >= week_ago}
    return sorted(latest.values())[-5:]


def log_problem(home: str, message: str) -> None:
    """Never give it remembered text."""
    line = f"{time.strftime('%Y-%m-%dT%H:%M:%S%z')} {' '.join(message.split())}\n"
    path = local(home, "problems.log")
    try:
        with open_private(path, append=True) as file:
            file.write(line.encode(errors="replace"))
            full = file.tell() > LOG_BYTES
        if full:
            os.replace(path, f"{path}.old")
    except OSError:
        sys.stderr.write(f"backstory: {line.encode('ascii', 'replace').decode()}")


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
        told = decode_output(read_file(layout.announced) or b"").split("\n")
        if troubles:
            write_file(layout.announced, "\n".join(troubles).encode())
        elif os.path.lexists(layout.home):
            write_file(layout.announced, b"-")  # not empty, or a full disk would take it
    except OSError:  # with nowhere to keep that this was said, it is said each time
        troubles, told = ["its folder is full or cannot be written"], []
    if new := [trouble for trouble in troubles if trouble not in told]:
        return f"backstory is missing sessions: {'; '.join(new)}. Run `backstory doctor`."
    return ""


def wiring_notice(home: str, client: str) -> str:
    """Once a day, for as long as a client is wired as an earlier release left it."""
    sites = read_json(kept(home, "setup.json")).values()
    ours = [site for site in sites if isinstance(site, dict) and site.get("client") == client]
    if not ours or any(site.get("wiring", 1) >= WIRING for site in ours):
        return ""
    told, today = local(home, "told-of-wiring"), time.strftime("%Y-%m-%d").encode()
    try:
        if read_file(told) == today:
            return ""
        write_file(told, today)
    except OSError:  # setup could not write there either
        return ""
    return "backstory has new hooks, to remind agents as they work. Run `backstory setup` again."


def _count(home: str, part: str) -> str:
    return os.path.join(local(home, "failing"), folder_name(part))
