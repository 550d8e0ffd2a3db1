"""One round with the remote: merge what it holds, then commit the result on top of that.

So the branch is a straight line, git never merges, and after a push both sides hold the same.
"""

from collections import Counter
from collections.abc import Iterator

from backstory.bank import Bank, OnProgress
from backstory.bank.receiving import Reception
from backstory.bank.sync_folder import SyncFolder
from backstory.core.results.carrying import Merged
from backstory.store import Store, bundle
from backstory.store.bundle import Bundle
from backstory.sync.agreement import Agreement, read_agreement, write_agreement
from backstory.sync.clone import Clone
from backstory.sync.holdings import Holdings

_KINDS = {
    bundle.SESSIONS: "sessions",
    bundle.RECORDS: "records",
    bundle.MARKS: "marks",
    bundle.TOMBSTONES: "tombstones",
}


class Round:
    def __init__(self, bank: Bank, clone: Clone, tip: str | None, remote: str) -> None:
        self._bank, self._clone, self._tip = bank, clone, tip
        self._path, self._files = SyncFolder(bank.layout).agreement, clone.files(tip)
        self._agreement = read_agreement(self._path, remote)
        self._refused: set[str] = set()
        self._names: dict[str, str] = {}
        self._unchanged: Holdings | None = None

    def receive(self, on_progress: OnProgress | None) -> Merged:
        with self._clone.bundle(self._files) as theirs:
            revision = theirs.manifest().revision if self._tip else 0
            if revision < self._agreement.revision:  # then its older versions are no one's edits
                self._agreement = Agreement(remote=self._agreement.remote, paired={})
            agreement = self._agreement
            reception = Reception(self._bank, theirs, agreement.paired)
            agreement.revision, self._names = revision, reception.names
            # A name that we have yet to send may be taken by another machine's project first.
            agreement.paired = {name: self._names[name] for name in theirs.projects()}
            has_forgotten = reception.forget()
            ours = self._bank.read(lambda store: Holdings(store, agreement, self._names))
            ours.note_agreement(self._files)
            unsent = ours.shared_tombstones().keys() - {t.id for t in theirs.tombstones()}
            self._clone.note_whether(is_clean=not (unsent or has_forgotten))
            names = theirs.under(bundle.SESSIONS) + theirs.under(bundle.RECORDS)
            differing = [name for name in names if ours.blobs.get(name) != self._files[name]]
            merged = reception.merge(differing, agreement.bases, on_progress)
        for name in differing:  # merging has moved the base, and may have changed turns in place
            if merged.sessions:
                agreement.sessions.pop(name, None)
            agreement.blobs.pop(name, None)
        write_agreement(self._path, agreement)
        self._refused = merged.refused
        if not (merged.sessions or merged.records or merged.marks or merged.tombstones):
            self._unchanged = ours
        return merged

    def send(self, *, purge: bool) -> Counter[str]:
        """Returns how many sessions, records, marks and tombstones went."""
        sent: Counter[str] = Counter()
        agreement = self._agreement

        def commit(store: Store) -> tuple[Holdings, bool]:
            ours = self._unchanged or Holdings(store, agreement, self._names)
            with self._clone.bundle(self._files) as theirs:
                small = self._small_changes(ours, theirs, sent)
            changed = [name for name, blob in ours.blobs.items() if self._files.get(name) != blob]
            sent.update(_KINDS[name[: name.index("/") + 1]] for name in changed)
            if not (small or changed or purge):
                return ours, False

            def changes() -> Iterator[tuple[str, bytes | None]]:
                manifest = bundle.Manifest(bundle.FORMAT, agreement.revision + 1)
                yield bundle.MANIFEST, bundle.encode(manifest)
                yield from small.items()
                yield from ((name, ours.content(store, name)) for name in changed)

            self._clone.commit(self._tip, changes())
            return ours, True

        ours, committed = self._bank.read(commit)
        if committed:
            if purge:
                self._clone.drop_history()
            self._clone.push(replacing=self._tip if purge else None)
            agreement.revision, agreement.paired = agreement.revision + 1, self._names
        kept = {name: blob for name, blob in self._files.items() if name not in self._refused}
        ours.note_agreement(kept | ours.blobs)
        write_agreement(self._path, agreement)
        return sent

    def _small_changes(
        self, ours: Holdings, theirs: Bundle, sent: Counter[str]
    ) -> dict[str, bytes | None]:
        # Only forgetting removes a file. One that is missing here for another reason stays there.
        changes: dict[str, bytes | None] = dict.fromkeys(self._refused - ours.blobs.keys())
        for name, content, entries in ours.logs_beyond(theirs):
            changes[name], sent[_KINDS[name]] = content, entries
        if bundle.TOMBSTONES in changes and self._tip:
            self._clone.note_whether(is_clean=False)
        projects = ours.projects_with(theirs.projects(), self._bank.alias_table.aliases())
        if projects != theirs.projects():
            changes[bundle.PROJECTS] = bundle.encode(projects)
        return changes
