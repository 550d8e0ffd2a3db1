"""What is known about a session, beside its turns."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from backstory.core.turns import Cursor, Origin


class Session(Struct, frozen=True, kw_only=True, omit_defaults=True):
    origin: Origin
    project: str
    started_at: datetime
    updated_at: datetime
    turns: int = 0
    inherited: int = 0  # leading turns of its transcript that belong to the session it forked
    stopped: bool = False  # until then, its gist is written with the pre_compact template
    live: bool = False  # hooks have reported it, but not its end
    metadata: dict[str, Any] = {}

    @property
    def id(self) -> str:
        return self.origin.session_id


class OpenSession(Struct, frozen=True):
    """One that a hook has seen start or go on, and not end."""

    project: str
    event: dict[str, Any]  # its client, id, checkout and transcript, as a Progress event has them


class Bookmark(Struct, kw_only=True):
    """How far one transcript has been read into the archive."""

    session_id: str
    cursor: Cursor | None = None
    read: int = 0  # turns that the transcript has given
    archived: int = 0  # turns that the archive held when this was last brought up to date
    ahead: list[str] = []  # digests of archived turns that the transcript has yet to give


class Tombstone(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The mark of something forgotten. It holds no remembered text: digests are salted."""

    id: str  # a record's, a session's, a bullet's or a turn's; random for the other kinds
    at: datetime
    kind: Literal["id", "text", "project", "bank"] = "id"
    until: datetime | None = None  # it covers what began by then, or a fork's turns up to then
    lineage: str | None = None  # a digest of a session's
    digest: str | None = None  # of a turn's words, of the text, or of the project's name
    length: int = 0  # with the checksum, it finds the few places where the text could stand
    checksum: int = 0
