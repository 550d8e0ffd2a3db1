"""The bank as the remote would hold it. A session's turns are read only if it has changed."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from backstory.core.ids import digest, gist_id
from backstory.core.records import Record
from backstory.core.scope import EVERY, Filter
from backstory.core.sessions import Session, Tombstone
from backstory.lean.aliases import Aliases
from backstory.normalize.merging import base_of, shareable, translated
from backstory.store import Store, bundle
from backstory.store.bundle import Bundle
from backstory.sync.agreement import Agreement
from backstory.sync.clone import blob_id


class Holdings:
    def __init__(self, store: Store, agreement: Agreement, names: Mapping[str, str]) -> None:
        """`names` gives our name for each project's name in the remote."""
        self._agreement = agreement
        self._names = {ours: theirs for theirs, ours in names.items()}
        self._tombstones, self._marks = dict(store.tombstones()), set(store.marks())
        records = store.search.records(Filter(), EVERY)
        held: dict[str, Record | Session] = {bundle.record_name(r.id): r for r in records}
        held |= {bundle.session_name(gist_id(s.id)): s for s in store.sessions() if s.turns}
        # A project that began just now has no name there yet, and goes next time.
        self._held = {name: each for name, each in held.items() if each.project in self._names}
        # Forgetting changes turns in place.
        self._forgetting = digest(*sorted(self._tombstones))
        self.blobs = {name: self._blob_id(store, name) for name in self._held}
        agreement.sessions = {name: ids for name, ids in agreement.sessions.items() if name in held}

    def content(self, store: Store, name: str) -> bytes:
        held = self._as_named_there(name)
        if isinstance(held, Record):
            return bundle.encode(held)
        data = bundle.encode_session(held, store.turns(gist_id(held.id)))
        self._agreement.sessions[name] = self._stamp(held), blob_id(data)
        return data

    def note_agreement(self, remote: Mapping[str, str]) -> None:
        """What the remote holds just as we do is the base of the next merge."""
        agreement = self._agreement
        for name, blob in self.blobs.items():
            if remote.get(name) == blob != agreement.blobs.get(name):
                agreement.blobs[name], agreement.bases[name] = blob, base_of(self._held[name])
        for name in agreement.bases.keys() - remote.keys():
            agreement.blobs.pop(name, None)
            del agreement.bases[name]

    def shared_tombstones(self) -> dict[str, Tombstone]:
        """All but those of projects that the remote never knew, where a namesake could be hit."""
        shared = (translated(tombstone, self._names) for tombstone in self._tombstones.values())
        return {tombstone.id: tombstone for tombstone in shared if tombstone}

    def logs_beyond(self, theirs: Bundle) -> Iterator[tuple[str, bytes, int]]:
        """Each log that lacks some of our entries: its name, its new content, and how many."""
        tombstones, marks = theirs.tombstones(), set(theirs.marks())
        known = {tombstone.id for tombstone in tombstones}
        if sent := [t for id, t in self.shared_tombstones().items() if id not in known]:
            yield bundle.TOMBSTONES, bundle.encode_log(tombstones + sent), len(sent)
        if new := self._marks - marks:
            yield bundle.MARKS, bundle.encode_log(marks | new), len(new)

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
        stamp, blob = self._agreement.sessions.get(name, ("", ""))
        return blob if stamp == self._stamp(held) else blob_id(self.content(store, name))

    def _stamp(self, session: Session) -> str:
        return digest(bundle.encode_session(session, ()).decode(), self._forgetting)
