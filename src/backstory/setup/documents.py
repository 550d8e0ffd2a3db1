"""Settings in JSON or TOML, edited by key, leaving every other character where it is."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

Keys = tuple[str | int, ...]


class Malformed(Exception):
    """The text is not what the client's settings should be."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")


class Document(ABC):
    """`data` is always what `text` parses to."""

    text: str
    data: Any

    def get(self, keys: Keys, default: Any = None) -> Any:
        value = self.data
        for key in keys:
            try:
                value = value[key]
            except (LookupError, TypeError):
                return default
        return value

    def has(self, keys: Keys) -> bool:
        return self.get(keys, ...) is not ...

    def expect(self, keys: Keys, kind: type) -> None:
        """Raise Malformed unless `keys` leads through objects to a `kind`, or to nothing."""
        if keys:
            self.expect(keys[:-1], dict)
        if self.has(keys) and not isinstance(self.get(keys), kind):
            name = f"`{'.'.join(map(str, keys))}`" if keys else "the file"
            shape = "a list" if kind is list else "an object"
            raise Malformed(self.line(keys), f"{name} should be {shape}")

    def put(self, keys: Keys, value: object) -> None:
        """Set a value, making its missing parents. An index past the end appends."""
        while not self.has(keys[:-1]):
            keys, value = keys[:-1], [value] if isinstance(keys[-1], int) else {keys[-1]: value}
        if self.get(keys, ...) != value:
            self._put(keys, value)

    def append(self, keys: Keys, value: object) -> None:
        self.put((*keys, len(self.get(keys, []))), value)

    @abstractmethod
    def _put(self, keys: Keys, value: object) -> None:
        """Set a value whose parent exists."""

    @abstractmethod
    def remove(self, keys: Keys) -> None:
        """Take out a value that exists, undoing the `put` that made it."""

    @abstractmethod
    def line(self, keys: Keys) -> int:
        """Where a value that exists is written."""


_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]++|\\.)*+"|//[^\r\n]*|/\*[\s\S]*?\*/')
_STRING_OR_TRAILING_COMMA = re.compile(r'"(?:[^"\\\n]++|\\.)*+"|,(?=\s*+[]}])')
_JSON_TOKEN = re.compile(r"[^\s,:]")
_SPACE = " \t\r\n"
_decode = json.JSONDecoder().raw_decode


class _Span(NamedTuple):
    start: int  # of the key, in an object
    value: int
    end: int


def _blank(match: re.Match[str]) -> str:
    return match[0] if match[0][0] == '"' else re.sub(r"[^\n]", " ", match[0])


class JsonDocument(Document):
    """JSON with comments, edited in the layout that it already has.

    `hollows` maps each container that was found empty to the white space that it held.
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
        return next(_JSON_TOKEN.finditer(self._code, offset)).start()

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


_STRING = r'"(?:[^"\\]|\\.)*"' + r"|'[^']*'"
_LONG_STRING = r'"""(?:[^\\]|\\[\s\S])*?"{3,5}' + r"|'''[\s\S]*?'{3,5}"
_TOML_TOKEN = re.compile(rf"{_LONG_STRING}|{_STRING}|#.*|[\[\]{{}}\n]|\Z")
_KEY = re.compile(rf"\s*\[*((?:{_STRING}|[^=\]#])*)")


class _Statement(NamedTuple):
    start: int
    end: int
    table: Keys
    keys: Keys  # from the root; a header's are its table's


def _within(keys: Keys, outer: Keys) -> bool:
    return keys[: len(outer)] == outer


def _split(dotted: str) -> Keys:
    keys: Keys = ()
    value = tomlkit.parse(f"{dotted} = 0").unwrap()
    while value:
        [(key, value)] = value.items()
        keys += (key,)
    return keys


def _inline(value: object) -> Any:
    if not isinstance(value, dict):
        return tomlkit.item(value)
    table = tomlkit.inline_table()
    table.update({key: _inline(child) for key, child in value.items()})
    return table


class TomlDocument(Document):
    """TOML, edited a statement at a time.

    tomlkit edits only the statement concerned: given the whole file, it would delete along with a
    table the comments that introduce the next one.
    """

    def __init__(self, text: str) -> None:
        self._load(text)

    def _load(self, text: str) -> None:
        self.text = text
        try:
            self.data = tomlkit.parse(text).unwrap()
        except TOMLKitError as error:
            reason = str(error).partition(" at line ")[0]
            raise Malformed(getattr(error, "line", 1), f"invalid TOML ({reason})") from None

    def _statements(self) -> Iterator[_Statement]:
        table: Keys = ()
        start = depth = 0
        for token in _TOML_TOKEN.finditer(self.text):
            depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
            if depth or token[0] not in ("\n", ""):
                continue
            source = self.text[start : token.end()]
            if (key := _KEY.match(source)) and key[1]:
                if source.lstrip().startswith("["):
                    keys = table = _split(key[1])
                else:
                    keys = table + _split(key[1])
                yield _Statement(start, token.end(), table, keys)
            start = token.end()

    def line(self, keys: Keys) -> int:
        found = (s for s in self._statements() if _within(s.keys, keys) or self._assigns(s, keys))
        return self.text.count("\n", 0, next(found).start) + 1

    @staticmethod
    def _assigns(statement: _Statement, keys: Keys) -> bool:
        return statement.keys != statement.table and _within(keys, statement.keys)

    def _edit(self, statement: _Statement, keys: Keys, value: object) -> None:
        """Change a value inside one assignment. None, which TOML lacks, deletes it."""
        node: Any
        root = node = tomlkit.parse(self.text[statement.start : statement.end])
        for key in keys[len(statement.table) : -1]:
            node = node[key]
        if value is None:
            del node[keys[-1]]
        elif keys[-1] == len(node):
            node.append(value)
        else:
            node[keys[-1]] = _inline(value)
        self._load(self.text[: statement.start] + root.as_string() + self.text[statement.end :])

    def _insert(self, offset: int, lines: str) -> None:
        before = self.text[:offset]
        if before and not before.endswith("\n"):  # a file that lacks its last newline stays so
            lines = "\n" + lines.removesuffix("\n")
        self._load(before + lines + self.text[offset:])

    def _put(self, keys: Keys, value: object) -> None:
        statements, parent = list(self._statements()), keys[:-1]
        if owner := next((s for s in statements if self._assigns(s, keys)), None):
            self._edit(owner, keys, value)
        elif len(keys) <= 2 and isinstance(value, dict):
            section: dict[str, Any] = value
            for key in reversed(keys):
                section = {str(key): section}
            self._insert(len(self.text), ("\n" if self.text else "") + tomlkit.dumps(section))
        else:
            *_, last = (
                s for s in statements if _within(s.keys, parent) and _within(parent, s.table)
            )
            name = tomlkit.key(map(str, keys[len(last.table) :])).as_string()
            self._insert(last.end, f"{name} = {_inline(value).as_string()}\n")

    def remove(self, keys: Keys) -> None:
        text = self.text
        for statement in reversed(list(self._statements())):
            if _within(statement.keys, keys):
                before = text[: statement.start]
                if statement.keys == statement.table and f"\n{before}".endswith("\n\n"):
                    before = before[:-1]  # the blank line above a header goes with it
                text = before + text[statement.end :]
            elif self._assigns(statement, keys):
                self._edit(statement, keys, None)
                return
        self._load(text if self.text.endswith("\n") else text.removesuffix("\n"))
