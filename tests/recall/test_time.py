from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from support import recall

from backstory import Memory

pytestmark = pytest.mark.on_postgres

NOW = datetime(2026, 7, 15, 12, tzinfo=UTC)  # a Wednesday
DAYS = "2025-07-08 2025-12-24 2026-03-03 2026-03-31 2026-06-20 2026-07-06 2026-07-08 2026-07-12 "
DAYS += "2026-07-14 2026-07-15"


async def worked(at, subject="the cache"):
    message = {"role": "user", "content": f"Look into {subject} once more", "timestamp": at}
    await Memory().retain_conversation([message], session_id=at[:10])


@pytest.mark.parametrize(
    ("phrase", "days"),
    [
        ("today", "2026-07-15"),
        ("yesterday", "2026-07-14"),
        ("in this project last week", "2026-07-06 2026-07-08 2026-07-12"),
        ("this week", "2026-07-14 2026-07-15"),
        ("last weekend", "2026-07-12"),
        ("on Sunday", "2026-07-12"),
        ("last Wednesday", "2026-07-08"),
        ("3 days ago", "2026-07-12"),
        ("in the last two days", "2026-07-14 2026-07-15"),
        ("last month", "2026-06-20"),
        ("in March", "2026-03-03 2026-03-31"),
        ("in December", "2025-12-24"),
        ("in the first week of March", "2026-03-03"),
        ("on the last day of March", "2026-03-31"),
        ("on 8 July", "2026-07-08"),
        ("on July 8th, 2025", "2025-07-08"),
        ("on 2026-06-20", "2026-06-20"),
        ("in 2025", "2025-07-08 2025-12-24"),
        ("since 13 July", "2026-07-14 2026-07-15"),
        ("between 1 June and 7 July", "2026-06-20 2026-07-06"),
        ("on 1 April", ""),
    ],
)
async def test_asking_what_was_done_lists_that_periods_gists_in_order(phrase, days):
    for day in reversed(DAYS.split()):
        await worked(f"{day}T10:00:00Z")
    hits = (await Memory().recall(f"What did I work on {phrase}?", now=NOW)).hits
    assert [hit.session_id for hit in hits] == days.split()
    assert {hit.type for hit in hits} <= {"gist"}


async def test_days_are_those_of_the_zone_of_now():
    await worked("2026-07-14T20:00:00Z")
    for zone, phrase in (("Asia/Tokyo", "today"), ("America/Denver", "yesterday")):
        now = NOW.astimezone(ZoneInfo(zone))
        assert (await Memory().recall(f"what did we do {phrase}", now=now)).hits


async def test_a_date_prefers_its_period_and_hides_no_other():
    await worked("2026-03-03T10:00:00Z", "the slow cache")
    await worked("2026-07-14T10:00:00Z", "the cache keys")
    await worked("2026-07-08T10:00:00Z", "the printer")
    for query, first in (("cache in March", "2026-03-03"), ("cache yesterday", "2026-07-14")):
        assert (await Memory().recall(query, now=NOW)).hits[0].session_id == first
    assert (await Memory().recall("printer in March", now=NOW)).hits[0].session_id == "2026-07-08"


@pytest.mark.parametrize("query", ["it may march on", "cache 31 February", "port 2025", "v1.2 may"])
async def test_what_is_no_date_is_searched_as_words(query):
    await Memory().retain(f"Remember: {query}.", occurred_at=NOW - timedelta(days=900))
    assert (await Memory().recall(query, now=NOW)).relevant


async def test_since_takes_an_age():
    for days in (1, 5):
        await worked((datetime.now(UTC) - timedelta(days=days)).isoformat(), f"cache {days}")
    assert len(recall("cache", "--since", "3d")) == 1
    assert len(recall("cache", "--since", "1w")) == 2
