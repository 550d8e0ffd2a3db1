"""What sync keeps on this machine for one bank. Forgetting must know of it too."""

import os
import re
import shutil
import stat
from contextlib import suppress

import msgspec
from msgspec import Struct

from backstory.local.files import read_file, remove, write_file
from backstory.local.layout import Layout, kept


class Link(Struct, frozen=True):
    """What the person asked for."""

    remote: str
    auto: bool = False

    @property
    def shown(self) -> str:
        """The remote without its credentials."""
        return re.sub(r"^(https?://|\w+://(?=[^/@]*:))[^/]*@", r"\1", self.remote)


class SyncState:
    def __init__(self, layout: Layout) -> None:
        folder = os.path.join(layout.root, "local", "sync")
        self.clone = os.path.join(folder, "clone.git")
        self.merge_base = os.path.join(folder, "agreement.json")
        self.lock = os.path.join(folder, "sync.lock")
        self.queue_lock = os.path.join(folder, "queue.lock")
        self._root = layout.root

    @property
    def _link(self) -> str:
        return kept(self._root, "sync.json")

    def link(self) -> Link | None:
        with suppress(ValueError):
            return msgspec.json.decode(read_file(self._link) or b"", type=Link)
        return None

    def put_link(self, link: Link) -> None:
        if link != self.link():
            write_file(self._link, msgspec.json.encode(link), durable=True)

    def drop_link(self) -> None:
        remove(self._link)

    def drop_clone(self) -> None:
        """It holds what the remote does, forgotten or not. The next sync fetches it again."""
        for folder, _, names in os.walk(self.clone):
            for name in names:
                with suppress(FileNotFoundError):  # Windows will not remove git's read-only files
                    os.chmod(os.path.join(folder, name), stat.S_IWUSR | stat.S_IRUSR)
        with suppress(FileNotFoundError):
            shutil.rmtree(self.clone)

    def out_of_reach(self) -> list[str]:
        remark = (
            "The git remote, and other machines, until each has synced. The remote's history "
            "keeps it even then, until `backstory sync --purge`."
        )
        return [remark] if self.link() else []
