import asyncio
import json
import os
import re
import stat
import subprocess
import zipfile
from pathlib import Path

import pytest
from machines import Machine
from postgres_server import rows_holding
from support import Session, ask, edit, git, make_repo, run, write

from backstory import Memory

CENTS = "We decided to keep money as integer cents, because floats round badly."


@pytest.fixture
def old(home):
    return Machine(home)


@pytest.fixture
def new(tmp_path):
    return Machine(tmp_path / "new")


@pytest.fixture
def lived_in(old, repo):
    """A bank with some of everything."""
    Session(repo, "s1").turn("How do we store money?", CENTS).imported()
    Session(repo, "s2").turn("What of the Larkspur merger?", "It is off.").imported()
    old.run("forget", "s2", "--yes")
    fabric, ansible = (old.capture(f"We deploy with {tool}.", cwd=repo) for tool in ("Fab", "Ans"))
    old.run("supersede", fabric, "--by", ansible, "--reason", "It is unmaintained.")
    old.run("mental-model", "create", "money", "--query", "How is money stored?", cwd=repo)
    old.run("show", ansible)
    edit(old.records()[0], "integer cents", "whole cents")
    write(old.home / "projects" / "shop" / "mine.md", "Written by hand: Málaga 缓存.")
    write(old.home / "templates" / "retro.md", "## What hurt\n")
    return old


def exported(machine, name="bank.zip"):
    return Path(machine.ask("export", name)["path"])


def repacked(path, change):
    with zipfile.ZipFile(path) as export:
        files = {name: export.read(name) for name in export.namelist()}
    change(files)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as export:
        for name, data in files.items():
            export.writestr(name, data)
    return path


@pytest.mark.promise("Exports and syncs lose nothing")
def test_an_export_restores_a_bank_whole(lived_in, new, repo):
    path = exported(lived_in)
    assert "Imported 1 session (2 turns) and 5 records" in new.run("import", path).stdout
    assert new.contents() == lived_in.contents()
    assert new.context(cwd=repo) == lived_in.context(cwd=repo)
    assert (new.home / "templates" / "retro.md").read_text() == "## What hurt\n"
    new.delete_index()
    assert new.contents() == lived_in.contents()
    new.run("import", Path.home() / ".claude")
    assert not new.traces("Larkspur")
    assert new.contents() == lived_in.contents()


def test_it_moves_a_bank_into_postgresql_and_back(lived_in, new, database, repo):
    server = Machine(database)
    path, whole = exported(lived_in), lived_in.contents()
    server.run("import", path)
    assert server.contents() == whole
    assert server.context(cwd=repo) == lived_in.context(cwd=repo)
    assert server.run("import", path).output == "Nothing new in 1 file.\n"
    server.run("import", Path.home() / ".claude")
    assert not rows_holding(database, "Larkspur")
    new.run("import", exported(server, "back.zip"))
    assert new.contents() == whole
    assert new.context(cwd=repo) == lived_in.context(cwd=repo)


def test_it_merges_into_a_used_bank_in_postgresql(old, database):
    server = Machine(database)
    for machine, place in ((old, "On the train."), (server, "At the desk.")):
        id = machine.talk("s", "The safe word is quillwort.", "Noted.", place, "Right.")
    old.run("forget", f"{id}:t1", "--yes")
    server.run("import", exported(old))
    texts = [turn.text for turn in server.contents()["turns"][id]]
    assert texts == ["", "Noted.", "At the desk.", "Right.", "On the train."]
    assert not rows_holding(database, "quillwort")


def test_importing_it_again_changes_nothing(lived_in, new):
    path, before = exported(lived_in), lived_in.contents()
    new.run("import", path)
    for machine in (new, lived_in):
        assert machine.run("import", path).output == "Nothing new in 1 file.\n"
        assert machine.contents() == before


def test_it_is_private_and_holds_nothing_of_the_machine(lived_in):
    lived_in.configure('exclude = ["quillwort"]')
    write(lived_in.home / "local" / "spool" / "copy", "quillwort")
    with zipfile.ZipFile(path := exported(lived_in)) as export:
        tops = {name.partition("/")[0] for name in export.namelist()}
        assert not any(b"quillwort" in export.read(name) for name in export.namelist())
    assert tops == {"backstory.json", "projects.json", "logs", "records", "sessions", "templates"}
    assert os.name == "nt" or stat.S_IMODE(path.stat().st_mode) == 0o600


