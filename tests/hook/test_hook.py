"""The client never waits and never breaks."""

import json
import subprocess
import sys

import pytest
from filelock import FileLock
from support import (
    HOOK,
    PATIENCE,
    Session,
    archived,
    ask,
    brief,
    capture,
    configure,
    finish,
    hook,
    no_worker,
    pending,
    recalled,
    records,
    run,
    settle,
    spawn_hook,
    traces,
    workers,
    write,
)

pytestmark = pytest.mark.real_worker

ANSWER = "The leak was the unclosed cursor."
STOP = {"hook_event_name": "Stop", "session_id": "s1", "last_assistant_message": ANSWER}


def payload(**fields):
    return json.dumps(STOP | fields).encode()


def problems():
    return "\n".join(ask("status")["problems"])


@pytest.mark.parametrize(
    "stdin",
    [b"", b'{"session_id":', b"[]", b"null", b"\xff\xfe\x00}", b'{"a":' * 99_999 + b"}", b"{}}"],
    ids=["empty", "cut", "list", "null", "binary", "deep", "unbalanced"],
)
@pytest.mark.promise("The client never waits and never breaks")
def test_what_is_no_payload_is_logged_and_passed_over(stdin):
    assert finish(spawn_hook(), stdin) == ("", "")
    assert "claude-code hook" in problems()
    assert not pending()


@pytest.mark.parametrize(
    "fields",
    [
        {"cwd": 7, "transcript_path": None, "prompt": ["a"]},
        {"cwd": "/no/such/folder", "transcript_path": "/no/such/file"},
        {"cwd": "C:\\work\\shop", "transcript_path": "/"},
        {"cwd": "/a\0b", "transcript_path": "/a\0b"},
        {"cwd": "/" + "長" * 300, "transcript_path": "/" + "長" * 300},
        {"session_id": "../../" + "x" * 300 + "\ud800"},
    ],
    ids=["types", "missing", "foreign", "nul", "long", "id"],
)
def test_an_odd_field_does_not_cost_the_answer(fields):
    assert finish(spawn_hook(), payload(**fields)) == ("", "")
    settle()
    assert recalled("cursor", "--type", "turn") == [ANSWER]


@pytest.mark.parametrize("args", [[""], ["--help"], ["codex", "--home"], ["nobody", "--what"]])
def test_no_command_line_is_an_error(args):
    assert finish(spawn_hook(*args), b"{}")[0] == ""


def test_a_stop_without_a_session_is_logged_without_its_words():
    finish(spawn_hook(), payload(session_id=None))
    assert "session_id" in problems()
    assert not traces("unclosed")


def test_other_events_leave_nothing_behind(home):
    assert hook("UserPromptSubmit", prompt="Hello") == ""
    assert not home.exists()


@pytest.mark.parametrize("event", ["SessionStart", "Stop", "PreCompact", "SessionEnd"])
@pytest.mark.promise("The client never waits and never breaks")
def test_a_file_in_place_of_the_store_breaks_nothing(home, event):
    write(home, "mine")
    out, _ = finish(spawn_hook(), payload(hook_event_name=event))
    assert "written" in json.loads(out)["systemMessage"] if event == "SessionStart" else out == ""
    assert home.read_bytes() == b"mine"


