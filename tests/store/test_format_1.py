"""Every later version must open tests/stores/format-1: a store, and its export unzipped.

Never make those files again. A new format gets a folder and a test of its own.
"""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest
from faults import changes, die, disturbed, forked, lose_privileges, needs_fork, read_only, saved
from support import (
    Session,
    archived,
    ask,
    brief,
    context,
    edit,
    json_lines,
    recall,
    recalled,
    run,
    traces,
    write,
)

from backstory.core.ids import digest
from backstory.core.records import Record
from backstory.home import Home
from backstory.privacy.tombstones import of_project
from backstory.sync.versions import merge_records

KEPT = Path(__file__).parents[1] / "stores" / "format-1"
SHOP = "--project", "shop"
BULLET = "gspskc2vx4:brqhy"
MARKS = [  # as format 1 wrote them
    {"change": "superseded", "id": BULLET, "by": "nhmzbg5fme", "turns": ["gspskc2vx4:t4"]},
    {"change": "closed", "id": "gyye0az0fg:brb40"},
    {"change": "accepted", "id": "o104zg0zyc", "by": "global"},
]


@pytest.fixture(params=["store", "export"])
def _opened(request, home):
    if request.param == "store":
        shutil.copytree(KEPT / "store", home)
    else:
        run("import", KEPT / "export")


def session(id, folder="/srv/shop", day=2):
    return Session(folder, id, at=datetime(2026, 3, day, 9, tzinfo=UTC))


@pytest.mark.usefixtures("_opened")
@pytest.mark.promise("Every later version opens your store")
def test_all_of_it_is_read():
    status = ask("status")
    assert (status["sessions"], status["turns"], status["problems"]) == (2, 13, [])
    derived = {"mental_model": 1, "observation": 1, "reflect": 1}
    assert status["records"] == {"gist": 2, "note": 4} | derived
    assert recalled("malaga") == ["The depot in Málaga closes early."]
    [deploy] = recall("deploy with Fabric", "--type", "note")
    assert "Ansible" in deploy["text"]
    assert deploy["metadata"]["team"] == "ops"
    assert "Fabric is unmaintained." in run("show", deploy["id"]).stdout
    assert "stale Redis key" in run("show", "gyye0az0fg:t4").stdout
    assert "British English" in context(*SHOP)
    assert "Ansible" in run("mental-model", "show", "deploying", *SHOP).stdout


@pytest.mark.usefixtures("_opened")
def test_its_sessions_go_on_and_keep_their_edits():
    session("rounding").turn("And the refunds?", "They round the same way.").imported()
    assert archived("rounding")[4:] == ["And the refunds?", "They round the same way."]
    assert "whole cents" in run("show", "rounding").stdout


@pytest.mark.usefixtures("_opened")
@pytest.mark.promise("Every later version opens your store")
def test_its_tombstones_of_every_kind_still_hold():
    session("merger").turn("Plan the Larkspur merger", "It is planned for May.").imported()
    session("cache").turn("The vault code is zinnia.", "Noted.").imported()
    session("unseen").turn("Is it still Quillwort?", "It is.").imported()
    session("unseen too", "/srv/blog").turn("Try a marigold theme", "Done.").imported()
    assert [word for word in ("Larkspur", "zinnia", "quillwort", "marigold") if traces(word)] == []
    assert archived("unseen") == ["", "It is."]


def test_its_other_bank_is_read(home):
    shutil.copytree(KEPT / "store", home)
    assert recalled("tea", "--bank", "user-42") == ["The user likes tea."]


# Upgrading


def with_home_sessions(source, folder):
    """A copy, as it would be had the shop's sessions run in the home folder."""
    shutil.copytree(KEPT / source, folder)
    for path in (*folder.glob("inbox/processed/*.json"), *folder.glob("sessions/*")):
        edit(path, '"project":"shop"', '"project":"global"')
        edit(path, "/srv/shop", "/home/someone")
    for path in folder.glob("records/[gor]*"):
        edit(path, '"project": "shop"', '"project": "global"')
    for kind in ("gists", "observations", "reflects") if source == "store" else ():
        (folder / "projects/shop" / kind).rename(folder / "projects/global" / kind)
    return folder


def assert_home_sessions_are_apart():
    assert not recall("invoice totals checkout Redis", "--project", "blog")
    assert recall("stale Redis key", "--project", "home-folder")
    assert "British English" in context("--project", "blog")
    for id in ("gspskc2vx4", "gyye0az0fg", "o104zg0zyc", "rhszxkah0f"):
        assert ask("show", id)["project"] == "home-folder"
    [deploy] = recall("deploy with Fabric", "--type", "note")
    assert "Ansible" in deploy["text"]


def test_what_cannot_be_rebuilt_leaves_the_local_folder(home):
    shutil.copytree(KEPT / "store", home)
    write(home / "local/sync/remote.json", '{"remote": "/srv/memory.git"}')
    write(home / "local/tokens/a.json", "{}")
    aliases = json.loads((home / "local/projects.json").read_bytes())
    run("status")
    shutil.rmtree(home / "local")
    assert (home / "format").read_text() == "2\n"
    assert json.loads((home / "projects.json").read_bytes()) == aliases
    assert (home / "tokens/a.json").exists()
    assert "/srv/memory.git" in run("status").stdout


