"""JSON entries from a file that may be half-written or damaged: lines, or an array's objects."""

import codecs
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec

from backstory.core.strings import encodable
from backstory.core.time import aware
from backstory.local.files import decode_output

MAX_ENTRY = 64 << 20  # bytes; a longer line, or element of an array, is skipped
WINDOW = 2048  # bytes in a fingerprint
UNDECODABLE = (ValueError, RecursionError, msgspec.MsgspecError)

DAMAGED = "it is not a whole JSON object"
CUT_SHORT = "the file ends in the middle of it"
TOO_LARGE = f"it is over the limit of {MAX_ENTRY >> 20} MB"
NOT_UTF8 = "it is not UTF-8; save the file as UTF-8 and import it again"
TOO_DEEP = "it is nested too deeply"
LONG_LINE = b"?\n" * 2  # stands for one that is too large, and cannot be a real one

_LENIENT = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_PADDING = re.compile(r"[\s\ufeff\x00\x1a]*")
_RESTARTS = 8
_MINUTE = timedelta(minutes=1)
_PIECE = 1 << 20
_MAX_UNPACKED = 1 << 30

_CHUNK = 1 << 18
_LOST = 10_000  # so many open braces mean damage, after which no object's end can be found
# Up to a brace, or to the quote of a string that does not end in this chunk.
_NEXT = re.compile(rb'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+(.?)', re.DOTALL)


class Item(NamedTuple):
    """What a line of a file held, or an element of an array."""

    entries: list[dict[str, Any]]
    fault: str = ""
    size: int = 0
    has_bad_bytes: bool = False  # each of which reads as U+FFFD in the entries


def _utf8_chunks(file: IO[bytes]) -> Iterator[bytes]:
    """The file in UTF-8, even if it is UTF-16. What is damaged stays so, to cost only its entry."""
    chunks = iter(lambda: file.read(_CHUNK), b"")
    first = next(chunks, b"")
    if not _is_utf16(first):
        return chain([first], chunks)
    decoder = codecs.getincrementaldecoder(json.detect_encoding(first))("surrogatepass")
    return (decoder.decode(data).encode(errors="surrogatepass") for data in chain([first], chunks))


def _is_utf16(start: bytes) -> bool:
    return json.detect_encoding(start).startswith("utf-16")


class TranscriptFile:
    """A transcript, or a copy of its bytes from `base` on. Offsets are the transcript's.

    No client writes UTF-16, so a file that was saved that way is simply held in memory as UTF-8.
    """

    def __init__(self, file: IO[bytes], base: int = 0) -> None:
        is_utf16 = not base and _is_utf16(file.read(4))
        file.seek(0)
        self.file = io.BytesIO(b"".join(_utf8_chunks(file))) if is_utf16 else file
        self.base = base
        self.end = base + self.file.seek(0, io.SEEK_END)

    def head(self, size: int) -> str:
        """The text that it opens with, less a byte order mark, which may be half-written."""
        return decode_output(self.read(self.base, size)).lstrip("\ufeff\ufffd \t\r\n")

    def read(self, offset: int, size: int) -> bytes:
        self.file.seek(offset - self.base)
        return self.file.read(size)

    def lines(self, offset: int) -> Iterator[tuple[bytes, int]]:
        """Each line, with the offset of its end. A half-written last one is left out."""
        self.file.seek(offset - self.base)
        while line := self.file.readline(MAX_ENTRY):
            offset += len(line)
            if len(line) >= MAX_ENTRY and not line.endswith(b"\n"):
                while not line.endswith(b"\n") and (line := self.file.readline(_PIECE)):
                    offset += len(line)
                line = LONG_LINE
            if line[-1] != 10 and salvage(line)[1]:
                return
            yield line, offset

    def document(self) -> bytes | None:
        """The whole file, if it is one indented JSON value and not JSON Lines."""
        if self.base or not re.match(r"\{\s*\n", self.head(64)):
            return None
        if self.end > MAX_ENTRY:
            return LONG_LINE
        return self.read(0, self.end)

    def fingerprint(self, offset: int, size: int = WINDOW) -> int:
        """A checksum of the bytes before the offset, with their number, as a copy may hold few."""
        size = min(size, offset - self.base)
        position = self.file.tell()
        checksum = zlib.crc32(self.read(offset - size, size))
        self.file.seek(position)
        return size << 32 | checksum

    def continues(self, offset: int, fingerprint: int) -> bool:
        """Whether this is the file that was read up to the offset, as far as can be told."""
        size = fingerprint >> 32
        if offset - size < self.base:
            return offset <= self.end
        return offset <= self.end and self.fingerprint(offset, size) == fingerprint


@contextmanager
def open_transcript(path: Path, base: int = 0) -> Iterator[TranscriptFile]:
    """One that Codex has compressed is unpacked first, since reading goes back and forth."""
    if path.suffix != ".zst":
        with path.open("rb", buffering=1 << 16) as file:
            yield TranscriptFile(file, base)
        return
    from tempfile import SpooledTemporaryFile

    with SpooledTemporaryFile(MAX_ENTRY) as unpacked:
        for data in unpack(path):
            unpacked.write(data)
            if unpacked.tell() > _MAX_UNPACKED:
                raise OSError("it unpacks to over 1 GB; run `zstd -d` on it, and import that")
        unpacked.seek(0)
        yield TranscriptFile(unpacked)


