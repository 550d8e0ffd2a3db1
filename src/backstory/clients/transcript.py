"""Read a transcript of any known format, whole or from where the last reading stopped."""

import stat
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from backstory.clients import messages
from backstory.clients.entries import MAX_ENTRY, Source, objects, well_formed
from backstory.clients.reader import AnyReader
from backstory.clients.table import READERS
from backstory.clients.words import clean
from backstory.core.errors import InvalidInput, UnreadableFile
from backstory.core.turns import Batch, Cursor, Origin

PLAIN = "plain"
_DETECTION_LINES = 200
_TAIL = 1 << 20


def read_transcript(
    path: Path,
    *,
    client: str | None = None,
    session_id: str | None = None,
    cursor: Cursor | None = None,
    spool: tuple[Path, int] | None = None,
) -> Iterator[Batch]:
    """The turns of a file, in batches of bounded size; the last batch may have none.

    `session_id` overrides the file's own. `cursor` is that of an earlier batch, and is ignored if
    the file has been rewritten since. `spool` is a copy of the file's bytes from an offset on,
    which is read instead if it reaches further. Empty files and subagents' yield nothing.

    Raises UnreadableFile if the file cannot be read or its format is unknown.
    """
    if client is not None and client not in READERS:
        raise InvalidInput(f"No client is named {client!r}. Use one of: {', '.join(READERS)}.")
    try:
        actual, base = spool if spool and _reaches_further(spool, path) else (path, 0)
        if not stat.S_ISREG(actual.stat().st_mode):
            raise UnreadableFile(f"Cannot read {path}: it is not a regular file. Name a file.")
        with actual.open("rb", buffering=1 << 16) as file:
            yield from _read(Source(file, base), path, client, session_id, cursor)
    except OSError as error:
        raise UnreadableFile(
            f"Cannot read {path}: {error.strerror or error}. Check the path and its permissions."
        ) from error


def _reaches_further(spool: tuple[Path, int], path: Path) -> bool:
    copy, offset = spool
    if not copy.is_file():
        return False
    return not path.is_file() or path.stat().st_size < offset + copy.stat().st_size


def _read(
    source: Source, path: Path, client: str | None, session_id: str | None, cursor: Cursor | None
) -> Iterator[Batch]:
    if cursor and (reader := _resume(source, path, client, cursor)):
        start = max(cursor.offset, source.base)
        yield from _stream(source, start, cursor.reader, reader, session_id)
    elif document := source.document():
        yield from _read_document(document, path, client, session_id)
    elif client is None and (array := messages.message_array(source)):
        yield from messages.read_array(array, path, session_id)
    elif (name := client or _detect(source, path)) == PLAIN:
        yield from messages.read_plain(source, path, session_id)
    elif name and source.end > source.base:
        yield from _stream(source, source.base, name, READERS[name](path), session_id)


def _resume(source: Source, path: Path, client: str | None, cursor: Cursor) -> AnyReader | None:
    if cursor.reader not in READERS or client not in (None, cursor.reader):
        return None
    if not source.continues(cursor.offset, cursor.fingerprint):
        return None
    try:
        return READERS[cursor.reader](path, cursor.state)
    except msgspec.DecodeError:
        return None


def _stream(
    source: Source, offset: int, name: str, reader: AnyReader, session_id: str | None
) -> Iterator[Batch]:
    from_start = offset == 0

    def batch() -> Batch:
        origin = _origin(reader, name, session_id)
        cursor = Cursor(
            offset=offset,
            fingerprint=source.fingerprint(offset),
            reader=name,
            state=msgspec.json.encode(reader.state).decode(),
        )
        turns, skipped = reader.turns, reader.skipped
        reader.turns, reader.size, reader.skipped = [], 0, 0
        return Batch(
            origin=origin, turns=turns, from_start=from_start, cursor=cursor, skipped=skipped
        )

    for line, end in source.lines(offset):
        offset = end
        reader.feed(line)
        if reader.state.is_subagent:
            return
        if len(reader.turns) >= messages.BATCH_TURNS or reader.size >= messages.BATCH_CHARS:
            if reader.id_at_end and not (session_id or reader.state.settled):
                reader.state.session_id = _id_at_end(source, reader)
            yield batch()
            from_start = False
    yield batch()


def _id_at_end(source: Source, reader: AnyReader) -> str | None:
    position = source.file.tell()
    scout = type(reader)(reader.path)
    for line, _ in source.lines(max(source.base, (source.end - _TAIL) & ~1)):
        scout.feed(line)
    source.file.seek(position)
    found: str | None = scout.state.session_id or reader.state.session_id
    return found


def _origin(reader: AnyReader, name: str, session_id: str | None) -> Origin:
    state = reader.state
    if session_id or reader.turns:
        state.session_id = well_formed(session_id or state.session_id or reader.path.stem)
        state.settled = True
    return Origin(
        session_id=state.session_id or well_formed(reader.path.stem),
        client=name,
        folder=state.folder,
        branch=state.branch and clean(state.branch),
        remote=state.remote,
        title=state.title,
        lineage=state.lineage,
    )


def _read_document(
    data: bytes, path: Path, client: str | None, session_id: str | None
) -> Iterator[Batch]:
    found, damaged = objects(data)
    if damaged and not found:
        raise UnreadableFile(
            f"Cannot read {path}: its JSON is incomplete, damaged or over {MAX_ENTRY >> 20} MB. "
            "If a client is still writing it, try again."
        )
    name = client or next((n for n, r in READERS.items() if r.recognises(found[0])), None)
    if name is None:
        raise _unknown_format(path)
    reader = READERS[name](path)
    reader.feed(data)
    if not reader.state.is_subagent:
        origin = _origin(reader, name, session_id)
        yield Batch(origin=origin, turns=reader.turns, from_start=True, skipped=reader.skipped)


def _detect(source: Source, path: Path) -> str | None:
    """The name of the file's format; None while nothing whole has been written to it."""
    blank = True
    for line, _ in islice(source.lines(source.base), _DETECTION_LINES):
        found, damaged = objects(line)
        blank = blank and not (found or damaged)
        for entry in found:
            for name, reader in READERS.items():
                if reader.recognises(entry):
                    return name
            if messages.is_plain(entry):
                return PLAIN
    start = source.read(source.base, 4096).decode(source.encoding, "ignore").strip("\ufeff \t\r\n")
    if not start or (blank and start[0] == "{" and path.suffix == ".jsonl"):
        return None
    raise _unknown_format(path)


def _unknown_format(path: Path) -> UnreadableFile:
    return UnreadableFile(
        f"Cannot read {path}: it is not a transcript of a known client ({', '.join(READERS)}). "
        'Convert it to JSON Lines of {"session", "role", "content", "timestamp"}, a message a line.'
    )
