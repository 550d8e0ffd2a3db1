"""`Memory` with a server's address has the methods, results and errors of one on a folder."""

import asyncio
import inspect
import json
import socket
from contextlib import asynccontextmanager
from datetime import UTC, date, datetime
from functools import partial

import pytest
from langchain_core.messages import HumanMessage

from backstory import InvalidInput, Memory, NotFound, StoreError, SyncMemory
from backstory.memory import OPERATIONS
from backstory.remote import client

MAY, NOW = datetime(2026, 5, 1, 9, tzinfo=UTC), datetime(2026, 5, 4, 9, tzinfo=UTC)
MESSAGES = [
    {"role": "user", "content": "Move the nightly export to 02:00.", "timestamp": MAY},
    {"role": "assistant", "content": "We decided to run the export from cron.", "timestamp": MAY},
]


async def story(memory):
    lines = (message | {"timestamp": MAY.isoformat()} for message in MESSAGES)
    old = await memory.retain("We deploy with Puppet.", occurred_at=MAY, metadata={"by": "ünï"})
    new = await memory.retain("We deploy with Ansible.", occurred_at=MAY.replace(tzinfo=None))
    talk = await memory.retain_conversation(lines, session_id="s1", project="shop")
    return [
        (old, new, talk),
        await memory.recall("how do we deploy?", now=NOW, explain=True),
        await memory.recall("deploy", metadata={"by": "ünï"}, types="note", now=NOW),
        await memory.recall(since=date(2026, 4, 1), project="shop", now=NOW),
        await memory.context(project="shop", max_tokens=300, now=NOW),
        await memory.reflect("when does the export run?", now=NOW),
        await memory.reflect_session("project:shop", save=True, now=NOW),
        await memory.expand(f"{talk.id}:t1", now=NOW),
        await memory.supersede(old.id, new.id, "It moved."),
        await memory.restore(old.id),
        await memory.distill(now=NOW),
        (page := await memory.records(types="note", limit=1)),
        await memory.records(cursor=page.next, metadata={"by": {"in": ["ünï"]}}),
        await memory.context("how do we deploy?", now=NOW),
        (await memory.expand((await memory.update(new.id, "We deploy with Salt.")).id)).text,
        await memory.banks(),
        (await memory.forget(old.id)).destroyed,  # what is out of reach depends on the back end
        (await memory.status()).records,
    ]


async def test_a_server_gives_the_results_that_a_folder_gives(either, bank):
    async with either.memory("--write", "user-*") as remote:
        assert await story(remote.bank(bank)) == await story(Memory().bank(bank))


def test_a_token_lists_only_its_banks_and_a_librarys_messages_travel(either, bank):
    token = either.token("--write", f"{bank}-*")
    with SyncMemory(either.url, token=token) as memory:
        for name in "ab":
            said = [HumanMessage("Book the otter venue.")]
            memory.retain_conversation(said, session_id="s1", bank_id=f"{bank}-{name}")
        assert memory.banks() == [f"{bank}-a", f"{bank}-b"]
        assert "otter" in memory.bank(f"{bank}-a").tools()[0]("venue")
    assert SyncMemory(either.url, token=either.token("--read", f"{bank}-b")).banks() == [
        f"{bank}-b"
    ]


def test_every_method_has_its_route():
    methods = {name for name in vars(Memory) if name[0] != "_"} - {"bank", "tools"}
    assert methods - OPERATIONS.keys() <= {"import_", "export"}  # these carry files


@pytest.mark.parametrize(
    "mistake",
    [
        lambda memory: memory.retain(" "),
        lambda memory: memory.retain("x", project="\n"),
        lambda memory: memory.retain_conversation([{"role": "cat"}], session_id="s"),
        lambda memory: memory.recall("x", scope="shop"),
        lambda memory: memory.recall("x", limit=0),
        lambda memory: memory.recall("x", since="soon"),
        lambda memory: memory.recall("x", bank_id="another"),
        lambda memory: memory.expand("nothing"),
        lambda memory: memory.forget("nothing"),
    ],
)
async def test_a_server_raises_the_errors_that_a_folder_raises(server, bank, mistake):
    with pytest.raises((InvalidInput, NotFound)) as local:
        await mistake(Memory().bank(bank))
    with pytest.raises(local.type) as remote:
        await mistake(server.memory("--write", bank).bank(bank))
    assert str(remote.value) == str(local.value)


