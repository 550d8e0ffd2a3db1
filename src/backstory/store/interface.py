"""What the rest of backstory asks of a back end. It speaks of no paths, locks or SQL."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Literal, Protocol

from msgspec import Struct

from backstory.core.errors import StoreError
from backstory.core.events import Event
from backstory.core.filters import Filter
from backstory.core.passages import Passage, Postings, Source
from backstory.core.records import Record
from backstory.core.sessions import Bookmark, OpenSession, Session, Tombstone, Turn
from backstory.core.statuses import StatusChange, Statuses

if TYPE_CHECKING:
    from numpy import float32
    from numpy.typing import NDArray

    from backstory.brief.compose import BriefCache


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

    def records(self, where: Filter, limit: int) -> list[Record]:
        """Newest first."""

    def latest_of_branches(self, project: str, limit: int) -> list[Record]:
        """The newest gist of each branch, newest first."""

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


class Store(Protocol):
    """One bank, open for one operation in one thread. Sessions go by their short ids."""

    @property
    def search(self) -> Search: ...

    def vectors(self, model: str) -> Vectors: ...

    def writing(self, wait: float | None = None) -> AbstractContextManager[set[str]]:
        """Be the only writer. Gives the set of projects whose records change meanwhile.

        Every write but `enqueue` happens in here. A batch that is cut short can be run again:
        its events stay pending and its bookmarks stay where they were.
        """

    def is_behind(self) -> bool:
        """Whether something changed from outside, which `writing` would take in."""

    def is_own_failure(self, error: Exception) -> bool:
        """Whether the store failed, as with a full disk, rather than what it was given."""

    def enqueue(self, event: Event) -> str: ...

    def pending(self) -> list[str]: ...

    def event(self, name: str) -> Event: ...

    def settle(self, name: str, failure: str | None = None) -> None:
        """Take an event out of the queue; one that failed is kept aside with the reason."""

    def failure(self, name: str) -> str | None:
        """Why the event failed, if it did."""

    def retry(self) -> None:
        """Put the failed events back, each in its old place in the queue. It needs no `writing`."""

    def session(self, id: str) -> Session | None: ...

    def sessions(self) -> Iterator[Session]: ...

    def turns(self, id: str, after: int = 0) -> Iterator[Turn]: ...

    def append(self, session: Session, turns: Sequence[Turn]) -> None: ...

    def rewrite(self, session: Session, turns: Sequence[Turn]) -> None:
        """Replace a session and all its turns. Only forgetting does, after `scrub`."""

    def bookmark(self, transcript: str) -> Bookmark | None: ...

    def put_bookmark(self, transcript: str, bookmark: Bookmark) -> None: ...

    def draft(self, id: str) -> bytes | None:
        """The gist writer's state. Losing it costs only time."""

    def put_draft(self, id: str, draft: bytes) -> None: ...

    def record(self, id: str) -> Record | None: ...

    def files(self, id: str) -> list[str]:
        """Where a person can edit a record: its file, and any copies."""

    def put_record(self, record: Record) -> None: ...

    def put_brief_cache(self, project: str, brief_cache: BriefCache, quoted: Sequence[str]) -> None:
        """`quoted` are the ids of the records that they were made from."""

    def briefed(self, id: str) -> list[str]:
        """The ids that a session was given unasked: in its brief, and as reminders."""

    def open_sessions(self) -> list[OpenSession]: ...

    def last_brief(self, project: str) -> str: ...

    def statuses(self) -> Statuses: ...

    def status_changes(self) -> Iterator[StatusChange]: ...

    def add_status_change(self, change: StatusChange) -> None:
        """One of use needs no `writing`. Adding a status change twice changes nothing."""

    def distilling(self, project: str, part: Literal["gleanings", "schedule"]) -> bytes | None:
        """What distillation keeps between runs. Losing it costs only time."""

    def put_distilling(
        self, project: str, part: Literal["gleanings", "schedule"], state: bytes
    ) -> None: ...

    def discard(self, id: str) -> None:
        """Destroy a record that can be made again, and leave no tombstone."""

    def tombstones(self) -> dict[str, Tombstone]: ...

    def erase(self, tombstone: Tombstone) -> None:
        """Keep the tombstone, and destroy the record and the session that have its id."""

    def scrub(self, ids: Collection[str], holds: Callable[[str], bool]) -> None:
        """Begin a forgetting, by destroying the side data that may quote what it takes.

        That is every draft, bookmark, brief, state of distillation and failed event that is about
        these records and sessions, or that has a text which `holds` something forgotten. When the
        batch ends, so do the vectors and the remains of the passages that it has deleted.
        """

    def reindex(self) -> None: ...

    def health(self) -> Health: ...
