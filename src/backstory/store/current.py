"""A store as every default read sees it: without what is superseded, or threads that are closed."""

from collections.abc import Iterator
from typing import Any, cast

from msgspec.structs import replace

from backstory.core.filters import Filter
from backstory.core.ids import Address
from backstory.core.records import Record
from backstory.core.sessions import Turn
from backstory.core.statuses import Statuses
from backstory.store.interface import Search, Store


def current(store: Store) -> Store:
    """Passages are left as they are: recall needs the old ones, to lead to their replacements."""
    return cast(Store, _CurrentStore(store, store.statuses()))


class _CurrentStore:
    def __init__(self, store: Store, statuses: Statuses) -> None:
        self._store, self._statuses = store, statuses

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    @property
    def search(self) -> "_CurrentSearch":
        return _CurrentSearch(self._store.search, self._statuses)

    def statuses(self) -> Statuses:
        return self._statuses

    def record(self, id: str) -> Record | None:
        record = self._store.record(id)
        return record and self._statuses.current(record)

    def turns(self, id: str, after: int = 0) -> Iterator[Turn]:
        turns, replaced = self._store.turns(id, after), self._statuses.replaced
        if not self._statuses.has_changes(id):
            return turns
        return (turn for turn in turns if str(Address(id, turn.number)) not in replaced)


class _CurrentSearch:
    def __init__(self, search: Search, statuses: Statuses) -> None:
        self._search, self._statuses = search, statuses

    def __getattr__(self, name: str) -> Any:
        return getattr(self._search, name)

    def records(self, where: Filter, limit: int) -> list[Record]:
        return self._current(self._search.records(replace(where, superseded=False), limit))

    def latest_of_branches(self, project: str, limit: int) -> list[Record]:
        return self._current(self._search.latest_of_branches(project, limit))

    def _current(self, records: list[Record]) -> list[Record]:
        return list(filter(None, map(self._statuses.current, records)))
