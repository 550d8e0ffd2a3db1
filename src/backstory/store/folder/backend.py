"""A home's banks in its folder."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from backstory.core.strings import count
from backstory.local.files import names_in
from backstory.local.layout import DEFAULT_BANK, Layout, name_of_folder
from backstory.store.folder.aliases import AliasFile
from backstory.store.folder.store import FolderStore
from backstory.store.folder.traces import files_holding

if TYPE_CHECKING:
    from backstory.store.folder.sync_state import SyncState
    from backstory.store.serving import JobQueue, Tokens

_NAMED_FILES = 10


class FolderBackend:
    takes_hooks = shares_aliases = True

    def __init__(self, home: str) -> None:
        self.location = home

    def banks(self) -> list[str]:
        folders = names_in(os.path.join(self.location, "banks"))
        return [DEFAULT_BANK, *(name_of_folder(name) for name in folders if name[0] != ".")]

    def failing_banks(self) -> list[str]:
        return [bank for bank in self.banks() if names_in(self.failed_events(bank), ".json")]

    def open(self, bank: str, *, durable: bool = True, rebuild: bool = False) -> FolderStore:
        return FolderStore(Layout(self.location, bank), durable=durable, rebuild=rebuild)

    def aliases(self, bank: str) -> AliasFile:
        return AliasFile(self.location)

    def failed_events(self, bank: str) -> str:
        return Layout(self.location, bank).failed

    def out_of_reach(self, bank: str, holds: Callable[[str], bool] | None) -> list[str]:
        paths = files_holding(Layout(self.location, bank), holds) if holds else []
        places = self.sync_state(bank).out_of_reach()
        places += [f"{path} still holds the text." for path in paths[:_NAMED_FILES]]
        if more := paths[_NAMED_FILES:]:
            places.append(f"And {count(len(more), 'more file')}.")
        return places

    def sync_state(self, bank: str) -> SyncState:
        from backstory.store.folder.sync_state import SyncState

        return SyncState(Layout(self.location, bank))

    def tokens(self) -> Tokens:
        from backstory.store.folder.serving import FolderTokens

        return FolderTokens(self.location)

    def job_queue(self, again: float) -> JobQueue:
        from backstory.store.folder.serving import FolderJobQueue

        return FolderJobQueue(self.location, self.banks, again)
