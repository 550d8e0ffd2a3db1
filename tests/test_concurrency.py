"""Many writers at once, and a crash at any point."""

import asyncio
import json
import os
import shutil

import pytest
from support import (
    Session,
    archived,
    ask,
    capture,
    finish,
    no_worker,
    pending,
    recalled,
    records,
    run,
    settle,
    spawn,
    spawn_hook,
    traces,
    wait_until,
)

from backstory import Memory

PROMPT, ANSWER = "Find the leak in the exporter", "The root cause was the unclosed cursor."
MORE = ("Why is the import slow?", "The root cause is a missing index on the orders table.")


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


@pytest.fixture
def crashes(home, tmp_path, monkeypatch):
    """Run a command, then yield in each store that a crash before one of its writes would leave."""

    def crashes(*command):
        copies = []

        def copying(write):
            def copy_and_write(*args, **options):
                copies.append(shutil.copytree(home, tmp_path / f"crash{len(copies)}"))
                return write(*args, **options)

            return copy_and_write

        with monkeypatch.context() as patch:
            for name in ("replace", "unlink", "fsync"):
                patch.setattr(os, name, copying(getattr(os, name)))
            run(*command)
        assert len(copies) >= 10
        for copy in copies:
            monkeypatch.setenv("BACKSTORY_HOME", str(copy))
            yield

    return crashes


@pytest.mark.parametrize("command", ["normalize", "import"])
def test_a_crash_at_any_write_is_mended_by_the_next_pass(repo, crashes, command):
    session = Session(repo).turn(PROMPT, ANSWER).imported()
    session.append('{"type": "custom-title", "customTitle": "Two causes"}\n').user(MORE[0])
    with no_worker():
        session.hook(last_assistant_message=MORE[1], wait=False)
    session.fork("s2").turn("Write the release notes", "They are in the changelog.")
    for _ in crashes(command):
        run(command)
        assert archived("s1") == [PROMPT, ANSWER, *MORE]
        assert len(archived("s2")) == (2 if command == "import" else 0)
        assert len(records()) == (2 if command == "import" else 1)
        assert recalled("orders", "--type", "turn") == [MORE[1]]
        assert recalled("orders", "--type", "gist")
        assert not pending() + traces(".tmp") + traces("spool/")


def test_a_crash_in_forget_leaves_all_or_nothing(repo, crashes):
    Session(repo).turn("Plan the Larkspur merger", "We decided on May.").imported()
    capture("The depot closes early.", cwd=repo)
    for _ in crashes("forget", "s1", "--yes"):
        run("normalize")
        assert not traces("Larkspur") or (len(archived("s1")) == 2 and records())
        assert recalled("depot")
