"""Walk nested values without recursing: to check their size, and to find their text."""

from collections.abc import Iterator, Mapping

MAX_DEPTH = 100
METADATA_CHARS = 100_000


def excess(value: object, chars: int, depth: int = MAX_DEPTH) -> str | None:
    """How a value exceeds the limits, if it does. What it holds twice counts twice."""
    level, size = [value], 0
    for _ in range(depth + 1):
        below: list[object] = []
        for item in level:
            if isinstance(item, Mapping):
                below += [*item, *item.values()]
            elif isinstance(item, list | tuple):
                below += item
            size += len(item) + 1 if isinstance(item, str) else 1
            if size + len(below) > chars:
                return f"is over the limit of {chars:,} characters"
        if not (level := below):
            return None
    return f"is nested more than {MAX_DEPTH} levels deep"


def strings_within(value: object) -> Iterator[str]:
    """Every string in what JSON can hold, keys included."""
    waiting = [value]
    while waiting:
        match waiting.pop():
            case str(text):
                yield text
            case dict(mapping):
                waiting += [*mapping, *mapping.values()]
            case list(items) | tuple(items):
                waiting += items
