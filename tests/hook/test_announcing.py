"""Capture that keeps failing is announced once in the next brief, and never left silent."""

import json

import pytest
from faults import forked, lose_privileges, needs_fork, read_only
from support import (
    Session,
    ask,
    brief,
    capture,
    configure,
    hook,
    no_worker,
    run,
    traces,
    wait_until,
    workers,
    write,
)

pytestmark = pytest.mark.real_worker

ALARM = "backstory doctor"


@pytest.fixture(autouse=True)
def _a_note(repo):
    capture("The depot closes early.", cwd=repo)


def test_a_hook_that_keeps_failing_is_announced_once_until_it_has_worked_again(repo):
    def fail(times):
        for _ in range(times):
            hook("Stop", client="codex", session_id=None)

    fail(2)
    assert ALARM not in brief(repo)
    fail(1)
    hook("Stop", summary="Another client's success hides nothing.")
    reply = json.loads(hook("SessionStart", cwd=repo))
    told = reply["hookSpecificOutput"]["additionalContext"]
    assert all("the codex hook keeps failing" in text for text in (told, reply["systemMessage"]))
    assert "depot" in told
    fail(1)
    assert ALARM not in brief(repo)
    assert "The codex hook has failed" in str(ask("doctor", status=1))

    hook("Stop", client="codex", summary="It works again.")
    assert ALARM not in brief(repo)
    fail(3)
    assert ALARM in brief(repo)


def test_a_config_that_stops_the_hook_is_announced_though_there_is_no_brief(repo):
    configure("exclude = [")
    session = Session(repo).turn("Find the leak", "It is found.").hook().hook()
    told = brief(repo)
    assert ALARM in told
    assert brief(repo) == ""
    configure("")
    session.user(f"{told}\nGo on").imported()
    assert not traces("missing sessions")


def test_a_worker_that_keeps_failing_is_announced(repo, home):
    write(home / "format", "99")
    for _ in range(3):
        hook("Stop", summary="It is found.", wait=False)
        wait_until(lambda: not workers(home))
    assert "the worker keeps failing" in brief(repo, wait=False)


def test_events_that_nothing_applies_are_announced(repo, home):
    with no_worker():
        for number in range(3):
            write(home / "inbox" / "pending" / f"{number:020}.json", "{}")
        assert "nothing applies them" in brief(repo, wait=False)
    run("normalize")
    assert "could not be applied" in brief(repo)
    assert ALARM not in brief(repo)


def test_a_client_whose_format_has_changed_is_announced(repo):
    session = Session(repo)
    for _ in range(3):
        session.append("a format of the future\n").hook()
    assert "the reader of claude-code keeps failing" in brief(repo)


@needs_fork
def test_a_store_that_cannot_be_written_still_gives_its_brief_and_says_so_each_time(repo, home):
    def briefs():
        lose_privileges()
        assert hook("Stop", summary="It is found.") == ""
        return [brief(repo), brief(repo)]

    write(home / "projects" / "shop" / "unseen.md", "So the hook would catch up, if it could.")
    with read_only(home):
        for told in forked(briefs):
            assert "cannot be written" in told
            assert "depot" in told
