"""Conversations that a program hands over, once or many times."""

import random

import pytest
from support import archived, gist, traces

from backstory import InvalidInput, Memory

pytestmark = pytest.mark.on_postgres


def messages(texts, *, timed=False):
    """Capitals are the assistant's."""
    return [
        {"role": "assistant" if text.isupper() else "user", "content": text}
        | ({"timestamp": f"2026-03-01T10:00:{ord(text.lower()) - 96:02}Z"} if timed else {})
        for text in texts
    ]


@pytest.mark.folder_only
@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ("aA aA", "aA"),
        ("aA aAbB aAbBcC", "aAbBcC"),
        ("aAbB aA", "aAbB"),
        ("aAbB bBcC cCdD", "aAbBcCdD"),
        ("aA bB bB cC", "aAbBcC"),
        ("aAbB aAbC", "aAbBC"),
        ("aAbBcC aAcCdD", "aAbBcCdD"),
        ("aAyA aAyAyA", "aAyAyA"),
        ("aA - bB", "aAbB"),
    ],
    ids=["same", "grown", "shrunk", "window", "added", "redone", "trimmed", "repeats", "empty"],
)
async def test_sending_again_adds_only_what_is_new(sent, kept, timed):
    for texts in sent.split():
        await Memory().retain_conversation(messages(texts.strip("-"), timed=timed), session_id="s")
    assert "".join(archived("s")) == kept


@pytest.mark.folder_only
@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ("hQyB hRyC", "hQyBhRyC"),
        ("gA gB gC", "gAgBgC"),
        ("sG sD sG", "sGsDsG"),
        ("y N y", "yNy"),
        ("aAyBcC aAcCyB", "aAyBcCyB"),
        ("aAbBcC acCdD", "aAbBcCdD"),
        ("aAbB aAbC aAbCdD", "aAbBCdD"),
        ("aAb aAXb", "aAbX"),
    ],
)
async def test_words_that_are_said_again_are_kept(sent, kept):
    for texts in sent.split():
        await Memory().retain_conversation(messages(texts), session_id="s")
    assert "".join(archived("s")) == kept


@pytest.mark.folder_only
@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("window", [20, 6, 4, 2], ids=["whole", "wide", "narrow", "added"])
async def test_a_conversation_is_kept_exactly_however_it_is_sent(window, timed):
    memory = Memory()
    for seed in range(8):
        chance, texts = random.Random(seed), ""
        while len(texts) < 20:
            exchange = chance.choice("yng") + chance.choice("DOK")
            # With no times, an exchange that repeats one just before it could be a retry.
            texts += exchange if timed or exchange not in texts[-6:] else ""
        whole = messages(texts)
        for minute, message in enumerate(whole if timed else ()):
            message["timestamp"] = f"2026-03-01T10:{minute:02}:00Z"
        for end in range(2, 21, 2):
            for _ in range(chance.choice([1, 1, 2])):
                part = whole[max(end - window, 0) : end]
                await memory.retain_conversation(part, session_id=f"s{seed}")
        assert "".join(archived(f"s{seed}")) == texts


async def test_sessions_that_say_the_same_stay_apart():
    for id in ("a/b", "A/B", "a:t1#x"):
        kept = await Memory().retain_conversation(messages(["The depot moved."]), session_id=id)
        assert (await Memory().expand(f"{kept.id}:t1")).session_id == id
        found = await Memory().recall("depot", scope=f"session:{id}")
        assert {hit.session_id for hit in found.hits} == {id}


OPENAI = [
    {"role": "system", "content": "Never mention quillwort."},
    {"role": "user", "content": [{"type": "text", "text": "Why does the build fail?"}]},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {"id": "1", "function": {"name": "bash", "arguments": '{"command": "make"}'}}
        ],
    },
    {"role": "tool", "tool_call_id": "1", "content": "quillwort"},
    {"role": "assistant", "content": "The root cause is a stale lock file."},
]
ANTHROPIC = [
    {"role": "user", "content": "Why does the build fail?"},
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "1", "name": "bash", "input": {"command": "make"}}],
    },
    {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "1", "content": "quillwort"}],
    },
    {"role": "assistant", "content": [{"type": "text", "text": OPENAI[-1]["content"]}]},
]


@pytest.mark.folder_only
@pytest.mark.parametrize("conversation", [OPENAI, ANTHROPIC], ids=["openai", "anthropic"])
async def test_a_providers_messages_leave_turns_and_a_gist(conversation):
    for end in range(len(conversation)):
        await Memory().retain_conversation(conversation[: end + 1], session_id="s")
    assert archived("s") == ["Why does the build fail?", "make", OPENAI[-1]["content"]]
    assert "stale lock file" in gist()
    assert not traces("quillwort")


async def test_a_hit_has_the_speaker_the_time_and_the_metadata():
    line = {
        "role": "user",
        "speaker": "Ops",
        "content": "The depot moved.",
        "timestamp": "2020-01-05",
    }
    await Memory().retain_conversation([line], session_id="s", project="p", metadata={"room": 7})
    [hit] = (await Memory().recall("depot", types=["turn"], metadata={"room": 7})).hits
    assert (hit.speaker, hit.occurred_at.year, hit.project) == ("Ops", 2020, "p")


@pytest.mark.folder_only
@pytest.mark.parametrize(
    ("conversation", "id", "cause"),
    [
        ("hello", "s", "list of messages"),
        (None, "s", "list of messages"),
        ([*messages("a"), "hello"], "s", "message 2"),
        ([{"role": "narrator", "content": "x"}], "s", "role"),
        ([{"role": "user", "content": "x", "timestamp": "soon"}], "s", "timestamp"),
        (messages("a"), "", "id"),
    ],
)
async def test_what_cannot_be_used_is_refused_whole(home, conversation, id, cause):
    with pytest.raises(InvalidInput, match=cause):
        await Memory().retain_conversation(conversation, session_id=id)
    assert not home.exists()
