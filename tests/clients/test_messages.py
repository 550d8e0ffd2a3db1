import json
from datetime import UTC, datetime, timedelta

import pytest

from backstory.clients.messages import read_exchange, read_messages
from backstory.clients.transcript import read_transcript
from backstory.core.errors import InvalidInput

OPENAI = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Weather?"}, {"type": "image_url"}]},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "1", "function": {"name": "look", "arguments": '{"query": "Oslo"}'}}],
    },
    {"role": "tool", "tool_call_id": "1", "content": "rain"},
    {"role": "assistant", "content": "Wet."},
]
ANTHROPIC = [
    {"role": "user", "content": "Weather?"},
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "1", "name": "look", "input": {"query": "Oslo"}}],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "rain"}]},
    {
        "role": "assistant",
        "content": [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Wet."}],
    },
]


@pytest.mark.parametrize("messages", [OPENAI, ANTHROPIC])
def test_both_providers_messages_give_the_same_turns(messages):
    turns = [(turn.role, turn.text) for turn in read_messages(messages)]
    assert turns == [("user", "Weather?"), ("tool", "Oslo"), ("assistant", "Wet.")]


@pytest.mark.parametrize(
    "message",
    [
        "Hello",
        {"content": "Hello"},
        {"role": "narrator", "content": "Hello"},
        {"role": "user"},
        {"role": "user", "content": 7},
        {"role": "user", "content": "Hello", "timestamp": "soon"},
    ],
)
def test_a_message_that_cannot_be_used_is_named(message):
    with pytest.raises(InvalidInput, match="message 2"):
        read_messages([{"role": "user", "content": "Hi"}, message])


def test_messages_are_cleaned():
    text = "a\ud800 \x1b[31mb <private>c</private><backstory>d</backstory>"
    assert read_messages([{"role": "user", "content": text}])[0].text == "a\ufffd b [redacted]"


def test_a_plain_file_gives_a_batch_for_each_session(tmp_path):
    stamp = "2026-03-02T01:00:00+09:00"
    lines = [
        {"session": "a", "role": "user", "content": "One", "speaker": "Ana", "timestamp": stamp},
        {"session": 2, "role": "user", "content": "Two"},
        {"role": "user", "content": "No session"},
        {"session": "a", "role": "assistant", "content": "Three"},
    ]
    path = tmp_path / "chat.jsonl"
    path.write_text("\n".join(map(json.dumps, lines)), encoding="utf-8")

    first, second = read_transcript(path)

    assert [turn.text for turn in first.turns] == ["One", "Three"]
    assert (first.turns[0].speaker, first.turns[0].at.utcoffset()) == ("Ana", timedelta(hours=9))
    assert (second.origin.session_id, second.origin.client, second.cursor) == ("2", None, None)
    assert second.from_start
    assert first.skipped + second.skipped == 1


@pytest.mark.parametrize(
    ("prompt", "written"),
    [
        ("<hook_context>x</hook_context>\r\nGo <private>y</private> ", None),
        ("/review 158", "<command-name>/review</command-name><command-args>158</command-args>"),
        ("/clear", "<command-name>/clear</command-name>"),
    ],
)
def test_a_hooks_words_match_the_transcripts(tmp_path, prompt, written):
    at, answer = datetime(2026, 3, 1, tzinfo=UTC), " Done.\n<backstory>z</backstory>"
    lines = [
        {"type": role, "timestamp": at.isoformat(), "message": {"content": text}}
        for role, text in (("user", written or prompt), ("assistant", answer))
    ]
    path = tmp_path / "s.jsonl"
    path.write_text("\n".join(map(json.dumps, lines)), encoding="utf-8")
    assert read_exchange(prompt, answer, at) == next(read_transcript(path)).turns


def plain(**more):
    return json.dumps({"session": "a", "role": "user", "content": "Hi"} | more) + "\n"


def test_the_first_unreadable_timestamp_is_named(tmp_path):
    path = tmp_path / "chat.jsonl"
    text = plain() + plain(timestamp="soon") + plain(session="b", timestamp="later")
    path.write_text(text, encoding="utf-8")
    [remark] = [batch.remark for batch in read_transcript(path) if batch.remark]
    assert "chat.jsonl" in remark
    assert 'line 2, "soon"' in remark


@pytest.mark.parametrize("last", ['{"session": "a", "ro', '{"sess\n', '{"a": 1} junk\n'])
def test_a_damaged_last_line_is_named_and_counted_once(tmp_path, last):
    path = tmp_path / "chat.jsonl"
    path.write_text(plain() + last, encoding="utf-8")
    [batch] = read_transcript(path)
    assert (len(batch.turns), batch.skipped) == (1, 1)
    assert "line 2" in batch.remark


@pytest.mark.parametrize(("indent", "encoding"), [(None, "utf-8"), (2, "utf-8-sig"), (2, "utf-16")])
def test_an_array_of_messages_is_a_session_named_after_its_file(tmp_path, indent, encoding):
    path = tmp_path / "weather.json"
    path.write_text(json.dumps(OPENAI, indent=indent), encoding=encoding)
    [batch] = read_transcript(path)
    assert batch.origin.session_id.startswith("weather-")
    assert batch.remark is None
    assert batch.turns == read_messages(OPENAI)
