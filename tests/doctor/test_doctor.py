"""`doctor` finds what keeps sessions from being captured or recalled, and `--fix` mends it."""

import json
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
from faults import forked, lose_privileges, needs_fork, read_only
from support import (
    Session,
    archived,
    ask,
    capture,
    configure,
    delete_index,
    edit,
    make_repo,
    no_worker,
    recalled,
    records,
    run,
    settle,
    store,
    traces,
    write,
)

from backstory.clients.table import CLIENTS
from backstory.doctor import clients

PROMPT, ANSWER = "Find the leak in the exporter", "The root cause was the unclosed cursor."


@pytest.fixture(autouse=True)
def _no_real_client(monkeypatch, tmp_path):
    """Only git is on PATH, so that no client of this machine counts as installed."""
    (tools := tmp_path / "tools").mkdir()
    (tools / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tools))


def wire(*names):
    run("setup", "--yes", "--no-import", *(f"--client={name}" for name in names or ["claude-code"]))
    return Path.home() / ".claude" / "settings.json"


def findings(*args, status=0):
    report = ask("doctor", *args, status=status)
    assert report["ok"] == (status == 0)
    return report["findings"]


def said(subject, *args, status=0):
    return " ".join(f["text"] for f in findings(*args, status=status) if f["subject"] == subject)


def problem(subject):
    """The only problem that there is."""
    [found] = [finding for finding in findings(status=1) if finding["state"] == "problem"]
    assert found["subject"] == subject
    return found


def run_instead(settings, program):
    hook = json.loads(settings.read_bytes())["hooks"]["Stop"][0]["hooks"][0]["command"]
    edit(settings, hook.split()[0], str(program))


def test_with_nothing_there_it_finds_no_problem_and_creates_nothing(home):
    assert "0 problems" in run("doctor").stdout
    assert not home.exists()


@pytest.mark.real_worker
def test_every_clients_hook_is_really_run_and_leaves_nothing(repo):
    wire(*CLIENTS)
    Session(repo, at=datetime(2026, 3, 4, 12, tzinfo=UTC)).turn(PROMPT, ANSWER).hook("SessionEnd")
    found = findings()
    assert {finding["state"] for finding in found} == {"ok"}
    assert [f["subject"] for f in found if "hook runs" in f["text"]] == list(CLIENTS)
    assert any("2026-03-0" in f["text"] and "claude-code" in f["text"] for f in found)
    settle()
    assert not traces("doctor")
    assert (ask("status")["projects"], len(records())) == (["shop"], 1)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "cannot be run"),
        ("echo 'No module named backstory' >&2; exit 1", "No module named backstory"),
        ("exit 0", "queues nothing"),
    ],
)
def test_a_hook_that_is_gone_or_broken_is_found_and_wired_anew(tmp_path, script, cause):
    run_instead(wire(), hook := tmp_path / "old" / "backstory-hook")
    if script:
        write(hook, f"#!/bin/sh\n{script}\n").chmod(0o755)
    assert cause in problem("claude-code")["text"]
    assert "hook runs" in said("claude-code", "--fix")


def test_a_hook_that_hangs_is_ended(tmp_path, monkeypatch):
    hook = write(tmp_path / "old" / "backstory-hook", "#!/bin/sh\nexec /bin/sleep 60\n")
    hook.chmod(0o755)
    run_instead(wire(), hook)
    monkeypatch.setattr(clients, "HOOK_SECONDS", 0.2)
    assert "does not end" in problem("claude-code")["text"]


def test_a_hook_whose_worker_does_nothing_is_found(monkeypatch):
    wire()
    monkeypatch.setattr(clients, "WORKER_SECONDS", 0.2)
    with no_worker():
        assert "no worker" in problem("claude-code")["text"]


@pytest.mark.parametrize("lost", [["Stop"], ["SessionStart", "Stop", "PreCompact", "SessionEnd"]])
def test_hooks_that_the_client_has_dropped_come_back(lost):
    settings = json.loads((path := wire()).read_bytes())
    hooks = {event: groups for event, groups in settings["hooks"].items() if event not in lost}
    write(path, json.dumps(settings | {"hooks": hooks, "model": "theirs"}))
    assert problem("claude-code")["fixable"]
    findings("--fix")
    assert json.loads(path.read_bytes()) == settings | {"model": "theirs"}


def test_what_the_user_may_have_chosen_is_reported_and_not_undone(tmp_path, monkeypatch):
    settings = wire()
    (Path.home() / ".codex").mkdir()
    edit(settings, '"hooks": {', '"disableAllHooks": true, "hooks": {')
    before = settings.read_bytes()
    assert "turns all hooks off" in said("claude-code", "--fix", status=1)
    monkeypatch.setenv("BACKSTORY_HOME", str(tmp_path / "another"))
    edit(settings, " claude-code", f" claude-code --home {tmp_path / 'first'}")
    assert str(tmp_path / "first") in said("claude-code", "--fix", status=1)
    assert settings.read_bytes().replace(f" --home {tmp_path / 'first'}".encode(), b"") == before
    assert not os.listdir(Path.home() / ".codex")


