"""Sync a bank: when a person says so, or after capture if they asked for that."""

import os
import re
from collections import Counter
from contextlib import suppress

from filelock import FileLock, Timeout

from backstory.bank import Bank, OnProgress
from backstory.bank.sync_folder import Link, SyncFolder
from backstory.core.errors import BackstoryError, InvalidInput
from backstory.core.ids import digest
from backstory.core.results.carrying import Merged, Synced, Traffic, conflict_remark
from backstory.lean.problems import log_problem
from backstory.store.bundle import Damaged
from backstory.sync.clone import UNATTENDED_SECONDS, Clone, GitFailed
from backstory.sync.rounds import Round

_ATTEMPTS = 8  # each is lost only to another machine's push


def sync(
    bank: Bank,
    remote: str | None = None,
    *,
    auto: bool | None = None,
    purge: bool = False,
    on_progress: OnProgress | None = None,
) -> Synced:
    """The remote and `auto` are remembered."""
    if bank.database:
        raise InvalidInput(
            "Sync joins folders, and this bank is in a database. Point each machine at the "
            "database, or move the bank with `backstory export` and `backstory import`."
        )
    folder = SyncFolder(bank.layout)
    former = folder.link()
    if remote is None and former is None:
        raise InvalidInput(
            "This bank has no remote yet. Make an empty, private git repository, and run "
            "`backstory sync --remote URL` on each machine."
        )
    former = former or Link(_checked(remote or ""))
    auto = former.auto if auto is None else auto
    link = Link(former.remote if remote is None else _checked(remote), auto)
    bank.normalize()  # which refuses a store of a newer format
    # A mistyped URL does not replace one that works.
    folder.put_link(Link(former.remote, auto))
    with FileLock(folder.lock, mode=0o600):
        synced = _sync(bank, link, attended=True, purge=purge, on_progress=on_progress)
        folder.put_link(link)
    if synced.received != Traffic():
        bank.embed(fetch=True, on_progress=on_progress)
    return synced


def sync_unattended(bank: Bank, link: Link) -> None:
    """No one is watching, so `status` tells what went wrong."""
    folder, home = SyncFolder(bank.layout), bank.layout.home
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
    on_progress: OnProgress | None = None,
) -> Synced:
    branch, shown = _branch(bank.name), link.shown
    clone = Clone(SyncFolder(bank.layout), link.remote, branch, attended=attended)
    merges: list[Merged] = []
    try:
        tip = clone.fetch()
        while True:
            attempt = Round(bank, clone, tip, digest(link.remote))
            merges.append(attempt.receive(on_progress))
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


def _checked(remote: str) -> str:
    if not remote.strip() or remote.startswith("-") or not remote.isprintable():
        raise InvalidInput(f"{remote!r} is no git remote. Give a URL or a repository's folder.")
    is_folder = ":" not in remote.partition("/")[0] or os.path.exists(remote)
    return os.path.abspath(os.path.expanduser(remote)) if is_folder else remote


def _branch(bank: str) -> str:
    """Each bank has its own, so that one remote can hold several and never mix them."""
    escaped = re.sub(r"[^a-z0-9_-]", lambda char: f"%{char[0].encode().hex()}", bank)
    return f"backstory/{escaped}"
