"""What a hook leaves running: it drains one bank's inbox, and exits."""

import os
import sys

from backstory.lean.files import log_problem, make_folder, names_in
from backstory.lean.layout import Layout


def work(home: str, bank: str) -> None:
    from filelock import FileLock, Timeout

    layout = Layout(home, bank)
    make_folder(os.path.dirname(layout.worker_lock))
    # Looking again after unlocking catches the event whose own worker found the lock taken.
    while names_in(layout.pending, ".json"):
        try:
            with FileLock(layout.worker_lock, timeout=0, mode=0o600):
                from backstory.home import Home

                Home(home).bank(bank).normalize()
        except Timeout:
            return


def main() -> None:
    home, bank = sys.argv[1:]
    try:
        os.closerange(3, 256)  # whatever the client left open in the hook
        os.chdir(home)  # so that the session's folder can be deleted
        work(home, bank)
    except Exception as error:
        log_problem(home, f"worker: {type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
