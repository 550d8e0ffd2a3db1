"""Settings text that is edited by key, leaving every other character where it is."""

from abc import ABC, abstractmethod
from typing import Any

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
