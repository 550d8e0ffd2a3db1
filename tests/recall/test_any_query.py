"""What holds for any query, and for any date in one."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from hypothesis import example, given, settings
from hypothesis import strategies as st
from strategies import LONG_AGO, instants, many, pieced

from backstory.core.errors import InvalidInput
from backstory.core.time import parse_time
from backstory.recall.query import MAX_TERMS, matching_spans, parse_query
from backstory.text.dates import find_period

TIME_WORDS = """since after before until between from and to the of in on last this past ago early
end first week weekend month year days a few couple 0 1 29 31 99 999 1900 2026 feb february may
sept monday sunday yesterday today 2026-02-30 2024-02-29 , İ ſept ٣ ²"""
timely = pieced(TIME_WORDS.split(), " ")


@many
@given(
    st.text() | timely | pieced([*"\"'*()-+:.\\\0\ud800缓存", "AND ", "C++", "fooBar"]), instants
)
def test_any_text_is_a_query(text, now):
    query = parse_query(text, now)
    assert len(query.weights) <= MAX_TERMS
    assert all(term and 0 < weight <= 1 for term, weight in query.weights.items())
    assert {term for pair in query.pairs for term in pair} <= query.weights.keys()
    assert all(0 <= start < end <= len(text) for start, end in matching_spans(text, text))


@settings(max_examples=500)
@given(timely, instants)
@example("since 2099-01-01", LONG_AGO)
@example("before 1950-01-01", LONG_AGO)
@example("in ſept", LONG_AGO)
def test_a_period_ends_after_it_starts_and_quotes_its_query(text, now):
    if period := find_period(text, now):
        assert period.start < period.end
        assert period.words in text.lower()


@given(instants, st.sampled_from(["%Y-%m-%d", "%d %B %Y", "%b %d, %Y", "%d %B"]))
@example(datetime(2024, 2, 29, tzinfo=UTC), "%d %B")
def test_a_day_is_found_however_it_is_spelled(at, spelling):
    period = find_period(f"what broke on {at:{spelling}}?", at + timedelta(days=320))
    assert period.start <= at.timestamp() < period.end
    assert period.end - period.start <= 25 * 3600


@given(instants)
def test_an_instant_survives_being_written(at):
    back = parse_time(at.isoformat(), now=LONG_AGO)
    assert (back, back.utcoffset()) == (at, at.utcoffset())


@many
@given(pieced(["0001", "9999", "99999", "-01", "-12-31", "T", "23:59", "+23:59", "Z", "y", "W01"]))
@example("0001-01-01T00:00+23:59")
@example("9999-12-31T23:59-23:59")
def test_a_time_is_refused_or_can_be_used_in_any_zone(text):
    with suppress(InvalidInput):
        assert parse_time(text, now=LONG_AGO, end=True).astimezone(UTC).tzinfo
