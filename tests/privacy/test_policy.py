"""What a person keeps out of memory: a pause, and an excluded project."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from support import (
    Session,
    archived,
    ask,
    capture,
    configure,
    gist,
    hook,
    json_lines,
    make_repo,
    no_worker,
    recalled,
    run,
    serving,
    traces,
    wait_until,
)


def say(session, prompt, answer):
    """A turn that is stamped with the true time, in a millisecond of its own."""
    pass_time()
    for speak, text in ((session.user, prompt), (session.assistant, answer)):
        session.at = datetime.now(UTC) - timedelta(seconds=1)
        speak(text)
    pass_time()
    return session


def pass_time():
    later = datetime.now(UTC) + timedelta(milliseconds=3)
    wait_until(lambda: datetime.now(UTC) > later)


BEFORE = ["Why is checkout slow?", "The cart query lacks an index."]
DURING = ["Draft the offer for Larkspur.", "The offer for Larkspur is drafted."]
AFTER = ["Add that index.", "The index is added."]


@pytest.mark.promise("What is excluded or paused leaves nothing")
def test_what_is_said_during_a_pause_is_never_picked_up(repo, tmp_path):
    session = say(Session(repo), *BEFORE)
    run("pause")
    say(session, *DURING).append(json_lines([{"type": "ai-title", "aiTitle": "Larkspur offer"}]))
    session.hook(prompt=DURING[0], last_assistant_message=DURING[1])
    assert archived("s1") == BEFORE
    assert not traces("larkspur")

    run("resume")
    say(session, *AFTER).append(json_lines([{"type": "ai-title", "aiTitle": "Larkspur offer"}]))
    session.hook()
    run("import", shutil.copy(session.path, tmp_path / "copy.jsonl"))
    session.fork("s2").imported()

    assert archived("s1") == BEFORE + AFTER
    assert not traces("larkspur")


@pytest.mark.promise("What is excluded or paused leaves nothing")
def test_an_import_leaves_out_a_pause_that_no_hook_saw(repo):
    session = say(Session(repo), *BEFORE)
    for _ in range(2):
        run("pause")
        run("pause")
        say(session, *DURING)
        run("resume")
    say(session, *AFTER).imported("--bank", "other").imported()

    assert archived("s1") == BEFORE + AFTER
    assert not traces("larkspur")


def test_a_turn_that_is_dated_only_to_the_minute_may_be_of_a_pause(repo):
    run("pause")
    minute = datetime.now(UTC).replace(second=0, microsecond=0)
    run("resume")
    session = Session(repo).user(BEFORE[0]).user(DURING[0], timestamp=minute.isoformat())
    session.imported()

    assert archived("s1") == BEFORE[:1]


def test_no_word_of_a_pause_waits_in_the_inbox(repo):
    run("pause")
    with no_worker():
        say(Session(repo), *DURING).hook(wait=False, last_assistant_message=DURING[1])
        assert not traces("larkspur")


def test_a_prompt_typed_during_a_pause_stays_out_though_its_turn_ends_after_it(repo):
    run("pause")
    run("resume")
    hook("AfterAgent", client="gemini", cwd=repo, prompt=DURING[0], prompt_response=BEFORE[1])
    hook("AfterAgent", client="gemini", cwd=repo, prompt=AFTER[0], prompt_response=AFTER[1])

    assert archived("s1") == [BEFORE[1], *AFTER]


def test_a_transcript_without_times_is_read_no_further_once_it_meets_a_pause(repo):
    session = Session(repo).user(BEFORE[0], timestamp=None).hook()
    run("pause")
    session.user(DURING[0], timestamp=None).hook()
    run("resume")
    pass_time()
    session.user(AFTER[0], timestamp=None).hook(last_assistant_message=AFTER[1])
    session.imported("--bank", "other")

    assert archived("s1") == [BEFORE[0], AFTER[1]]
    assert not traces("larkspur")


def test_a_pause_is_never_silent(repo):
    def told():
        return json.loads(hook("SessionStart", cwd=repo) or "{}").get("systemMessage", "")

    run("pause")
    assert "paused" in told()
    capture("Money is integer cents.", cwd=repo)  # a person's own note is still kept
    assert "brief" in told()
    assert "paused" in told()
    assert "paused since" in run("status").stdout
    assert ask("status")["paused_since"]

    run("resume")
    assert "paused" not in told() + run("status").stdout
    assert "not paused" in run("resume").stdout


def test_an_agent_keeps_nothing_during_a_pause_or_in_an_excluded_project(repo):
    Session(repo).turn(*BEFORE).imported()
    written = {"sections": {"key-discoveries": DURING[1]}, "save": True}
    with serving(repo) as agent:
        run("pause")
        assert "paused" in agent.call("capture", text=DURING[1], fails=True)
        assert "paused capture" in agent.call("reflect", **written, fails=True)
        assert "paused" in agent.call("status")
        run("resume")
        configure(f"exclude = [{json.dumps(str(repo))}]")
        assert "exclude" in agent.call("capture", text=DURING[1], fails=True)

    assert not traces("larkspur")


@pytest.mark.parametrize("by_folder", [False, True])
def test_an_exclusion_also_holds_for_events_that_were_waiting(repo, by_folder):
    with no_worker():
        Session(repo).turn(*DURING).hook(wait=False, last_assistant_message=DURING[1])
    configure(f"exclude = [{json.dumps(str(repo) if by_folder else 'shop')}]")
    run("normalize")

    assert not traces("larkspur")


def test_a_session_of_an_excluded_project_stays_out_wherever_it_goes(repo, tmp_path):
    configure('exclude = ["shop"]')
    other = make_repo(tmp_path / "blog")
    session = Session(repo).turn(*DURING).hook()
    session.hook(cwd=other, last_assistant_message=DURING[1])
    session.imported().imported("--project", "blog")
    Session(other, "s2").turn(*BEFORE).hook()

    assert not traces("larkspur")
    assert "checkout" in gist()
    assert recalled("cart query", cwd=other)


def test_status_says_that_this_project_is_excluded(repo):
    assert "exclude" not in run("status", cwd=repo).stdout.partition("Here")[2]
    configure('exclude = ["shop"]')
    assert "project shop, which `exclude`" in run("status", cwd=repo).stdout
