"""What both back ends do alike: statuses, tombstones, and finding what quotes forgotten text."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Literal, TypeVar

from backstory.core.ids import gist_id
from backstory.core.nested import strings_within
from backstory.core.sessions import Tombstone
from backstory.core.statuses import StatusChange, Statuses
from backstory.local.files import decode_output
from backstory.store.index import SqlSearch

T = TypeVar("T")
Log = Literal["marks", "forgotten"]


class BaseStore(ABC):
    """Statuses and tombstones are read from two logs, which each back end keeps in its own way."""

    search: SqlSearch
    _statuses: Statuses | None = None
    _tombstones: dict[str, Tombstone] | None = None

    @abstractmethod
    def _read_log(self, log: Log, type: type[T]) -> Iterator[T]: ...

    @abstractmethod
    def _append_log(self, log: Log, entry: object) -> None: ...

    def status_changes(self) -> Iterator[StatusChange]:
        return self._read_log("marks", StatusChange)

    def statuses(self) -> Statuses:
        if self._statuses is None:
            self._statuses = Statuses(self.status_changes(), self.search.superseded())
        return self._statuses

    def add_status_change(self, change: StatusChange) -> None:
        self._append_log("marks", change)
        self._statuses = None

    def tombstones(self) -> dict[str, Tombstone]:
        if self._tombstones is None:
            self._tombstones = {each.id: each for each in self._read_log("forgotten", Tombstone)}
        return self._tombstones

    def _add_tombstone(self, tombstone: Tombstone) -> None:
        if tombstone.id not in self.tombstones():
            self._append_log("forgotten", tombstone)
            self.tombstones()[tombstone.id] = tombstone

    def _drop_caches(self) -> None:
        self._statuses = self._tombstones = None


def quotes(data: bytes, ids: Collection[str], holds: Callable[[str], bool]) -> bool:
    """Whether JSON or text names one of the ids, or has a string that `holds` something."""
    content: object = decode_output(data)
    with suppress(ValueError, RecursionError):
        content = json.loads(str(content))
    return any(
        text.partition(":")[0] in ids or gist_id(text) in ids or holds(text)
        for text in set(strings_within(content))
    )
