"""The parts of a store, as the rest of backstory sees them. They speak of no locks or SQL."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from backstory.core.errors import StoreError
from backstory.core.events import Event
from backstory.core.filters import Filter
from backstory.core.passages import Passage, Postings, Source
from backstory.core.records import Record
from backstory.core.sessions import Delivery, OpenSession, Session, Tombstone, Turn
from backstory.core.status_results import Delivered
from backstory.core.statuses import Statuses

if TYPE_CHECKING:
    from numpy import float32
    from numpy.typing import NDArray


class Busy(StoreError):
    """The caller would rather read than wait: for another writer, or for room on the disk."""


class NotStored(StoreError):
    """An event could not be applied. The store is sound, so the same would fail again."""


class IndexDamaged(StoreError):
    """The index cannot be read. It holds nothing that records and archive do not."""


class Health(Struct, frozen=True):
    pending: int
    failed: int
    problems: list[str]  # each names its cause and its cure
    unread: list[str] = []  # those of the problems that keep a record or a session out
    claims: dict[str, tuple[str, str]] = {}  # one of those -> the id and project of its file


class Search(Protocol):
    """The questions that an index answers."""

    def postings(self, terms: Sequence[str], where: Filter) -> Postings: ...

    def of_types(self, found: Postings, types: Collection[str]) -> Postings: ...

    def passages(self, ids: Collection[int]) -> dict[int, Passage]: ...

    def passages_of(self, records: Collection[str]) -> list[int]:
        """The ids that the first few passages of each would have."""

    def edits(self, file: str) -> dict[int, int]:
        """The sources that changed a file, each with the turn in which it first did."""

    def sources(self, numbers: Collection[int]) -> dict[int, Source]: ...

    def source(self, id: str) -> Source | None: ...

    def edited_paths(self, project: str, name: str) -> list[str]:
        """The paths of that file name that the project's sessions changed."""

    def ids_like(self, prefix: str) -> list[str]:
        """Records and sessions whose id, or whose client's id, begins so; an exact one alone."""

    def twin(self, note: Record) -> str | None:
        """The id of a note that says the same in the same project."""

    def relatives(self, lineage: str) -> list[str]:
        """The short ids of the sessions of a lineage."""

    def counts(self, project: str | None = None) -> dict[str, int]:
        """Records by type, and "session" and "turn"."""

    def sections(self) -> list[str]: ...

    def projects(self) -> list[str]: ...


class Vectors(Protocol):
    """The passages' vectors, by one model."""

    def missing(self, where: Filter) -> list[int]:
        """The passages that still lack one, newest first."""

    def add(self, digests: dict[int, int], vectors: NDArray[float32]) -> None:
        """For passages given as id -> digest. It needs no `writing`."""

    def near(self, vector: NDArray[float32]) -> VectorQuery | None:
        """None while there are no vectors."""


class VectorQuery(Protocol):
    """How near the passages are to one query, less how near they are to the bank as a whole.

    Without that, passages on the bank's commonest subject would be near to every query.
    """

    def nearest(self, where: Filter, limit: int) -> list[int]: ...

    def cosines(self, ids: Collection[int]) -> dict[int, float]:
        """For those that have a vector."""


class Reader(Protocol):
    """What a read asks of a bank. `Store` answers with all that it holds, and `Current` with what
    still holds. Sessions go by their short ids."""

    @property
    def search(self) -> Search: ...

    def record(self, id: str) -> Record | None: ...

    def records(self, where: Filter, limit: int) -> list[Record]:
        """Newest first."""

    def latest_of_branches(self, project: str, limit: int) -> list[Record]:
        """The newest gist of each branch, newest first."""

    def session(self, id: str) -> Session | None: ...

    def turns(self, id: str, after: int = 0) -> Iterator[Turn]: ...

    def statuses(self) -> Statuses: ...

    def tombstones(self) -> dict[str, Tombstone]: ...


class Inbox(Protocol):
    """The events that wait to be applied. Only `settle` needs the store's `writing`."""

    def add(self, event: Event) -> str: ...

    def pending(self) -> list[str]: ...

    def read(self, name: str) -> Event: ...

    def settle(self, name: str, failure: str | None = None) -> None:
        """Take an event out of the queue; one that failed is kept aside with the reason."""

    def failure(self, name: str) -> str | None:
        """Why the event failed, if it did."""

    def retry(self) -> None:
        """Put the failed events back, each in its old place in the queue."""


class Files(Protocol):
    """What only a bank in a folder has: files that a person edits, and files shared with hooks."""

    def paths(self, id: str) -> list[str]:
        """A record's file, and any copies."""

    def put_brief_cache(self, project: str, cache: object, quoted: Sequence[str]) -> None:
        """`quoted` are the ids of the records that it was made from."""

    def put_observations(self, project: str, prepared: bytes) -> None:
        """What the hook chooses its reminders from."""

    def briefed(self, session_id: str) -> list[str]:
        """The ids that a session or its subagents were given unasked, in briefs and reminders."""

    def given(self, project: str, session_id: str | None) -> list[Delivery]:
        """All that a session was given. With none named, the last that was given anything."""

    def given_since(self, since: datetime) -> Delivered: ...

    def open_sessions(self) -> list[OpenSession]: ...
