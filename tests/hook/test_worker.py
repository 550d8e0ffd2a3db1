"""No process outlives its work, and none takes the work with it when its client ends."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from faults import die, disturbed, needs_fork
from filelock import FileLock
from support import (
    HOOK,
    Session,
    archived,
    hook,
    no_worker,
    recalled,
    settle,
    wait_until,
    workers,
    write,
)

pytestmark = [needs_fork, pytest.mark.real_worker]

# It sends the hook what it is given, keeps the pipe open, and stays until it is killed.
CLIENT = """
import subprocess, sys, time
hook = subprocess.Popen([sys.argv[1], "claude-code"], stdin=subprocess.PIPE)
hook.stdin.write(sys.argv[2].encode())
hook.stdin.flush()
print(hook.wait() if sys.argv[2].endswith("}") else "begun", flush=True)
time.sleep(60)
"""


def stop(session):
    fields = {"session_id": session.id, "cwd": session.cwd, "transcript_path": session.path}
    return json.dumps({"hook_event_name": "Stop"} | fields, default=str)


def kill_client_after(payload, kill):
    command = [sys.executable, "-c", CLIENT, HOOK, payload]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as client:
        client.stdout.readline()
        kill(client.pid, signal.SIGKILL)
        assert client.stdout.read() == b""  # it ends only once the hook, which shares it, is gone


@pytest.mark.promise("The client never waits and never breaks")
def test_twenty_sessions_need_one_worker_and_leave_none_though_clients_are_killed(repo, home):
    sessions = [Session(repo, f"s{n}").turn(f"Find leak {n}", "It is found.") for n in range(20)]
    with FileLock(write(home / "local" / "write.lock", "")):  # so that no work gets done yet
        for number, session in enumerate(sessions):
            if number % 4:
                session.hook("SessionEnd", wait=False)
            else:
                kill_client_after(stop(session)[:30], os.kill)
                kill_client_after(stop(session), os.killpg)
        wait_until(lambda: len(workers(home)) == 1)
    settle()
    assert [len(archived(session.id)) for session in sessions] == [2] * 20


def test_a_kill_in_a_transcript_with_a_huge_line_loses_nothing(repo):
    session = Session(repo).user("Read the pelican log")
    session.call("Bash", {"command": "cat log"}, "x" * 15_000_000).assistant("A flamingo did it.")
    with no_worker():
        session.hook(wait=False)
    assert disturbed(die, 3, "normalize") is None
    assert len(archived("s1")) < 3
    session.turn("go on", "Done.").hook()
    assert len(archived("s1")) == 5
    assert len(recalled("pelican flamingo", "--type", "turn")) == 2


@pytest.mark.parametrize("event", ["SessionStart", "UserPromptSubmit", "PreToolUse"])
def test_a_later_hook_starts_one_worker_for_a_session_that_went_quiet(repo, home, event):
    def starts_a_worker():
        (lock := home / "local" / "worker.lock").unlink(missing_ok=True)
        hook(event, cwd=repo, session_id="later", wait=False)
        settle()
        return lock.exists()

    Session(repo).turn("Find the leak", "It is found.").hook()
    hook("SessionStart", cwd=repo, session_id="later")
    assert not starts_a_worker()
    [left_open] = (home / "local" / "open").iterdir()
    os.utime(left_open, (time.time() - 3600,) * 2)
    assert starts_a_worker()
    assert not starts_a_worker()