@pytest.mark.parametrize("store", ["relative", ""])
def test_a_deleted_working_folder_breaks_nothing(tmp_path, store):
    (folder := tmp_path / "gone").mkdir()
    command = ["sh", "-c", f'rmdir "$PWD"; BACKSTORY_HOME={store} exec "$0" codex', HOOK]
    done = subprocess.run(command, cwd=folder, input=payload(), capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")
    settle()
    assert archived("s1") == ([] if store else [ANSWER])


@pytest.mark.parametrize(
    ("stdin", "stored"),
    [
        (payload(), [ANSWER]),
        (b"\xef\xbb\xbf" + payload() + b"\r\n", [ANSWER]),
        (payload() + b"\n" + payload(), [ANSWER]),
        (payload()[:20], []),
    ],
    ids=["whole", "bom", "twice", "cut"],
)
@pytest.mark.promise("The client never waits and never breaks")
def test_the_hook_does_not_wait_for_stdin_to_close(stdin, stored):
    with spawn_hook() as process:
        process.stdin.write(stdin)
        process.stdin.flush()
        assert process.wait(PATIENCE) == 0
    settle()
    assert archived("s1") == stored


@pytest.mark.promise("The client never waits and never breaks")
def test_the_hook_returns_while_the_store_is_locked(home):

    with FileLock(write(home / "local" / "write.lock", "")):
        # `finish` reads both pipes to their end, so the waiting worker holds neither.
        assert finish(spawn_hook(), payload()) == ("", "")
        assert len(pending()) == 1
    settle()
    assert archived("s1") == [ANSWER]


@pytest.mark.parametrize(
    ("client", "event", "kind"),
    [
        ("claude-code", "Stop", "stop"),
        ("gemini", "AfterAgent", "stop"),
        ("codex", "SessionEnd", "stop"),
        ("codex", "PreCompact", "pre_compact"),
    ],
)
def test_a_hook_queues_one_event(client, event, kind):
    with no_worker():
        assert hook(event, client=client, wait=False) == ""
    assert [json.loads(path.read_bytes())["kind"] for path in pending()] == [kind]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a worker is started by subprocess")
@pytest.mark.parametrize("event", ["SessionStart", "Stop", "PreToolUse", "UserPromptSubmit"])
def test_the_hook_imports_nothing_slow(repo, event):
    def imports(log):
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    configure("brief_chars = 1500")
    session = Session(repo).turn("Find the leak in the exporter", ANSWER).hook()
    data = payload(hook_event_name=event, cwd=str(repo), transcript_path=str(session.path))
    loaded = imports(finish(spawn_hook(env={"PYTHONPROFILEIMPORTTIME": "1"}), data)[1])
    bare = subprocess.run([sys.executable, "-Ximporttime", "-c", ""], capture_output=True)
    loaded -= imports(bare.stderr.decode())
    assert "backstory.hook" in loaded
    slow = {"pathlib", "typing", "dataclasses", "subprocess", "sqlite3", "tomllib", "msgspec"}
    assert loaded & slow == ({"sqlite3"} if event == "UserPromptSubmit" else set())


def test_the_worker_does_not_import_the_users_project(repo):
    write(repo / "filelock.py", "raise SystemExit")
    finish(spawn_hook(cwd=repo), payload())
    settle()
    assert archived("s1") == [ANSWER]


def test_nothing_is_left_running_even_when_hooks_are_killed(repo, home):
    for number in range(8):
        session = Session(repo, f"s{number}").turn(f"Find leak number {number}", ANSWER)
        if number % 4 == 0:
            with spawn_hook() as killed:
                killed.stdin.write(payload()[:20])
                killed.stdin.flush()
                killed.kill()
        session.hook("SessionEnd", wait=False)
    settle()
    assert len(records()) == 8
    assert not workers(home)


def test_text_survives_a_console_that_is_not_utf8(repo):
    said = "Đã sửa lỗi đăng nhập 🎉"
    env = {"PYTHONIOENCODING": "cp1252", "LC_ALL": "C", "PYTHONUTF8": "0"}
    data = json.dumps(STOP | {"last_assistant_message": said}, ensure_ascii=False).encode()
    finish(spawn_hook(env=env), data)
    settle()
    assert recalled("đăng nhập", "--type", "turn") == [said]
    capture(said, cwd=repo)
    assert said in brief(repo, env=env)


@pytest.mark.parametrize("odd", [b"\xff\xc3", b"\\ud83d", b"\\u0000", b"\x01", b"\\u001b[31m"])
def test_an_odd_byte_does_not_cost_the_words_around_it(odd):
    finish(spawn_hook(), payload(last_assistant_message="before @ after").replace(b"@", odd))
    settle()
    [text] = archived("s1")
    assert text.endswith("after")
    assert text.startswith("before")


@pytest.mark.skipif(sys.prefix == sys.base_prefix, reason="it links to a virtual environment")
def test_setup_wires_a_hook_that_runs_from_an_awkward_folder(tmp_path, monkeypatch, repo):
    user = tmp_path / "Ana O'Neil (work)"
    user.mkdir()
    (user / "venv").symlink_to(sys.prefix)
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("BACKSTORY_HOME", str(user / "my store"))
    setup = ["-m", "backstory", "setup", "--yes", "--client", "claude-code"]
    subprocess.run([user / "venv" / "bin" / "python", *setup], check=True, capture_output=True)
    hooks = json.loads((user / ".claude" / "settings.json").read_bytes())["hooks"]
    session = Session(repo).turn("Find the leak in the exporter", ANSWER)

    for event in ("PreCompact", "Stop", "SessionEnd", "SessionStart"):
        command = hooks[event][0]["hooks"][0]["command"]
        assert "Neil (work)/venv/bin" in command
        id = "new" if event == "SessionStart" else "s1"
        data = payload(
            hook_event_name=event, session_id=id, cwd=str(repo), transcript_path=str(session.path)
        )
        env = {"HOME": str(user), "PATH": "/nowhere", "BACKSTORY_EMBEDDINGS": "off"}
        out = subprocess.check_output(["/bin/sh", "-c", command], input=data, env=env)
    settle()
    assert b"Find the leak in the exporter" in out


@pytest.mark.promise("Nothing is spent or sent unasked")
def test_a_session_uses_no_model_and_no_key_unasked(repo, tmp_path, monkeypatch):
    key, log = "dummy" + "-key-4711", tmp_path / "calls"
    for client in ("claude", "codex", "gemini"):
        write(tmp_path / "bin" / client, f"#!/bin/sh\necho called >> '{log}'\n").chmod(0o755)
    write(repo / ".env", f"ANTHROPIC_API_KEY={key}")
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    Session(repo).turn("Find the leak in the exporter", ANSWER).hook().hook("SessionEnd")
    assert "exporter" in brief(repo)
    run("recall", "leak", cwd=repo)
    assert not log.exists()
    assert not traces(key)
