"""Keep a note for each of the clients' own memories, for as long as its file has it.

The files are only read. `client_memories.json` says which clients are followed, and which notes
came from which file: no other note is ever removed.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path

import msgspec
from filelock import FileLock
from msgspec import Struct
from msgspec.structs import replace

from backstory.clients.memories import ClientMemory, MemoryFile
from backstory.clients.message_text import clean
from backstory.clients.table import CLIENTS
from backstory.core import time
from backstory.core.ids import digest, gist_id, note_id
from backstory.core.records import TITLE_CHARS, Record, Seal, title_of
from backstory.core.results import ImportResult
from backstory.core.sessions import Origin
from backstory.core.strings import one_line
from backstory.home import Home
from backstory.home.bank import Bank
from backstory.local.config import BANK_VARIABLE
from backstory.local.files import decode, make_folder, read_file, stamp, write_file
from backstory.local.layout import GLOBAL, local
from backstory.local.pauses import Pauses
from backstory.privacy.policy import check_may_write
from backstory.retain.imports import UNSORTED, route
from backstory.store import Store

_FILE_BYTES = 2_000_000

_Wanted = list[tuple[Record, ClientMemory]]


class _Followed(Struct):
    client: str
    folder: str
    bank: str | None  # these two if the import named them
    project: str | None
    stamp: str = ""
    # By a digest of a file's path, which may name a forgotten project: each note's bank and id.
    notes: dict[str, list[tuple[str, str]]] = {}


def memory_files(client: str, folder: Path | None = None) -> list[MemoryFile]:
    row = CLIENTS[client]
    found = dict(row.memories(folder or row.folder()))
    return [(path, found[path]) for path in sorted(found) if os.path.isfile(path)]


def import_memories(
    home: Home,
    clients: Iterable[str],
    result: ImportResult,
    *,
    bank_id: str | None = None,
    project: str | None = None,
) -> None:
    """Bring them in, and follow these clients from now on."""
    check_may_write(home.caller)
    bank = bank_id or home.caller.bank or os.environ.get(BANK_VARIABLE) or None
    folders = {name: CLIENTS[name].folder() for name in clients}
    asked = [_Followed(name, str(at), bank, project) for name, at in folders.items() if at.is_dir()]
    if asked:
        _update(home, asked, result)


def follow_memories(home: Home) -> None:
    """Take in what has changed in the files of the clients that were imported."""
    if os.path.exists(_state_path(home)):
        _update(home, [], ImportResult())


def _state_path(home: Home) -> str:
    name = "client_memories.json" if home.backend.takes_hooks else "client_memories.database.json"
    return os.path.join(home.path, name)


def _update(home: Home, asked: list[_Followed], result: ImportResult) -> None:
    make_folder(local(home.path, ""))
    with FileLock(local(home.path, "client_memories.lock"), mode=0o600):
        before = read_file(_state_path(home)) or b"[]"
        try:
            known = msgspec.json.decode(before, type=list[_Followed])
        except ValueError:
            known = []
        followed = {(each.client, each.folder, each.bank): each for each in known}
        for each in asked:
            each.notes = followed.get(key := (each.client, each.folder, each.bank), each).notes
            followed[key] = each
        # One session's choice of a bank must not draw in every project's memories.
        due = [each for each in known if each.bank or not os.environ.get(BANK_VARIABLE)]
        for each in asked or due:
            _follow(home.for_caller(checkout=None), each, result)
        if (after := msgspec.json.encode(list(followed.values()))) != before:
            write_file(_state_path(home), after, durable=True)


def _follow(home: Home, followed: _Followed, result: ImportResult) -> None:
    folder, settings = Path(followed.folder), home.settings
    files = memory_files(followed.client, folder)
    policy = repr((settings.exclude, settings.banks, settings.bank, settings.redact))
    now = digest(policy, *(f"{path} {stamp(str(path))}" for path, _ in files))
    if now == followed.stamp:
        return
    place = cache(partial(_place, home, followed))
    notes: dict[str, list[tuple[str, str]]] = defaultdict(list)
    wanted: dict[str, _Wanted] = defaultdict(list)
    for path, read in files:
        key = digest(path.as_posix().removeprefix(folder.as_posix()))
        try:
            if (status := path.stat()).st_size > _FILE_BYTES:
                raise ValueError(f"it is over {_FILE_BYTES:,} bytes")
            found = list(read(decode(path.read_bytes())))
        except (OSError, ValueError) as error:
            result.remarks.append(f"The memories in {path} were not read: {error}.")
            notes[key] = followed.notes.get(key, [])
            continue
        result.files += 1
        for memory in found:
            if where := place(memory.folders, memory.everywhere, memory.pooled):
                with where[0].policy.redacting():
                    note = _note(followed.client, key, memory, where[1], status.st_mtime)
                wanted[where[0].name].append((note, memory))
                notes[key].append((where[0].name, note.id))
    gone = set().union(*followed.notes.values()).difference(*notes.values())
    for name in sorted({*wanted, *(name for name, _ in gone)}):
        bank, ids = home.bank(name), [id for its, id in gone if its == name]
        result.memories += bank.read(partial(_write, bank, wanted[name], ids))
    followed.stamp, followed.notes = now, notes


def _place(
    home: Home, followed: _Followed, folders: tuple[str, ...], everywhere: bool, pooled: bool
) -> tuple[Bank, str] | None:
    """None if it is, or may be, from an excluded folder or from another bank's."""
    bank_id, project = followed.bank, followed.project
    if not folders:
        if pooled and (home.settings.exclude or home.settings.banks):
            return None
        project = project or (GLOBAL if everywhere else UNSORTED)
    origins = [Origin(session_id="", folder=folder) for folder in folders or [None]]
    places = [
        route(home, o, create=o is origins[0], bank_id=bank_id, project=project) for o in origins
    ]
    return places[0] if len({place and place[0].name for place in places}) == 1 else None


