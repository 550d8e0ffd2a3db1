"""The bank as the remote would hold it, and what this machine remembers of its last sync."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from backstory.core.filters import EVERY, Filter
from backstory.core.ids import digest, gist_id
from backstory.core.records import Record
from backstory.core.sessions import Session, Tombstone
from backstory.local.aliases import Aliases
from backstory.local.files import read_file, write_file
from backstory.store import Store
from backstory.sync import bundle
from backstory.sync.bundle import Bundle
from backstory.sync.clone import blob_id
from backstory.sync.pairing import shareable, translated
from backstory.sync.versions import Base, base_of


class MergeBase(Struct, kw_only=True):
    remote: str  # a digest of its URL
    revision: int = 0
    paired: dict[str, str] | None = None  # the name of each project that the remote has -> ours
    blobs: dict[str, str] = {}  # a file's name -> the id of the blob on which both sides agreed
    bases: dict[str, Base] = {}  # a file's name -> what that held
    sessions: dict[str, tuple[str, str]] = {}  # a file's name -> a stamp of ours, and its blob's id


def read_merge_base(path: str, remote: str) -> MergeBase:
    with suppress(ValueError):
        merge_base = msgspec.json.decode(read_file(path) or b"", type=MergeBase)
        if merge_base.remote == remote:
            return merge_base
    return MergeBase(remote=remote)


def write_merge_base(path: str, merge_base: MergeBase) -> None:
    if (data := msgspec.json.encode(merge_base)) != read_file(path):
        write_file(path, data, durable=True)


class Snapshot:
    def __init__(self, store: Store, merge_base: MergeBase, names: Mapping[str, str]) -> None:
        """`names` gives our name for each project's name in the remote."""
        self._merge_base = merge_base
        self._names = {ours: theirs for theirs, ours in names.items()}
        self._tombstones, self._status_changes = (
            dict(store.tombstones()),
            set(store.status_changes()),
        )
        # Elsewhere a client's memory would outlive its file, since its removal leaves no tombstone.
        records = [r for r in store.records(Filter(), EVERY) if not r.memory_of]
        held: dict[str, Record | Session] = {bundle.record_name(r.id): r for r in records}
        held |= {bundle.session_name(gist_id(s.id)): s for s in store.sessions() if s.turns}
        # A project that began just now has no name there yet, and goes next time.
        self._held = {name: each for name, each in held.items() if each.project in self._names}
        # Forgetting changes turns in place.
        self._forgetting = digest(*sorted(self._tombstones))
        self.blobs = {name: self._blob_id(store, name) for name in self._held}
        merge_base.sessions = {
            name: ids for name, ids in merge_base.sessions.items() if name in held
        }

    def content(self, store: Store, name: str) -> bytes:
        held = self._as_named_there(name)
        if isinstance(held, Record):
            return bundle.encode(held)
        data = bundle.encode_session(held, store.turns(gist_id(held.id)))
        self._merge_base.sessions[name] = self._stamp(held), blob_id(data)
        return data

    def note_merge_base(self, remote: Mapping[str, str]) -> None:
        """What the remote holds just as we do is the base of the next merge."""
        merge_base = self._merge_base
        for name, blob in self.blobs.items():
            if remote.get(name) == blob != merge_base.blobs.get(name):
                merge_base.blobs[name], merge_base.bases[name] = blob, base_of(self._held[name])
        for name in merge_base.bases.keys() - remote.keys():
            merge_base.blobs.pop(name, None)
            del merge_base.bases[name]

    def shared_tombstones(self) -> dict[str, Tombstone]:
        """All but those of projects that the remote never knew, where a namesake could be hit."""
        shared = (translated(tombstone, self._names) for tombstone in self._tombstones.values())
        return {tombstone.id: tombstone for tombstone in shared if tombstone}

    def logs_beyond(self, theirs: Bundle) -> Iterator[tuple[str, bytes, int]]:
        """Each log that lacks some of our entries: its name, its new content, and how many."""
        tombstones, status_changes = theirs.tombstones(), set(theirs.status_changes())
        known = {tombstone.id for tombstone in tombstones}
        if sent := [t for id, t in self.shared_tombstones().items() if id not in known]:
            yield bundle.TOMBSTONES, bundle.encode_log(tombstones + sent), len(sent)
        if new := self._status_changes - status_changes:
            yield bundle.STATUS_CHANGES, bundle.encode_log(status_changes | new), len(new)

    def projects_with(self, theirs: Aliases, aliases: Aliases) -> Aliases:
        return {
            name: shareable(theirs.get(name, {}), aliases.get(ours, {}))
            for ours, name in self._names.items()
        }

    def _as_named_there(self, name: str) -> Record | Session:
        return replace(held := self._held[name], project=self._names[held.project])

    def _blob_id(self, store: Store, name: str) -> str:
        if isinstance(held := self._as_named_there(name), Record):
            return blob_id(self.content(store, name))
        stamp, blob = self._merge_base.sessions.get(name, ("", ""))
        return blob if stamp == self._stamp(held) else blob_id(self.content(store, name))

    def _stamp(self, session: Session) -> str:
        return digest(bundle.encode_session(session, ()).decode(), self._forgetting)
