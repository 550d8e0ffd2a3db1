"""Forgetting in a store whose files a person has edited, copied or broken."""

import os
import shutil
import time

import pytest
from support import (
    Session,
    ask,
    capture,
    delete_index,
    edit,
    gist,
    recall,
    recalled,
    records,
    run,
    traces,
    write,
)

SECRET = "The root cause is that the Larkspur merger renamed the accounts, so the totals fail."
HARMLESS = "We decided to keep the exporter on one thread, because the cursor is not shareable."


@pytest.fixture
def session(repo):
    """The session's short id. Its fourth turn is the secret."""
    said = Session(repo).turn("Find the leak in the exporter", HARMLESS)
    said.turn("Why do the totals fail?", SECRET).imported()
    return records()[0].stem[-10:]


def add_remark(text):
    edit(records()[0], "## Opening request", f"{text}\n\n## Opening request")


def test_a_gist_that_is_written_anew_keeps_its_owners_metadata(session):
    edit(records()[0], "type: gist", "type: gist\nmetadata: {ticket: OPS-7}")
    run("forget", f"{session}:t4", "--yes")
    assert ask("show", session)["metadata"] == {"ticket": "OPS-7"}


def test_text_that_runs_over_two_lines_costs_an_edited_gist_only_those(session):
    add_remark("Ask legal first.\nThey know of the Larkspur\nmerger already.")
    run("forget", "--matching", "Larkspur merger", "--yes")
    assert not traces("Larkspur")
    assert "Ask legal first." in gist()


def test_an_edited_gist_loses_what_it_quotes_of_a_turn_that_goes(session):
    add_remark("Ask legal first.")
    edit(records()[0], "Larkspur merger", "merger")
    run("forget", "--matching", "Larkspur", "--yes")
    assert not traces("renamed the accounts")


def test_an_edited_gist_loses_what_it_quotes_of_a_turn_with_the_same_words(repo):
    Session(repo).turn("Why do the totals fail?", SECRET).turn("Say it again", SECRET).imported()
    add_remark("Ask legal first.")
    other = "t4" if "[t2]" in gist() else "t2"
    run("forget", f"{records()[0].stem[-10:]}:{other}", "--yes")
    assert not traces("Larkspur")


def test_a_note_with_broken_frontmatter_is_forgotten_by_its_id():
    id = capture("The safe word is quillwort.")
    edit(records("note")[0], "type: note", "type: note\ntags: *draft*: fix")
    assert [loss["id"] for loss in ask("forget", id, "--dry-run")["destroyed"]] == [id]
    assert "not searched" not in run("forget", id, "--yes").stderr
    assert not traces("quillwort")


def test_a_broken_gist_is_named_when_one_of_its_turns_goes(session):
    [path] = records()
    edit(path, "type: gist", "type: gist\ntags: *draft*: fix")
    assert str(path) in run("forget", f"{session}:t4", "--yes").stderr


@pytest.mark.parametrize("what", [["--matching", "Larkspur"], ["--everything"]])
@pytest.mark.parametrize("has_gist", [True, False])
def test_a_session_with_a_damaged_header_is_searched(session, home, what, has_gist):
    write(home / "inbox" / "processed" / f"{session}.json", "{")
    if not has_gist:
        records()[0].unlink()
    told = ask("forget", *what, "--yes")
    [loss] = told["destroyed"] + told["trimmed"]
    assert loss["turns"]
    assert not traces("Larkspur")


def test_a_session_of_which_only_turns_are_left_is_named(session, home):
    write(home / "inbox" / "processed" / f"{session}.json", "{")
    for path in (*records(), *home.glob("index.db*")):
        path.unlink()
    assert f"{session}.json" in run("forget", "--everything", "--yes").stderr


def test_each_file_that_still_holds_the_text_is_named(home):
    capture("The depot closes early.")
    [note] = records("note")
    old = write(note.with_name("old.md"), note.read_text() + "Larkspur owns it.")
    backup = shutil.copy(old, note.with_name("note.md~"))
    edit(note, "type: note", "type: note\n# on LARKSPUR")
    named = write(note.with_name("larkspur.md"), "Call them on Monday.")
    told = run("forget", "--matching", "Larkspur", "--yes").stderr
    assert all(str(path) in told for path in (old, backup, note, named))


def test_a_note_of_ones_own_outlives_a_session_that_it_names_as_a_source(session, home):
    write(home / "projects" / "shop" / "a.md", f"---\nsources: [{session}]\n---\nAsk legal first.")
    run("forget", session, "--yes")
    assert recalled("legal") == ["Ask legal first."]


def test_a_copy_that_is_given_other_words_is_a_note_of_its_own():
    id = capture("Staging is Zanzibar.")
    [first] = records("note")
    copy = write(first.with_name("b.md"), first.read_text().replace("Zanzibar", "quokka"))
    os.utime(copy, (time.time() + 5,) * 2)
    assert len(recalled("staging")) == 2
    run("forget", id, "--yes")
    delete_index()
    assert recalled("staging") == ["Staging is quokka."]


def test_a_new_note_under_a_forgotten_name_is_exported(home, tmp_path):
    path = write(home / "projects" / "shop" / "todo.md", "Feed the llamas.")
    run("forget", recall("llamas")[0]["id"], "--yes")
    write(path, "Call Zanzibar.")
    run("export", tmp_path / "backup.zip")
    run("import", tmp_path / "backup.zip", "--bank", "other")
    assert recalled("Zanzibar", "--bank", "other", "--scope", "all") == ["Call Zanzibar."]


def test_a_project_folder_may_be_a_link_and_a_loop_of_links_does_no_harm(repo, home, tmp_path):
    capture("Money is integer cents.", cwd=repo)
    folder, vault = home / "projects" / "shop", tmp_path / "vault"
    shutil.move(folder, vault)
    for link, target in ((folder, vault), (vault / "loop", vault), (vault / "up", tmp_path)):
        link.symlink_to(target)
    capture("Call Zanzibar about money.", cwd=repo)
    run("reindex")
    assert len(recalled("money", cwd=repo)) == 2
    run("forget", "--matching", "Zanzibar", "--yes")
    [left] = (vault / "notes").iterdir()
    assert "cents" in left.read_text()