def _note(client: str, file: str, memory: ClientMemory, project: str, modified: float) -> Record:
    body = clean(memory.text)
    return Record(
        id=note_id(client, file, *(() if memory.is_file else (*memory.folders[:1], body))),
        type="note",
        title=one_line(clean(memory.title), TITLE_CHARS) or title_of(body),
        project=project,
        occurred_at=min(time.from_timestamp(modified), time.now()),
        written_by="agent",
        client=client,
        body=body,
    )


def _write(bank: Bank, wanted: _Wanted, gone: list[str], store: Store) -> int:
    """Returns how many were new or had changed."""
    written, said = 0, set[tuple[str, str]]()
    with bank.writer(store).batch():
        for note, memory in {note.id: (note, memory) for note, memory in wanted}.values():
            old = store.record(note.id)
            if (note.project, note.body) in said:  # by the same client, in another clone
                gone.append(note.id)
            elif old and not old.memory_of:  # the person has made it their own
                pass
            elif new := _allowed(note, old, memory, store, bank.policy.pauses):
                written += new is not old and store.put_record(new)
            else:
                gone.append(note.id)
            said.add((note.project, note.body))
        for old in filter(None, map(store.record, gone)):
            if old.memory_of:
                store.discard(old.id)
    return written


def _allowed(
    note: Record, old: Record | None, memory: ClientMemory, store: Store, pauses: Pauses
) -> Record | None:
    """What is to stand of it, without what was written in a pause or has been forgotten."""
    title, body, forgotten = note.title, note.body, store.forgotten
    if spans := pauses.spans():
        # A file's time moves with each edit, so the lines that are new in a pause are noted.
        if any(start <= note.occurred_at.timestamp() <= end for start, end in spans):
            kept = {old.title, *old.body.split("\n")} if old else set()
            for line in {title, *body.split("\n")} - kept - {""}:
                pauses.touch(note.id + line)
        body = "\n".join(x for x in body.split("\n") if not pauses.touched(note.id + x)).strip()
        title = title_of(body) if pauses.touched(note.id + title) else title
    new = replace(note, title=title, body=body, seal=Seal(hash=digest(title, body)))
    rest = forgotten.record(new) if body else None
    if not rest or (old and (old.seal, old.project) == (rest.seal, rest.project)):
        return rest and old
    if forgotten.holds(f"{title}\n{body}") or forgotten.covers(note.project, note.occurred_at):
        return None
    if old:
        return replace(new, superseded_by=old.superseded_by, supersedes=old.supersedes)
    if any(pauses.touched(id) or forgotten.names(gist_id(id)) for id in memory.sessions):
        return None
    return None if spans and memory.pooled and not memory.sessions else new
