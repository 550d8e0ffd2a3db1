"""Find the period that a query speaks of: "yesterday", "last week", "in March", "on 8 July".

Days are the user's own, and a date without a year is the latest one that is not in the future.
"""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta

from msgspec import Struct

from backstory.core.time import local

Days = tuple[date, date]  # the first, and the one after the last

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_COUNTS = "zero one two three four five six seven eight nine ten eleven twelve"
_VAGUE = {"a": 1, "an": 1, "a couple of": 2, "couple of": 2, "a few": 3, "few": 3}
_NUMBERS = {word: n for n, word in enumerate(_COUNTS.split())} | _VAGUE
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
_ORDINALS = {"first": 0, "second": 1, "third": 2, "fourth": 3}

_MONTH = (
    rf"(?P<month>{_MONTHS.replace(' ', '|')}|jan|feb|mar|apr|ju[nl]|aug|sept?|oct|nov|dec)\b\.?"
)
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)\b"
_NUMBER = rf"(?P<number>\d{{1,3}}|{'|'.join(sorted(_NUMBERS, key=len, reverse=True))})"
_UNIT = r"(?P<unit>day|week|month|year)s?\b"
_BOUND = re.compile(r"\b(since|after|before|until|between|from) (?:the )?$")
_ONWARD = re.compile(r",? (?:and|to|until) (?:the )?$")


class Period(Struct, frozen=True):
    start: float
    end: float
    words: str  # as the query has them


def find_period(query: str, now: datetime) -> Period | None:
    text, today = " ".join(query.lower().split()), now.date()
    if not (found := _first(text, today)):
        return None
    (first, after), start, end = found
    bound = _BOUND.search(text[:start])
    further = _first(text[end:], today)
    if further and _ONWARD.match(text[end : end + further[1]]):
        first, after, end = min(first, further[0][0]), max(after, further[0][1]), end + further[2]
    elif bound and bound[1] in ("since", "after"):
        first, after = first if bound[1] == "since" else after, today + timedelta(1)
    elif bound and bound[1] in ("before", "until"):
        first, after = date(1971, 1, 1), first if bound[1] == "before" else after
    if first >= after:  # since a day that is yet to come
        return None
    # The machine's own zone knows when summer time began; a bare offset does not.
    zone = None if now.utcoffset() == local(now).utcoffset() else now.tzinfo
    try:
        edges = [datetime.combine(day, time(), zone).timestamp() for day in (first, after)]
    except (OverflowError, ValueError, OSError):
        return None
    return Period(edges[0], edges[1], text[bound.start() if bound else start : end])


def _first(text: str, today: date) -> tuple[Days, int, int] | None:
    """The leftmost expression; of those that start there, the one listed first."""
    found = []
    for pattern, read in _EXPRESSIONS:
        if match := pattern.search(text):
            try:
                found.append((read(match.groupdict(), today), *match.span()))
            except (OverflowError, ValueError):  # as for 31 February
                continue
    return min(found, key=lambda item: item[1], default=None)


def _day(day: date) -> Days:
    return day, day + timedelta(1)


def _month(year: int, month: int) -> Days:
    """`month` may lie outside 1 to 12."""
    first, after = (divmod(year * 12 + month + step, 12) for step in (-1, 0))
    return date(first[0], first[1] + 1, 1), date(after[0], after[1] + 1, 1)


def _calendar(today: date, unit: str, back: int) -> Days:
    """The day, week, month or year that lies so many back from this one."""
    if unit == "day":
        return _day(today - timedelta(back))
    if unit == "month":
        return _month(today.year, today.month - back)
    if unit == "year":
        return date(today.year - back, 1, 1), date(today.year - back + 1, 1, 1)
    monday = today - timedelta(today.weekday() + 7 * back)
    return monday + timedelta(5 if unit == "weekend" else 0), monday + timedelta(7)


