"""Any record survives its file."""

import asyncio
import tempfile
from datetime import datetime
from pathlib import Path

from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from strategies import LONG_AGO, instants, many, pieced, values, zones

from backstory import Memory
from backstory.core.records import RECORD_TYPES, Record, Seal
from backstory.store.folder import markdown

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
    text = markdown.render(new, (read(edited, old.project), edited))
    assert read(text, new.project) == replace(new, metadata={"owner": "ops"} | new.metadata)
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


YAML_WORDS = ["---", "...", "\n", "\r", ": ", " #", "null", "no", "1e3", "2026-02-03", "<<", "\x85"]
texts = st.lists(st.text(max_size=8) | st.sampled_from(YAML_WORDS), max_size=6).map("".join)
times = st.datetimes(datetime(1971, 1, 1), datetime(2200, 1, 1), timezones=zones)  # noqa: DTZ001


@given(
    text=texts.filter(str.strip),
    project=texts.filter(lambda name: name.strip() and name.isprintable()),
    metadata=st.dictionaries(texts, values(texts, texts), max_size=3),
    at=times,
)
def test_a_record_is_the_same_when_it_is_read_back_from_its_file(text, project, metadata, at):
    async def check(folder):
        memory = Memory(folder)
        kept = await memory.retain(text, project=project, metadata=metadata, occurred_at=at)
        written = await memory.expand(kept.id)
        Path(folder, "index.db").unlink()
        assert await memory.expand(kept.id) == written
        assert (written.project, written.metadata, written.occurred_at) == (project, metadata, at)
        assert written.text.split() == text.split()

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(check(folder))