async def test_the_python_api_moves_one_bank_and_no_other(tmp_path):
    async with Memory() as memory:
        await memory.retain("Ana likes tea.", bank_id="a")
        await memory.retain("Bo likes coffee.", bank_id="b")
        export = await memory.bank("a").export(tmp_path)
        assert Path(export.path).name.startswith("backstory-a-")
        assert (await memory.import_(export.path, bank_id="c")).records == 1
        assert [hit.text for hit in (await memory.recall("likes", bank_id="c")).hits] == [
            "Ana likes tea."
        ]


def test_an_old_export_undoes_nothing_in_a_used_bank(old):
    gone, edited, first, second = map(old.capture, ("quillwort", "Port 80.", "Use A.", "Use B."))
    session = old.talk("s", "Where is the key?", "We decided to keep it in the zinnia vault.")
    old.run("supersede", first, "--by", second, "--reason", "A is slow.")
    path = exported(old)
    old.run("forget", gone, "--yes")
    old.run("forget", f"{session}:t2", "--yes")
    old.run("supersede", first, "--undo")
    old.talk("s", "And the spare?", "In the drawer.")
    old.file(edited).write_text(old.file(edited).read_text().replace("80.", "8443."))
    before = old.contents()
    assert old.run("import", path).output == "Nothing new in 1 file.\n"
    assert old.contents() == before
    assert old.traces("quillwort") + old.traces("zinnia") == []


def test_what_it_forgot_is_forgotten_where_it_is_imported(old, new):
    for machine in (old, new):
        machine.talk("s", "The safe word is quillwort.", "Noted.")
    old.run("forget", "s", "--yes")
    assert "forgotten here too" in new.run("import", exported(old)).stderr
    assert not new.traces("quillwort")


def test_a_bank_that_was_once_emptied_does_not_empty_another(old, new):
    new.talk("mine", "How do we store money?", CENTS)
    old.capture("A false start.")
    old.run("forget", "--everything", "--yes")
    before = new.contents()
    assert "1 session here" in new.run("import", exported(old), status=1).stderr
    assert new.contents() == before


def test_a_record_edited_in_both_keeps_both_versions_once(old, new):
    id = old.capture("Staging is at the usual port.")
    new.run("import", exported(old))
    for machine, port in ((old, "port 8443"), (new, "port 9000")):
        edit(machine.file(id), "\nStaging is at the usual port", f"\nStaging is at {port}")
    assert f"{id} was edited on both sides" in new.run("import", exported(old)).stderr
    assert new.run("import", exported(old)).output == "Nothing new in 1 file.\n"
    assert new.text(id).count("port 8443") == new.text(id).count("port 9000") == 1


def test_a_namesake_stays_apart_and_a_clone_joins(old, new, tmp_path):
    api = make_repo(tmp_path / "north" / "api", "https://example.com/north/api.git")
    other = make_repo(tmp_path / "south" / "api", "https://example.com/south/api.git")
    old.capture("The north deploys on Fridays.", cwd=api)
    new.capture("The south deploys on Mondays.", cwd=other)
    new.run("import", exported(old))
    git(tmp_path, "clone", api, "copy")
    git(tmp_path / "copy", "remote", "set-url", "origin", "git@example.com:north/api")
    assert new.recalled("deploys", cwd=other) == ["The south deploys on Mondays."]
    assert new.recalled("deploys", cwd=tmp_path / "copy") == ["The north deploys on Fridays."]


def test_the_config_of_the_importing_machine_holds(old, new):
    old.talk("s", "The ticket is ACME-4471.", "Noted.")
    old.talk("t", "The safe word is quillwort.", "Noted.", project="secret")
    new.configure('exclude = ["secret"]\nredact = ["ACME-\\\\d+"]')
    assert new.ask("import", exported(old))["excluded_sessions"] == 1
    assert new.traces("4471") + new.traces("quillwort") == []
    assert new.archived("s")[0] == "The ticket is [redacted]."


def test_a_template_is_not_overwritten_and_runs_no_code(old, new, tmp_path):
    write(old.home / "templates" / "retro.md", "## Theirs")
    made = json.dumps(str(tmp_path / "made"))
    write(
        old.home / "templates" / "stop.md",
        f"{{{{ cycler.__init__.__globals__.os.mkdir({made}) }}}}",
    )
    mine = write(new.home / "templates" / "retro.md", "## Mine")
    assert "retro.md is kept as it is" in new.run("import", exported(old)).stderr
    assert "## Opening request" in new.text(new.talk("s", "How do we store money?", CENTS))
    assert mine.read_text() == "## Mine"
    assert not (tmp_path / "made").exists()


def first(files, folder):
    return next(name for name in files if name.startswith(folder))