def _named(parts: dict[str, str], today: date) -> Days:
    month = next(n for n, name in enumerate(_MONTHS.split(), 1) if name.startswith(parts["month"]))
    day = int(parts.get("day") or 1)
    year = int(parts.get("year") or today.year - ((month, day) > (today.month, today.day)))
    if parts.get("day"):
        return _day(date(year, month, day))
    first, after = _month(year, month)
    length = 10 if parts.get("unit") is None else _UNIT_DAYS[parts["unit"]]
    match parts.get("part"):
        case None:
            return first, after
        case "last" | "late" | "end":
            return after - timedelta(length), after
        case part:
            first += timedelta(length * _ORDINALS.get(part, part in ("mid", "middle")))
            return first, first + timedelta(length)


def _count(parts: dict[str, str]) -> int:
    number = parts.get("number") or "1"
    return int(number) if number.isdigit() else _NUMBERS[number]


def _ago(parts: dict[str, str], today: date) -> Days:
    length = _UNIT_DAYS[parts["unit"]]
    middle = today - timedelta(length * _count(parts))
    leeway = timedelta(length // 2 + length * ("few" in parts["number"]))
    return middle - leeway, middle + leeway + timedelta(1)


def _lately(parts: dict[str, str], today: date) -> Days:
    return today - timedelta(_UNIT_DAYS[parts["unit"]] * _count(parts)), today + timedelta(1)


def _weekday(parts: dict[str, str], today: date) -> Days:
    back = (today.weekday() - _WEEKDAYS.split().index(parts["weekday"])) % 7
    return _day(today - timedelta(back or 7 * (parts["which"] != "this")))


def _days_back(days: int) -> Callable[[dict[str, str], date], Days]:
    return lambda _, today: _calendar(today, "day", days)


_READINGS: dict[str, Callable[[dict[str, str], date], Days]] = {
    r"(?P<iso>(?:19|20)\d\d-\d\d-\d\d)(?!\d)": lambda p, _: _day(date.fromisoformat(p["iso"])),
    rf"{_DAY} (?:of )?{_MONTH}(?:,? {_YEAR})?": _named,
    rf"{_MONTH} (?:the )?{_DAY}(?:,? {_YEAR})?": _named,
    rf"(?P<part>first|second|third|fourth|last) (?P<unit>day|week) (?:of|in) {_MONTH}"
    rf"(?:,? {_YEAR})?": _named,
    rf"(?P<part>early|mid|late|beginning|start|middle|end)(?: of |[ -]){_MONTH}"
    rf"(?:,? {_YEAR})?": _named,
    rf"{_MONTH},? (?:of )?{_YEAR}": _named,
    # Alone, "may" and "march" are ordinary words.
    rf"(?:in|during|last|this|(?<=since )|(?<=before )|(?<=after )|(?<=until )|(?<=from )"
    rf"|(?<=between )) ?\b{_MONTH}(?! (?:the )?\d|,? (?:of )?\d{{4}})": _named,
    rf"(?:in|during|(?<=since )) ?{_YEAR}(?![-.]\d)": lambda p, today: _calendar(
        today, "year", today.year - int(p["year"])
    ),
    r"day before yesterday\b": _days_back(2),
    r"(?:yesterday|last night)\b": _days_back(1),
    r"(?:today|tonight|this (?:morning|afternoon|evening))\b": _days_back(0),
    rf"{_NUMBER} {_UNIT} ago\b": _ago,
    rf"(?:last|past) {_NUMBER} {_UNIT}": _lately,
    rf"(?:past|in the last|over the last) {_UNIT}(?! of)": _lately,
    r"(?P<which>this|last|previous) (?P<unit>weekend|week|month|year)\b(?! of)": lambda p, today: (
        _calendar(today, p["unit"], p["which"] != "this")
    ),
    rf"(?P<which>on|last|this|(?<=since )) ?(?P<weekday>{_WEEKDAYS.replace(' ', '|')})\b"
    r"(?!,? \d| (?:morning|evening|night)s)": _weekday,
}
_EXPRESSIONS = [(re.compile(rf"(?<![\w./-]){p}"), read) for p, read in _READINGS.items()]
