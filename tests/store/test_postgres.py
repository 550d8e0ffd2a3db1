"""What only a database can do or get wrong. The rest of the suite runs on both back ends."""

import asyncio
import json
import traceback
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest
from faults import forked, needs_fork
from postgres_server import rows_holding, sql
from support import Session, ask, capture, finish, hook, make_repo, recalled, run, spawn, write

from backstory import InvalidInput, Memory, StoreError
from backstory.core.events import Note
from backstory.forget.operations import forget
from backstory.home import Home
from backstory.retain.operations import (
    import_,
    make_conversation,
    make_note,
    retain,
    retain_conversation,
)

NOW = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture
def url(database, monkeypatch):
    monkeypatch.setenv("BACKSTORY_HOME", database)
    return database


def note(text):
    return Note(record=make_note(text, None, None, NOW, None, "user"))


def talk(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


def files():
    return [path for path in Path.home().rglob("*") if path.is_file()]


def test_another_machine_finds_the_same_memories_and_projects(url, tmp_path, monkeypatch):
    first = make_repo(tmp_path / "shop", remote="https://example.com/shop.git")
    capture("We deploy with Ansible.", cwd=first)
    assert not files()

    monkeypatch.setenv("HOME", str(tmp_path / "other"))
    clone = make_repo(tmp_path / "renamed", remote="https://example.com/shop.git")
    assert recalled("deploy", cwd=clone) == ["We deploy with Ansible."]


async def test_banks_share_no_aliases(url, tmp_path):
    memory = Memory(url)
    for user in ("ann", "quillwort"):
        repo = make_repo(tmp_path / user / "shop", remote=f"https://example.com/{user}/shop.git")
        session = Session(repo).turn("How do invoices round?", "We decided to round half-even.")
        assert (await memory.import_(session.path, bank_id=user)).projects == ["shop"]
    await memory.retain("The depot closes early.", project="shop", bank_id="third")
    with zipfile.ZipFile((await memory.export(tmp_path, bank_id="third")).path) as export:
        assert json.loads(export.read("projects.json")) == {"shop": {}}

    await memory.forget(everything=True, bank_id="quillwort")
    assert rows_holding(url, "quillwort") == ["banks"]
    assert "aliases" in rows_holding(url, "example.com/ann")


def test_a_mapped_project_keeps_its_bank_and_its_namesake_stays_out(url, home, tmp_path):
    write(home / "config.toml", '[banks]\nshop = "work"\n')
    ours, namesake = (make_repo(tmp_path / it / "shop", f"https://example.com/{it}") for it in "ab")
    capture("Note one.", cwd=ours)
    capture("Note two.", cwd=namesake)
    clone = make_repo(tmp_path / "renamed", "https://example.com/a")
    assert recalled("note", cwd=clone) == ["Note one."]
    assert recalled("note", "--bank", "work", cwd=clone) == ["Note one."]


async def test_more_imports_than_connections_do_not_wait_for_each_other(url, tmp_path):
    memory, export = Memory(url), tmp_path / "export.zip"
    await memory.retain("The depot closes early.", project="shop")
    await memory.export(export)
    with ThreadPoolExecutor(24) as threads:
        results = threads.map(lambda n: import_(Home(url), export, bank_id=f"b{n}"), range(24))
        assert [result.records for result in results] == [1] * 24


def test_reading_a_bank_does_not_make_it(url):
    capture("We deploy with Ansible.", "--bank", "a")
    assert recalled("deploy", "--bank", "b") == []
    asyncio.run(Memory().export(Path.home(), bank_id="b"))
    assert [bank.name for bank in Home().banks()] == ["default", "a"]


def test_a_bank_moves_from_a_folder_to_a_database_and_back(database, repo, tmp_path):
    Session(repo).turn("How do invoices round?", "We decided to round half-even.").imported()
    old, new = capture("Use tabs.", cwd=repo), capture("Use spaces.", cwd=repo)
    run("supersede", old, "--by", new, "--reason", "The formatter says so.")
    before = ask("recall", "round spaces tabs", cwd=repo)

    source = {}
    for step, home in enumerate((database, str(tmp_path / "again"))):
        run("export", tmp_path / f"{step}.zip", env=source)
        run("import", tmp_path / f"{step}.zip", env=(source := {"BACKSTORY_HOME": home}))
        after = ask("recall", "round spaces tabs", cwd=repo, env=source)
        assert [hit["text"] for hit in after["hits"]] == [hit["text"] for hit in before["hits"]]


@pytest.mark.parametrize("text", ["a\0b", "a\1\2b\1", "100% ? %s $1 '; --", '{"a", NULL} \\x'])
async def test_any_text_comes_back_as_it_was(url, text):
    memory, body = Memory().bank("it's %s?"), f"Quillwort {text} end"
    await memory.retain(body, project="{NULL}", metadata={text: text})
    found = await memory.recall(body, project="{NULL}", metadata={text: text})
    assert [(hit.text, hit.metadata) for hit in found.hits] == [(body, {text: text})]


def test_a_small_bank_and_a_narrow_filter_still_get_their_nearest(url):
    import numpy as np

    from backstory.core.filters import Filter

    near, far = np.eye(2, dtype=np.float32)
    for name, project, count, vector in (
        ("a", "x", 90, near),
        ("b", "x", 90, near),
        ("b", "y", 3, far),
    ):
        bank = Home().bank(name)
        said = talk(*(f"Line {number} of {project}." for number in range(count)))
        retain_conversation(
            Home().for_caller(bank=bank.name), said, session_id=project, project=project
        )
        with bank.open() as store:
            digests = dict(store.search.digests(store.vectors("m").missing(Filter())))
            store.vectors("m").add(digests, np.tile(vector, (len(digests), 1)))

    with bank.open() as store:
        found = store.vectors("m").near(near).nearest(Filter(projects=("y",), types=("turn",)), 5)
        assert [each.text for each in store.search.passages(found).values()] == [
            f"Line {number} of y." for number in range(3)
        ]
    forget(Home().for_caller(bank=bank.name), project="y")
    with bank.open() as store:
        kept = store.search.digests(store.vectors("m").near(near).nearest(Filter(), 999))
    assert sql(url, "SELECT count(*) FROM backstory.vectors WHERE bank = 2") == [
        (len({digest for _, digest in kept}),)
    ]


def test_forgotten_words_leave_the_files_with_a_full_vacuum(url, postgres, repo):
    def files_holding(word):
        sql(url, "CHECKPOINT")
        [(number,)] = sql(url, "SELECT oid FROM pg_database WHERE datname = current_database()")
        folder = postgres.folder / "data" / "base" / str(number)
        return [path for path in folder.iterdir() if word in path.read_bytes().lower()]

    Session(repo).turn("Is quillwort the safe word?", "We decided on quillwort.").imported()
    capture("Quillwort it is."), capture("Use tabs.")
    sql(url, "ANALYZE")
    assert files_holding(b"quillwort")

    run("forget", "--matching", "quillwort", "--yes")
    assert rows_holding(url, "quillwort") == []
    sql(url, "VACUUM FULL")
    assert files_holding(b"quillwort") == []


# The queue


def test_events_wait_in_order_for_any_process(url):
    with Home().bank("a").open() as store:
        for length in (1, 3, 2, 3):
            store.inbox.add(make_conversation(talk(*"xyz"[:length]), "s", None, None))
    finish(spawn("normalize", "--bank", "a"))
    with Home().bank("a").open() as store:
        id = store.search.ids_like("s")[0]
        assert [turn.text for turn in store.turns(id)] == ["x", "y", "z"]


def test_processes_that_start_on_an_empty_database_lose_and_double_nothing(url):
    texts = ["The same note.", "The same note.", "Note one.", "Note two."]
    for process in [spawn("capture", text) for text in texts]:
        finish(process)
    assert sorted(recalled("note")) == sorted(set(texts))


async def test_more_writers_than_connections_all_get_their_turn(url):
    memory = Memory()
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(24))
    await asyncio.gather(*(memory.retain(f"Note {n}.", bank_id=f"b{n % 12}") for n in range(24)))
    for number in range(12):
        assert (await memory.status(bank_id=f"b{number}")).records == {"note": 2}