def replacing(folder, old, new):
    def change(files):
        name = first(files, folder)
        assert old in files[name]
        files[name] = files[name].replace(old, new)

    return change


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (replacing("backstory.json", b"2", b"3"), "has format 3.*upgrade backstory"),
        (replacing("records/", b'"title"', b'"tilte"'), "is damaged.*title"),
        (replacing("records/", b'"id": "', b'"id": "../'), "is damaged.*its id"),
        (replacing("sessions/", b'"number":2', b'"number":1'), "is damaged.*out of order"),
        (replacing("sessions/", b'"project":"shop"', b'"project":""'), "cannot name a project"),
        (lambda files: files.update({"logs/marks.jsonl": b"[" * 100_000}), "is damaged"),
        (lambda files: files.pop("logs/forgotten.jsonl"), "lacks logs/forgotten"),
        (lambda files: files.update({"templates/../../x.md": b"x"}), "reaches outside"),
        (lambda files: files.update({"/etc/x.md": b"x"}), "reaches outside"),
        (lambda files: files.update({"records/x.json": b" " * 120_000_000}), "unpack to 120 MB"),
    ],
)
def test_a_bad_export_is_refused_whole(old, new, change, told):

    old.talk("s", "How do we store money?", CENTS)
    assert re.search(told, new.run("import", repacked(exported(old), change), status=1).stderr)
    assert not any(new.contents().values())


def test_one_that_is_cut_off_or_altered_is_refused_or_restored_whole(old, new):
    old.talk("s", "How do we store money?", CENTS)
    data = exported(old).read_bytes()
    for end in (50, len(data) // 2, len(data) - 1):
        cut = write(Path("cut.zip"), data[:end])
        assert "cut off or damaged" in new.run("import", cut, status=1).stderr
    for place in range(0, len(data), 67):
        machine = Machine(new.home / str(place))
        write(Path("hit.zip"), data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :])
        result = asyncio.run(Memory(machine.home).import_("hit.zip"))
        held = machine.contents()
        assert not any(held.values()) if result.unreadable else held == old.contents()


def test_names_within_it_cannot_reach_outside_the_store(old, new, tmp_path):
    write(old.home / "projects" / "%2E%2E" / "a.md", "---\nid: x/../../../../../y\n---\nEscape.")
    new.run("import", exported(old))
    assert new.contents() == old.contents()
    assert [path.parent.parent.name for path in tmp_path.rglob("*y.md")] == ["%2E%2E"]


def test_an_unzipped_export_imports_too(lived_in, new):
    with zipfile.ZipFile(exported(lived_in)) as export:
        export.extractall("unzipped")
    new.run("import", "unzipped")
    assert new.contents() == lived_in.contents()


def test_it_replaces_only_an_export_and_names_what_it_leaves_out(old):
    write(old.home / "projects" / "shop" / "broken.md", "---\ntitle: *draft*: fix\n---\nText.")
    thesis = write(Path("thesis.zip"), "Three years of work.")
    assert "is no export" in run("export", thesis, status=1).stderr
    assert thesis.read_text() == "Three years of work."
    assert "no folder" in run("export", "nowhere/bank.zip", status=1).stderr
    assert "broken.md" in ask("export", exported(old))["problems"][0]


@pytest.mark.parametrize(
    "command", [["export", "x.zip"], ["import", "bank.zip"], ["sync", "--remote", "r"]]
)
def test_a_store_of_a_newer_format_is_refused_untouched(old, new, command):
    old.capture("A note.")
    exported(old)
    write(new.home / "format", "3\n")
    assert "upgrade backstory" in new.run(*command, status=1).stderr
    assert [path.name for path in new.home.rglob("*")] == ["format"]


def test_a_new_name_with_no_extension_is_a_folder(old):
    path = exported(old, "backups")
    assert (path.parent, path.suffix) == (Path("backups").absolute(), ".zip")


def test_it_cannot_be_committed_with_the_code_by_accident(old, repo):
    old.capture("The merger is in May.", cwd=repo)
    assert Path(old.ask("export", cwd=repo)["path"]).parent == Path.home()
    for folder in (".", "backups"):
        assert "outside" in old.run("export", folder, cwd=repo, status=1).stderr
    assert [path.name for path in repo.iterdir()] == [".git"]
    old.run("export", "my [old] memory.zip", cwd=repo)
    assert (repo / "my [old] memory.zip").exists()
    assert not subprocess.check_output(["git", "-C", repo, "status", "--porcelain"])


def test_a_persons_own_keys_in_frontmatter_go_along(old, new, home, tmp_path):
    write(home / "projects" / "shop" / "a.md", f"---\nid: n1\ntags: [money, audit]\n---\n{CENTS}\n")
    old.run("export", tmp_path / "all.zip")
    new.run("import", tmp_path / "all.zip")
    [restored] = new.records("note")
    assert '"tags": ["money", "audit"]' in restored.read_text("utf-8")
