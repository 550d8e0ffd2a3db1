"""From a hook's event to the archive: each turn once, and none lost."""

import json
import os
import shutil

import pytest
from support import (
    Session,
    archived,
    ask,
    brief,
    capture,
    delete_index,
    gist,
    git,
    hook,
    json_lines,
    no_worker,
    pending,
    recall,
    recalled,
    records,
    run,
    traces,
    write,
)

PROMPT, ANSWER = "Find the leak in the exporter", "The leak was the unclosed cursor."
MORE = ("Now add a test for it", "The cause was a missing fixture, so I added one.")


def test_a_session_has_one_gist_that_grows_with_it(repo, home):
    session = Session(repo).turn(PROMPT, ANSWER).hook(last_assistant_message=ANSWER)
    session.turn(*MORE).hook(last_assistant_message=MORE[1]).hook("SessionEnd")
    assert archived("s1") == [PROMPT, ANSWER, *MORE]
    assert PROMPT in gist()
    assert "missing fixture" in gist()
    assert not list((home / "local" / "spool").iterdir())
    assert not ask("status")["problems"]


@pytest.mark.parametrize("read_again_by", [Session.hook, Session.imported])
@pytest.mark.promise("Each turn is stored once")
def test_a_late_answer_is_stored_at_once_and_only_once(repo, read_again_by):
    session = Session(repo).user(PROMPT)
    line = session.line("assistant", ANSWER)
    session.append(line[:50]).hook(last_assistant_message=ANSWER)
    assert recalled("unclosed cursor", "--type", "turn") == [ANSWER]
    read_again_by(session.append(line[50:]).turn(*MORE))
    assert archived("s1") == [PROMPT, ANSWER, *MORE]


def test_an_answer_that_the_hook_gives_in_one_piece_is_not_stored_again(repo):
    session = Session(repo).turn(PROMPT, "Let me look.").call("Bash", {"command": "make"})
    session.assistant(ANSWER).hook(last_assistant_message=f"Let me look.\n{ANSWER}")
    assert archived("s1") == [PROMPT, "Let me look.", "make", ANSWER]


def test_words_that_are_said_twice_are_kept_twice(repo):
    session = Session(repo).turn("go on", "Done.").hook(last_assistant_message="Done.")
    session.user("go on").hook(last_assistant_message="Done.").assistant("Done.")
    assert archived(session.hook("SessionEnd").id) == ["go on", "Done."] * 2


@pytest.mark.promise("Each turn is stored once")
def test_a_session_outlives_its_transcript_and_its_worktree(repo):
    git(repo, "worktree", "add", "-b", "hotfix", tree := repo.with_name("shop-hotfix"))
    session = Session(tree).turn(PROMPT, ANSWER).hook()
    with no_worker():
        session.turn(*MORE).hook(wait=False)
        session.turn("And the docs", "They are done.").hook(wait=False)
        session.path.unlink()
        git(repo, "worktree", "remove", tree)
        session.hook("SessionEnd", wait=False)
    run("normalize")
    assert archived("s1") == [PROMPT, ANSWER, *MORE, "And the docs", "They are done."]
    assert {(hit["project"], hit["branch"]) for hit in recall("leak")} == {("shop", "hotfix")}


def test_a_first_event_is_enough_to_place_a_vanished_worktree(repo):
    git(repo, "worktree", "add", "-b", "hotfix", tree := repo.with_name("elsewhere"))
    with no_worker():
        Session(tree).turn(PROMPT, ANSWER).hook(wait=False).path.unlink()
    git(repo, "worktree", "remove", tree)
    assert recalled("unclosed", "--type", "turn", cwd=repo) == [ANSWER]


@pytest.mark.parametrize("field", ["summary", "last_assistant_message", "prompt_response"])
def test_a_stop_with_only_a_summary_leaves_a_gist(repo, field):
    hook("Stop", cwd=repo, **{field: ANSWER})
    assert ANSWER in gist()


