"""Read a transcript of any known format, whole or from where the last reading stopped."""

import re
import stat
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from backstory.clients import chat_exports, file_kinds, meetings, messages
from backstory.clients.json_entries import TranscriptFile, elements, item_of, open_transcript
from backstory.clients.reader import AnyReader
from backstory.clients.table import APPS, FORMATS, READERS
from backstory.core.errors import InvalidInput, UnreadableFile
from backstory.core.sessions import Batch, Cursor
from backstory.core.strings import encodable

PLAIN = "plain"
_DETECTION_LINES = 200
_DETECTION_ELEMENTS = 20
_TAIL = 1 << 20


class _OfSubagent(Exception):
    """The file is a subagent's, and is read with the session that started it."""


def read_transcript(
    path: Path,
    *,
    client: str | None = None,
    session_id: str | None = None,
    cursor: Cursor | None = None,
    spool: tuple[Path, int] | None = None,
    left_out: Counter[str] | None = None,
) -> Iterator[Batch]:
    """The turns of a file, in batches of bounded size; the last batch may have none.

    `session_id` overrides the file's own. `cursor` is that of an earlier batch, and is ignored if
    the file has been rewritten since. `spool` is a copy of the file's bytes from an offset on,
    which is read instead if it reaches further. Empty files and subagents' yield nothing.
    `left_out` counts the sessions that give no turns, as "subagent" or "empty".

    Raises UnreadableFile if the file cannot be read or its format is unknown.
    """
    if client is not None and client not in READERS:
        raise InvalidInput(f"No client is named {client!r}. Use one of: {', '.join(READERS)}.")
    left_out = Counter() if left_out is None else left_out
    for batch in _open(path, client, session_id, cursor, spool, left_out):
        if batch.from_start and not batch.turns:
            left_out["empty"] += 1
        if batch.turns or not batch.origin.is_chat or batch.skipped:
            yield batch


def _open(
    path: Path,
    client: str | None,
    session_id: str | None,
    cursor: Cursor | None,
    spool: tuple[Path, int] | None,
    left_out: Counter[str],
) -> Iterator[Batch]:
    try:
        if contained := _read_container(path, cursor, left_out):
            yield from contained
            return
        actual, base = spool if spool and _reaches_further(spool, path) else (path, 0)
        if not stat.S_ISREG(actual.stat().st_mode):
            raise UnreadableFile(f"Cannot read {path}: it is not a regular file. Name a file.")
        with open_transcript(actual, base) as source:
            yield from _read(source, path, client, session_id, cursor)
    except _OfSubagent:
        left_out["subagent"] += 1
    except OSError as error:
        advice = " Check the path and its permissions." if error.errno else ""
        raise UnreadableFile(f"Cannot read {path}: {error.strerror or error}.{advice}") from error


def _read_container(
    path: Path, cursor: Cursor | None, left_out: Counter[str]
) -> Iterator[Batch] | None:
    """None unless the path names a file of many sessions, or one session in such a file."""
    file, session = (path.parent, path.name) if path.parent.is_file() else (path, None)
    if not file.is_file():
        return None
    with file.open("rb") as stream:
        start = stream.read(4096)
    found = (row.container for row in FORMATS if row.container and row.container.recognises(start))
    if (container := next(found, None)) is None:
        return None
    left_out["subagent"] += 0 if session else container.count_subagents(file)
    return container.read(file, session, cursor)


def _reaches_further(spool: tuple[Path, int], path: Path) -> bool:
    copy, offset = spool
    if not copy.is_file():
        return False
    return not path.is_file() or path.stat().st_size < offset + copy.stat().st_size


def _read(
    source: TranscriptFile,
    path: Path,
    client: str | None,
    session_id: str | None,
    cursor: Cursor | None,
) -> Iterator[Batch]:
    if cursor and (reader := _resume(source, path, client, cursor)):
        start = max(cursor.offset, source.base)
        yield from _stream(source, start, cursor.reader, reader, session_id)
    elif source.read(source.base, 4) in (b"PK\3\4", b"PK\5\6"):
        yield from chat_exports.read_zip(source.file, str(path))
    elif client is None and (conversations := _read_elements(source, path, session_id)):
        yield from conversations
    elif client is None and meetings.is_meeting(source.head(file_kinds.HEAD)):
        yield from messages.read_meeting(source, path, session_id)
    elif document := source.document():
        yield from _read_document(source, document, path, client, session_id)
    elif (name := client or _detect(source, path)) == PLAIN:
        yield from messages.read_plain(source, path, session_id)
    elif name in APPS:
        source.file.seek(0)
        yield from chat_exports.read_export(elements(source.file), str(path))
    elif name and source.end > source.base:
        yield from _stream(source, source.base, name, READERS[name](path), session_id)


