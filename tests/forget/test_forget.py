"""Only forget destroys, and it leaves nothing."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from support import (
    Session,
    archived,
    ask,
    brief,
    capture,
    delete_index,
    edit,
    no_worker,
    pending,
    recall,
    recalled,
    records,
    run,
    traces,
    write,
)

pytestmark = pytest.mark.on_postgres

PROMPT, ANSWER = "Plan the Larkspur merger", "We decided to announce Larkspur in May."


@pytest.fixture
def session(repo):
    Session(repo, "other").turn("Find the leak in the exporter", "It was the cursor.").imported()
    return Session(repo, "5f0c2a9e-secret").turn(PROMPT, ANSWER)


@pytest.mark.folder_only
@pytest.mark.parametrize("where", [[], ["--global"]])
@pytest.mark.promise("What is forgotten leaves no byte")
def test_a_forgotten_note_leaves_no_byte(repo, where):
    capture("The depot closes early.", cwd=repo)
    id = capture("the safe word is quillwort", *where, cwd=repo)
    assert "quillwort" in brief(repo)
    run("forget", id, "--yes")
    assert not traces("quillwort")
    assert "depot" in brief(repo)
    assert "forgotten" in run("show", id, status=1).stderr


@pytest.mark.folder_only
def test_earlier_wordings_go_too_even_while_the_index_is_open_elsewhere(home):
    id = capture("the safe word is quillwort")
    with closing(sqlite3.connect(home / "index.db")) as other:
        other.execute("SELECT * FROM sqlite_master").fetchall()
        edit(records("note")[0], "quillwort", "bladderwrack")
        assert recall("bladderwrack")
        run("forget", id, "--yes")
        assert not traces("quillwort") + traces("bladderwrack")


@pytest.mark.folder_only
def test_a_note_that_was_told_under_another_id_leaves_no_byte(repo, home):
    path = write(home / "projects" / "shop" / "a.md", "the safe word is quillwort")
    assert "quillwort" in brief(repo)
    path.rename(path.with_name("b.md"))
    run("forget", recall("quillwort")[0]["id"], "--yes")
    assert not traces("quillwort")


@pytest.mark.folder_only
def test_a_forgotten_note_can_be_written_anew(home):
    write(path := home / "projects" / "global" / "a.md", "Use spaces.")
    capture("Use tabs.")
    for _ in range(2):
        hits = recall("tabs spaces")
        assert len(hits) == 2
        for hit in hits:
            run("forget", hit["id"], "--yes")
        assert not path.exists()
        assert not recall("tabs spaces")
        write(path, "Use spaces.")
        capture("Use tabs.")


@pytest.mark.folder_only
@pytest.mark.parametrize("named_by", ["id", "session_id"])
@pytest.mark.promise("What is forgotten leaves no byte")
def test_a_forgotten_session_leaves_no_byte_and_never_comes_back(session, repo, named_by):
    session.hook()
    assert "Larkspur" in brief(repo)
    [hit] = recall("Larkspur", "--type", "gist")
    assert ask("forget", hit[named_by], "--yes")["destroyed"][0]["turns"] == 2
    assert not traces("Larkspur")

    delete_index()
    run("reindex")
    copy = shutil.copy(session.path, repo / "another name.jsonl")
    assert ask("import", copy)["excluded_sessions"] == 1
    session.turn("More on Larkspur", "Noted.").hook(last_assistant_message=ANSWER)
    assert not traces("Larkspur")
    assert "exporter" in brief(repo)
    assert len(archived("other")) == 2


@pytest.mark.folder_only
def test_a_fork_does_not_bring_a_forgotten_session_back(session):
    run("forget", session.imported().id, "--yes")
    session.fork("fork").turn("Now the logo", "It is blue.").imported()
    assert archived("fork") == ["Now the logo", "It is blue."]
    assert not traces("Larkspur")


def test_a_fork_that_holds_the_sessions_first_turns_is_named(repo):
    session = Session(repo).turn("Plan the Larkspur merger", "Done.")
    session.fork("fork").imported()
    session.turn("Go on", "Done again.").imported()
    assert ask("show", "fork")["id"] in run("forget", "s1", "--yes").stderr


@pytest.mark.folder_only
def test_a_sessions_pending_failed_and_abandoned_events_go_with_it(session):
    session.imported()
    with no_worker():
        session.turn("More on Larkspur", "Noted.").hook(wait=False)
        pending()[0].unlink()  # as if the hook was killed between its copy and its event
        session.turn("Larkspur again", "Noted.").imported().turn("And Larkspur", "Noted.")
        for _ in range(2):
            session.hook(last_assistant_message=ANSWER, wait=False)
        edit(pending()[0], '"last": false', '"last": 7')
    run("forget", session.id, "--yes")
    assert not traces("Larkspur")


@pytest.mark.folder_only
def test_a_record_restored_from_a_backup_stays_forgotten():
    id = capture("the safe word is quillwort")
    [path] = records("note")
    backup = path.read_bytes()
    run("forget", id, "--yes")
    write(path, backup)
    assert not recall("quillwort")
    assert str(path) in ask("status")["problems"][0]


@pytest.mark.parametrize(("answer", "status"), [("y\n", 0), ("n\n", 1), ("\n", 1), ("", 1)])
def test_forget_asks_first(answer, status):
    run("forget", capture("Use tabs."), stdin=answer, status=status)
    assert len(recalled("tabs")) == status


@pytest.mark.folder_only
@pytest.mark.parametrize(
    "id", ["", "g", "%", "../config", "{}:t9", "{}:bzzzz", "{}#opening-request"]
)
def test_what_is_not_a_whole_id_destroys_nothing(session, id):
    session.imported()
    run("forget", id.format(recall()[0]["id"]), "--yes", status=1)
    assert len(records()) == 2


def test_a_forgotten_note_is_not_left_in_the_session_that_captured_it(tmp_path):
    text = "the safe word is quillwort"
    session = Session(tmp_path).turn("Keep what I told you", "I will.")
    session.call("mcp__backstory__memory_capture", {"text": text})
    session.call("Bash", {"command": f'backstory capture "{text}; really" && ls'}).imported()
    run("forget", capture(text), "--yes")
    assert traces("quillwort") == []
