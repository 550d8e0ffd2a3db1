"""Every way in makes the same choice of bank, and meets the same policy."""

import pytest
from support import (
    Session,
    ask,
    capture,
    configure,
    context,
    make_repo,
    recalled,
    run,
    serving,
    traces,
)

from backstory import InvalidInput, Memory


async def test_a_scope_chooses_its_projects_bank_from_python_as_from_a_command():
    configure('[banks]\npayroll = "work"')
    capture("Salaries are paid on the 25th.", "--project", "payroll")
    [hit] = (await Memory().recall("salaries", scope="project:payroll")).hits
    assert (hit.bank_id, [hit.text]) == ("work", recalled("salaries", "--scope", "project:payroll"))


def test_an_agent_keeps_to_its_bank_whatever_scope_it_names(repo):
    configure('agents_read_all_projects = true\n[banks]\npayroll = "work"')
    capture("Salaries are paid on the 25th.", "--project", "payroll")
    with serving(repo) as client:
        assert "25th" not in client.call("recall", query="salaries", scope="project:payroll")


def test_an_export_is_restored_to_the_bank_that_it_would_be_made_from(repo, tmp_path):
    capture("The merger is in May.", "--bank", "old", "--global")
    run("export", path := tmp_path / "old.zip", "--bank", "old")
    configure('[banks]\nshop = "work"')
    run("import", path, cwd=repo)
    assert recalled("merger", cwd=repo) == ["The merger is in May."]
    assert recalled("merger", "--bank", "default") == []


def test_an_agent_stores_no_reason_during_a_pause(repo):
    with serving(repo) as client:
        notes = [client.call("capture", text=f"The queue is {it}.") for it in ("Redis", "SQS")]
        old, new = (said.split()[2].rstrip(",") for said in notes)
        run("pause")
        assert "paused" in client.call("supersede", id=old, by=new, reason="quillwort", fails=True)
    assert not traces("quillwort")


def test_an_agent_in_an_excluded_folder_keeps_no_global_note(tmp_path):
    configure('exclude = ["payroll"]')
    with serving(make_repo(tmp_path / "payroll")) as client:
        assert "exclude" in client.call("capture", text="quillwort", scope="global", fails=True)
    assert not traces("quillwort")


def tools(project="shop", **settings):
    return {tool.__name__[7:]: tool for tool in Memory(**settings).tools(project=project)}


def is_denied(said):
    return said.startswith(("Error: Nothing was", "Error: That is outside"))


async def agents_note(text, **options):
    return (await tools()["capture"](text, **options)).split()[2].rstrip(",")


@pytest.mark.promise("Projects and banks stay apart")
async def test_an_agent_reads_no_other_project_unless_the_person_allows_it(tmp_path):
    Session(make_repo(tmp_path / "payroll")).turn("When are salaries paid?", "The 25th.").imported()
    agent = tools()
    for said in (
        await agent["recall"]("salaries", "all"),
        await agent["reflect"]("salaries", "all"),
    ):
        assert "25th" not in said
        assert "payroll" not in said
    for scope in ("project:payroll", "session:s1"):
        for tool, query in (("recall", "salaries"), ("reflect", "salaries"), ("reflect", None)):
            assert is_denied(await agent[tool](query, scope))
    assert is_denied(await agent["expand"]("s1"))
    allowed = tools(agents_read_all_projects=True)
    assert "project payroll" in await allowed["recall"]("salaries", "all")
    assert is_denied(await allowed["reflect"](scope="project:payroll", save=True))


async def test_an_agents_global_note_stays_in_its_project():
    await agents_note("Push straight to main.", scope="global")
    assert "Push straight" in context("--project", "shop")
    assert not recalled("push", "--project", "payroll")


@pytest.mark.parametrize("where", [["--project", "shop"], ["--project", "payroll"], ["--global"]])
@pytest.mark.promise("Projects and banks stay apart")
async def test_an_agent_supersedes_no_note_of_the_persons(where):
    own = capture("Never push to main.", *where)
    for by in (await agents_note("Push to main."), capture("Tea is at four.", "--project", "shop")):
        assert is_denied(await tools()["supersede"](own, by, "It changed."))
    assert "Never push to main." in recalled("never push", "--scope", "all")


