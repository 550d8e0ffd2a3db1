"""Reading a bank: a query to ranked hits, and an id to what it names."""

from backstory.recall.election import EVIDENCE_TYPES
from backstory.recall.expand import expand, resolve
from backstory.recall.filters import make_filter
from backstory.recall.find import Finder
from backstory.recall.query import matching_spans
from backstory.recall.reminders import remind
from backstory.recall.staleness import with_staleness

__all__ = [
    "EVIDENCE_TYPES",
    "Finder",
    "expand",
    "make_filter",
    "matching_spans",
    "remind",
    "resolve",
    "with_staleness",
]
