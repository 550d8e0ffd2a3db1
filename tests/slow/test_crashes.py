"""Whatever stops a writer, and wherever, the next one leaves the store that a clean run would."""

import os

import pytest
from faults import changes, contents, die, disturbed, fill_the_disk, needs_fork, saved
from support import Session, capture, delete_index, hook, no_worker, run, store, traces, write

pytestmark = [needs_fork, pytest.mark.real_worker]

PROMPT, ANSWER = "Find the leak in the exporter", "The root cause was the unclosed cursor."
MORE = ("Why is the import slow?", "The root cause is a missing index on the orders table.")


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # it matters only to a power cut


def events(repo):
    """A session that grows and is retitled, one whose transcript is gone, and a poison event."""
    session = Session(repo).turn(PROMPT, ANSWER).imported()
    session.append('{"type": "custom-title", "customTitle": "Two causes"}\n').user(MORE[0])
    gone = Session(repo, "s2").turn("Write the release notes", "They are in the changelog.")
    with no_worker():
        session.hook(last_assistant_message=MORE[1], wait=False)
        gone.hook("PreCompact", wait=False).path.unlink()
    write(store() / "inbox" / "pending" / "0.json", "{}")
    return ["normalize"]


def summaries(repo):
    """The first events of a store, which carry their words and no transcript."""
    with no_worker():
        for prompt, answer in ((PROMPT, ANSWER), MORE):
            hook("Stop", cwd=repo, prompt=prompt, last_assistant_message=answer, wait=False)
    return ["normalize"]


def history(repo):
    session = Session(repo).turn(PROMPT, ANSWER).imported().turn(*MORE)
    session.fork("s2").turn("Write the release notes", "They are in the changelog.")
    return ["import"]


def moving(repo):
    return ["import", Session(repo).turn(PROMPT, ANSWER).imported().path, "--project", "depot"]


def rebuilding(repo):
    Session(repo).turn(PROMPT, ANSWER).imported()
    capture("The depot closes early.", cwd=repo)
    delete_index()
    return ["reindex"]


def superseding(repo):
    old, new = (capture(f"We deploy with {tool}.", cwd=repo) for tool in ("Fabric", "Ansible"))
    return ["supersede", old, "--by", new, "--reason", "It is slow."]


def forgetting(repo):
    Session(repo).turn("Plan the Larkspur merger", "We decided on May.").imported()
    capture("The depot closes early.", cwd=repo)
    return ["forget", "s1", "--yes"]


def forgetting_a_text(repo):
    """It rewrites a session and its gist, where the other removes them."""
    Session(repo).turn(PROMPT, ANSWER).turn("Name it", "We decided on Larkspur.").imported()
    return ["forget", "--matching", "Larkspur", "--yes"]


def resume(command, before):
    """What was queued needs no more than the next pass. What was not is asked for again."""
    for path in store().rglob(".*.tmp"):
        os.utime(path, (0, 0))  # some are left until their writer cannot be alive
    run("normalize")
    if command[0] == "import" or contents() == before:
        run(*command)


def at_every_point(command, folder, fault, kinds):
    """Yields how the command ended, and checks the store that is left once it has been resumed."""
    restore, before = saved(folder), contents()
    points = changes(*command)
    clean = contents()
    assert clean != before
    assert not traces("Larkspur")
    assert set(points) == {"write", "rename", "remove", "commit"}
    for number, change in enumerate(points):
        if change in kinds:
            restore()
            yield disturbed(fault, number, *command)
            resume(command, before)
            assert contents() == clean, f"at change {number}, a {change}"
            assert not traces("Larkspur")


@pytest.mark.parametrize(
    "work",
    [events, summaries, history, moving, rebuilding, superseding, forgetting, forgetting_a_text],
)
@pytest.mark.promise("A crash loses nothing")
def test_a_kill_at_any_write_rename_or_commit_costs_nothing(repo, tmp_path, work):
    kinds = ("write", "rename", "remove", "commit")
    assert set(at_every_point(work(repo), tmp_path, die, kinds)) == {None}


@pytest.mark.parametrize("work", [events, history, forgetting])
@pytest.mark.promise("A crash loses nothing")
def test_a_disk_that_fills_at_any_write_or_commit_costs_nothing(repo, tmp_path, work):
    for status, output in at_every_point(work(repo), tmp_path, fill_the_disk, ("write", "commit")):
        assert status == 1
        assert "free space" in output