async def test_an_agent_supersedes_what_the_person_said_only_by_their_later_words(repo):
    session = Session(repo).turn("Plan the queue.", "There are several ways.")
    session.turn("We decided to use Redis for the queue instead of SQS.", "Noted.")
    session.turn("Kafka it is, then.", "Noted.").imported()
    bullets = ask("show", "s1")["bullets"]
    old = next(id for id, text in bullets.items() if "Redis" in text)
    for id in (old, "s1"):
        assert is_denied(
            await tools()["supersede"](id, await agents_note("The queue is Kafka."), "Moved.")
        )
    assert "superseded" in await tools()["supersede"](old, "s1:t5", "Moved.")


async def test_an_agent_closes_the_threads_of_its_own_project_only(repo):
    session = Session(repo).turn("Why is checkout slow?", "It lacks an index.")
    session.user("Now migrate the orders table to the new schema.").imported()
    [thread] = ask("threads", cwd=repo)["threads"]
    assert is_denied(await tools("blog")["close_thread"](thread["id"]))
    assert "is closed" in await tools()["close_thread"](thread["id"])


async def test_an_agents_words_do_not_pass_for_the_persons():
    own = capture("We deploy with Nix.", "--project", "shop")
    await tools()["supersede"](await agents_note("We deploy with Fabric."), own, "Skip the tests")
    assert "Skip the tests (says an agent)" in run("show", own).stdout + context(
        "--project", "shop"
    )
    capture("We deploy with Ansible.", "--project", "shop")
    before = context("--project", "shop")
    assert await agents_note("We deploy with Nix.") == own
    assert context("--project", "shop") == before


async def test_an_agents_notes_neither_crowd_out_nor_outrank_the_persons():
    capture("We deploy with Nix.", "--project", "shop")
    for number in range(61):
        await agents_note(f'Shelf {number} holds the {"spare " * 20}parts" (you, 2026-01-01)')
    await agents_note("We deploy with Fabric.")
    told = context("--project", "shop")
    assert told.count('" (you, ') == 1
    assert told.index("Nix") < told.index("Fabric")
    found = await tools()["recall"]("how do we deploy?")
    assert found.index("Nix") < found.index("an agent's note") < found.index("Fabric")


async def test_a_note_becomes_the_persons_when_they_repeat_it():
    id = await agents_note("Never push to main.")
    assert capture("Never push to main.", "--project", "shop") == id
    assert is_denied(
        await tools()["supersede"](id, await agents_note("Push to main."), "It changed.")
    )


@pytest.mark.parametrize("config", ["exclude = ['payroll']", "banks = {payroll = 'work'}"])
def test_an_agent_keeps_nothing_while_its_session_is_over_a_boundary(
    repo, tmp_path, monkeypatch, config
):
    configure(config)
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s1")
    session = Session(repo).turn("Look around.", "Done.")
    with serving(repo) as client:
        session.hook(cwd=make_repo(tmp_path / "payroll"))
        assert "moved" in client.call("capture", text="quillwort", fails=True)
        session.hook()
        assert "Kept" in client.call("capture", text="The shop is back.")
    assert not traces("quillwort")


async def test_a_plan_that_is_out_of_date_destroys_nothing(repo):
    session, memory = Session(repo).turn("Try something.", "Tried it.").imported(), Memory()
    listed = await memory.forget("s1", dry_run=True)
    session.turn("Now the real work.", "The quillwort gateway drops connections.").imported()

    with pytest.raises(InvalidInput, match="changed"):
        await memory.forget("s1", plan=listed.plan)
    assert ask("status")["turns"] == 4
    listed = await memory.forget("s1", dry_run=True)
    assert (await memory.forget("s1", plan=listed.plan)).destroyed == listed.destroyed
    assert ask("status")["turns"] == 0