def test_a_summary_is_not_repeated_by_a_second_stop_or_by_the_transcript(repo):
    for _ in range(2):
        hook("Stop", cwd=repo, summary=ANSWER)
    Session(repo).turn(PROMPT, ANSWER).imported()
    assert sorted(archived("s1")) == [PROMPT, ANSWER]


def test_a_summary_is_not_repeated_by_a_transcript_that_is_one_document(repo, tmp_path):
    hook("AfterAgent", client="gemini", cwd=repo, prompt_response=ANSWER)
    messages = [
        {"id": kind, "type": kind, "content": text, "timestamp": "2026-03-01T10:00:00Z"}
        for kind, text in (("user", PROMPT), ("gemini", ANSWER))
    ]
    document = {"sessionId": "s1", "projectHash": "ab", "messages": messages}
    run("import", write(tmp_path / "session-1.json", json.dumps(document, indent=2)))
    assert sorted(archived("s1")) == [PROMPT, ANSWER]


def test_hook_import_and_a_copy_store_each_turn_once(repo, tmp_path):
    session = Session(repo).turn(PROMPT, ANSWER).hook().turn(*MORE).imported()
    run("import", shutil.copy(session.path, tmp_path / "copy.jsonl"))
    session.turn("go on", "Done.").hook()
    run("import", tmp_path / "copy.jsonl", session.path)
    assert archived("s1") == [PROMPT, ANSWER, *MORE, "go on", "Done."]
    assert len(records()) == 1


def test_a_rewritten_transcript_adds_only_what_is_new(repo):
    session = Session(repo).turn(PROMPT, ANSWER).turn("go on", "Done.").hook()
    write(session.path, "")
    session.turn(PROMPT, ANSWER).hook().turn(*MORE).hook()
    assert archived("s1") == [PROMPT, ANSWER, "go on", "Done.", *MORE]


@pytest.mark.parametrize("read", [Session.hook, Session.imported])
def test_a_fork_holds_only_its_own_turns(repo, read):
    first = read(Session(repo).turn(PROMPT, ANSWER))
    fork = read(first.fork("s2"))
    assert len(records()) == 1
    read(fork.turn(*MORE))
    run("import", shutil.copy(fork.path, repo / "copy.jsonl"))
    assert (archived("s1"), archived("s2")) == ([PROMPT, ANSWER], list(MORE))


def test_a_resumed_session_goes_on_in_the_same_gist(repo):
    session = Session(repo).turn(PROMPT, ANSWER).hook("SessionEnd")
    session.hook("SessionStart", source="resume").turn(*MORE).hook("SessionEnd")
    assert archived("s1") == [PROMPT, ANSWER, *MORE]
    assert "missing fixture" in gist()


def test_what_can_be_rebuilt_can_be_deleted_in_mid_session(repo, home):
    session = Session(repo).turn(PROMPT, ANSWER).hook()
    delete_index()
    for name in ("bookmarks", "drafts", "briefs"):
        shutil.rmtree(home / "local" / name)
    session.turn(*MORE).hook()
    assert archived("s1") == [PROMPT, ANSWER, *MORE]
    assert PROMPT in gist()


def test_a_stop_reads_only_what_was_added(repo, home):
    session = Session(repo).user(PROMPT).call("Bash", {"command": "cat log"}, "x" * 15_000_000)
    session.assistant(ANSWER).hook()
    # Damage behind the bookmark would be logged, if it were read.
    with session.path.open("r+b") as file:
        file.write(b"damaged")
    with no_worker():
        session.turn(*MORE).hook(wait=False)
    [copy] = (home / "local" / "spool").iterdir()
    assert copy.stat().st_size < 2000
    run("normalize")
    assert archived("s1") == [PROMPT, "cat log", ANSWER, *MORE]
    assert not ask("status")["problems"]


def test_a_damaged_line_is_logged_and_costs_no_other(repo):
    Session(repo).user(PROMPT).append("{not json\n").assistant(ANSWER).hook()
    assert archived("s1") == [PROMPT, ANSWER]
    assert "s1.jsonl" in ask("status")["problems"][0]


