"""A store as every default read sees it: without what is superseded, or threads that are closed."""

from collections.abc import Iterator

from msgspec.structs import replace

from backstory.core.filters import Filter
from backstory.core.records import Record
from backstory.core.sessions import Session, Tombstone, Turn
from backstory.core.statuses import Statuses
from backstory.store.interface import Reader, Search


class Current:
    """A `Reader`. Passages are left as they are: recall needs old ones, to lead to the new."""

    def __init__(self, store: Reader) -> None:
        self._store, self._statuses = store, store.statuses()

    @property
    def search(self) -> Search:
        return self._store.search

    def record(self, id: str) -> Record | None:
        record = self._store.record(id)
        return record and self._statuses.current(record)

    def records(self, where: Filter, limit: int) -> list[Record]:
        return self._current(self._store.records(replace(where, superseded=False), limit))

    def latest_of_branches(self, project: str, limit: int) -> list[Record]:
        return self._current(self._store.latest_of_branches(project, limit))

    def session(self, id: str) -> Session | None:
        return self._store.session(id)

    def turns(self, id: str, after: int = 0) -> Iterator[Turn]:
        turns = (turn for turn in self._store.turns(id, after) if turn.stands)
        if not self._statuses.has_changes(id):
            return turns
        return filter(None, (self._statuses.current_turn(id, turn) for turn in turns))

    def statuses(self) -> Statuses:
        return self._statuses

    def tombstones(self) -> dict[str, Tombstone]:
        return self._store.tombstones()

    def _current(self, records: list[Record]) -> list[Record]:
        return list(filter(None, map(self._statuses.current, records)))
