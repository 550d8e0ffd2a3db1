"""TOML, edited a statement at a time.

tomlkit edits only the statement concerned: given the whole file, it would delete along with a
table the comments that introduce the next one.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from backstory.setup.document import Document, Keys, Malformed

_STRING = r'"(?:[^"\\]|\\.)*"' + r"|'[^']*'"
_LONG_STRING = r'"""(?:[^\\]|\\[\s\S])*?"{3,5}' + r"|'''[\s\S]*?'{3,5}"
_TOKEN = re.compile(rf"{_LONG_STRING}|{_STRING}|#.*|[\[\]{{}}\n]|\Z")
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
        for token in _TOKEN.finditer(self.text):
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