@pytest.mark.parametrize(
    ("name", "text", "subject"),
    [
        (".claude/settings.json", "{", "claude-code"),
        (".backstory/config.toml", "exclude = [", "store"),
        (".backstory/format", "99", "store"),
        (".backstory/projects/shop/a.md", "---\ntitle: *draft*: fix\n---\nText", "records"),
    ],
    ids=["settings", "config", "format", "record"],
)
def test_a_file_that_only_a_person_can_mend_is_named_and_left_alone(name, text, subject):
    capture("The depot closes early.")
    path = write(Path.home() / name, text)
    assert path.name in problem(subject)["text"]
    findings("--fix", status=1)
    assert path.read_bytes() == text.encode()


def test_sessions_that_were_never_captured_or_only_in_part_are_found_and_imported(repo):
    wire()
    Session(repo, "never").turn(PROMPT, ANSWER)
    Session(repo, "partly").turn(PROMPT, ANSWER).imported().turn("go on", "Done.")
    assert "2 sessions" in problem("history")["text"]
    assert not archived("never")
    findings("--fix")
    assert (len(archived("never")), len(archived("partly"))) == (2, 4)


def test_what_was_left_out_on_purpose_is_not_missed(repo, tmp_path):
    wire()
    configure('exclude = ["secret"]')
    Session(make_repo(tmp_path / "secret"), "excluded").turn(PROMPT, ANSWER)
    Session(repo, "empty")
    Session(repo, "elsewhere").turn(PROMPT, ANSWER).imported("--bank", "other")
    Session(repo, "forked").turn(PROMPT, ANSWER).imported().fork("bare-fork")
    Session(repo, "forgotten").turn("Plan the merger", "In May.").imported()
    run("forget", "forgotten", "--yes")
    Session(repo, "in-mid-turn").hook("SessionStart").user(PROMPT)
    run("pause")
    Session(repo, "paused", at=datetime.now(UTC)).turn(PROMPT, ANSWER)
    assert "No session" in said("history", "--fix")
    assert ask("status")["sessions"] == 1


def test_waiting_events_are_reported_in_any_bank_that_hooks_write_to_and_applied(repo, home):
    configure('[banks]\nshop = "work"')
    event = {"kind": "stop", "client": "codex", "session_id": "s1", "at": 1e9, "answer": ANSWER}
    event["checkout"] = {"folder": str(repo), "main": str(repo)}
    os.utime(write(home / "banks/work/inbox/pending/1.json", json.dumps(event)), (1e9, 1e9))
    assert "In the bank work: 1 event waiting" in problem("inbox")["text"]
    findings("--fix")
    assert recalled("cursor", "--type", "turn", cwd=repo) == [ANSWER]


def test_an_event_that_fails_again_is_kept_with_its_reason(home):
    write(home / "inbox" / "pending" / "0.json", '{"kind": "from the future"}')
    run("normalize")
    assert "from the future" in problem("inbox")["text"]
    assert "1 still failed" in run("doctor", "--fix", status=1).stderr
    assert os.listdir(home / "inbox" / "failed") == ["0.json"]


def wipe_a_long_text():
    data = (store() / "index.db").read_bytes()
    write(store() / "index.db", data.replace(b"unclosed cursor", bytes(15)))


def restore_an_old_index():
    write(store() / "index.db", (store() / "old.db").read_bytes())


@pytest.mark.parametrize(
    "damage",
    [
        delete_index,
        lambda: write(store() / "index.db", "not a database" * 99),
        lambda: os.truncate(store() / "index.db", 5 * 4096),
        wipe_a_long_text,
        restore_an_old_index,
    ],
    ids=["missing", "foreign", "cut", "wiped", "old"],
)
def test_a_faulty_index_is_found_and_rebuilt(repo, home, damage):
    session = Session(repo).turn("Begin", "Begun.").imported()
    write(home / "old.db", (home / "index.db").read_bytes())
    session.turn(PROMPT, ANSWER).imported()
    shutil.rmtree(Path.home() / ".claude")
    damage()
    assert "reindex" in problem("index")["cure"]
    assert "4 turns" in said("index", "--fix")
    assert recalled("cursor", "--type", "turn") == [ANSWER]


@needs_fork
def test_a_store_that_cannot_be_written_is_named(home):
    wire()
    capture("The depot closes early.")
    with read_only(home):
        assert "cannot be written" in forked(lambda: lose_privileges() or problem("store"))["text"]


def test_a_store_that_others_can_enter_is_closed(home):
    capture("The depot closes early.")
    home.chmod(0o755)
    assert "Other users" in said("store")
    findings("--fix")
    assert home.stat().st_mode & 0o777 == 0o700


def test_each_client_that_is_to_read_its_own_sessions_must_be_on_path(monkeypatch):
    wire("codex", "cursor")
    monkeypatch.setenv("BACKSTORY_LLM", "client")
    assert "client:codex needs `codex`" in problem("model")["text"]


def test_the_models_are_checked_and_none_is_called(scripted, monkeypatch, tmp_path):
    assert "does not call" in said("model")
    assert not scripted.requests
    monkeypatch.setenv("BACKSTORY_LLM", "client:codex")
    assert "not on PATH" in problem("model")["text"]
    monkeypatch.setenv("BACKSTORY_LLM", "gpt")
    assert "names no model" in problem("model")["text"]
    monkeypatch.delenv("BACKSTORY_LLM")
    monkeypatch.setenv("BACKSTORY_EMBEDDINGS", str(tmp_path / "no-model"))
    assert "no tokenizer.json" in said("embeddings", "--fix")
