"""Check the store: its folder, its index, its inbox, and when it last gained anything."""

import os
import shutil
import stat
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial

from backstory.core.errors import StoreError
from backstory.core.strings import count, one_line
from backstory.core.time import from_timestamp, local
from backstory.doctor.finding import Finding
from backstory.home.bank import Bank
from backstory.local import files, layout
from backstory.local.problems import failing, note_success, recent_problems
from backstory.store import FolderStore
from backstory.store.folder.checkup import index_fault

_LOW_BYTES = 100_000_000
_OVERDUE_SECONDS = 60
_KILLED_RUNS = 30  # each event that is fatal takes a few


def check_folder(bank: Bank) -> Finding:
    """Raises StoreError if the store cannot be opened at all."""
    with FolderStore(bank.layout):
        home = bank.layout.home
    if not os.path.exists(home):
        return Finding("store", "ok", f"{home} will be made by the first capture.")
    try:
        for folder in filter(os.path.isdir, (home, layout.local(home, ""), bank.layout.pending)):
            files.write_file(probe := os.path.join(folder, ".doctor"), b"-")
            files.remove(probe)
    except OSError as error:
        cause = f"{folder} cannot be written ({error.strerror}), so nothing is captured."
        return Finding("store", "problem", cause, "Free some space, or mend its permissions.")
    if sys.platform != "win32" and stat.S_IMODE(os.stat(home).st_mode) & 0o077:
        cause = f"Other users can look into {home}."
        return Finding("store", "note", cause, "Make it private.", fix=partial(_close, home))
    if (free := shutil.disk_usage(home).free) < _LOW_BYTES:
        return Finding("store", "note", f"{home} has {free // 10**6} MB free.", "Free some space.")
    return Finding("store", "ok", home)


def check_database(banks: list[Bank]) -> Iterator[Finding]:
    """Raises StoreError if it cannot be used at all."""
    found = [(bank, bank.read(lambda store: store.health())) for bank in banks]
    yield Finding("store", "ok", banks[0].backend.location)
    for bank, health in found:
        if health.failed:
            text = f"{count(health.failed, 'event')} failed. {health.problems[-1]}"
            cure = "Try again. To give an event up, delete its row."
            fix = partial(_retry, bank)
            yield Finding("inbox", "problem", text, cure, fix=fix).within(bank.name)


def _close(home: str) -> str:
    os.chmod(home, 0o700)
    return f"Made {home} private."


def check_index(bank: Bank) -> Finding:
    def rebuild() -> str:
        with bank.policy.redacting(), FolderStore(bank.layout, rebuild=True) as store:
            bank.writer(store).drain()
        return "Rebuilt the index."

    if fault := index_fault(bank.layout):
        text = f"It {fault}. The memories are intact."
        return Finding("index", "problem", text, "Run `backstory reindex`.", fix=rebuild)
    with FolderStore(bank.layout) as store:
        counts = store.search.counts()
    sessions, turns = counts.pop("session"), counts.pop("turn")
    held = count(sum(counts.values()), "record"), count(sessions, "session"), count(turns, "turn")
    return Finding("index", "ok", "{}, {} and {}.".format(*held))


def check_inbox(bank: Bank) -> Iterator[Finding]:
    inbox = FolderStore(bank.layout).inbox
    pending, failed = inbox.pending(), inbox.failed()
    if pending:
        oldest = now = time.time()
        with suppress(OSError):  # it has been applied meanwhile
            oldest = os.path.getmtime(os.path.join(bank.layout.pending, pending[0]))
        yield Finding(
            "inbox",
            "problem" if now - oldest > _OVERDUE_SECONDS else "note",
            f"{count(len(pending), 'event')} waiting, since {_when(from_timestamp(oldest))}.",
            "Run `backstory normalize`.",
            fix=partial(_normalize, bank),
        )
    if failed:
        reason = one_line(str(files.read_json(failed[-1]).get("reason")), 200)
        yield Finding(
            "inbox",
            "problem",
            f"{count(len(failed), 'event')} failed, the last with {reason}",
            f"Try again. To give an event up, delete its file in {bank.layout.failed}.",
            fix=partial(_retry, bank),
        )
    if not pending and not failed:
        yield Finding("inbox", "ok", "No event is waiting, and none has failed.")


def check_records(bank: Bank) -> Iterator[Finding]:
    """It takes in what a person has changed, as any read does."""
    for problem in bank.read(lambda store: store.health().unread, drain=False):
        yield Finding("records", "problem", problem)


def _retry(bank: Bank) -> str:
    with bank.open() as store:
        before = store.health().failed
        store.inbox.retry()
    _normalize(bank)
    with bank.open() as store:
        return f"Tried {count(before, 'failed event')} again; {store.health().failed} still failed."


def _normalize(bank: Bank) -> str:
    """In a process of its own, since an event may be one that ends the process."""
    command = [sys.executable, "-P", "-m", "backstory", "normalize", f"--bank={bank.name}"]
    for _ in range(_KILLED_RUNS):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode in (0, 1):
            break
    if done.returncode:
        raise StoreError(files.decode_output(done.stderr).strip().removeprefix("Error: "))
    return files.decode_output(done.stdout).strip()


def check_capture(banks: list[Bank]) -> Iterator[Finding]:
    home, latest = banks[0].layout.home, dict[str, datetime]()
    for bank in banks:
        with FolderStore(bank.layout) as store:
            for session in store.sessions():
                if client := session.origin.client:
                    latest[client] = max(session.updated_at, latest.get(client, session.updated_at))
    by_client = [f"{_when(at)} ({one_line(client, 40)})" for client, at in latest.items()]
    last = ", ".join(sorted(by_client, reverse=True))
    yield Finding("capture", "ok", f"Last: {last}." if last else "Nothing is captured yet.")
    if since := banks[0].policy.pauses.since():
        text = f"Paused since {_when(from_timestamp(since))}."
        yield Finding("capture", "note", text, "Run `backstory resume`.")
    for part in failing(home):
        yield Finding(
            "capture",
            "problem",
            f"{part.capitalize()} has failed several times in a row.",
            "Mend the cause that is logged, and start counting anew.",
            fix=partial(_count_anew, home, part),
        )
    for line in recent_problems(home):
        yield Finding("log", "note", line)


def _count_anew(home: str, part: str) -> str:
    note_success(home, part)
    return f"Cleared the failures of {part}. If they go on, a brief will say so."


def _when(at: datetime) -> str:
    return f"{local(at):%Y-%m-%d %H:%M}"
