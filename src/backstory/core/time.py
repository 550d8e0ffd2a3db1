"""Instants. Every one carries its offset; one given without is in the user's zone."""

import re
from datetime import UTC, date, datetime, timedelta

from backstory.core.errors import InvalidInput

_HOURS = {
    **dict.fromkeys(("min", "minute"), 1 / 60),
    **dict.fromkeys(("h", "hour"), 1),
    **dict.fromkeys(("d", "day"), 24),
    **dict.fromkeys(("w", "week"), 7 * 24),
    **dict.fromkeys(("mo", "month"), 30 * 24),  # a bare "m" could mean either, so is refused
    **dict.fromkeys(("y", "year"), 365 * 24),
}
_AGO = re.compile(rf"(\d{{1,5}}) ?({'|'.join(_HOURS)})s?(?: ago)?")


def now() -> datetime:
    return datetime.now(UTC).astimezone()


def aware(at: datetime) -> datetime:
    if not isinstance(at, datetime):
        raise InvalidInput(f"{at!r} is no instant. Give a datetime.")
    return at if at.tzinfo else local(at)


def local(at: datetime) -> datetime:
    """In the user's zone. Windows knows none before 1970, so there today's offset serves."""
    try:
        return at.astimezone()
    except OSError:
        zone = now().tzinfo
        return at.astimezone(zone) if at.tzinfo else at.replace(tzinfo=zone)


def given_or_now(at: datetime | None) -> datetime:
    if isinstance(at, datetime) and not 1 < at.year < 9999:  # periods are counted from it
        raise InvalidInput(f"{at} is too far off to count from. Give a nearer time.")
    return aware(at) if at else now()


def from_timestamp(seconds: float) -> datetime:
    return local(datetime.fromtimestamp(seconds, UTC))


def parse_time(value: str | date, *, now: datetime, end: bool = False) -> datetime:
    """An ISO date or time, or an age such as `3d`. With `end`, a date includes its whole day."""
    if isinstance(value, datetime):
        return aware(value)
    text = str(value).strip()
    try:
        if ago := _AGO.fullmatch(text.lower()):
            return now - timedelta(hours=int(ago[1]) * _HOURS[ago[2]])
        at = datetime.fromisoformat(text)
        at = aware(at + timedelta(days=1, microseconds=-1) if end and len(text) <= 10 else at)
        at.astimezone(UTC)  # overflows at the calendar's ends
        return at
    except (ValueError, OverflowError, OSError):
        raise InvalidInput(
            f"Cannot read {text!r} as a time. Write a date (2026-03-01), a date and time "
            "(2026-03-01T18:00), or an age (30min, 12h, 3d, 2w, 6mo)."
        ) from None
