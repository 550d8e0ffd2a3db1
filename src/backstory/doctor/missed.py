"""Find the sessions on disk that hold turns which were never captured."""

import os
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from backstory.clients.table import CLIENTS
from backstory.clients.transcript import read_transcript
from backstory.core.errors import StoreError, UnreadableFile
from backstory.core.ids import gist_id
from backstory.core.sessions import Bookmark, Origin
from backstory.core.strings import count
from backstory.core.time import from_timestamp
from backstory.doctor.finding import Finding
from backstory.home import Home
from backstory.home.bank import Bank
from backstory.home.writer import Writer
from backstory.retain.archive import Arrival
from backstory.retain.imports import import_files, route
from backstory.store import FolderStore

_TURN_SECONDS = 3600  # an open session that changed within these may be in mid-turn


def check(home: Home, clients: list[str], banks: list[Bank]) -> list[Finding]:
    findings = []
    with suppress(StoreError), ExitStack() as stack:  # a damaged index has been reported
        stack.enter_context(banks[0].policy.redacting())
        opened = {
            bank.name: bank.writer(stack.enter_context(FolderStore(bank.layout))) for bank in banks
        }
        search = _Search(home, opened)
        for client in clients:
            missed, unreadable = {}, []
            for path in CLIENTS[client].transcripts():
                try:
                    if sessions := search.sessions_in(path):
                        missed[path] = len(sessions)
                except (UnreadableFile, OSError) as error:
                    unreadable.append(str(error))
            title = CLIENTS[client].title
            if missed:
                number = count(sum(missed.values()), "session")
                text = f"{title} has {number} not wholly captured, as in {max(missed)}."
                fix = partial(_import, home, list(missed))
                findings += [
                    Finding("history", "problem", text, "Run `backstory import`.", fix=fix)
                ]
            if unreadable:
                text = f"{count(len(unreadable), 'file')} of {title} unreadable. {unreadable[0]}"
                findings.append(Finding("history", "note", text))
        return findings or [Finding("history", "ok", "No session on disk has been missed.")]
    return findings


def _import(home: Home, paths: list[Path]) -> str:
    result = import_files(home, paths)
    return f"Imported {count(result.turns, 'turn')} of {count(result.sessions, 'session')}."


class _Search:
    """It decides as an import would, and stores nothing."""

    def __init__(self, home: Home, writers: dict[str, Writer]) -> None:
        self._home, self._writers = Home(home.path, run_git=False), writers
        self._open = {
            session.event.get("session_id")
            for writer in writers.values()
            for session in (writer.store.files.open_sessions() if writer.store.files else ())
        }
        # A session that was imported into some other bank, or forgotten there, is not missed.
        self._holders: dict[str, str] = {}
        for bank in home.banks():
            with FolderStore(bank.layout) as store:
                held = [*(gist_id(session.id) for session in store.sessions()), *store.tombstones()]
            self._holders |= dict.fromkeys(held, bank.name)

    def sessions_in(self, path: Path) -> set[str]:
        changed, real = path.stat().st_mtime, os.path.realpath(path)
        saved = next(
            filter(None, (each.archiver.resume(real) for each in self._writers.values())), None
        )
        bookmarks, missed = {saved.session_id: saved} if saved else {}, set[str]()
        for batch in read_transcript(path, cursor=saved.cursor if saved else None):
            id = batch.origin.session_id
            if id in missed or (id in self._open and time.time() - changed < _TURN_SECONDS):
                continue
            if batch.turns and (found := self._route(batch.origin)):
                bookmark = bookmarks.setdefault(id, Bookmark(session_id=id))
                arrival = Arrival(project=found[1], at=from_timestamp(changed))
                if found[0].archiver.would_add(batch, bookmark, arrival):
                    missed.add(id)
        return missed

    def _route(self, origin: Origin) -> tuple[Writer, str] | None:
        if (found := route(self._home, origin, create=False)) is None:
            return None
        bank, project = found[0].name, found[1]
        if self._holders.get(gist_id(origin.session_id), bank) != bank:
            return None
        return (self._writers[bank], project) if bank in self._writers else None
