"""What the property tests of several subjects draw from."""

from datetime import UTC, datetime, timedelta, timezone

from hypothesis import settings
from hypothesis import strategies as st

LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)

many = settings(max_examples=120)

zones = st.integers(-12 * 60, 14 * 60).map(lambda minutes: timezone(timedelta(minutes=minutes)))
instants = st.datetimes(datetime(1990, 1, 1), datetime(2090, 1, 1), timezones=zones)  # noqa: DTZ001


def pieced(pieces, joint=""):
    return st.lists(st.sampled_from(pieces), max_size=8).map(joint.join)


def values(texts, keys):
    return st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | texts,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
        max_leaves=8,
    )
