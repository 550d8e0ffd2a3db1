"""A cache for what is worked out from each word of a text."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_MOST, _LONGEST = 100_000, 100


class Memo(dict[str, T]):
    """Most words have been seen before, and mapping a dict's own lookup is the quickest cache."""

    def __init__(self, work_out: Callable[[str], T]) -> None:
        self._work_out = work_out

    def __missing__(self, word: str) -> T:
        found = self._work_out(word)
        if len(self) > _MOST:
            self.clear()
        if len(word) <= _LONGEST:
            self[word] = found
        return found
