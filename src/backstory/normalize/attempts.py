"""Notice an event that ends the process which applies it, as by using up the memory.

No handler runs then, so each attempt is noted beforehand, and the note is removed afterwards.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from backstory.lean.files import open_private, read_file, remove
from backstory.lean.layout import local, tag

_FATAL_ATTEMPTS = 2  # one may be chance: a shutdown, or an impatient person


class FatalEvent(Exception):
    pass


@contextmanager
def attempt(home: str, event: str) -> Iterator[None]:
    """Raises FatalEvent, once, in place of an attempt that would go the way of those before."""
    path = os.path.join(local(home, "attempts"), tag(event))
    try:
        if len(read_file(path) or b"") >= _FATAL_ATTEMPTS:
            raise FatalEvent(
                f"{_FATAL_ATTEMPTS} processes ended while applying it, perhaps for lack of memory"
            )
        with suppress(OSError), open_private(path, append=True) as file:
            file.write(b".")
        yield
    finally:
        with suppress(OSError):
            remove(path)
