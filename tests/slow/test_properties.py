"""What holds for any input, of the parsers of arrays, exports, records, queries and dates."""

import io
import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from unittest.mock import patch

import msgspec
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from backstory.clients import chat_exports, json_entries
from backstory.clients.json_entries import CUT_SHORT, Item
from backstory.core.errors import InvalidInput
from backstory.core.records import RECORD_TYPES, Record, Seal
from backstory.core.time import parse_time
from backstory.recall.query import MAX_TERMS, matching_spans, parse_query
from backstory.store.folder import markdown
from backstory.text.dates import find_period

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


# Arrays and exports

tricky = pieced([*'"\\{}[],\né🎉', "\\u"])
arrays = st.lists(st.dictionaries(tricky, values(tricky, tricky), max_size=2), max_size=3)


def split(data, chunk):
    with patch.object(json_entries, "_CHUNK", chunk):
        return list(json_entries.elements(io.BytesIO(data)))


@given(arrays, st.sampled_from([None, 1]), st.sampled_from(["utf-8", "utf-16"]), st.integers(4, 40))
def test_an_array_gives_its_elements_wherever_its_chunks_end(array, indent, encoding, chunk):
    items = split(json.dumps(array, indent=indent, ensure_ascii=False).encode(encoding), chunk)
    assert [(item.entries, item.fault) for item in items] == [([one], "") for one in array]


@given(arrays, st.integers(0, 200), st.integers(4, 40))
def test_an_array_that_is_cut_gives_a_prefix_and_never_half_an_element(array, cut, chunk):
    data = json.dumps(array).encode()[:cut]
    items = split(data, chunk)
    whole = [entry for item in items for entry in item.entries]
    assert whole == array[: len(whole)]
    if data.strip(b"[]") != json.dumps(whole).encode().strip(b"[]"):
        assert items[-1].fault == CUT_SHORT


def slots(value):
    keys = range(len(value)) if isinstance(value, list) else value if type(value) is dict else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


def conversations():
    def node(parent, role, **more):
        content = {"content_type": "text", "parts": ["Hi"]}
        said = {"author": {"role": role}, "content": content, "create_time": 1, "metadata": {}}
        return {"parent": parent, "message": said | more}

    mapping = {"a": node(None, "user"), "b": node("a", "assistant", recipient="all")}
    artifact = {"type": "tool_use", "name": "artifacts", "input": {"type": "", "content": "x"}}
    blocks = [{"type": "text", "text": "Hi"}, artifact]
    messages = [
        {"uuid": "a", "sender": "human", "text": "Hi", "created_at": "2026-03-01T10:00:00Z"},
        {"uuid": "b", "sender": "assistant", "parent_message_uuid": "a", "content": blocks},
    ]
    return [
        {"id": "1", "title": "A", "create_time": 1, "current_node": "b", "mapping": mapping},
        {"uuid": "2", "name": "B", "created_at": "", "chat_messages": messages},
    ]


@many
@given(st.data())
def test_no_shape_of_conversation_raises_or_costs_its_neighbour(data):
    odd = conversations()
    places = [place for conversation in odd for place in slots(conversation)]
    words = st.sampled_from(["a", "b", "type", "text", "user", "0001-01-01", "\ue200entity\ue201"])
    for index in data.draw(st.lists(st.integers(0, len(places) - 1), min_size=1, max_size=4)):
        holder, key = places[index]
        holder[key] = data.draw(values(words, words))
    items = [Item([entry]) for entry in (*odd, conversations()[0] | {"id": "sound"})]
    batches = list(chat_exports.read_export(items, "a.json"))
    assert msgspec.json.encode(batches)
    assert sum(len(b.turns) for b in batches if b.origin.session_id == "sound") == 2


# Records

yaml_like = pieced(
    [
        *"\n\t :#*&!|>'\"%@`[]{},?\\-~é🎉\x85\u2028\ufeff\x1b\x00",
        *("---", "...", "null", "No", "true", "1e3", "0x1f", "1_0", ".inf", "2026-02-03", "<<"),
        *("=", "id", "a"),
    ]
)
filled = yaml_like.filter(bool)
ids = st.from_regex(r"[a-z0-9][a-z0-9]{0,9}", fullmatch=True)
records = st.builds(
    Record,
    id=ids,
    type=st.sampled_from(RECORD_TYPES),
    title=filled,
    project=filled,
    occurred_at=instants,
    updated_at=st.none() | instants,
    written_by=filled,
    session_id=st.none() | filled,
    branch=st.none() | filled,
    sources=st.lists(ids, max_size=2).map(tuple),
    supersedes=st.dictionaries(ids, yaml_like, max_size=2),
    metadata=st.dictionaries(yaml_like, values(yaml_like, yaml_like), max_size=2),
    seal=st.none() | st.builds(Seal, ids, st.integers(0, 99)),
    body=yaml_like.map(str.strip),
)
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


def read(text, project="shop"):
    return markdown.parse(text, project=project, id="unnamed", modified=LONG_AGO)


@many
@given(records)
def test_a_record_survives_its_file(record):
    back = read(markdown.render(record), record.project)
    assert back == record
    assert back.occurred_at.utcoffset() == record.occurred_at.utcoffset()


@settings(phases=[Phase.generate])  # shrinking two records takes minutes
@given(records, records)
def test_a_record_survives_being_written_over_a_file_that_a_person_added_to(old, new):
    edited = markdown.render(old).replace("---\n", "---\n# Checked\nowner: ops\n", 1)
    text = markdown.render(new, (old, edited))
    assert read(text, new.project) == new
    assert "# Checked\nowner: ops\n" in text


@many
@given(st.lists(st.tuples(st.sampled_from(Record.__struct_fields__), yaml_like), max_size=3))
def test_any_frontmatter_gives_a_record_that_can_be_written_again_or_a_reason(lines):
    text = "---\n" + "".join(f"{key}: {value}\n" for key, value in lines) + "---\nThe depot."
    try:
        record = read(text)
    except ValueError as error:
        reason = str(error)
    else:
        reason = None
        assert read(markdown.render(record, (record, text))) == record
    assert reason is None or reason.startswith("its ")


# Queries and dates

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
