"""Where a bank is kept. `Store` is the interface; `folder` and `postgres` implement it."""

from backstory.store.current import current
from backstory.store.folder import FolderStore
from backstory.store.interface import (
    AliasTable,
    Busy,
    Health,
    IndexDamaged,
    Nearness,
    NotStored,
    Search,
    Store,
)

__all__ = [
    "AliasTable",
    "Busy",
    "FolderStore",
    "Health",
    "IndexDamaged",
    "Nearness",
    "NotStored",
    "Search",
    "Store",
    "current",
]
