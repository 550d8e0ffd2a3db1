"""Write a bank to one file, and restore it."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from backstory.core import time
from backstory.core.errors import InvalidInput, UnreadableFile
from backstory.core.filters import EVERY, Filter
from backstory.core.ids import gist_id
from backstory.core.results import Exported, ImportResult, conflict_remark
from backstory.home import Home
from backstory.home.bank import Bank
from backstory.local.files import make_folder, names_in, open_private, read_file, write_file
from backstory.local.layout import FORMAT, folder_name
from backstory.local.repository import Checkout, local_ignore_file, read_checkout, working_checkout
from backstory.privacy.policy import check_may_write
from backstory.store import Store
from backstory.sync import bundle
from backstory.sync.bundle import Bundle, Damaged
from backstory.sync.receive import Receiver
from backstory.sync.zipfiles import open_export, write_export


def target_of(path: str | os.PathLike[str], bank: str) -> Path:
    target = Path(path).expanduser().absolute()
    checkout = read_checkout(str(target))
    is_folder = target.is_dir() or not (target.suffix or target.exists())
    if is_folder and checkout.fingerprint and checkout.main == working_checkout().main:
        raise InvalidInput(
            f"{target} is in this repository, and an export holds every project of the bank. "
            "Give a folder outside it, such as ~/backups."
        )
    if not (target.suffix or target.exists()) and target.parent.is_dir():
        with suppress(OSError):  # writing there fails too, and says why
            make_folder(str(target))  # or `export ~/backups` would leave a zip file of that name
    if target.is_dir():
        target /= f"backstory-{folder_name(bank)}-{time.now():%Y-%m-%d}.zip"
    if not target.parent.is_dir():
        raise InvalidInput(f"There is no folder {target.parent}. Make it, or give another place.")
    if checkout.fingerprint:
        _keep_out_of_commits(checkout, target)
    return target


def _keep_out_of_commits(checkout: Checkout, target: Path) -> None:
    path = target.resolve().relative_to(checkout.folder).as_posix()
    line = os.fsencode("/" + re.sub(r"([\\*?[ ])", r"\\\1", path).replace("\n", "?"))
    listing = local_ignore_file(checkout)
    if line not in (read_file(listing) or b"").splitlines():
        with open_private(listing, append=True) as file:
            file.write(b"\n%b\n" % line)


def export(home: Home, path: str | os.PathLike[str], *, bank_id: str | None = None) -> Exported:
    """Write the whole bank to a zip file, or into a folder. `import_` restores it."""
    bank = home.bank(bank_id)
    target = target_of(path, bank.name)
    if bank.read(lambda store: store.inbox.pending() or store.is_behind()):
        bank.normalize()  # it outwaits a slow writer, but would make a bank that is not there

    def write(store: Store) -> Exported:
        counts: Counter[str] = Counter()
        write_export(target, _files(bank, store, counts))
        return Exported(path=str(target), problems=store.health().unread, **counts)

    return bank.read(write)


def _files(bank: Bank, store: Store, counts: Counter[str]) -> Iterator[tuple[str, bytes]]:
    """Writers go on meanwhile. Records are read first, so that none cites a missing turn."""
    yield bundle.MANIFEST, bundle.encode(bundle.Manifest(FORMAT))
    records = store.records(Filter(), EVERY)
    counts.update(records=len(records), sessions=0, turns=0)
    projects = {record.project for record in records}
    for record in records:
        yield bundle.record_name(record.id), bundle.encode(record)
    for session in list(store.sessions()):
        id = gist_id(session.id)
        turns = [turn for turn in store.turns(id) if turn.number <= session.turns]
        if turns:
            counts.update(sessions=1, turns=len(turns))
            projects.add(session.project)
            yield bundle.session_name(id), bundle.encode_session(session, turns)
    aliases = bank.projects.table.aliases()
    yield bundle.PROJECTS, bundle.encode({name: aliases.get(name, {}) for name in projects})
    yield bundle.STATUS_CHANGES, bundle.encode_log(store.status_changes())
    yield bundle.TOMBSTONES, bundle.encode_log(store.tombstones().values())
    for name in names_in(bank.layout.templates, ".md"):
        if os.path.isfile(path := os.path.join(bank.layout.templates, name)):
            yield bundle.TEMPLATES + name, read_file(path) or b""


def restore(bank: Bank, path: Path, result: ImportResult) -> None:
    """Adds to the result. An export with any fault is refused before anything is written."""
    check_may_write(bank.caller)
    try:
        with open_export(path) as given:
            files = _checked(given)
            receiver = Receiver(bank, given, None)
            if given.tombstones() and (synced := bank.backend.sync_state(bank.name)):
                synced.drop_clone()
            receiver.forget()
            result.remarks += _restore_templates(bank.layout.templates, given)
            merged = receiver.merge(files, None)
    except Damaged as error:
        result.unreadable[str(path)] = f"{error} Nothing was imported from it."
        return
    except (UnreadableFile, InvalidInput) as error:
        result.unreadable[str(path)] = str(error)
        return
    result.files += 1
    result.sessions += merged.sessions
    result.turns += merged.turns
    result.records += merged.records
    result.excluded_sessions += merged.left_out
    result.projects += sorted(merged.projects - set(result.projects))
    result.remarks += map(conflict_remark, merged.conflicts)
    if merged.forgotten:
        result.remarks.append(
            f"What {path.name} had forgotten is now forgotten here too. Sessions and records "
            f"that lost something: {merged.forgotten:,}."
        )


def _checked(given: Bundle) -> list[str]:
    given.manifest()
    if missing := {bundle.PROJECTS, bundle.STATUS_CHANGES, bundle.TOMBSTONES} - set(given.names):
        raise Damaged(f"{given.where} lacks {min(missing)}.")
    given.status_changes()
    sessions, records = given.under(bundle.SESSIONS), given.under(bundle.RECORDS)
    for name in sessions:
        given.session(name)
    for name in records:
        given.record(name)
    for name in given.under(bundle.TEMPLATES):
        given.read(name)
    return sessions + records


def _restore_templates(folder: str, given: Bundle) -> Iterator[str]:
    for name in given.under(bundle.TEMPLATES):
        base = name.removeprefix(bundle.TEMPLATES)
        path, data = os.path.join(folder, folder_name(base)), given.read(name)
        if (existing := read_file(path)) is None:
            write_file(path, data)
        elif existing != data:
            yield f"{path} is kept as it is. The export has another version, as {name}."
