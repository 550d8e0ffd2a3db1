"""Where a bank is kept. `Store` is the interface; `FolderStore` keeps it in files and SQLite."""

from backstory.store.current import current
from backstory.store.folder import FolderStore
from backstory.store.interface import Busy, Health, IndexDamaged, Nearness, Search, Store

__all__ = [
    "Busy",
    "FolderStore",
    "Health",
    "IndexDamaged",
    "Nearness",
    "Search",
    "Store",
    "current",
]
