"""The projects' aliases, in the file that the hook reads too."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

from backstory.local.aliases import ALIASES_FILE, Aliases, read_aliases
from backstory.local.files import make_folder, write_file
from backstory.local.layout import local


class AliasFile:
    def __init__(self, home: str) -> None:
        self._home = home

    def aliases(self) -> Aliases:
        return read_aliases(self._home)

    @contextmanager
    def changing_aliases(self) -> Iterator[Aliases]:
        from filelock import FileLock

        path = local(self._home, ALIASES_FILE)
        make_folder(os.path.dirname(path))
        with FileLock(f"{path}.lock", mode=0o600):
            yield (aliases := self.aliases())
            if aliases != self.aliases():
                write_file(path, json.dumps(aliases, indent=1).encode(), durable=True)
