"""The Python API."""

import asyncio
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from filelock import FileLock
from support import Session, configure, pending, records, traces, write

import backstory
from backstory import BackstoryError, InvalidInput, Memory, NotFound

pytestmark = pytest.mark.on_postgres

NOTE = "We deploy with Ansible."


@pytest.mark.folder_only
async def test_the_contracts_example_works(tmp_path, home):
    messages = [{"role": "user", "content": "Should we still deploy on Fridays?"}]
    async with Memory(tmp_path / "elsewhere") as memory:
        kept = await memory.retain(NOTE, bank_id="user-42")
        await memory.retain_conversation(messages, session_id="s1", bank_id="user-42")
        brief = await memory.context(bank_id="user-42", max_tokens=500)
        result = await memory.recall("how do we deploy?", bank_id="user-42", limit=10, now=None)
        assert NOTE in brief
        assert "Fridays" in brief
        assert {hit.type for hit in result.hits} >= {"note", "turn"}
        assert (await memory.bank("user-42").expand(kept.id)).project == "global"
        assert not (await memory.recall("deploy")).hits
    assert not home.exists()


def test_every_public_name_can_be_imported():
    assert all(getattr(backstory, name) for name in backstory.__all__)


async def test_the_api_reads_all_projects_wherever_it_runs(repo, monkeypatch):
    monkeypatch.chdir(repo)
    await Memory().retain(NOTE, project="blog")
    assert (await Memory().recall("deploy")).hits
    assert not (await Memory().recall("deploy", project="shop")).hits


async def test_an_idempotency_key_keeps_the_first_note_in_each_bank():
    memory = Memory()
    first = await memory.retain(NOTE, idempotency_key="k")
    assert await memory.retain(NOTE, idempotency_key="k") == first
    assert await memory.retain(NOTE, idempotency_key="other") != first
    await memory.retain("We deploy by hand.", idempotency_key="k", bank_id="b")
    assert [hit.text for hit in (await memory.recall("deploy")).hits] == [NOTE, NOTE]
    assert (await memory.expand(first.id, bank_id="b")).text == "We deploy by hand."


async def test_a_late_retry_does_not_bring_a_forgotten_note_back():
    kept = await Memory().retain(NOTE, idempotency_key="k")
    await Memory().forget(kept.id)
    await Memory().retain(NOTE, idempotency_key="k")
    with pytest.raises(InvalidInput, match="was forgotten"):
        await Memory().retain("We deploy by hand.", idempotency_key="k")
    assert not traces("Ansible")
    with pytest.raises(NotFound):
        await Memory().expand(kept.id)


async def test_recall_filters_on_metadata_and_time():
    memory = Memory()
    for year in (2020, 2024):
        metadata = {"year": year, "tags": ["ops"]}
        await memory.retain(NOTE, metadata=metadata, occurred_at=datetime(year, 6, 1, tzinfo=UTC))

    async def years(**filters):
        hits = (await memory.recall("deploy", **filters)).hits
        return {hit.metadata["year"] for hit in hits}

    assert await years(metadata={"tags": ["ops"]}) == {2020, 2024}
    assert await years(metadata={"year": 2020}) == await years(until="2021-01-01") == {2020}
    assert await years(since="4w", now=datetime(2024, 6, 9, tzinfo=UTC)) == {2024}
    assert await years(metadata={"year": 1}) == set()


async def test_secrets_in_metadata_are_redacted():
    await Memory().retain(NOTE, metadata={"db": {"password": "s3cr3t" + "Zebra9"}})
    assert not traces("Zebra9")


@pytest.mark.folder_only
@pytest.mark.parametrize("tokens", [1, 100, 400])
async def test_recall_and_context_keep_to_a_token_budget(home, tokens):
    for number in range(20):
        write(home / "projects" / "global" / f"{number}.md", f"Deploy rule {number}. " * 8)
    hits = (await Memory().recall("deploy", max_tokens=tokens)).hits
    assert 0 < sum(len(hit.text) for hit in hits) <= tokens * 4
    assert len(await Memory().context(max_tokens=tokens)) <= tokens * 4


async def test_the_constructors_settings_override_the_config():
    configure('bank = "configured"')
    assert (await Memory().status()).bank_id == "configured"
    assert (await Memory(bank="given").status()).bank_id == "given"


@pytest.mark.folder_only
@pytest.mark.parametrize(
    "misuse",
    [
        lambda: Memory("ftp://127.0.0.1").status(),
        lambda: Memory(colour="blue").status(),
        lambda: Memory().retain(""),
        lambda: Memory().retain(None),
        lambda: Memory().retain("x" * 1_000_001),
        lambda: Memory().retain("x", metadata={"a": object()}),
        lambda: Memory().retain("x", occurred_at="2026-03-01"),
        lambda: Memory().retain("x", occurred_at=datetime.min.replace(tzinfo=UTC)),
        lambda: Memory().retain("x", idempotency_key=7),
        lambda: Memory().retain("x", bank_id=7),
        lambda: Memory().recall("x", scope="all", project="shop"),
        lambda: Memory().import_(),
    ],
)
async def test_misuse_is_invalid_input_and_stores_nothing(misuse):
    with pytest.raises(InvalidInput):
        await misuse()
    assert not records("note") + pending()


@pytest.mark.folder_only
async def test_a_store_that_cannot_be_written_is_our_own_error(home, repo):
    write(home, "mine")
    session = Session(repo).user("Hello there")
    for attempt in (lambda: Memory().retain(NOTE), lambda: Memory().import_(session.path)):
        with pytest.raises(BackstoryError):
            await attempt()


@pytest.mark.folder_only
async def test_the_event_loop_runs_while_a_write_waits_for_the_lock(home):
    with FileLock(write(home / "local" / "write.lock", "")):
        task = asyncio.create_task(Memory().retain(NOTE))
        while not pending():
            await asyncio.sleep(0.01)
        assert not task.done()
    await task


WATCHED = """
import asyncio, sys

def watch(event, args):
    if event.startswith(("subprocess.", "os.posix_spawn", "os.fork", "os.exec", "os.system")):
        print(event, args)

sys.addaudithook(watch)
from backstory import Memory

async def main():
    async with Memory() as memory:
        kept = await memory.retain("We deploy with Ansible.")
        await memory.retain_conversation([{"role": "user", "content": "Hi"}], session_id="s")
        assert (await memory.import_(sys.argv[1])).sessions
        await memory.recall("deploy"), await memory.context(), await memory.status()
        await memory.forget(kept.id)

asyncio.run(main())
"""


def test_the_api_starts_no_process(repo):
    transcript = Session(repo).turn("Find the leak", "It was the cursor.").path
    assert subprocess.check_output([sys.executable, "-c", WATCHED, transcript], cwd=repo) == b""