def test_a_reader_does_not_wait_for_ever_for_a_writer(url, monkeypatch):
    monkeypatch.setattr("backstory.home.bank.READER_WAIT_SECONDS", 0.05)
    capture("Note one.")
    with Home().bank().open() as store:
        store.inbox.add(note("Note two."))
    import psycopg

    with psycopg.connect(url) as writer:
        writer.execute("SELECT FROM backstory.banks FOR UPDATE")
        assert recalled("note") == ["Note one."]
    assert len(recalled("note")) == 2


def test_an_event_that_is_refused_is_undone_and_kept_and_stops_no_other(url):
    capture("Note one.")
    sql(url, "ALTER TABLE backstory.passages ADD CHECK (text NOT LIKE '%uillwort%')")
    with Home().bank().open() as store:
        store.inbox.add(note("Note two."))
    assert "backstory.events" in run("capture", "Note quillwort.", status=1).stderr

    status = ask("status")
    assert (status["records"], status["pending"], status["failed"]) == ({"note": 2}, 0, 1)
    assert "could not be applied" in run("doctor", status=1).stdout
    assert rows_holding(url, "quillwort") == ["events"]
    run("forget", "--matching", "quillwort", "--yes")
    assert rows_holding(url, "quillwort") == []


def test_doctor_finds_the_failed_events_of_any_bank_and_tries_them_again(url):
    capture("Note one.")
    sql(url, "ALTER TABLE backstory.passages ADD CONSTRAINT no CHECK (text NOT LIKE '%wort%')")
    for bank in ("liverwort", "quillwort", "stonewort"):
        with pytest.raises(StoreError, match="not stored"):
            retain(Home(), f"Note {bank}.", bank_id=bank)
    forget(Home(), everything=True, bank_id="stonewort")
    assert rows_holding(url, "stonewort") == ["banks"]

    sql(url, "ALTER TABLE backstory.passages DROP CONSTRAINT no")
    assert run("doctor", "--fix").stderr.count("1 failed event again; 0 still failed") == 2
    assert recalled("note", "--bank", "quillwort") == ["Note quillwort."]


