"""The log of what went wrong where no one was watching. `status` shows the latest."""

import os
import sys
import time

from backstory.lean.files import open_private, read_file
from backstory.lean.layout import local

LOG_BYTES = 1_000_000


def recent_problems(home: str) -> list[str]:
    """The last few that were logged within a week."""
    lines = (read_file(local(home, "problems.log")) or b"").decode(errors="replace").splitlines()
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