def test_the_first_sync_does_not_put_back_a_gist_that_was_written_anew():
    base = {"project": "325crcea9a", "text": "3egmgbarhe"}  # as format 1 saved it
    old = msgspec.json.decode((KEPT / "export/records/gyye0az0fg.json").read_bytes(), type=Record)
    body = f"{old.body}\n- Branch main"
    seal = msgspec.structs.replace(old.seal, hash=digest(old.title, body))
    new = msgspec.structs.replace(old, body=body, seal=seal)
    assert merge_records(new, old, base, we_lead=False) == (new, False)


@pytest.fixture(params=["folder", "database"])
def _upgraded(request, home, tmp_path, monkeypatch):
    """The fixture's marks, and one of each kind that it lacks, in a bank of format 1."""
    is_folder = request.param == "folder"
    copy = shutil.copytree(KEPT / "store", home) if is_folder else tmp_path / "export"
    if not is_folder:
        edit(shutil.copytree(KEPT / "export", copy) / "backstory.json", "1", "2")
    [log] = copy.glob("logs/marks/*" if is_folder else "logs/marks.jsonl")
    write(
        log, log.read_text() + json_lines(mark | {"at": "2026-03-09T00:00:00Z"} for mark in MARKS)
    )
    if not is_folder:
        import psycopg

        monkeypatch.setenv("BACKSTORY_HOME", database := request.getfixturevalue("database"))
        run("import", copy)
        with psycopg.connect(database) as connection:
            connection.execute("UPDATE backstory.banks SET format = 1")


@pytest.mark.usefixtures("_upgraded")
def test_its_marks_still_hold():
    def changes_of(store):
        return {(change.change, change.id) for change in store.status_changes()}

    own = {("superseded", "n99prx6vq0"), ("used", "nhmzbg5fme")}
    assert Home().bank().read(changes_of) >= own | {(m["change"], m["id"]) for m in MARKS}
    told = context(*SHOP)
    assert "[nhmzbg5fme]" in told
    assert "[n99prx6vq0]" not in told
    assert "o104zg0zyc" in context("--project", "blog")
    assert ask("threads", *SHOP)["threads"] == []
    assert "whole cents" not in told
    assert "nhmzbg5fme" in " ".join(ask("show", BULLET)["remarks"])
    for id in ("n99prx6vq0", BULLET):
        run("supersede", id, "--undo")
    assert "[n99prx6vq0]" in context(*SHOP)
    assert not ask("show", BULLET)["remarks"]


def test_home_sessions_leave_global_before_the_first_brief(home, repo):
    with_home_sessions("store", home)
    assert "checkout" not in brief(repo)
    told = brief(repo)  # the first may not have waited for the upgrade
    assert "British English" in told
    assert "checkout" not in told
    assert_home_sessions_are_apart()


@pytest.mark.on_postgres
def test_home_sessions_of_an_old_export_leave_global(tmp_path):
    run("import", with_home_sessions("export", tmp_path / "export"))
    assert_home_sessions_are_apart()


def test_home_sessions_of_an_old_database_leave_global(tmp_path, database, monkeypatch):
    import psycopg

    monkeypatch.setenv("BACKSTORY_HOME", database)
    edit(with_home_sessions("export", tmp_path / "export") / "backstory.json", "1", "2")
    run("import", tmp_path / "export")
    assert recall("Redis", "--project", "blog")
    with psycopg.connect(database) as connection:
        connection.execute("UPDATE backstory.banks SET format = 1")
    assert_home_sessions_are_apart()


def test_a_rule_that_was_accepted_in_global_still_holds_everywhere(home):
    with_home_sessions("store", home)
    accepted = {"change": "accepted", "id": "o104zg0zyc", "at": "2026-03-09T00:00:00Z"}
    write(home / "logs/marks/other.jsonl", json.dumps(accepted) + "\n")
    assert "o104zg0zyc" in run("rules", "--project", "blog").stdout


def test_home_sessions_that_were_forgotten_with_global_stay_out(home):
    shutil.copytree(KEPT / "store", home)
    forgotten = of_project("global", datetime(2026, 3, 5, tzinfo=UTC))
    write(home / "logs/forgotten/other.jsonl", msgspec.json.encode(forgotten) + b"\n")
    session("letter", home.parent).turn("Draft the biopsy letter", "Done.").imported()
    assert not traces("biopsy")


@needs_fork
def test_an_upgrade_can_be_cut_short_anywhere(home, tmp_path):
    with_home_sessions("store", home)
    restore = saved(tmp_path)
    steps = len(changes("normalize"))
    assert steps > 20
    for step in range(steps):
        restore()
        disturbed(die, step, "normalize")
        assert_home_sessions_are_apart()
        assert (ask("status")["turns"], (home / "format").read_text()) == (13, "2\n")
        assert "/srv/blog" in (home / "projects.json").read_text()


@needs_fork
def test_a_store_that_is_read_only_is_read_as_it_is(home):
    shutil.copytree(KEPT / "store", home)
    with read_only(home):
        assert forked(lambda: lose_privileges() or test_all_of_it_is_read() or True)
    assert (home / "format").read_text() == "1\n"