# Failures


def test_kept_connections_survive_a_restart(url, postgres):
    capture("Note one.")
    postgres.restart()
    capture("Note two.")

    postgres.stop()
    try:
        message = run("recall", "note", status=1).stderr
    finally:
        postgres.start()
    assert "Check that it is running" in message
    assert len(recalled("note")) == 2


def test_a_pool_that_cannot_grow_says_why(url, postgres):
    from backstory.store.postgres.database import connect

    name = url.rpartition("/")[2]
    with connect(url).transaction(lambda connection: None):
        postgres.sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        assert "not currently accepting connections" in run("status", status=1).stderr
        postgres.sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert recalled("note") == []


def test_a_wrong_password_is_named(url, postgres):
    wrong = {"BACKSTORY_HOME": url.replace(postgres.password, "wrong")}
    [line] = finish(spawn("status", env=wrong), status=1)[1].splitlines()
    assert "password authentication failed" in line


@needs_fork
def test_a_forked_child_makes_connections_of_its_own(url):
    from backstory.store.postgres.database import connect

    def backend():
        return connect(url).execute("SELECT pg_backend_pid()")

    backend()
    theirs = sql(url, "SELECT pid FROM pg_stat_activity WHERE datname = current_database()")
    assert forked(backend)[0] not in theirs
    assert backend()[0] in theirs