@pytest.mark.promise("Only your words count as yours")
def test_our_own_words_never_become_memories(repo):
    capture("staging runs on port 8443", cwd=repo)
    for number in range(3):
        given = brief(repo)
        assert "8443" in given
        session = Session(repo, f"s{number}")
        note = {"type": "hook_additional_context", "content": [given]}
        session.append(json_lines([{"type": "attachment", "attachment": note}]))
        session.user(f"{given}\n{PROMPT}")
        session.call("mcp__backstory__memory_recall", {"query": "staging"}, given)
        session.call("Bash", {"command": "backstory context"}, given, failed=True)
        session.assistant(ANSWER).imported()
    assert recalled("8443", cwd=repo) == ["staging runs on port 8443"]
    assert not [name for name in traces("Quoted history") if not name.startswith("local/briefs")]


@pytest.mark.promise("Only your words count as yours")
def test_what_the_client_wrote_is_not_taken_for_the_persons_words(repo):
    session = Session(repo).user("ok").user("continue")
    session.user("<system-reminder>Always use tabs.</system-reminder>")
    session.user("We decided to use Redis.", isCompactSummary=True)
    session.user("what if we moved to Mongo?").hook()
    assert archived("s1") == ["ok", "continue", "what if we moved to Mongo?"]
    assert not recall("Mongo", "--section", "decisions-and-discoveries")
    assert not records("note")


@pytest.mark.parametrize("read", [Session.hook, Session.imported])
@pytest.mark.promise("Secrets reach no lasting file")
def test_no_file_keeps_a_secret_and_the_words_around_it_stay(repo, read):
    basic, password, key = "dXNlcjpodW50" + "ZXIyMjIy", "s3cr3t" + "Zebra9", "MIIEvQIBADAN" * 5
    fence = "-----{} RSA " + "PRIVATE KEY-----"
    text = "\n".join(
        [
            f"pelican Authorization: Basic {basic}",
            f"redis://:{password}@cache.internal:6379 flamingo",
            *(fence.format("BEGIN"), *[key] * 60, fence.format("END")),
            "albatross",
        ]
    )
    git(repo, "remote", "add", "origin", f"https://me:{password}@example.com/shop.git")
    read(Session(repo).user(text).call("Bash", {"command": text}, text, failed=True))
    hook("Stop", session_id="s2", cwd=repo, summary=text)
    capture(text)
    assert not [name for part in (basic[:10], password, key[:12]) for name in traces(part)]
    assert all(recall(word) for word in ("pelican", "flamingo", "albatross"))


@pytest.mark.parametrize(
    "poison",
    [
        "",
        '{"kind": "stop", "answer": "SECRET',
        '{"kind": "from the future", "answer": "SECRET"}',
        '{"kind": "stop", "client": "", "session_id": "x", "at": 1e99, "checkout": {"a": "b"}}',
        '{"kind": "stop", "spool": ["..", 0], "answer": ' + "[" * 5000,
        '{"kind": "stop", "spool": ["..", 0]}',
    ],
    ids=["empty", "cut", "unknown", "absurd", "deep", "spool"],
)
def test_a_poison_event_is_set_aside_redacted_and_blocks_no_other(home, poison):
    token = "gh" + "p_" + "aB3" * 12
    (home / "local" / "spool").mkdir(parents=True)
    write(home / "inbox" / "pending" / "0.json", poison.replace("SECRET", token))
    capture("The next event")
    assert recalled("next event") == ["The next event"]
    assert not pending()
    assert json.loads((home / "inbox" / "failed" / "0.json").read_bytes())["reason"]
    assert not traces(token)
    assert ask("status")["failed"] == 1


def test_what_a_killed_hook_left_unredacted_is_cleared_away(repo, home):
    with no_worker():
        Session(repo).turn(PROMPT, "The safe word is quillwort.").hook(wait=False)
    [event] = pending()
    left = [event.rename(event.with_name(".0123456789ab.tmp")), *home.glob("local/spool/*")]
    run("normalize")
    assert all(path.exists() for path in left), "the hook may still be at work"
    for path in left:
        os.utime(path, (0, 0))
    run("normalize")
    assert not any(path.exists() for path in left)
