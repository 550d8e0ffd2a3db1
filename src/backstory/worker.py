"""What a hook leaves running: it drains an inbox, fills in vectors, distils if due, and exits."""

import os
import sys
from contextlib import suppress

from filelock import FileLock, Timeout

from backstory.lean.files import log_problem, make_folder, names_in
from backstory.lean.layout import Layout

_NICENESS = 10


def work(home: str, name: str) -> None:
    layout = Layout(home, name)
    make_folder(os.path.dirname(layout.worker_lock))
    with suppress(Timeout):  # another worker is at it
        while True:
            with FileLock(layout.worker_lock, timeout=0, mode=0o600):
                from backstory.home import Home

                bank = Home(home).bank(name)
                bank.normalize()
            # Looking again after unlocking catches the event whose own worker found the lock taken.
            if not names_in(layout.pending, ".json"):
                break
        # Under a lock of its own, so that a long history does not hold up the next session's gist.
        with FileLock(layout.slow_lock, timeout=0, mode=0o600):
            if hasattr(os, "nice"):
                os.nice(_NICENESS)
            bank.embed()
            bank.distill(only_due=True)


def main() -> None:
    home, bank = sys.argv[1:]
    try:
        os.closerange(3, 256)  # whatever the client left open in the hook
        os.chdir(home)  # so that the session's folder can be deleted
        work(home, bank)
    except Exception as error:
        from backstory.core.redact import redact

        log_problem(home, redact(f"worker: {type(error).__name__}: {error}"))


if __name__ == "__main__":
    main()