def test_a_batch_that_loses_its_connection_leaves_its_events_pending(url):
    bank = Home().bank()

    def cut_short():
        with bank.open() as store:
            store.inbox.add(note("Note one."))
            with bank.writer(store).batch():
                ending = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                sql(url, f"{ending} WHERE datname = current_database() AND pid != pg_backend_pid()")

    with pytest.raises(StoreError, match="Nothing stored has been lost"):
        cut_short()
    assert sql(url, "SELECT count(*) FROM backstory.records") == [(0,)]
    assert recalled("note") == ["Note one."]


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://postgres:hunter2@{}",
        "postgres://postgres@{}?password=hunter2",
        "postgresql://postgres:a@hunter2@{}",
        "postgresql://postgres:hunter2/a@{}",
        "postgresql://postgres:%hunter2@{}",
        "postgresql:/postgres:hunter2@{}",
        "mysql://postgres:hunter2@{}",
    ],
)
async def test_no_message_gives_the_password_away(postgres, form):
    with pytest.raises((InvalidInput, StoreError), match="URL") as caught:
        await Memory(form.format(f"127.0.0.1:{postgres.port}/postgres")).status()
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert not files()


def test_status_names_the_database_without_its_password(url, postgres):
    assert ask("status")["home"] == url.replace(f":{postgres.password}", "")


def test_a_hook_captures_into_the_usual_folder_and_setup_says_so(url, home):
    assert "Hooks capture into a folder" in run("setup", "--yes", status=1).stderr
    hook("Stop", last_assistant_message="We round half-even.")
    assert list(Path.home().iterdir()) == [home]
    assert recalled("round", env={"BACKSTORY_HOME": str(home)})


def test_a_role_that_may_not_install_pgvector_is_told_who_can(database, postgres):
    name = database.rpartition("/")[2]
    postgres.sql(f"CREATE ROLE {name} LOGIN PASSWORD '{postgres.password}'")
    postgres.sql(f"ALTER DATABASE {name} OWNER TO {name}")
    plain = {"BACKSTORY_HOME": database.replace("//postgres:", f"//{name}:")}
    assert "CREATE EXTENSION vector" in finish(spawn("status", env=plain), status=1)[1]

    sql(database, f"CREATE SCHEMA extensions AUTHORIZATION {name}")
    sql(database, "CREATE EXTENSION vector SCHEMA extensions")
    finish(spawn("capture", "Note one.", env=plain))
    assert recalled("note", env={"BACKSTORY_HOME": database}) == ["Note one."]


# Versions


def test_a_newer_schema_is_refused_untouched_even_by_a_running_process(url):
    capture("Note one.")
    sql(url, "INSERT INTO backstory.migrations VALUES (99)")
    assert "has schema 99" in run("capture", "Note quillwort.", status=1).stderr
    assert "has schema 99" in finish(spawn("capture", "Note quillwort."), status=1)[1]
    assert rows_holding(url, "quillwort") == []


def test_steps_that_are_due_are_taken_all_or_none(url, monkeypatch):
    from backstory.store.postgres import migrations
    from backstory.store.postgres.database import Database

    def upgrade(*steps):
        with monkeypatch.context() as patch:
            patch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, *steps])
            patch.setattr(migrations, "VERSION", migrations.VERSION + len(steps))
            database = Database(url)
            try:
                return database.execute("SELECT count(*) FROM backstory.later, backstory.records")
            finally:
                database.close()

    capture("Note one.")
    step = "CREATE TABLE backstory.later AS SELECT 1"
    with pytest.raises(StoreError):
        upgrade(step, "SELECT FROM nowhere")
    assert recalled("note") == ["Note one."]
    assert upgrade(step) == [(1,)]


def test_an_index_of_older_terms_is_rebuilt_by_the_next_read(url, repo):
    Session(repo).turn("How do invoices round?", "We decided to round half-even.").imported()
    before = recalled("invoices")
    sql(url, "UPDATE backstory.banks SET indexed = 0; DELETE FROM backstory.postings")
    assert recalled("invoices") == before != []
