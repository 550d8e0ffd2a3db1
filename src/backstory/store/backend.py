"""Where a home keeps its banks: a folder or a database. Nothing outside the store asks which."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Protocol

from backstory.core.errors import InvalidInput
from backstory.local.layout import find_home
from backstory.local.projects import AliasTable
from backstory.store.base import Store
from backstory.store.folder.backend import FolderBackend

if TYPE_CHECKING:
    from backstory.store.folder.sync_state import SyncState
    from backstory.store.serving import JobQueue, Tokens

_URL = re.compile(r"([\w+.-]{2,}):[/\\]+")  # or what a Path has made of one


class Backend(Protocol):
    location: str  # for messages: a folder, or a URL without its password
    takes_hooks: bool  # whether the clients' hooks can capture into it
    shares_aliases: bool  # whether all of its banks have one table of projects

    def banks(self) -> list[str]:
        """Those that have been written to."""

    def failing_banks(self) -> list[str]:
        """Those with an event that could not be applied."""

    def open(
        self, bank: str, *, durable: bool = True, rebuild: bool = False
    ) -> AbstractContextManager[Store]:
        """Writes that are not `durable` may be lost in a power cut. `rebuild` drops the index."""

    def aliases(self, bank: str) -> AliasTable: ...

    def failed_events(self, bank: str) -> str:
        """Where the events that could not be applied are kept."""

    def out_of_reach(self, bank: str, holds: Callable[[str], bool] | None) -> list[str]:
        """Where something forgotten may remain. `holds` recognises a forgotten text."""

    def sync_state(self, bank: str) -> SyncState | None:
        """None if its banks cannot be synced."""

    def tokens(self) -> Tokens: ...

    def job_queue(self, again: float) -> JobQueue:
        """A bank also comes up `again` seconds after its last change."""


def open_backend(home: str) -> Backend:
    """For a folder or a URL. No message quotes the URL, which may hold a password."""
    if not (url := _URL.match(home)):
        return FolderBackend(find_home(home))
    if url[1] not in ("postgresql", "postgres"):
        raise InvalidInput(
            f"A {url[1]}:// URL cannot be a home. Give a folder, or a postgresql:// URL."
        )
    if not url[0].partition(":")[2].startswith("//"):
        raise InvalidInput("The database's URL has lost a slash. Give it as text, not as a Path.")
    try:
        from backstory.store.postgres.backend import PostgresBackend
    except ImportError as error:
        raise InvalidInput(
            f"PostgreSQL needs the extra `server` ({error}). "
            "In backstory's repository, run `pip install '.[server]'`, or the same with pipx."
        ) from None
    return PostgresBackend(home)
