"""Where a bank is kept. `Store` is the interface; `folder` and `postgres` implement it."""

from backstory.store.current import current
from backstory.store.folder import FolderStore
from backstory.store.interface import (
    Busy,
    Health,
    IndexDamaged,
    NotStored,
    Search,
    Store,
    VectorQuery,
)

__all__ = [
    "Busy",
    "FolderStore",
    "Health",
    "IndexDamaged",
    "NotStored",
    "Search",
    "Store",
    "VectorQuery",
    "current",
]
