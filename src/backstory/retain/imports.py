"""Import transcripts, conversations and exports. Their sessions may go to several banks."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from backstory.clients.file_kinds import files_in, is_fork
from backstory.clients.table import CLIENTS
from backstory.clients.transcript import read_transcript
from backstory.core import time
from backstory.core.errors import InvalidInput, UnreadableFile
from backstory.core.ids import gist_id
from backstory.core.results import ImportResult
from backstory.core.sessions import Batch, Bookmark, Origin
from backstory.home import Home
from backstory.home.bank import Bank
from backstory.home.writer import TURNS_PER_BATCH, Writer
from backstory.local.config import BANK_VARIABLE
from backstory.local.layout import GLOBAL
from backstory.local.repository import Checkout, canonical_remote, read_checkout
from backstory.privacy.policy import check_may_write, only_of
from backstory.retain import repeats
from backstory.retain.archive import Arrival
from backstory.store import IndexDamaged
from backstory.sync.export import restore
from backstory.sync.zipfiles import is_export
from backstory.text.exchanges import is_edit

UNSORTED = "unsorted"  # the project of a client's sessions that do not say where they ran
_CHARS_PER_TURN = 500  # a long turn counts as several, or a batch of pasted logs would be any size


def import_files(
    home: Home,
    paths: Iterable[str | os.PathLike[str]],
    *,
    bank_id: str | None = None,
    project: str | None = None,
    embed: bool = False,
) -> ImportResult:
    """A session goes to `project`, or to that of the folder where it ran, or to the caller's."""
    transcripts, exports = split_exports(paths, project)
    check_may_write(home.caller)
    importer = _Importer(home, bank_id, project)
    try:
        result = importer.run(transcripts)
    except IndexDamaged:  # the second reading adds what the first did not get to
        for name in importer.writers:
            home.bank(name).reindex()
        importer = _Importer(home, bank_id, project)
        result = importer.run(transcripts)
    banks = set(importer.writers)
    for path in exports:
        restore(bank := home.bank(bank_id), path, result)
        banks.add(bank.name)
    for name in sorted(banks) if embed else ():
        home.bank(name).embed(fetch=True)
    return result


def import_history(
    home: Home, *, bank_id: str | None = None, project: str | None = None
) -> ImportResult:
    """Import every client's past sessions and own memories, whatever the working folder."""
    from backstory.retain.client_memories import import_memories  # which imports this module

    paths = [path for client in CLIENTS.values() for path in client.transcripts()]
    anywhere = home.for_caller(checkout=None)
    result = import_files(anywhere, paths, bank_id=bank_id, project=project, embed=True)
    import_memories(anywhere, CLIENTS, result, bank_id=bank_id, project=project)
    return result


def split_exports(
    paths: Iterable[str | os.PathLike[str]], project: str | None
) -> tuple[list[Path], list[Path]]:
    """The transcripts among the paths, and the exports."""
    files = [Path(path).expanduser() for path in paths]
    exports = list(filter(is_export, files))
    if project is not None and exports:
        raise InvalidInput(f"{exports[0]} is an export, which has its own projects. Name none.")
    return [path for path in files if path not in exports], exports


def route(
    home: Home,
    origin: Origin,
    *,
    create: bool,
    bank_id: str | None = None,
    project: str | None = None,
) -> tuple[Bank, str] | None:
    """A session's bank and project, or None if it is excluded."""
    fallback = home.caller.checkout or Checkout()
    checkout = read_checkout(origin.folder) if origin.folder else fallback
    if origin.remote and not checkout.fingerprint:
        checkout = Checkout(checkout.folder, checkout.main, remote=canonical_remote(origin.remote))
    # A person's chats are not a repository's to tell its agents, wherever they were imported.
    is_here = checkout.main and not (origin.is_chat and checkout.fingerprint)
    if not (project or origin.client is None or origin.folder or is_here):
        project = UNSORTED
    elif not (project or origin.folder or home.caller.checkout):
        project = GLOBAL  # a program's, as with `retain_conversation`
    policy = home.bank_of(bank_id, None).policy
    # Naming another project does not lift the exclusion of the session's own.
    if (origin.folder or not project) and policy.excludes(checkout):
        return None
    if not project:
        return home.identify(bank_id, checkout, create=create)
    if policy.excludes_project(project):
        return None
    return home.bank_of(bank_id, project, checkout if origin.folder else None), project


