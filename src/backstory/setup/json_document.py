"""JSON with comments, edited in the layout that it already has."""

import json
import re
from typing import NamedTuple

from backstory.setup.document import Document, Keys, Malformed

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]++|\\.)*+"|//[^\r\n]*|/\*[\s\S]*?\*/')
_STRING_OR_TRAILING_COMMA = re.compile(r'"(?:[^"\\\n]++|\\.)*+"|,(?=\s*+[]}])')
_TOKEN = re.compile(r"[^\s,:]")
_SPACE = " \t\r\n"
_decode = json.JSONDecoder().raw_decode


class _Span(NamedTuple):
    start: int  # of the key, in an object
    value: int
    end: int


def _blank(match: re.Match[str]) -> str:
    return match[0] if match[0][0] == '"' else re.sub(r"[^\n]", " ", match[0])


class JsonDocument(Document):
    """`hollows` maps each container that was found empty to the white space that it held.

    `remove` gives those back as they were, and drops any other container that it empties.
    """

    def __init__(self, text: str, hollows: dict[str, str], *, trailing_commas: bool) -> None:
        self._hollows, self._trailing_commas = hollows, trailing_commas
        self._load(text if text.strip() else "{}\n")
        self.expect((), dict)

    def _load(self, text: str) -> None:
        self.text = text
        # Both have the text's offsets, and the second is plain JSON.
        self._uncommented = self._code = _STRING_OR_COMMENT.sub(_blank, text)
        if self._trailing_commas:
            self._code = _STRING_OR_TRAILING_COMMA.sub(_blank, self._code)
        try:
            self.data = json.loads(self._code)
        except json.JSONDecodeError as error:
            raise Malformed(error.lineno, f"invalid JSON ({error.msg})") from None

    def _next(self, offset: int) -> int:
        return next(_TOKEN.finditer(self._code, offset)).start()

    def _members(self, container: _Span) -> list[tuple[str | int, _Span]]:
        members: list[tuple[str | int, _Span]] = []
        end = container.value + 1
        while (start := self._next(end)) < container.end - 1:
            key, value = len(members), start
            if self._code[container.value] == "{":
                key, end = _decode(self._code, start)
                value = self._next(end)
            end = _decode(self._code, value)[1]
            members.append((key, _Span(start, value, end)))
        return members

    def _find(self, keys: Keys) -> _Span:
        span = _Span(self._next(0), self._next(0), len(self._code.rstrip()))
        for key in keys:
            span = dict(self._members(span))[key]  # of repeated keys the last counts
        return span

    def line(self, keys: Keys) -> int:
        return self.text.count("\n", 0, self._find(keys).start) + 1

    def _indent(self, offset: int) -> str:
        line = self.text[self.text.rfind("\n", 0, offset) + 1 : offset]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _put(self, keys: Keys, value: object) -> None:
        text = self.text
        if self.has(keys):
            old = self._find(keys)
            self._load(text[: old.value] + json.dumps(value, ensure_ascii=False) + text[old.end :])
            return

        parent = self._find(keys[:-1])
        members = self._members(parent)
        opening, closing = parent.value + 1, parent.end - 1
        cut = len(text[:closing].rstrip(_SPACE))  # after the last member's comments
        padding, outer = text[cut:closing], self._indent(parent.value)
        if cut == opening:
            self._hollows[json.dumps(keys[:-1])] = padding
            padding = f"\n{outer}" if len(keys) == 1 or "\n" in text.strip() else ""

        last = members[-1][1].end if members else cut
        trailing = "," if "," in self._uncommented[last:closing] else ""
        label = f"{json.dumps(keys[-1])}: " if isinstance(keys[-1], str) else ""
        if newline := re.search(r"\r?\n", padding):
            first = re.search(r'^[ \t]+(?=")', self._code, re.MULTILINE)
            step = first[0] if first else "  "
            indent = self._indent(members[-1][1].start) if members else outer + step
            lines = f"\n{label}{json.dumps(value, ensure_ascii=False, indent=step)}{trailing}"
            new = lines.replace("\n", f"\n{indent}")
            tail = padding[: newline.start()] + new + padding[newline.start() :]
        else:
            space = "" if cut == opening else " "
            tail = space + label + json.dumps(value, ensure_ascii=False) + trailing + padding
        comma = "," if members and not trailing else ""
        self._load(text[:last] + comma + text[last:cut] + tail + text[closing:])

    def remove(self, keys: Keys) -> None:
        parent, span = self._find(keys[:-1]), self._find(keys)
        before, after = self.text[: span.start], self.text[span.end :]
        following = self._uncommented[span.end : parent.end].lstrip()
        preceding = self._uncommented[: span.start].rstrip()
        if following.startswith(","):
            comma = self._uncommented.index(",", span.end) - span.end
            after = after[:comma] + after[comma + 1 :]
        elif preceding.endswith(","):
            before = before[: len(preceding) - 1] + before[len(preceding) :]

        flush = before.rstrip(" \t")
        if flush.endswith("\n") and re.match(r"[ \t]*\r?\n", after):  # it had its lines to itself
            before = flush[:-1].removesuffix("\r")
        elif flush.endswith(("\n", "[", "{")) and following.startswith(","):
            after = after.lstrip(" \t")
        else:
            before = flush
        self._load(before + after)

        opening, closing = parent.value + 1, self._find(keys[:-1]).end - 1
        if not self.text[opening:closing].strip():
            padding = self._hollows.get(json.dumps(keys[:-1]))
            if padding is None and len(keys) > 1:
                self.remove(keys[:-1])
            else:
                self._load(self.text[:opening] + (padding or "") + self.text[closing:])
