"""The projects' aliases, in the file that the hook reads too."""

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from backstory.local.aliases import ALIASES_FILE, Aliases, read_aliases
from backstory.local.files import make_folder, write_file
from backstory.local.layout import kept, local


class AliasFile:
    def __init__(self, home: str) -> None:
        self._home = home

    def aliases(self) -> Aliases:
        return read_aliases(self._home)

    def locked(self) -> AbstractContextManager[object]:
        from filelock import FileLock

        path = local(self._home, f"{ALIASES_FILE}.lock")
        make_folder(os.path.dirname(path))
        return FileLock(path, mode=0o600)

    @contextmanager
    def changing_aliases(self) -> Iterator[Aliases]:
        with self.locked():
            yield (aliases := self.aliases())
            if aliases != self.aliases():
                path = kept(self._home, ALIASES_FILE)
                write_file(path, json.dumps(aliases, indent=1).encode(), durable=True)
