"""Where a bank is kept. `folder` and `postgres` each implement `Store` and `Backend`."""

from backstory.store.base import Store
from backstory.store.current import Current
from backstory.store.folder.store import FolderStore
from backstory.store.interface import (
    Busy,
    Health,
    IndexDamaged,
    NotStored,
    Reader,
    Search,
    VectorQuery,
)

__all__ = [
    "Busy",
    "Current",
    "FolderStore",
    "Health",
    "IndexDamaged",
    "NotStored",
    "Reader",
    "Search",
    "Store",
    "VectorQuery",
]
