"""Sync a bank: when a person says so, or after capture if they asked for that."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from filelock import FileLock, Timeout

from backstory.core.errors import BackstoryError, InvalidInput
from backstory.core.ids import digest
from backstory.core.results import Merged, Synced, Traffic, conflict_remark
from backstory.home import Home
from backstory.home.bank import Bank
from backstory.local.aliases import owner
from backstory.local.layout import FORMAT
from backstory.local.problems import log_problem
from backstory.local.repository import Checkout, canonical_remote
from backstory.store import Store
from backstory.store.folder.sync_state import Link, SyncState
from backstory.sync import bundle
from backstory.sync.bundle import Bundle, Damaged
from backstory.sync.clone import UNATTENDED_SECONDS, Clone, GitFailed
from backstory.sync.receive import Receiver
from backstory.sync.snapshot import MergeBase, Snapshot, read_merge_base, write_merge_base

_ATTEMPTS = 8  # each is lost only to another machine's push

_KINDS = {
    bundle.SESSIONS: "sessions",
    bundle.RECORDS: "records",
    bundle.STATUS_CHANGES: "marks",
    bundle.TOMBSTONES: "tombstones",
}


class _CodeRepository(InvalidInput):
    pass


def sync(
    home: Home,
    remote: str | None = None,
    *,
    bank_id: str | None = None,
    auto: bool | None = None,
    purge: bool = False,
) -> Synced:
    """Merge the bank with its copy in a git remote. The remote and `auto` are remembered."""
    bank = home.bank(bank_id)
    if (folder := bank.backend.sync_state(bank.name)) is None:
        raise InvalidInput(
            "Sync joins folders, and this bank is in a database. Point each machine at the "
            "database, or move the bank with `backstory export` and `backstory import`."
        )
    former = folder.link()
    if remote is None and former is None:
        raise InvalidInput(
            "This bank has no remote yet. Make an empty, private git repository, and run "
            "`backstory sync --remote URL` on each machine."
        )
    is_first, former = former is None, former or Link(_checked(remote or ""))
    auto = former.auto if auto is None else auto
    link = Link(former.remote if remote is None else _checked(remote), auto)
    bank.normalize()  # which refuses a store of a newer format
    # A mistyped URL does not replace one that works.
    folder.put_link(Link(former.remote, auto))
    with FileLock(folder.lock, mode=0o600):
        try:
            synced = _sync(bank, link, attended=True, purge=purge)
        except _CodeRepository:
            if is_first:
                folder.drop_link()
            raise
        folder.put_link(link)
    if synced.received != Traffic():
        bank.embed(fetch=True)
    return synced


def sync_unattended(bank: Bank, link: Link) -> None:
    """No one is watching, so `status` tells what went wrong."""
    folder, home = SyncState(bank.layout), bank.layout.home
    # One that waits for its turn will carry all that has come by then, so no second one need.
    with suppress(Timeout), FileLock(folder.queue_lock, timeout=0, mode=0o600) as place:
        with FileLock(folder.lock, timeout=UNATTENDED_SECONDS, mode=0o600):
            place.release()
            try:
                synced = _sync(bank, link, attended=False)
                problems = [*map(conflict_remark, synced.conflicts), *synced.problems]
            except BackstoryError as error:
                problems = [str(error)]
        for problem in problems:
            log_problem(home, f"sync: {problem}")


def _sync(
    bank: Bank,
    link: Link,
    *,
    attended: bool,
    purge: bool = False,
) -> Synced:
    branch, shown = _branch(bank.name), link.shown
    clone = Clone(SyncState(bank.layout), link.remote, branch, attended=attended)
    merges: list[Merged] = []
    try:
        tip = clone.fetch()
        if tip is None and (_is_a_projects(bank, link.remote) or clone.holds_code()):
            raise _CodeRepository(
                f"{shown} is a repository of code, and whoever can read it would get all of this "
                "bank. Nothing was sent. Give an empty, private repository with --remote."
            )
        while True:
            attempt = Round(bank, clone, tip, digest(link.remote))
            merges.append(attempt.receive())
            try:
                sent = attempt.send(purge=purge)
                break
            except GitFailed:
                before, tip = tip, clone.fetch()
                if tip == before or len(merges) == _ATTEMPTS:
                    raise
    except GitFailed as error:
        conflicts = [conflict_remark(id) for merged in merges for id in merged.conflicts]
        failure = f"Cannot sync with {shown}. Nothing is lost: the next sync carries it all."
        failure += " If the URL is wrong, give another with --remote."
        said = str(error).replace(link.remote, shown)
        raise BackstoryError("\n".join([failure, f"git: {said}", *conflicts])) from None
    except Damaged as error:
        raise BackstoryError(
            f"{error} Nothing was sent. Mend the file on the branch {branch}, or delete the "
            "branch and sync each machine again."
        ) from None
    finally:
        clone.close()
    received: Counter[str] = Counter()
    for merged in merges:
        received.update({kind: getattr(merged, kind) for kind in Traffic.__dataclass_fields__})
    return Synced(
        remote=shown,
        branch=branch,
        received=Traffic(**received),
        sent=Traffic(**sent),
        conflicts=sorted({id for merged in merges for id in merged.conflicts}),
        problems=merges[-1].problems + bank.read(lambda store: store.health().unread),
        purged=purge,
        auto=link.auto,
    )


def _is_a_projects(bank: Bank, remote: str) -> bool:
    """Its code may not have been pushed yet."""
    name, here = canonical_remote(remote), bank.caller.checkout or Checkout()
    aliases = bank.projects.table.aliases()
    is_known = owner(aliases, "remotes", name) or owner(aliases, "folders", name)
    return bool(is_known) or name in (here.remote, here.main)


def _checked(remote: str) -> str:
    if not remote.strip() or remote.startswith("-") or not remote.isprintable():
        raise InvalidInput(f"{remote!r} is no git remote. Give a URL or a repository's folder.")
    is_folder = ":" not in remote.partition("/")[0] or os.path.exists(remote)
    return os.path.abspath(os.path.expanduser(remote)) if is_folder else remote


def _branch(bank: str) -> str:
    """Each bank has its own, so that one remote can hold several and never mix them."""
    escaped = re.sub(r"[^a-z0-9_-]", lambda char: f"%{char[0].encode().hex()}", bank)
    return f"backstory/{escaped}"


class Round:
    def __init__(self, bank: Bank, clone: Clone, tip: str | None, remote: str) -> None:
        self._bank, self._clone, self._tip = bank, clone, tip
        self._path, self._files = SyncState(bank.layout).merge_base, clone.files(tip)
        self._merge_base = read_merge_base(self._path, remote)
        self._refused: set[str] = set()
        self._alike: set[str] = set()
        self._names: dict[str, str] = {}
        self._unchanged: Snapshot | None = None

    def receive(self) -> Merged:
        with self._clone.bundle(self._files) as theirs:
            revision = theirs.manifest().revision if self._tip else 0
            if revision < self._merge_base.revision:  # then its older versions are no one's edits
                self._merge_base = MergeBase(remote=self._merge_base.remote, paired={})
            merge_base = self._merge_base
            receiver = Receiver(self._bank, theirs, merge_base.paired)
            merge_base.revision, self._names = revision, receiver.names
            # A name that we have yet to send may be taken by another machine's project first.
            merge_base.paired = {name: self._names[name] for name in theirs.projects()}
            has_forgotten = receiver.forget()
            ours = self._bank.read(lambda store: Snapshot(store, merge_base, self._names))
            ours.note_merge_base(self._files)
            unsent = ours.shared_tombstones().keys() - {t.id for t in theirs.tombstones()}
            self._clone.note_whether(is_clean=not (unsent or has_forgotten))
            names = theirs.under(bundle.SESSIONS) + theirs.under(bundle.RECORDS)
            differing = [name for name in names if ours.blobs.get(name) != self._files[name]]
            merged = receiver.merge(differing, merge_base.bases)
        for name in differing:  # merging has moved the base, and may have changed turns in place
            if merged.sessions:
                merge_base.sessions.pop(name, None)
            merge_base.blobs.pop(name, None)
        write_merge_base(self._path, merge_base)
        self._refused, self._alike = merged.refused, merged.alike
        if not (merged.sessions or merged.records or merged.marks or merged.tombstones):
            self._unchanged = ours
        return merged

    def send(self, *, purge: bool) -> Counter[str]:
        """Returns how many sessions, records, status changes and tombstones went."""
        sent: Counter[str] = Counter()
        merge_base = self._merge_base

        def commit(store: Store) -> tuple[Snapshot, bool]:
            ours = self._unchanged or Snapshot(store, merge_base, self._names)
            with self._clone.bundle(self._files) as theirs:
                small = self._small_changes(ours, theirs, sent)
            changed = [name for name, blob in ours.blobs.items() if self._files.get(name) != blob]
            changed = [name for name in changed if name not in self._alike]
            sent.update(_KINDS[name[: name.index("/") + 1]] for name in changed)
            if not (small or changed or purge):
                return ours, False

            def changes() -> Iterator[tuple[str, bytes | None]]:
                manifest = bundle.Manifest(FORMAT, merge_base.revision + 1)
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
            merge_base.revision, merge_base.paired = merge_base.revision + 1, self._names
        kept = {name: blob for name, blob in self._files.items() if name not in self._refused}
        ours.note_merge_base(kept | ours.blobs)
        write_merge_base(self._path, merge_base)
        return sent

    def _small_changes(
        self, ours: Snapshot, theirs: Bundle, sent: Counter[str]
    ) -> dict[str, bytes | None]:
        # Only forgetting removes a file. One that is missing here for another reason stays there.
        changes: dict[str, bytes | None] = dict.fromkeys(self._refused - ours.blobs.keys())
        for name, content, entries in ours.logs_beyond(theirs):
            changes[name], sent[_KINDS[name]] = content, entries
        if bundle.TOMBSTONES in changes and self._tip:
            self._clone.note_whether(is_clean=False)
        projects = ours.projects_with(theirs.projects(), self._bank.projects.table.aliases())
        if projects != theirs.projects():
            changes[bundle.PROJECTS] = bundle.encode(projects)
        return changes
