"""Reflect as a session, a framework and the store meet it."""

import inspect
from datetime import UTC, datetime, timedelta

import pytest
from support import Session, ask, capture, hook, records, run, serving, traces

from backstory import InvalidInput, Memory
from backstory.setup.settings_files import set_setting

pytestmark = pytest.mark.on_postgres_if_asked

FINAL = ("final", "pass it on", "do not synthesise it again")


def test_the_tools_say_which_of_recall_and_reflect_to_use(repo):
    with serving(repo) as client:
        tools = {
            tool["name"]: tool["description"] for tool in client.request("tools/list")["tools"]
        }
        instructions = client.greeting["instructions"]
    for text in (tools["memory_recall"], instructions):
        assert "write your own answer" in text
    for text in (tools["memory_reflect"], instructions):
        assert all(words in text for words in FINAL)


def test_memory_reflect_answers_a_question_with_its_source(repo):
    id = capture("We deploy with Ansible.", cwd=repo)
    with serving(repo) as client:
        answer = client.call("reflect", query="how do we deploy?")
        assert "Leave out" in client.call("reflect", query="how?", save=True, fails=True)
    assert "Ansible" in answer
    assert id in answer
    assert "evidence to weigh" in answer
    assert "final" not in answer


def test_a_models_answer_is_called_final(repo, scripted):
    id = capture("We deploy with Ansible.", cwd=repo)
    scripted.play({"answer": "Ansible.", "citations": [{"id": id, "quote": "with Ansible"}]})
    with serving(repo) as client:
        assert "This is final" in client.call("reflect", query="how do we deploy?")


@pytest.mark.folder_only
def test_a_reflection_reads_the_turn_that_is_under_way(repo):
    session = Session(repo)
    session.hook("SessionStart", source="startup")
    session.user("Rework the pager so that it wraps long lines")
    assert "Rework the pager" in ask("reflect", cwd=repo)["sections"]["opening-intent"]


@pytest.mark.folder_only
def test_a_reflection_is_on_the_callers_session_if_that_is_known(repo, monkeypatch):
    Session(repo, "own").turn("Rework the pager so that it wraps", "It wraps now.").hook()
    Session(repo, "other").turn("Speed up the nightly exporter", "It is quicker.").hook()
    assert "exporter" in ask("reflect", cwd=repo)["sections"]["opening-intent"]
    with serving(repo) as client:
        call = {"name": "memory_reflect", "arguments": {}, "_meta": {"sessionId": "own"}}
        assert "Reflection: Rework" in client.request("tools/call", **call)["content"][0]["text"]
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "own")
    assert "pager" in ask("reflect", cwd=repo)["sections"]["opening-intent"]


@pytest.mark.folder_only
def test_after_clear_a_reflection_is_on_the_new_session(repo, monkeypatch):
    old = Session(repo, "old", at=datetime.now(UTC) - timedelta(hours=1))
    old.turn("Rework the pager so that it wraps", "It wraps now.").hook("SessionEnd")
    Session(repo, "new").turn("Speed up the nightly exporter", "It is quicker.").hook()
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "old")
    assert "exporter" in ask("reflect", cwd=repo)["sections"]["opening-intent"]


@pytest.mark.folder_only
def test_what_was_in_the_brief_is_among_the_sources(repo):
    note = capture("Money is integer cents.", cwd=repo)
    hook("SessionStart", cwd=repo, source="startup")
    Session(repo).turn("Rework the pager so that it wraps", "It wraps now.").hook()
    assert note in ask("reflect", cwd=repo)["sources"]


def test_the_callers_own_model_gets_a_prompt_and_saves_its_reflection(repo):
    Session(repo).turn("Rework the pager so that it wraps", "It wraps now.").imported()
    with serving(repo) as client:
        [message] = client.request("prompts/get", name="reflect")["messages"]
        assert "Rework the pager" in message["content"]["text"]
        assert "friction-points" in message["content"]["text"]
        saved = client.call(
            "reflect", save=True, sections={"friction-points": "Wrapping was hard."}
        )
    assert "Saved as" in saved
    [hit] = ask("recall", "--section", "friction", cwd=repo)["hits"]
    assert (hit["type"], hit["text"]) == ("reflect", "Wrapping was hard.")


@pytest.mark.folder_only
def test_forgetting_a_session_takes_it_out_of_saved_reflections(repo):
    Session(repo, "a").turn("Plan the Larkspur merger this week", "It is planned.").imported()
    Session(repo, "b").turn("Speed up the nightly exporter", "It is quicker.").imported()
    run("reflect", "--scope", "session:a", "--save", cwd=repo)
    run("reflect", "--since", "7d", "--save", cwd=repo)
    run("forget", "a", "--yes")
    assert traces("Larkspur") == []
    [week] = records("reflect")
    assert "exporter" in week.read_text()


async def test_a_framework_gets_the_same_tools_bound_to_one_bank():
    memory = Memory()
    await memory.retain("The other user deploys with Fabric.", bank_id="other")
    tools = {tool.__name__: tool for tool in memory.bank("user-42").tools()}
    assert all(tool.__doc__ and inspect.iscoroutinefunction(tool) for tool in tools.values())
    await tools["memory_capture"]("We deploy with Ansible.")
    for name in ("memory_recall", "memory_reflect"):
        found = await tools[name]("how do we deploy?", scope="all")
        assert "Ansible" in found
        assert "Fabric" not in found


@pytest.mark.folder_only
def test_naming_a_model_keeps_the_rest_of_the_config(home):
    home.mkdir()
    (home / "config.toml").write_text('# Mine\n[banks]\nshop = "work"\n')
    set_setting(str(home), "llm", "client:codex")
    assert ask("status")["spending"]["model"] == "client:codex"
    assert "# Mine" in (home / "config.toml").read_text()


async def test_an_empty_question_is_refused():
    with pytest.raises(InvalidInput, match="question"):
        await Memory().reflect(" ")
