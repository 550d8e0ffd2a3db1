"""Many writers at once."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import (
    Session,
    archived,
    ask,
    finish,
    recalled,
    run,
    settle,
    spawn,
    spawn_hook,
    wait_until,
)

from backstory import Memory
from backstory.home import Home
from backstory.recall.operations import recall

pytestmark = pytest.mark.real_worker


def test_everything_at_once_on_a_store_that_does_not_exist_yet(repo):
    sessions = [Session(repo, f"s{n}").turn(f"Find leak {n}", f"pelican {n}") for n in range(12)]
    commands = [("capture", f"flamingo {n}") for n in range(12)]
    commands += [("normalize",), ("normalize",), ("reindex",), ("import",), ("recall", "leak")]
    running = [spawn(*command, cwd=repo) for command in commands]
    for session in sessions:
        stop = {"hook_event_name": "Stop", "session_id": session.id, "cwd": str(repo)}
        running.append(process := spawn_hook())
        process.stdin.write(json.dumps(stop | {"transcript_path": str(session.path)}).encode())
        process.stdin.flush()
    for process in running:
        finish(process)
    settle()
    for word, type in (("flamingo", "note"), ("pelican", "turn")):
        found = recalled(word, "--type", type, "--limit", 50, cwd=repo)
        assert sorted(found) == sorted(f"{word} {n}" for n in range(12))
    status = ask("status")
    assert (status["projects"], status["turns"], status["problems"]) == (["shop"], 24, [])


@pytest.mark.promise("Each turn is stored once")
def test_sixteen_sessions_beside_an_import_a_reindex_and_readers(repo, home):
    sessions = [Session(repo, f"s{number}") for number in range(16)]
    said = {session.id: [] for session in sessions}
    sessions[0].turn("Begin", "Begun.").hook()
    said["s0"] += ["Begin", "Begun."]
    over = threading.Event()

    def talk(session):
        for number in range(2):
            words = [f"Find leak {number} of {session.id}", f"pelican {number} of {session.id}"]
            said[session.id] += words
            session.user(words[0])  # the answer reaches the transcript after the hook
            session.hook(last_assistant_message=words[1], wait=False).assistant(words[1])

    def repeat(*command):
        while not over.is_set():
            assert finish(spawn(*command, cwd=repo))[0]

    def read():
        while not over.wait(0.05):
            assert recall(Home(), "Begun").hits, "a reader saw an index half built"

    with ThreadPoolExecutor(20) as pool:
        others = [pool.submit(repeat, command) for command in ("import", "reindex")]
        others += [pool.submit(read), pool.submit(read)]
        try:
            list(pool.map(talk, sessions))
        finally:
            over.set()
        for other in others:
            other.result()
    settle()
    assert {id: archived(id) for id in said} == said
    answers = [text for texts in said.values() for text in texts if "pelican" in text]
    assert sorted(recalled("pelican", "--type", "turn", "--limit", 99)) == sorted(answers)
    status = ask("status")
    assert (status["turns"], status["records"]["gist"], status["problems"]) == (66, 16, [])


async def test_tasks_of_one_process_each_read_their_own_write():
    memory = Memory()

    async def write_and_read(number):
        kept = await memory.retain(f"flamingo {number}")
        await memory.retain("Said by all.", idempotency_key="once")
        assert (await memory.expand(kept.id)).text == f"flamingo {number}"
        if number % 4 == 0:
            await memory.forget(kept.id)

    await asyncio.gather(*map(write_and_read, range(16)))
    assert (await memory.status()).records == {"note": 13}


def test_killing_an_import_midway_loses_nothing(repo, home):
    session = Session(repo)
    lines = [session.line("user", f"Step {number}") for number in range(9000)]
    session.append("".join(lines))
    with spawn("import") as process:
        wait_until(lambda: list(home.glob("inbox/processed/*.jsonl")))
        process.kill()
    run("import")
    assert archived("s1") == [f"Step {number}" for number in range(9000)]
    assert ask("status")["turns"] == 9000
