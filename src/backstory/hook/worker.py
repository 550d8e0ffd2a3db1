"""What a hook leaves running: it drains an inbox, fills in vectors, distils if due, and exits."""

import faulthandler
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from backstory.local.files import make_folder
from backstory.local.layout import Layout
from backstory.local.problems import log_problem, note_failure, note_success

HUNG_SECONDS = 1800  # far more than the largest transcript takes
_NICENESS = 10
_PART = "the worker"


def work(home: str, name: str) -> None:
    layout = Layout(home, name)
    make_folder(os.path.dirname(layout.worker_lock))
    with suppress(Timeout):  # another worker is at it
        while True:
            with FileLock(layout.worker_lock, timeout=0, mode=0o600), _deadline(HUNG_SECONDS):
                from backstory.distill.operations import distill_due
                from backstory.home import Home
                from backstory.store import FolderStore
                from backstory.store.folder.sync_state import SyncState

                bank = Home(home).bank(name)
                bank.normalize()
            # Looking again after unlocking catches the event whose own worker found the lock taken.
            if not FolderStore(layout).inbox.pending():
                break
        note_success(home, _PART)
        _follow_memories(home)
        if (link := SyncState(layout).link()) and link.auto:
            from backstory.sync.remote import sync_unattended

            sync_unattended(bank, link)
        # Under a lock of its own, so that a long history does not hold up the next session's gist.
        with FileLock(layout.slow_lock, timeout=0, mode=0o600):
            if hasattr(os, "nice"):
                os.nice(_NICENESS)
            try:
                bank.embed()
                # A session may end while a model reads another, and find this lock taken.
                while distill_due(bank).rewritten_gists:
                    pass
            except Exception as error:  # the session is captured all the same
                log_problem(home, _describe(error))


def _follow_memories(home: str) -> None:
    from backstory.home import Home
    from backstory.retain.client_memories import follow_memories

    try:
        follow_memories(Home(home))
    except Exception as error:  # the session is captured all the same
        log_problem(home, _describe(error))


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """End the process if it hangs, even in C code, so that it holds no lock for ever."""
    with open(os.devnull, "wb") as nowhere:
        faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()


def _describe(error: Exception) -> str:
    from backstory.privacy.redact import redact

    return redact(f"worker: {type(error).__name__}: {error}")


def main() -> None:
    home, bank = sys.argv[1:]
    try:
        os.closerange(3, 256)  # whatever the client left open in the hook
        os.chdir(home)  # so that the session's folder can be deleted
        work(home, bank)
    except Exception as error:
        note_failure(home, _PART, _describe(error))


if __name__ == "__main__":
    main()
