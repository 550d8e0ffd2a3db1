"""Reading a bank: a query to ranked hits, and an id to what it names."""

from backstory.recall.expand import expand, resolve
from backstory.recall.search import recall

__all__ = ["expand", "recall", "resolve"]