def _worked_in(batch: Batch) -> str | None:
    """Its folder or, if it began above the one repository that it edited, that repository."""
    folder = batch.origin.folder
    if not (folder and batch.from_start and os.path.isdir(folder)):
        return folder
    if (began := read_checkout(folder)).fingerprint:
        return folder
    made = (made for turn in batch.turns if turn.call for made in turn.call.artefacts)
    edited = {os.path.dirname(os.path.join(folder, each.name)) for each in made if is_edit(each)}
    tops = {each.folder if each.fingerprint else "" for each in map(read_checkout, edited)}
    is_below = (
        began.main and len(tops) == 1 and min(tops).startswith(os.path.join(began.folder, ""))
    )
    return min(tops) if is_below else folder


class _PendingBatch(Struct):
    batch: Batch
    arrival: Arrival
    transcript: str
    bookmark: Bookmark


class _Importer:
    """Files are read outside the lock, and their turns are applied in batches."""

    def __init__(self, home: Home, bank_id: str | None, project: str | None) -> None:
        self._home, self._bank_id, self._project = home, bank_id, project
        self._closing = ExitStack()
        self.writers: dict[str, Writer] = {}  # by bank
        self._routes: dict[object, tuple[Writer, str] | None] = {}
        self._waiting: dict[Writer, list[_PendingBatch]] = {}
        self._waiting_turns = 0
        self._waiting_ids: set[str] = set()
        self._grown: set[str] = set()
        self._excluded: set[str] = set()
        self._left_out: Counter[str] = Counter()
        self._result = ImportResult()

    def run(self, paths: Iterable[Path]) -> ImportResult:
        with self._closing:
            self._usual = self._writer(self._home.bank_of(self._bank_id, self._project))
            return self._read_all(paths)

    def _writer(self, bank: Bank) -> Writer:
        if bank.name not in self.writers:
            self.writers[bank.name] = self._closing.enter_context(bank.importing())
        return self.writers[bank.name]

    def _route(self, origin: Origin) -> tuple[Writer, str] | None:
        key = origin.folder, origin.remote, origin.client is None, origin.is_chat
        if key not in self._routes:
            found = route(
                self._home, origin, create=True, bank_id=self._bank_id, project=self._project
            )
            self._routes[key] = found and (self._writer(found[0]), found[1])
        return self._routes[key]

    def _read_all(self, paths: Iterable[Path]) -> ImportResult:
        result = self._result
        found = {}
        for path in files_in(paths):
            try:
                found[path] = path.stat()
            except OSError as error:
                result.unreadable[str(path)] = f"Cannot read {path}: {error.strerror}."
        done, total = 0, sum(status.st_size for status in found.values())
        # Whichever comes first owns the turns that a session shares with its forks.
        for path in sorted(found, key=lambda path: (is_fork(path), found[path].st_mtime, path)):
            status = found[path]
            try:
                self._read(path, status.st_mtime)
                result.files += 1
            except UnreadableFile as error:
                result.unreadable[str(path)] = str(error)
            done += status.st_size
            if on_progress := self._home.caller.on_progress:
                on_progress("Importing", done, total)
        self._apply()
        result.sessions, result.excluded_sessions = len(self._grown), len(self._excluded)
        result.subagent_sessions = self._left_out["subagent"]
        result.empty_sessions = self._left_out["empty"]
        result.paused_turns = sum(writer.archiver.paused_turns for writer in self.writers.values())
        return result

    def _read(self, path: Path, modified: float, *, resume: bool = True) -> None:
        transcript = os.path.realpath(path)
        saved = self._usual.archiver.resume(transcript) if resume else None
        saved = saved if saved and saved.cursor else None
        bookmarks = {saved.session_id: saved} if saved else {}
        cursor = saved.cursor if saved else None
        chosen: dict[str, str] = {}  # the ids of conversations, by what the file calls them
        worked_in: dict[str, str | None] = {}
        visiting: dict[tuple[Writer, str], Bookmark] = {}
        for batch in read_transcript(path, cursor=cursor, left_out=self._left_out):
            self._result.skipped_lines += batch.skipped
            if batch.remark and batch.remark not in self._result.remarks:
                self._result.remarks.append(batch.remark)
            folder = worked_in.setdefault(batch.origin.session_id, _worked_in(batch))
            route = self._route(replace(batch.origin, folder=folder))
            given = batch.origin.session_id
            if batch.origin.client is None and batch.from_start and batch.turns and route:
                identify = self._identify if batch.is_unnamed else self._identify_named
                chosen[given] = identify(batch, transcript, *route)
            if (session_id := chosen.get(given, given)) != given:
                batch = replace(batch, origin=replace(batch.origin, session_id=session_id))
            bookmark = bookmarks.setdefault(session_id, Bookmark(session_id=session_id))
            if route is None or route[0].archiver.is_forgotten(session_id):
                self._excluded.add(session_id)
                continue
            parts = self._divide(batch, *route)
            if saved and parts.keys() != {self._usual}:  # another bank lacks its beginning
                self._read(path, modified, resume=False)
                return
            if self._waiting_turns >= TURNS_PER_BATCH:
                self._apply()
            for writer, (part, project) in parts.items():
                own = (
                    bookmark
                    if writer is route[0]
                    else visiting.setdefault((writer, session_id), Bookmark(session_id=session_id))
                )
                arrival = Arrival(project=project, at=time.from_timestamp(modified))
                pending = _PendingBatch(part, arrival, transcript, own)
                self._waiting.setdefault(writer, []).append(pending)
            self._waiting_ids.add(session_id)
            self._waiting_turns += 10  # a session has a cost of its own
            self._waiting_turns += sum(1 + len(t.text) // _CHARS_PER_TURN for t in batch.turns)

    def _divide(self, batch: Batch, own: Writer, project: str) -> dict[Writer, tuple[Batch, str]]:
        """Each bank's part, and its project there, of a session that may have changed folders."""
        if not batch.moves:
            return {own: (batch, project)}
        home, name = self._home, next(name for name in self.writers if self.writers[name] is own)
        named = self._bank_id or self._project or home.caller.bank or os.environ.get(BANK_VARIABLE)
        policy = home.bank_of(self._bank_id, None).policy
        batch, banks = policy.divide(batch, name, takes_all=bool(named))
        parts = {own: (only_of(name, batch, banks), project)}
        for _, folder in batch.moves if set(banks) - {name, None} else ():
            bank = policy.mapped_bank(read_checkout(folder))
            origin = replace(batch.origin, folder=folder, remote=None)
            if bank and bank in banks and (found := self._route(origin)):
                parts.setdefault(found[0], (only_of(bank, batch, banks), found[1]))
        return parts

    def _identify(self, batch: Batch, transcript: str, writer: Writer, project: str) -> str:
        """A conversation with no id is known by its words, wherever and however it is saved."""
        own, *shorter = ids = repeats.possible_ids(batch.turns, "messages")
        self._catch_up(ids)
        before = writer.store.bookmark(transcript)
        surer = [own, *([before.session_id] if before else []), batch.origin.session_id]
        for id in dict.fromkeys(surer + shorter):
            if writer.archiver.is_forgotten(id):
                return id
            session = writer.store.session(gist_id(id))
            # Elsewhere, a shorter one may be another that begins alike.
            may_be = session is not None and (id in surer or session.project == project)
            if may_be and (id == own or repeats.is_version(writer.store, id, batch.turns)):
                return id
        return own

    def _identify_named(self, batch: Batch, _: str, writer: Writer, project: str) -> str:
        """Its own id, unless another conversation has that. Then its words are added to it."""
        name, turns, store = batch.origin.session_id, batch.turns, writer.store
        if repeats.is_unique(name):
            return name
        self._catch_up([name])
        holder = store.session(gist_id(name))
        if holder is None and not writer.archiver.is_forgotten(name):
            return name
        self._catch_up(ids := repeats.possible_ids(turns, name))
        for id in ids:
            if writer.archiver.is_forgotten(id):
                return id
            other = store.session(gist_id(id))
            if other and repeats.belongs_to(store, other, turns, project):
                return id
        if holder is None or repeats.belongs_to(store, holder, turns, project):
            return name
        return ids[0]

    def _catch_up(self, session_ids: list[str]) -> None:
        """Store what is waiting, if any of these sessions is among it."""
        if not self._waiting_ids.isdisjoint(session_ids):
            self._apply()

    def _apply(self) -> None:
        waiting, self._waiting, self._waiting_turns = self._waiting, {}, 0
        self._waiting_ids.clear()
        for writer, batches in waiting.items():
            with writer.batch():
                for pending in batches:
                    if self._project is not None:  # it may be archived in another
                        moved = writer.archiver.move(
                            pending.bookmark.session_id, pending.arrival.project
                        )
                        self._result.moved_sessions += moved
                    if added := writer.archiver.add(
                        pending.batch, pending.bookmark, pending.arrival
                    ):
                        self._count(pending, added)
                    if pending.bookmark.cursor or pending.batch.is_unnamed:
                        writer.store.put_bookmark(pending.transcript, pending.bookmark)

    def _count(self, pending: _PendingBatch, turns: int) -> None:
        result, project = self._result, pending.arrival.project
        self._grown.add(pending.batch.origin.session_id)
        result.turns += turns
        result.projects = [*(name for name in result.projects if name != project), project]
