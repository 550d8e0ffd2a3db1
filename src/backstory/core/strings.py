"""Find the text in structured data."""

from collections.abc import Iterator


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