def unpack(path: Path) -> Iterator[bytes]:
    """The content of a `.zst` file, a piece at a time. Damage is an OSError."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    try:
        with zstd.open(path) as file:
            yield from iter(lambda: file.read(_CHUNK), b"")
    except (zstd.ZstdError, EOFError) as error:
        raise OSError("its compressed data is damaged or cut short") from error


def salvage(line: bytes) -> tuple[list[bytes], bool]:
    """The objects on a line, each as strict JSON, and whether anything else was there."""
    text = decode_output(line)
    found: list[bytes] = []
    failures = position = 0
    while failures < _RESTARTS and (position := _skip_padding(text, position)) < len(text):
        try:
            value, end = _LENIENT.raw_decode(text, position)
            if not isinstance(value, dict):
                return found, True
            found.append(encodable(json.dumps(value, ensure_ascii=False)).encode())
            position = end
        except UNDECODABLE:
            # A writer that died in mid-entry is followed by an entry that opens the same way.
            failures += 1
            position = text.find(text[position : position + 8], position + 1)
            if position < 0:
                break
    return found, failures > 0


def _skip_padding(text: str, position: int) -> int:
    return match.end() if (match := _PADDING.match(text, position)) else position


def objects(line: bytes) -> tuple[list[dict[str, Any]], bool]:
    """The objects on a line, decoded, and whether anything else was there."""
    try:
        value = msgspec.json.decode(line)
    except UNDECODABLE:
        found, damaged = salvage(line)
        return [parse(entry) or {} for entry in found], damaged
    return ([value], False) if isinstance(value, dict) else ([], True)


def item_of(data: bytes) -> Item:
    if data is LONG_LINE:
        return Item([], TOO_LARGE)
    found, damaged = objects(data)
    has_bad_bytes = not data.isascii() and decode_output(data).encode() != data
    return Item(found, _fault_in(data) if damaged else "", len(data), has_bad_bytes)


def _fault_in(data: bytes) -> str:
    try:
        _LENIENT.decode(decode_output(data).removeprefix("\ufeff"))
    except RecursionError:
        return TOO_DEEP
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " * (b"\n" in data.rstrip())
        return f"{DAMAGED} ({error.msg.removesuffix(' at')} at {line}column {error.colno})"
    except ValueError:  # a number of thousands of digits
        pass
    return DAMAGED


def parse(data: str | bytes | msgspec.Raw) -> Any:
    """The value of JSON that is nested in an entry, or None if it is not JSON."""
    try:
        return msgspec.json.decode(data)
    except UNDECODABLE:
        text = data if isinstance(data, str) else decode_output(bytes(data))
    try:
        return json.loads(encodable(json.dumps(_LENIENT.decode(text), ensure_ascii=False)))
    except UNDECODABLE:
        return None


def text_of(content: object) -> str:
    """The text of a message's content: a string, a part, or a list of either."""
    if isinstance(content, str):
        return content
    parts = content if isinstance(content, list | tuple) else [content]
    texts = (p.get("text") if isinstance(p, dict) and not p.get("thought") else p for p in parts)
    return "\n".join(text for text in texts if isinstance(text, str))


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def fields(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def items_of(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def dicts_of(value: object) -> list[dict[str, Any]]:
    return [item for item in items_of(value) if isinstance(item, dict)]


def moment(stamp: object) -> datetime | None:
    """The instant of an ISO date or a Unix time. A date without a zone is local."""
    try:
        if isinstance(stamp, str):
            at = datetime.fromisoformat(stamp.strip().upper())
        elif isinstance(stamp, datetime):
            at = stamp
        elif isinstance(stamp, int | float) and not isinstance(stamp, bool):
            at = datetime.fromtimestamp(stamp / 1000 if stamp > 1e11 else stamp, UTC)
        else:
            return None
        if not 1 < at.year < 9999:  # these overflow when moved to another zone
            return None
        at = aware(at)
        # The archive writes an offset in whole minutes.
        return at.astimezone(UTC) if (at.utcoffset() or _MINUTE) % _MINUTE else at
    except (ValueError, OverflowError, OSError):
        return None


def elements(file: IO[bytes]) -> Iterator[Item]:
    """The outermost objects, whether an array holds them or they only follow one another.

    Only strings and brackets are followed, and each object is decoded apart. Unlike a streaming
    parser, that lets one that is damaged, too large or too deep cost nothing but itself.
    """
    held: list[bytes] = []
    size = depth = 0
    quote, last = b"", b""

    def hold(data: bytes) -> None:
        nonlocal size
        size += len(data)
        held.append(data)
        if size > MAX_ENTRY:
            held.clear()

    for chunk in _chunks(file):
        text, start, quote = quote + chunk, len(quote), b""
        last = chunk.rstrip()[-1:] or last
        for found in _NEXT.finditer(text):
            if not depth and b'"' in found[0]:
                yield Item([], DAMAGED)
            if found[1] == b'"':
                quote = b'"'
                break
            if found[1] == b"{":
                start = start if depth else found.start(1)
                depth += 1
            elif found[1] == b"}" and depth and not (depth := depth - 1):
                hold(text[start : found.end()])
                data, held = b"".join(held), []
                yield item_of(data) if data else Item([], TOO_LARGE)
                size = 0
        if depth > _LOST:
            break
        if depth:
            hold(text[start:])
    if depth or quote or last == b",":
        yield Item([], CUT_SHORT)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    """The file's text, never cut between a backslash and what it escapes."""
    carried = b""
    for data in _utf8_chunks(file):
        data = carried + data
        carried = b"\\" * ((len(data) - len(data.rstrip(b"\\"))) % 2)
        yield data.removesuffix(carried)