async def test_a_value_of_the_wrong_type_is_invalid_input(server, bank):
    memory = server.memory("--write", bank)
    with pytest.raises(InvalidInput, match="`text`"):
        await memory.retain(5)
    with pytest.raises(InvalidInput, match="JSON"):
        await memory.retain("x", metadata={"at": object()})


async def test_its_tools_look_and_act_like_the_local_ones(server, bank):
    memory = server.memory("--write", bank)
    tools = memory.tools(project="shop")
    for remote, local in zip(tools, Memory().tools(), strict=True):
        assert (remote.__name__, remote.__doc__) == (local.__name__, local.__doc__)
        assert str(inspect.signature(remote)) == str(inspect.signature(local))
    by_name = {tool.__name__: tool for tool in tools}
    assert "in shop" in await by_name["memory_capture"]("Money is integer cents.")
    assert "integer cents" in await by_name["memory_recall"](query="money", limit=None)
    assert (await by_name["memory_expand"]("nothing")).startswith("Error: No memory")


async def test_any_name_will_do_for_a_bank(either):
    memory = either.memory("--write", "odd*")
    names = ["odd", "odd/../x", "odd?bank=y&z#", "odd 名%2F+"]
    for name in names:
        await memory.retain(f"I am {name}", bank_id=name)
    for name in names:
        hits = (await memory.recall("I am odd", bank_id=name)).hits
        assert [(hit.bank_id, hit.text) for hit in hits] == [(name, f"I am {name}")]


@asynccontextmanager
async def losing_the_first_answer(server):
    """A proxy's address. It passes every request on, and hangs up on the first one's answer."""
    answered = []

    async def relay(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = dict(line.split(": ", 1) for line in head[1:])
        body = await reader.readexactly(int(headers["Content-Length"]))
        send = partial(server.post, head[0].split()[1], headers=headers, content=body)
        answered.append(answer := await asyncio.to_thread(send))
        if len(answered) > 1:
            writer.write(b"HTTP/1.0 %d -\r\n\r\n%b" % (answer.status_code, answer.content))
        writer.close()

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as proxy:
        yield f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}", answered


async def test_a_write_whose_answer_is_lost_is_sent_again_and_kept_once(server, bank):
    token = server.token("--write", bank)
    for write in (
        lambda memory: memory.retain("The depot closes early."),
        lambda memory: memory.retain_conversation(MESSAGES, session_id="s1"),
    ):
        async with losing_the_first_answer(server) as (url, answered):
            kept = await write(Memory(url, token=token))
        assert [json.loads(answer.content)["id"] for answer in answered] == [kept.id] * 2
    status = await Memory(server.url, token=token).status()
    assert (status.records["note"], status.turns) == (1, 2)


async def test_forgetting_is_not_sent_twice(server, bank):
    token = server.token("--write", bank)
    note = await Memory(server.url, token=token).retain("The depot closes early.")
    async with losing_the_first_answer(server) as (url, answered):
        with pytest.raises(StoreError, match="may have been done"):
            await Memory(url, token=token).forget(note.id)
    assert len(answered) == 1


async def test_a_server_that_stays_away_is_named(monkeypatch):
    monkeypatch.setattr(client, "PATIENCE_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(StoreError, match=f"Cannot reach {url}"):
            await Memory(url).recall("x")


@pytest.mark.parametrize(
    ("home", "options", "told"),
    [
        ("https://", {}, "address"),
        ("https://me:hunter2@localhost", {}, "`token=`"),
        ("https://localhost", {"token": "a\nb"}, "no token"),
        ("https://localhost", {"llm": "off"}, "`llm` there"),
        ("memories", {"token": "x"}, "for a server"),
    ],
)
def test_what_cannot_be_a_client_is_refused_at_once(home, options, told):
    with pytest.raises(InvalidInput, match=told) as refusal:
        Memory(home, **options)
    assert "hunter2" not in str(refusal.value)


async def test_a_retry_that_overtakes_the_first_attempt_doubles_nothing(either, bank):
    async with either.memory("--write", bank) as memory:
        kept = await asyncio.gather(*(memory.retain("The depot closes early.") for _ in range(8)))
        assert len(set(kept)) == 1
        assert (await memory.status()).records == {"note": 1}
