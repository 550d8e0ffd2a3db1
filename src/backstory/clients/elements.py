"""The objects of a JSON array one at a time, so that a file of any size can be read.

Only strings and brackets are followed, and each object is decoded apart. Unlike a streaming
parser, that lets one that is damaged, too large or too deep cost nothing but itself.
"""

import codecs
import re
from collections.abc import Iterator
from typing import IO

from backstory.clients.entries import (
    CUT_SHORT,
    DAMAGED,
    MAX_ENTRY,
    TOO_LARGE,
    Item,
    encoding_of,
    item_of,
)

_CHUNK = 1 << 18
_LOST = 10_000  # so many open braces mean damage, after which no object's end can be found
# Up to a brace, or to the quote of a string that does not end in this chunk.
_NEXT = re.compile(r'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+(.?)', re.DOTALL)


def elements(file: IO[bytes]) -> Iterator[Item]:
    """The outermost objects, whether an array holds them or they only follow one another."""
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
