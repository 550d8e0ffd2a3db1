"""Events: every change to a bank is one of these. The hook writes the first three as JSON."""

from typing import Any

from msgspec import Struct, field

from backstory.core.records import Record
from backstory.core.sessions import Batch, Tombstone
from backstory.core.statuses import StatusChange


class _Event(Struct, frozen=True, kw_only=True, tag_field="kind"):
    pass


class Start(_Event, frozen=True, kw_only=True, tag="start"):
    """A session is waiting for its project's brief cache to be brought up to date."""

    checkout: dict[str, str]


class Progress(_Event, frozen=True, kw_only=True):
    """A session has gone on. Its words are not redacted until they are applied."""

    client: str
    session_id: str
    at: float
    checkout: dict[str, str]
    prompt: str = ""
    answer: str = ""  # it may not have reached the transcript yet
    transcript: str = ""
    spool: tuple[str, int] | None = None  # the hook's copy of it, and the offset that starts at
    last: bool = False
    bank_named: bool = False  # it takes the whole session, in whichever folders that goes on
    continued: bool = False  # another hook sent the agent back to work after its answer


class Stop(Progress, frozen=True, kw_only=True, tag="stop"):
    pass


class PreCompact(Progress, frozen=True, kw_only=True, tag="pre_compact"):
    pass


class Note(_Event, frozen=True, kw_only=True, tag="note"):
    record: Record
    once: bool = False  # it adds nothing if a note says the same


class Reflect(_Event, frozen=True, kw_only=True, tag="reflect"):
    record: Record


class Revised(_Event, frozen=True, kw_only=True, tag="revised"):
    """A derived record, to be written unless a person has changed the one before it meanwhile."""

    record: Record
    before: Record | None


class StatusChanged(_Event, frozen=True, kw_only=True, tag="marked"):
    change: StatusChange = field(name="mark")
    reason: str = ""


class Conversation(_Event, frozen=True, kw_only=True, tag="conversation"):
    batch: Batch
    project: str
    at: float
    metadata: dict[str, Any] = {}


class Forget(_Event, frozen=True, kw_only=True, tag="forget"):
    tombstones: tuple[Tombstone, ...]


Event = Start | Stop | PreCompact | Note | Reflect | Revised | StatusChanged | Conversation | Forget