def _read_elements(
    source: TranscriptFile, path: Path, session_id: str | None
) -> Iterator[Batch] | None:
    """For an array, or indented objects: its batches, if they are conversations or messages."""
    if source.base or not re.match(r"\[\s*(?:[{\]\"]|null)|\{\s*\n", head := source.head(4096)):
        return None
    if re.fullmatch(r"\[\s*\]\s*", head) and chat_exports.holds_conversations(path):
        return iter(())  # of an account with no conversations
    source.file.seek(0)
    opening, fault = [], ""
    for item in islice(elements(source.file), _DETECTION_ELEMENTS):
        opening += item.entries
        fault = fault or item.fault
        if any(chat_exports.app_of(entry) or entry.get("role") == "user" for entry in item.entries):
            break
    source.file.seek(0)
    if any(map(chat_exports.app_of, opening)):
        return chat_exports.read_export(elements(source.file), str(path))
    if any(map(messages.is_message, opening)):
        return messages.read_array(elements(source.file), opening, path, session_id)
    if head[0] == "[":
        raise _refusal(source, path, "" if opening else fault, "its first element")
    return None


def _resume(
    source: TranscriptFile, path: Path, client: str | None, cursor: Cursor
) -> AnyReader | None:
    if cursor.reader not in READERS or client not in (None, cursor.reader):
        return None
    if not source.continues(cursor.offset, cursor.fingerprint):
        return None
    try:
        return READERS[cursor.reader](path, cursor.state)
    except msgspec.DecodeError:
        return None


def _stream(
    source: TranscriptFile, offset: int, name: str, reader: AnyReader, session_id: str | None
) -> Iterator[Batch]:
    from_start, remark = offset == 0, None

    def batch() -> Batch:
        position = offset, source.fingerprint(offset)
        return reader.take_batch(
            name, session_id, from_start=from_start, position=position, remark=remark
        )

    counted = "" if from_start else " of what is new"
    for number, (line, end) in enumerate(source.lines(offset), 1):
        offset, skipped = end, reader.skipped
        reader.feed(line)
        if reader.skipped > skipped and not remark and (fault := item_of(line).fault):
            first = f"line {number}{counted}, the first that is damaged"
            remark = encodable(f"{reader.path}: Skipped {first}: {fault}.")
        if reader.state.is_subagent:
            raise _OfSubagent
        if reader.is_full:
            if reader.id_at_end and not (session_id or reader.state.settled):
                reader.state.session_id = _id_at_end(source, reader)
            yield batch()
            from_start = False
    reader.end()
    yield batch()


def _id_at_end(source: TranscriptFile, reader: AnyReader) -> str | None:
    position = source.file.tell()
    scout = type(reader)(reader.path)
    for line, _ in source.lines(max(source.base, (source.end - _TAIL) & ~1)):
        scout.feed(line)
    source.file.seek(position)
    found: str | None = scout.state.session_id or reader.state.session_id
    return found


def _read_document(
    source: TranscriptFile, data: bytes, path: Path, client: str | None, session_id: str | None
) -> Iterator[Batch]:
    found, fault, *_ = item_of(data)
    if not found:
        raise _refusal(source, path, fault, "its JSON")
    name = client or next((n for n, r in READERS.items() if r.recognises(found[0])), None)
    if name is None:
        raise _refusal(source, path)
    reader = READERS[name](path)
    reader.feed(data)
    if reader.state.is_subagent:
        raise _OfSubagent
    yield reader.take_batch(name, session_id, from_start=True, is_document=True)


def _detect(source: TranscriptFile, path: Path) -> str | None:
    """The name of the file's format; None while nothing whole has been written to it."""
    head, whole, fault = source.head(file_kinds.HEAD), False, ""
    if head and "{" not in head and not source.base:  # at once, though it be a film
        raise _refusal(source, path)
    for line, _ in islice(source.lines(source.base), _DETECTION_LINES):
        item = item_of(line)
        whole, fault = whole or bool(item.entries), fault or item.fault
        for entry in item.entries:
            for name, reader in READERS.items():
                if reader.recognises(entry):
                    return name
            if found := PLAIN if messages.is_plain(entry) else chat_exports.app_of(entry):
                return found
    if not head or (not (whole or fault) and head[0] == "{" and path.suffix == ".jsonl"):
        return None
    raise _refusal(source, path, fault if head[0] == "{" and not whole else "", "its first line")


def _refusal(source: TranscriptFile, path: Path, fault: str = "", part: str = "") -> UnreadableFile:
    head = source.head(file_kinds.HEAD)
    if fault and not file_kinds.kind_of(head):
        return UnreadableFile(
            f"Cannot read {path}, because of {part}: {fault}. "
            "If it is still being written, try again; if not, mend it or split it."
        )
    return file_kinds.refuse(path, head, [*READERS, *APPS])
