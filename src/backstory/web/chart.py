"""Sessions counted into the bars of an activity chart."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from backstory.core.time import local

_FEWEST_BARS, _MOST_BARS = 28, 91


@dataclass(frozen=True, slots=True)
class Bar:
    first: date
    last: date
    sessions: int


class Axis:
    """Days, or weeks where those would be too many. It ends with the latest session."""

    def __init__(self, sessions: list[datetime]) -> None:
        earliest, self._end = (local(pick(sessions)).date() for pick in (min, max))
        is_long = (self._end - earliest).days >= _MOST_BARS
        self.unit, self._days = ("week", 7) if is_long else ("day", 1)
        if is_long:
            self._end += timedelta(6 - self._end.weekday())
        self._bars = min(max(self._place(earliest) + 1, _FEWEST_BARS), _MOST_BARS)

    def bars(self, sessions: Iterable[datetime]) -> list[Bar]:
        counts = Counter(self._place(local(at).date()) for at in sessions)
        ends = {n: self._end - timedelta(n * self._days) for n in reversed(range(self._bars))}
        return [Bar(end - timedelta(self._days - 1), end, counts[n]) for n, end in ends.items()]

    def _place(self, day: date) -> int:
        return (self._end - day).days // self._days
