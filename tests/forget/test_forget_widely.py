"""Forgetting a part of a session, a project, a bank, or all that holds some text."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from support import (
    Session,
    archived,
    ask,
    brief,
    capture,
    delete_index,
    edit,
    finish,
    gist,
    make_repo,
    recall,
    recalled,
    records,
    run,
    spawn,
    traces,
    write,
)

from backstory import InvalidInput, Memory

pytestmark = pytest.mark.on_postgres

SECRET = "The root cause is that the Larkspur merger renamed the accounts, so the totals fail."
HARMLESS = "We decided to keep the exporter on one thread, because the cursor is not shareable."


@pytest.fixture
def session(repo):
    session = Session(repo).turn("Find the leak in the exporter", HARMLESS)
    return session.turn("Why do the totals fail?", SECRET).turn("Thanks", "Any time.")


def bullet(word):
    bullets = ask("show", recall("--type", "gist")[0]["id"])["bullets"]
    return next(id for id, text in bullets.items() if word in text)


def stays_gone(session, word):
    delete_index()
    run("reindex")
    run("import", shutil.copy(session.path, session.path.with_name("copy.jsonl")))
    session.hook(last_assistant_message=SECRET)
    assert not traces(word)


@pytest.mark.folder_only
@pytest.mark.parametrize("named_by", ["bullet", "turn", "text"])
@pytest.mark.promise("What is forgotten leaves no byte")
def test_a_part_of_a_session_goes_and_the_rest_stays(session, repo, named_by):
    session.hook()
    assert "Larkspur" in brief(repo)
    id = bullet("Larkspur")
    target = {"bullet": [id], "turn": [f"{id[:10]}:t4"], "text": ["--matching", "LARKSPUR  merger"]}
    [loss] = ask("forget", *target[named_by], "--yes")["trimmed"]
    assert loss["turns"] == 1
    assert not traces("Larkspur")
    assert "one thread" in gist()
    assert "[t4] (forgotten)" in run("show", f"{id[:10]}:t5").stdout

    stays_gone(session, "Larkspur")
    session.turn("Now the logo", "It is blue.").hook()
    assert archived("s1")[3:] == ["", "Thanks", "Any time.", "Now the logo", "It is blue."]
    session.fork("fork").turn("And the font?", "It is serif.").imported()
    assert archived("fork") == ["And the font?", "It is serif."]
    assert not traces("Larkspur")


def test_the_answer_before_a_forgotten_prompt_stays_in_the_gist(session):
    session.imported()
    run("forget", f"{recall()[0]['id']}:t3", "--yes")
    assert "one thread" in recalled("--type", "gist")[0]


@pytest.mark.folder_only
def test_an_edited_gist_keeps_what_its_owner_wrote_and_its_old_copy_goes(session):
    session.imported()
    [path] = records()
    shutil.copy(path, path.with_name("old copy.md"))
    edit(path, "## Opening request", "Ask legal first.\n\n## Opening request")
    run("forget", bullet("Larkspur"), "--yes")
    assert not traces("Larkspur")
    assert "Ask legal first." in gist()
    assert "one thread" in gist()


@pytest.mark.folder_only
@pytest.mark.parametrize("edited", [False, True])
def test_a_title_goes_with_the_turn_that_it_came_from(repo, edited):
    Session(repo).turn("Plan the Larkspur merger", HARMLESS).imported()
    if edited:
        edit(records()[0], "one thread", "a single thread")
    run("forget", f"{recall()[0]['id']}:t1", "--yes")
    assert not traces("Larkspur")
    assert "thread" in gist()


def test_a_bullet_of_a_note_goes_alone():
    id = capture("-", stdin="- the safe word is quillwort\n- the depot closes early")
    run("forget", next(iter(ask("show", id)["bullets"])), "--yes")
    assert not traces("quillwort")
    assert recalled("depot") == ["- the depot closes early"]


@pytest.mark.folder_only
@pytest.mark.promise("What is forgotten leaves no byte")
def test_text_goes_from_every_place_that_can_hold_it(session, repo, home):
    old, new = capture("We deploy with Fabric.", cwd=repo), capture("Ansible it is.", cwd=repo)
    run("supersede", old, "--by", new, "--reason", "Larkspur runs Ansible")
    capture("Larkspur is confidential.", "--global")
    write(home / "projects" / "shop" / "mine.md", "# Mine\n\nCall larkspur on Monday.")
    named = Session(repo, "named", branch="larkspur-prep").turn("Tidy the exporter", "Done.")
    named.append(json.dumps({"type": "custom-title", "customTitle": "Larkspur prep"}) + "\n")
    named.call("Bash", {"command": "ls"}, "larkspur: denied", failed=True).imported()
    session.hook()
    capture("We did decide to export on one thread.", cwd=repo)
    capture("We did decide to buy Larkspur.", cwd=repo)
    run("mental-model", "create", "plans", "--query", "what did we decide?", cwd=repo)
    run("reflect", "--save", cwd=repo)
    run("distill", cwd=repo)
    write(home / "inbox" / "failed" / "1.json", json.dumps({"event": {"prompt": "Larkspur?"}}))
    assert "Larkspur" in brief(repo)

    run("forget", "--matching", "-", "--yes", stdin="larkspur\n")
    assert not traces("Larkspur")
    assert recalled("Ansible", cwd=repo)
    assert "one thread" in run("mental-model", "show", "plans", cwd=repo).stdout
    named.turn("Go on", "Done again.").hook()
    assert archived("named")[-1] == "Done again."
    stays_gone(session, "Larkspur")


@pytest.mark.folder_only
def test_forgotten_text_is_kept_out_of_sessions_that_had_begun_but_not_of_new_ones(session, repo):
    run("forget", "--matching", "Larkspur", "--yes")
    session.imported()
    assert not traces("Larkspur")
    later = datetime.now(UTC) + timedelta(seconds=1)
    Session(repo, "later", at=later).turn("Larkspur is public now", "Good.").imported()
    assert archived("later") == ["Larkspur is public now", "Good."]


@pytest.mark.folder_only
def test_a_file_that_could_not_be_searched_is_named(home):
    path = write(home / "projects" / "shop" / "a.md", "---\ntitle: *draft*: fix\n---\nquillwort")
    assert str(path) in run("forget", "--matching", "quillwort", "--yes").stderr


@pytest.mark.folder_only
def test_a_project_goes_whole_and_can_begin_again(session, repo, tmp_path):
    other = make_repo(tmp_path / "other")
    capture("The depot closes early.", cwd=other)
    capture("Larkspur is confidential.", cwd=repo)
    session.hook()
    run("distill", cwd=repo)
    unseen = Session(repo, "unseen").turn("Draft the Larkspur letter", "Done.")
    assert "claude-code" in run("forget", "--project", "shop", "--yes").stderr
    unseen.imported()
    stays_gone(session, "Larkspur")
    assert ask("status")["projects"] == ["other"]

    capture("We start afresh.", cwd=repo)
    later = datetime.now(UTC) + timedelta(seconds=1)
    Session(repo, "later", at=later).turn("Find the leak in the exporter", HARMLESS).imported()
    assert "afresh" in brief(repo)
    assert "exporter" in brief(repo)


async def test_a_bank_goes_whole_and_no_other_is_touched():
    async with Memory() as memory:
        for bank, word in (("leaving", "quillwort"), ("staying", "bladderwrack")):
            await memory.retain(f"The word is {word}.", bank_id=bank)
            said = [{"role": "user", "content": f"I grow {word}."}]
            await memory.retain_conversation(said, session_id="s", bank_id=bank)
        forgotten = await memory.forget(everything=True, bank_id="leaving")
        assert sorted(loss.type for loss in forgotten.destroyed) == ["note", "session"]
        assert not traces("quillwort")
        assert (await memory.recall("bladderwrack", bank_id="staying")).hits

        await memory.retain(
            "Back.", occurred_at=datetime(2020, 1, 1, tzinfo=UTC), bank_id="leaving"
        )
        assert (await memory.recall("back", bank_id="leaving")).hits


def test_the_preview_lists_what_would_go_and_takes_nothing(session):
    session.imported()
    note = capture("Larkspur is confidential.")
    preview = ask("forget", "--matching", "larkspur", "--dry-run")
    assert note in run("forget", "--matching", "larkspur", stdin="n\n", status=1).stderr
    assert len(recalled("confidential")) == 1
    assert ask("forget", "--matching", "larkspur", "--yes") == preview


def test_the_preview_lists_a_replacement_that_loses_its_reason():
    old, new = capture("We deploy with Fabric."), capture("Ansible it is.")
    run("supersede", old, "--by", new, "--reason", "Fabric is unmaintained")
    assert [loss["id"] for loss in ask("forget", old, "--dry-run")["trimmed"]] == [new]
    run("forget", old, "--yes")
    assert not traces("Fabric")


def test_what_arrives_while_a_person_reads_the_preview_is_asked_about_too():
    capture("The depot closes early.")
    process = spawn("forget", "--everything")
    assert process.stderr.readline() == b"Goes whole:\n"
    capture("The depot opens late.")
    assert "opens late" in finish(process, b"y\nn\n", status=1)[1]
    assert len(recalled("depot")) == 2


async def test_an_unrelated_memory_that_is_dated_ahead_does_not_prolong_a_forgetting():
    async with Memory() as memory:
        await memory.retain("The lease ends.", occurred_at=datetime(2099, 1, 1, tzinfo=UTC))
        await memory.forget(matching="Larkspur")
        await memory.retain("Larkspur is public now.")
    assert recalled("Larkspur") == ["Larkspur is public now."]


@pytest.mark.parametrize(
    "given",
    [{}, {"matching": " "}, {"matching": "a"}, {"id": "n1", "everything": True}, {"matching": 7}],
)
async def test_a_vague_request_destroys_nothing(given):
    capture("Use a tab.")
    with pytest.raises(InvalidInput):
        await Memory().forget(**given)
    assert recalled("tab")
