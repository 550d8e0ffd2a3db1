"""JSON entries from a file that may be half-written or damaged: lines, or an array's objects."""

import codecs
import io
import json
import re
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import IO, Any, BinaryIO, NamedTuple

import msgspec

from backstory.core.strings import encodable
from backstory.core.time import aware

MAX_ENTRY = 64 << 20  # bytes; a longer line, or element of an array, is skipped
WINDOW = 2048  # bytes in a fingerprint
UNDECODABLE = (ValueError, RecursionError, msgspec.MsgspecError)

DAMAGED = "it is not a whole JSON object"
CUT_SHORT = "the file ends in the middle of it"
TOO_LARGE = f"it is over the limit of {MAX_ENTRY >> 20} MB"
TOO_DEEP = "it is nested too deeply"
LONG_LINE = b"?\n" * 2  # stands for one that is too large, and cannot be a real one

_LENIENT = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_PADDING = re.compile(r"[\s\ufeff\x00\x1a]*")
_RESTARTS = 8
_MINUTE = timedelta(minutes=1)
_PIECE = 1 << 20

_CHUNK = 1 << 18
_LOST = 10_000  # so many open braces mean damage, after which no object's end can be found
# Up to a brace, or to the quote of a string that does not end in this chunk.
_NEXT = re.compile(r'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+(.?)', re.DOTALL)


class Item(NamedTuple):
    """What a line of a file held, or an element of an array."""

    entries: list[dict[str, Any]]
    fault: str = ""
    size: int = 0


def encoding_of(start: bytes) -> str:
    marks = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
    encoding = marks.get(start[:2]) or json.detect_encoding(start[:4])
    return encoding if encoding in marks.values() else "utf-8"


class TranscriptFile:
    """A transcript, or a copy of its bytes from `base` on. Offsets are the transcript's."""

    def __init__(self, file: BinaryIO, base: int = 0) -> None:
        self.file = file
        self.base = base
        self.end = base + file.seek(0, io.SEEK_END)
        self.encoding = encoding_of(self.read(base, 4))

    def head(self, size: int) -> str:
        """The text that it opens with."""
        return self.read(self.base, size).decode(self.encoding, "ignore").lstrip("\ufeff \t\r\n")

    def read(self, offset: int, size: int) -> bytes:
        self.file.seek(offset - self.base)
        return self.file.read(size)

    def lines(self, offset: int) -> Iterator[tuple[bytes, int]]:
        """Each line in UTF-8, with the offset of its end. A half-written last one is left out."""
        self.file.seek(offset - self.base)
        wide, newline = self.encoding != "utf-8", "\n".encode(self.encoding)
        read = self._wide_line if wide else self.file.readline
        while line := read(MAX_ENTRY):
            offset += len(line)
            if len(line) >= MAX_ENTRY and not line.endswith(newline):
                while not line.endswith(newline) and (line := read(_PIECE)):
                    offset += len(line)
                line = LONG_LINE
            elif wide:
                line = line.decode(self.encoding, "replace").encode()
            if line[-1] != 10 and salvage(line)[1]:
                return
            yield line, offset

    def _wide_line(self, limit: int) -> bytes:
        line, newline = bytearray(), "\n".encode(self.encoding)
        while len(line) < limit and (piece := self.file.readline(_PIECE)):
            line += piece
            line += self.file.read(len(line) % 2)
            if line.endswith(newline):
                break
        return bytes(line[: len(line) & ~1])

    def document(self) -> bytes | None:
        """The whole file, if it is one indented JSON value and not JSON Lines."""
        if self.base or not re.match(r"\{\s*\n", self.head(64)):
            return None
        if self.end > MAX_ENTRY:
            return LONG_LINE
        return self.read(0, self.end).decode(self.encoding, "replace").encode()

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


def salvage(line: bytes) -> tuple[list[bytes], bool]:
    """The objects on a line, each as strict JSON, and whether anything else was there."""
    text = line.decode("utf-8", "replace")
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
    return Item(found, _fault_in(data) if damaged else "", len(data))


def _fault_in(data: bytes) -> str:
    try:
        _LENIENT.decode(data.decode("utf-8-sig", "replace"))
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
        text = data if isinstance(data, str) else bytes(data).decode("utf-8", "replace")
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
    quote, last = "", ""

    def hold(text: str) -> None:
        nonlocal size
        size += len(data := text.encode())
        held.append(data)
        if size > MAX_ENTRY:
            held.clear()

    for chunk in _chunks(file):
        text, start, quote = quote + chunk, len(quote), ""
        last = chunk.rstrip()[-1:] or last
        for found in _NEXT.finditer(text):
            if not depth and '"' in found[0]:
                yield Item([], DAMAGED)
            if found[1] == '"':
                quote = '"'
                break
            if found[1] == "{":
                start = start if depth else found.start(1)
                depth += 1
            elif found[1] == "}" and depth and not (depth := depth - 1):
                hold(text[start : found.end()])
                data, held = b"".join(held), []
                yield item_of(data) if data else Item([], TOO_LARGE)
                size = 0
        if depth > _LOST:
            break
        if depth:
            hold(text[start:])
    if depth or quote or last == ",":
        yield Item([], CUT_SHORT)


def _chunks(file: IO[bytes]) -> Iterator[str]:
    """The file's text, never cut between a backslash and what it escapes."""
    data, carried = file.read(_CHUNK), ""
    decoder = codecs.getincrementaldecoder(encoding_of(data))("replace")
    while data:
        text = carried + decoder.decode(data)
        carried = "\\" * ((len(text) - len(text.rstrip("\\"))) % 2)
        yield text.removesuffix(carried)
        data = file.read(_CHUNK)
