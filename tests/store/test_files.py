"""Files are the truth, whatever a person or a disk does to them."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import (
    Session,
    archived,
    ask,
    brief,
    capture,
    delete_index,
    edit,
    hook,
    recall,
    recalled,
    records,
    run,
    store,
    traces,
    wait_until,
    write,
)

PROMPT, ANSWER = "How do we round?", "We decided that invoices round half-even."


def note_file(id):
    [path] = store().rglob(f"*{id}.md")
    return path


@pytest.mark.promise("Your edits are followed")
def test_edits_are_followed_and_a_broken_file_is_named_and_left_alone():
    _, broken, corrected = (note_file(capture(f"depot {name}")) for name in ("one", "two", "tree"))
    edit(broken, 'title: "depot two"', "title: *draft*: fix")
    edit(corrected, 'title: "depot tree"', "title: 2026-02-03")
    edit(corrected, "tree", "three")
    before = broken.read_bytes()
    assert str(broken) in run("reindex").stderr
    found = {hit["title"]: hit["text"] for hit in recall("depot")}
    assert found == {"depot one": "depot one", "2026-02-03": "depot three"}
    assert broken.read_bytes() == before
    edit(broken, "*draft*: fix", "mended")
    assert len(recall("depot")) == 3
    assert not ask("status")["problems"]


@pytest.mark.parametrize(
    "head",
    [
        "occurred_at: soon",
        "occurred_at: 0001-01-01T00:00:00+09:00",
        "updated_at: 9999-12-31T23:59:59-09:00",
        "id: two words",
        "sources: 7",
        "metadata: &a {self: *a}",
        "metadata: {a: !!binary aGk=, b: {1: 2, x: 3}, c: !!set {a}}",
        'title: "\\ud800"',
        "title: !!python/object/apply:os.getcwd []",
        "title: !!bool perhaps",
        "title: a\ntitle: b",
        "? [a]\n: b",
        "a: " + "[" * 600,
    ],
    ids=lambda head: head[:24],
)
def test_no_frontmatter_can_take_the_other_records_down(home, head):
    capture("depot one")
    path = write(home / "projects" / "global" / "odd.md", f"---\n{head}\n---\ndepot two")
    found = recalled("depot")
    assert "depot one" in found
    assert "depot two" in found or str(path) in ask("status")["problems"][0]
    assert "depot one" in run("context").stdout


@pytest.mark.parametrize(
    "make",
    [
        os.mkdir,
        os.mkfifo,
        lambda path: path.symlink_to("nowhere"),
        lambda path: path.symlink_to(path.parent),
        lambda path: write(path, bytes(range(256))),
        lambda path: write(path.with_name("caf\udce9.md"), "Latin-1"),
    ],
    ids=["folder", "pipe", "broken link", "loop", "binary", "undecodable name"],
)
def test_what_is_not_a_markdown_file_does_no_harm(home, make):
    capture("depot one")
    try:
        make(home / "projects" / "global" / "odd.md")
    except OSError:
        pytest.skip("this file system has no such files")
    assert recalled("depot") == ["depot one"]
    capture("depot two")


def test_a_moved_and_copied_record_is_one_record_where_it_now_is(repo):
    id = capture("The depot closes early.", cwd=repo)
    old = note_file(id)
    moved = write(old.parent.with_name("kept") / "depot.md", old.read_bytes())
    shutil.copy(moved, moved.with_name("depot copy.md"))
    old.unlink()
    run("reindex")
    assert [hit["id"] for hit in recall("depot")] == [id]
    run("forget", id, "--yes")
    run("reindex")
    assert not traces("depot")


def test_moving_a_file_to_another_project_moves_the_record(repo, home):
    path = note_file(capture("The depot closes early.", "--project", "blog"))
    (home / "projects" / "shop").mkdir()
    path.rename(home / "projects" / "shop" / "depot.md")
    assert [hit["project"] for hit in recall("depot")] == ["shop"]


def test_a_secret_in_a_file_written_by_hand_goes_no_further(home):
    token = "gh" + "p_" + "aB3" * 12
    text = f"---\ntitle: {token}\nmetadata: {{ci: {token}}}\n---\nDeploy with {token}"
    write(home / "projects" / "global" / "a.md", text)
    assert recall("deploy")
    assert traces(token) == ["projects/global/a.md"]


def overwrite(offset):
    def damage():
        with (store() / "index.db").open("r+b") as file:
            size = file.seek(0, os.SEEK_END)
            file.write(b"\xab" * (size - file.seek(offset)))

    return damage


def of_another_version():
    with closing(sqlite3.connect(store() / "index.db")) as db:
        db.execute("PRAGMA user_version = 1")


def truncate():
    os.truncate(store() / "index.db", 5000)


@pytest.mark.parametrize("then", ["recall", "reindex"])
@pytest.mark.parametrize(
    "damage",
    [delete_index, overwrite(0), overwrite(8192), truncate, of_another_version],
    ids=["deleted", "header", "pages", "truncated", "version"],
)
@pytest.mark.promise("The index is disposable")
def test_the_index_is_disposable(repo, damage, then):
    Session(repo).turn(PROMPT, ANSWER).imported().path.unlink()
    capture("Credit notes round like invoices.", cwd=repo)
    before = {hit["id"]: hit["text"] for hit in recall("invoices round")}
    damage()
    run(then)
    assert {hit["id"]: hit["text"] for hit in recall("invoices round")} == before
    assert ANSWER in before.values()


def test_a_copy_of_a_store_follows_its_own_files(repo, home, monkeypatch):
    capture("The depot closes early.", cwd=repo)
    monkeypatch.setenv("BACKSTORY_HOME", str(copy := shutil.copytree(home, home.with_name("copy"))))
    write(copy / "projects" / "shop" / "a.md", "The depot opens late.")
    assert brief(repo).count("depot") == 2


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: write(path, "")])
def test_a_damaged_session_file_stops_nothing_and_is_mended_by_its_transcript(repo, home, damage):
    session = Session(repo).turn(PROMPT, ANSWER).imported()
    damage(*home.glob("inbox/processed/*.json"))
    capture("The depot closes early.", cwd=repo)
    run("reindex")
    assert recalled("half-even", "--type", "turn") == [ANSWER]
    session.turn("go on", "Done.").imported()
    assert archived("s1") == [PROMPT, ANSWER, "go on", "Done."]
    assert recalled("half-even", "--type", "turn") == [ANSWER]
    assert len(records()) == 1


def test_a_damaged_line_of_the_archive_costs_that_turn_alone(repo, home):
    Session(repo).turn(PROMPT, ANSWER).imported()
    edit(*home.glob("inbox/processed/*.jsonl"), '{"number":1', "damaged")
    run("reindex")
    assert recalled("round", "--type", "turn") == [ANSWER]


@pytest.mark.promise("Every later version opens your store")
def test_a_store_of_a_newer_format_is_refused_and_left_alone(repo, home):
    def contents():
        return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}

    session = Session(repo).turn(PROMPT, ANSWER).imported()
    write(home / "format", "99\n")
    before = contents()
    for command in (["recall", "x"], ["capture", "x"], ["reindex"], ["import", session.path]):
        assert "upgrade" in run(*command, status=1).stderr
    assert contents() == before
    hook("Stop", summary=ANSWER, wait=False)
    wait_until(lambda: "local/problems.log" in traces("upgrade"))


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_only_its_owner_can_read_the_store(repo, home):
    Session(repo).turn(PROMPT, ANSWER).hook()
    capture("The depot closes early.", "--bank", "other")
    brief(repo)
    assert not [path for path in (home, *home.rglob("*")) if path.stat().st_mode & 0o077]
