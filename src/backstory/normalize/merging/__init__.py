"""Merge another store's bundle into a bank. Importing an export and syncing both do just this."""

from backstory.normalize.merging.arrivals import Arrivals
from backstory.normalize.merging.merger import Merger
from backstory.normalize.merging.pairing import pair, shareable, translated
from backstory.normalize.merging.versions import Base, base_of

__all__ = ["Arrivals", "Base", "Merger", "base_of", "pair", "shareable", "translated"]
