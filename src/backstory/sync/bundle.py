"""A bundle: a bank as plain files, whatever its back end. An export zips one; sync commits one.

    backstory.json          the format
    projects.json           each project's aliases
    logs/forgotten.jsonl    tombstones
    logs/marks.jsonl        status changes
    records/ID.json         a record
    sessions/ID.jsonl       a session, then its turns
    templates/NAME.md

The same content always gives the same bytes, so that files can be compared by their hashes.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from backstory.core.errors import UnreadableFile
from backstory.core.filters import check_name
from backstory.core.ids import Address, gist_id
from backstory.core.records import Record
from backstory.core.sessions import Session, Tombstone, Turn
from backstory.core.statuses import StatusChange
from backstory.local.aliases import Aliases
from backstory.local.layout import FORMAT, folder_name

FILE_BYTES = 1_000_000_000  # a file is read whole

MANIFEST = "backstory.json"
PROJECTS = "projects.json"
TOMBSTONES = "logs/forgotten.jsonl"
STATUS_CHANGES = "logs/marks.jsonl"
RECORDS, SESSIONS, TEMPLATES = "records/", "sessions/", "templates/"

_encoder = msgspec.json.Encoder(order="deterministic")
_AliasKind = Literal[
    "folders", "places", "birthmarks", "remotes", "roots", "origins", "firsts", "latest"
]


class Manifest(Struct, frozen=True, omit_defaults=True):
    format: int
    revision: int = 0  # sync counts its pushes, to notice a remote that has gone back in time


class Damaged(UnreadableFile):
    """One of a bundle's files is not what its name says."""


def record_name(id: str) -> str:
    return f"{RECORDS}{folder_name(id, fold_safe=True)}.json"


def session_name(id: str) -> str:
    return f"{SESSIONS}{id}.jsonl"


def encode(value: object) -> bytes:
    return msgspec.json.format(_encoder.encode(value), indent=1) + b"\n"


def encode_log(entries: Iterable[StatusChange | Tombstone]) -> bytes:
    lines = {(entry.at, _encoder.encode(entry)) for entry in entries}
    return b"".join(line + b"\n" for _, line in sorted(lines))


def encode_session(session: Session, turns: Iterable[Turn]) -> bytes:
    # Whether it is live is known only to the machine whose hooks report it.
    told = (turn for turn in turns if turn.number <= session.turns)  # a writer may be adding more
    return _encoder.encode_lines([replace(session, live=False), *told])


class Bundle:
    """Reads and checks the files. `where` names their place in messages."""

    def __init__(self, where: str, names: Collection[str], read: Callable[[str], bytes]) -> None:
        self.where, self.names, self.read = where, names, read

    def under(self, folder: str) -> list[str]:
        return sorted(name for name in self.names if name.startswith(folder))

    def manifest(self) -> Manifest:
        with self._decoding(MANIFEST) as data:
            manifest = msgspec.json.decode(data, type=Manifest)
        if not 1 <= manifest.format <= FORMAT:
            raise UnreadableFile(
                f"{self.where} has format {manifest.format}, and this backstory reads format "
                f"{FORMAT}. Nothing was changed; upgrade backstory to use it."
            )
        return manifest

    def projects(self) -> Aliases:
        with self._decoding(PROJECTS) as data:
            projects: Aliases = msgspec.json.decode(
                data or b"{}", type=dict[str, dict[_AliasKind, list[str]]]
            )
            for name in projects:
                check_name("project", name)
            return projects

    def tombstones(self) -> list[Tombstone]:
        with self._decoding(TOMBSTONES) as data:
            tombstones = msgspec.json.Decoder(Tombstone).decode_lines(data)
            _check_times(at for each in tombstones for at in (each.at, each.until or each.at))
            return tombstones

    def status_changes(self) -> list[StatusChange]:
        with self._decoding(STATUS_CHANGES) as data:
            status_changes = msgspec.json.Decoder(StatusChange).decode_lines(data)
            _check_times(change.at for change in status_changes)
            return status_changes

    def record(self, name: str) -> Record:
        with self._decoding(name) as data:
            record = msgspec.json.decode(data, type=Record)
            if name != record_name(record.id) or Address.parse(record.id).base != record.id:
                raise ValueError("its id is not that of its name")
            check_name("project", record.project)
            _check_times([record.occurred_at, record.latest_at])
            return record

    def session(self, name: str) -> tuple[Session, list[Turn]]:
        with self._decoding(name) as data:
            head, _, rest = data.partition(b"\n")
            session = msgspec.json.decode(head, type=Session)
            turns = msgspec.json.Decoder(Turn).decode_lines(rest)
            numbers = [0, *(turn.number for turn in turns)]
            if name != session_name(gist_id(session.id)):
                raise ValueError("its id is not that of its name")
            if numbers != sorted(set(numbers)) or not turns or numbers[-1] != session.turns:
                raise ValueError("its turns are cut off or out of order")
            check_name("project", session.project)
            _check_times([session.started_at, session.updated_at, *(turn.at for turn in turns)])
            return session, turns

    @contextmanager
    def _decoding(self, name: str) -> Iterator[bytes]:
        data = self.read(name) if name in self.names else b""
        try:
            yield data
        except (ValueError, RecursionError) as error:
            raise Damaged(f"{name} in {self.where} is damaged ({error}).") from None


def _check_times(times: Iterable[datetime | None]) -> None:
    if not all(at and at.tzinfo and 1 < at.year < 9999 for at in times):
        raise ValueError("a time in it is missing, has no zone or is out of range")
