"""A store as every default read sees it: without what is superseded, or threads that are closed."""

from collections.abc import Iterator
from typing import Any, cast

from msgspec.structs import replace

from backstory.core.records import Record
from backstory.core.scope import Filter
from backstory.core.standing import Standing
from backstory.core.turns import Turn
from backstory.store.interface import Search, Store


def current(store: Store) -> Store:
    """Passages are left as they are: recall needs the old ones, to lead to their replacements."""
    return cast(Store, _CurrentStore(store, store.standing()))


class _CurrentStore:
    def __init__(self, store: Store, standing: Standing) -> None:
        self._store, self._standing = store, standing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    @property
    def search(self) -> "_CurrentSearch":
        return _CurrentSearch(self._store.search, self._standing)

    def standing(self) -> Standing:
        return self._standing

    def record(self, id: str) -> Record | None:
        record = self._store.record(id)
        return record and self._standing.current(record)

    def turns(self, id: str, after: int = 0) -> Iterator[Turn]:
        turns, replaced = self._store.turns(id, after), self._standing.replaced
        if not self._standing.is_marked(id):
            return turns
        return (turn for turn in turns if f"{id}:t{turn.number}" not in replaced)


class _CurrentSearch:
    def __init__(self, search: Search, standing: Standing) -> None:
        self._search, self._standing = search, standing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._search, name)

    def records(self, where: Filter, limit: int) -> list[Record]:
        return self._current(self._search.records(replace(where, superseded=False), limit))

    def latest_of_branches(self, project: str, limit: int) -> list[Record]:
        return self._current(self._search.latest_of_branches(project, limit))

    def _current(self, records: list[Record]) -> list[Record]:
        return list(filter(None, map(self._standing.current, records)))
