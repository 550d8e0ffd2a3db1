"""Reading files, whatever their format: increments, damage, encodings and copies."""

import copy
import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backstory.clients.transcript import read_transcript
from backstory.core.errors import UnreadableFile

TEXT = "Đã sửa 🎉 上\u0a0a"  # in UTF-16, the last two hold the byte of a newline
STAMP = "2026-03-01T20:00:00+09:00"
RUN = {"command": "git commit -m Fix"}
MADE = "[main 1234abc] Fix"


def claude(role, content, **fields):
    return {"type": role, "sessionId": "s1", "message": {"content": content}, **fields}


def codex(kind, inner, **payload):
    return {"type": kind, "timestamp": STAMP, "payload": {"type": inner, **payload}}


def gemini(status):
    result = [{"functionResponse": {"response": {"output": MADE}}}]
    call = {"id": "t", "name": "run_shell_command", "args": RUN, "status": status, "result": result}
    return {"id": "2", "type": "gemini", "content": "On it", "toolCalls": [call]}


SESSIONS = {
    "claude-code": [
        claude("user", TEXT, timestamp=STAMP, cwd="/shop", gitBranch="main", uuid="1"),
        claude("assistant", [{"type": "tool_use", "id": "t", "name": "Bash", "input": RUN}]),
        {"type": "queue-operation", "operation": "enqueue", "content": "Then push"},
        claude("user", [{"type": "tool_result", "tool_use_id": "t", "content": MADE}]),
        {"type": "queue-operation", "operation": "remove"},
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Then push"}},
    ],
    "codex": [
        codex("session_meta", None, id="s1", cwd="/shop", git={"branch": "main"}),
        codex("event_msg", "user_message", message=TEXT),
        codex(
            "response_item", "function_call", name="shell", call_id="t", arguments=json.dumps(RUN)
        ),
        codex("response_item", "function_call_output", call_id="t", output=MADE),
        codex("event_msg", "exec_command_end", call_id="t", exit_code=0, **RUN),
        codex(
            "event_msg",
            "item_completed",
            item={"type": "AgentMessage", "content": [{"text": "Done"}]},
        ),
    ],
    "gemini": [
        {"sessionId": "s1", "projectHash": "abc"},
        {"id": "1", "type": "user", "content": TEXT, "timestamp": STAMP},
        gemini("scheduled"),
        gemini("success"),
        {"$set": {"messages": [gemini("success")]}},
    ],
}


def line(text, **fields):
    return json.dumps(claude("user", text, **fields)).encode() + b"\n"


def texts(batches):
    return [turn.text for batch in batches for turn in batch.turns]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s1.jsonl"


@pytest.mark.parametrize("client", SESSIONS)
@given(data=st.data())
def test_reading_in_increments_gives_the_same_as_reading_whole(client, data):
    encoding = data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be"]))
    joints = st.sampled_from(["\n", "\r\n", "", "\n\n", '\n{"cut": "sho\n'])
    entries = (json.dumps(entry, ensure_ascii=False) for entry in SESSIONS[client])
    content = ("".join(entry + data.draw(joints) for entry in entries)).encode(encoding)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(content)))))
    with tempfile.TemporaryDirectory() as folder:
        path, batches = Path(folder, "s1.jsonl"), []
        for cut in [*cuts, len(content)]:
            path.write_bytes(content[:cut])
            batches += read_transcript(path, cursor=batches[-1].cursor if batches else None)
        [whole] = read_transcript(path)
    assert (whole.origin.client, len(whole.turns), whole.turns[0].text) == (client, 3, TEXT)
    assert [turn for batch in batches for turn in batch.turns] == whole.turns
    assert sum(batch.skipped for batch in batches) == whole.skipped
    assert [batch.from_start for batch in batches].count(True) == 1
    assert batches[-1].origin == whole.origin


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just("\ud800"),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text"]), inner)
    ),
    max_leaves=4,
)


def slots(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from slots(value[key])


@pytest.mark.parametrize("client", SESSIONS)
@settings(max_examples=150)
@given(data=st.data())
def test_no_shape_of_line_raises(client, data):
    entries = copy.deepcopy(SESSIONS[client])
    places = list(slots(entries))
    for index in data.draw(st.lists(st.integers(0, len(places) - 1), max_size=4)):
        holder, key = places[index]
        holder[key] = data.draw(JSON)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "s1.jsonl")
        path.write_text("\n".join(map(json.dumps, entries)), encoding="utf-8")
        assert msgspec.json.encode(list(read_transcript(path, client=client)))


@pytest.mark.parametrize(
    ("middle", "kept", "skipped"),
    [
        (b"not json\n", [], 1),
        (b'{"type": "never-seen"}\n', [], 1),
        (b'{"type": "user", "message": 7}\n', [], 1),
        (b'{"a":' + b"[" * 100_000 + b"\n", [], 1),
        (line("a").strip() + line("b"), ["a", "b"], 0),
        (line("a")[:30] + line("b"), ["b"], 1),
        (b"\0\0\0" + line("a"), ["a"], 0),
        (line("a?b").replace(b"?", b"\xff"), ["a\ufffdb"], 0),
        (line("a\ud83db"), ["a\ufffdb"], 0),
    ],
    ids=range(9),
)
def test_damage_costs_nothing_around_it(path, middle, kept, skipped):
    path.write_bytes(line("before") + middle + line("after"))
    [batch] = read_transcript(path)
    assert (texts([batch]), batch.skipped) == (["before", *kept, "after"], skipped)


