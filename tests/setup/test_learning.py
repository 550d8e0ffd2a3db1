"""What setup spends, and what it shows for it."""

import json
import os
import sys
from pathlib import Path

import pytest
from support import Session, ask, configure, hook, run, store, write

RULE = "Always show me the SQL of a migration before you run it."
LEARNED = "Show a migration's SQL before running it."
QUOTES = [{"id": "t1", "quote": "show me the SQL of a migration"}]
REPLY = {
    "title": "Migrations",
    "decisions": [{"text": "The user reviews each migration's SQL.", "quotes": QUOTES}],
    "observations": [{"kind": "rule", "text": LEARNED, "quotes": QUOTES}],
}

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the fake needs a #! line")


@pytest.fixture(autouse=True)
def calls(repo, tmp_path, monkeypatch):
    """A history of two sessions, and a client that counts its calls and is alone on PATH."""
    for name in ("s1", "s2"):
        Session(repo, name).turn(f"Add the table {name}. {RULE}", "It is added.")
    script = '#!/bin/sh\necho >> "$HOME/calls"\nprintf %s "$REPLY_JSON"\n'
    write(tmp_path / "bin/claude", script).chmod(0o700)
    monkeypatch.setenv("REPLY_JSON", json.dumps({"result": json.dumps(REPLY)}))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    log = write(Path.home() / "calls", "")
    return lambda: len(log.read_text())


def at_a_terminal(answers):
    import pty
    import subprocess

    keyboard, stdin = pty.openpty()
    os.write(keyboard, answers.encode())
    command = [Path(sys.executable).with_name("backstory"), "setup"]
    done = subprocess.run(command, stdin=stdin, capture_output=True, text=True, check=True)
    for end in (keyboard, stdin):
        os.close(end)
    return done.stderr + done.stdout


def test_yes_alone_spends_nothing_and_still_shows_what_it_found(calls):
    done = run("setup", "--yes")
    assert "10,000 tokens" in done.stderr
    assert "setup --llm client" in done.stderr
    assert RULE in done.stdout.partition("what it has learned")[2]
    assert ask("status")["spending"]["model"] is None
    configure('llm = "client"')
    run("setup", "--yes")
    assert calls() == 0


def test_with_a_model_it_learns_from_the_latest_sessions_once(calls):
    run("setup", "--llm", "client", "--dry-run")
    run("setup", "--yes", "--llm", "client", "--learn", "0")
    assert calls() == 0
    assert LEARNED in run("setup", "--yes", "--learn", "1").stdout
    assert calls() == 1
    for _ in range(2):
        run("setup", "--yes", "--llm", "client")
        assert calls() == 2


@pytest.mark.parametrize(("answers", "spent"), [("\n\n\n", 2), ("y\ny\nn\n", 0), ("y\nn\n", 0)])
def test_a_person_is_asked_before_each_cost(calls, answers, spent):
    said = at_a_terminal(answers)
    assert "(recommended)" in said
    assert (calls(), LEARNED in said) == (spent, bool(spent))
    assert (ask("status")["spending"]["model"] is None) == (answers == "y\nn\n")


def test_a_client_that_fails_is_reported_and_setup_still_ends_well(monkeypatch):
    monkeypatch.setenv("REPLY_JSON", json.dumps({"is_error": True, "result": "Not signed in"}))
    done = run("setup", "--yes", "--llm", "client")
    assert "signed in" in done.stderr
    assert "Done." in done.stdout


def test_a_bad_model_name_changes_nothing():
    assert "names no model" in run("setup", "--yes", "--llm", "clinet", status=1).stderr
    assert not (Path.home() / ".claude/settings.json").exists()


def test_wiring_from_the_last_release_is_told_of_until_setup_is_run(repo):
    run("setup", "--yes", "--no-import")
    receipt = store() / "setup.json"
    sites = json.loads(receipt.read_text())
    for site in sites.values():
        del site["wiring"]
    write(receipt, json.dumps(sites))

    assert "backstory setup" not in hook("SessionStart", cwd=repo, client="codex")
    reply = json.loads(hook("SessionStart", cwd=repo))
    assert "Run `backstory setup` again" in reply["systemMessage"]
    assert "Run `backstory setup` again" in reply["hookSpecificOutput"]["additionalContext"]
    assert "backstory setup" not in hook("SessionStart", cwd=repo)  # not twice in a day

    (store() / "local/told-of-wiring").unlink()
    run("setup", "--yes", "--no-import")
    assert "backstory setup" not in hook("SessionStart", cwd=repo)