def test_a_half_written_last_line_waits_and_is_not_damage(path):
    path.write_bytes(line("one") + line("two")[:-5])
    [batch] = read_transcript(path)
    assert (texts([batch]), batch.skipped, batch.cursor.offset) == (["one"], 0, len(line("one")))


def test_an_odd_or_missing_time_is_the_previous_one_and_a_naive_one_is_local(path):
    stamps = [STAMP, None, "soon", "0001-01-01T00:00:00", 1772395200000, "2026-03-01 20:00"]
    path.write_bytes(b"".join(line("a", timestamp=stamp) for stamp in stamps))
    times = [turn.at for turn in next(read_transcript(path)).turns]
    assert [at.isoformat() for at in times[:4]] == [STAMP] * 4
    assert times[4:] == [
        datetime(2026, 3, 1, 20, tzinfo=UTC),
        datetime(2026, 3, 1, 20).astimezone(),
    ]


@pytest.mark.parametrize("offset", ["+00:00:01.5", "+23:59:59"])
def test_an_offset_with_seconds_survives_the_archive(path, offset):
    path.write_bytes(line("a", timestamp=(stamp := f"2026-03-01T20:00:00{offset}")))
    written = msgspec.json.encode(next(read_transcript(path)).turns[0].at)
    assert msgspec.json.decode(written, type=datetime) == datetime.fromisoformat(stamp)


@pytest.mark.parametrize("rewritten", [["new"], ["one", "TWO", "three"]])
def test_a_rewritten_file_is_read_again(path, rewritten):
    path.write_bytes(line("one") + line("two"))
    [first] = read_transcript(path)
    path.write_bytes(b"".join(map(line, rewritten)))
    [again] = read_transcript(path, cursor=first.cursor)
    assert (texts([again]), again.from_start) == (rewritten, True)


def test_a_long_session_comes_in_batches_and_is_not_read_twice(path):
    huge = line([{"type": "tool_result", "tool_use_id": "t", "content": "x" * 15_000_000}])
    path.write_bytes(line("a") * 2500 + huge + line("b") * 2500)
    batches = list(read_transcript(path, session_id="hooked"))
    assert [len(batch.turns) for batch in batches] == [2000, 2000, 1000]
    assert [batch.from_start for batch in batches] == [True, False, False]
    assert {batch.origin.session_id for batch in batches} == {"hooked"}

    with path.open("r+b") as file:
        file.write(b"damage that a second reading would count")
        file.seek(0, 2)
        file.write(line("c"))
    [more] = read_transcript(path, cursor=batches[-1].cursor)
    assert (texts([more]), more.skipped, more.from_start) == (["c"], 0, False)


@pytest.mark.parametrize("overlap", [0, 9])
@pytest.mark.parametrize("vanished", [True, False])
def test_the_hooks_copy_stands_in_for_a_lost_transcript(path, tmp_path, vanished, overlap):
    path.write_bytes(line("one"))
    [first] = read_transcript(path)
    whole, offset, spool = line("one") + line("two"), len(line("one")) - overlap, tmp_path / "spool"
    spool.write_bytes(whole[offset:])
    if vanished:
        path.unlink()

    [second] = read_transcript(path, cursor=first.cursor, spool=(spool, offset))
    path.write_bytes(whole + line("three"))
    [third] = read_transcript(path, cursor=second.cursor, spool=(spool, offset))

    assert texts([second, third]) == ["two", "three"]


@pytest.mark.parametrize("content", [b"", b"\n", b"\xef\xbb\xbf"])
def test_an_empty_file_yields_nothing(path, content):
    path.write_bytes(content)
    assert list(read_transcript(path)) == []


@pytest.mark.parametrize(
    "content",
    [
        b"INFO: up\nWARN: slow\nINFO: up\nWARN: slow\n",
        b'{"from": "user", "value": "Hi"}\n',
        b'{"type": "person.message", "id": "1", "timestamp": "", "data": {"content": "Hi"}}\n',
        b'{\n "info": {},\n "messages": []\n}',
        b'[{"mapping": {}}]',
        bytes(range(256)),
    ],
    ids=range(6),
)
def test_an_unknown_format_is_named_with_the_way_in(path, content):
    path.write_bytes(content)
    with pytest.raises(UnreadableFile, match=r"s1\.jsonl.*JSON Lines"):
        list(read_transcript(path))


def test_a_missing_file_or_a_folder_is_named(path):
    for unreadable in (path, path.parent):
        with pytest.raises(UnreadableFile, match=unreadable.name):
            list(read_transcript(unreadable))
