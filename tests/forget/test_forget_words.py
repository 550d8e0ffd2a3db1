"""The unit of forgetting is the words: their neighbours stay, and so does what a person wrote."""

from datetime import UTC, datetime, timedelta

import pytest
from support import (
    Session,
    archived,
    ask,
    capture,
    context,
    edit,
    recall,
    recalled,
    records,
    run,
    traces,
    write,
)

from backstory import InvalidInput, Memory
from backstory.core import time

pytestmark = pytest.mark.on_postgres

REDIS = "I chose **Redis** for the queue instead of RabbitMQ, because it is already deployed."
CAUSE = "The root cause of the timeouts is that the Zanzibar gateway drops idle connections."
THREAD = "Follow-up: rotate the quokka certificate before March."
RULE = "No, always use poetry for installs."


def bullet(word, session="s1"):
    return next(id for id, text in ask("show", session)["bullets"].items() if word in text)


def ago(days):
    return datetime.now(UTC) - timedelta(days=days)


def turns(word):
    return [text for text in recalled(word, "--type", "turn") if word in text]


@pytest.mark.parametrize("gap", ["\n\n", "\n- "])
def test_a_bullet_takes_its_sentence_and_an_import_does_not_bring_that_back(repo, gap):
    session = Session(repo).turn("Set up the queue.", gap.join(["Done.", REDIS, CAUSE, THREAD]))
    session.imported()
    preview = run("forget", bullet("Redis"), "--dry-run").stdout
    assert "instead of RabbitMQ" in preview
    assert "Zanzibar" not in preview
    for word in ("RabbitMQ", "quokka"):
        run("forget", bullet(word), "--yes")
        session.imported().fork(f"fork-{len(word)}").turn("Go on.", "Done again.").imported()
        assert not traces(word)
    assert len(turns("Zanzibar")) == 1
    assert bullet("Zanzibar")


def test_a_models_bullet_takes_its_quotations_from_every_record(repo, scripted):
    def line(text, quote):
        return {"text": text, "quotes": [{"id": "t2", "quote": quote}]}

    queue = line("Jobs wait in Redis, not RabbitMQ.", "for the queue instead of RabbitMQ")
    cause = line("Zanzibar cuts idle links.", "the Zanzibar gateway drops idle connections")
    facts = [each | {"kind": "fact", "triggers": ["RabbitMQ"]} for each in (queue, cause)]
    scripted.play({"title": "RabbitMQ is out", "decisions": [queue, cause], "observations": facts})
    session = Session(repo, at=ago(2)).turn("Set up the job queue. " * 20, f"{REDIS} {CAUSE}")
    session.call("Bash", {"command": "make"}, "No rule to make target", failed=True).imported()
    run("distill", cwd=repo)
    run("forget", bullet("Jobs wait"), "--yes")
    assert traces("RabbitMQ") == traces("Jobs wait") == []
    assert CAUSE in ask("show", bullet("cuts idle links"))["text"]
    assert "cuts idle links" in recalled("Zanzibar", "--type", "observation")[0]


@pytest.mark.folder_only
def test_a_forgotten_yes_does_not_take_the_later_ones(repo):
    session = Session(repo).turn("Shall I?", "yes").imported()
    run("forget", "s1:t2", "--yes")
    session.at = datetime.now(UTC)
    session.turn("And this?", "yes").imported()
    assert archived("s1") == ["Shall I?", "", "And this?", "yes"]


def test_a_reflection_loses_only_the_lines_that_cite_what_goes(repo):
    session = Session(repo).turn("Why do the invoice calls time out?", CAUSE)
    session.turn("Which queue should we use?", REDIS).imported()
    saved = ask("reflect", "--save", cwd=repo)["id"]
    assert "RabbitMQ" in ask("show", saved)["text"]
    run("forget", "s1:t4", "--yes")
    assert "Zanzibar" in ask("show", saved)["text"]
    assert not traces("RabbitMQ")


@pytest.mark.folder_only
@pytest.mark.parametrize("type", ["reflect", "summary", "observation"])
def test_what_a_person_wrote_in_a_derived_record_outlives_its_sources(repo, type):
    for n in range(5):
        session = Session(repo, f"s{n}", at=ago(30) + timedelta(seconds=10 * n))
        session.turn("Why the timeouts?", CAUSE).turn(RULE, "Done.").imported()
    run("distill", cwd=repo)
    run("reflect", "--save", cwd=repo)
    [path] = records(type)
    write(path, f"{path.read_text()}\n## Mine\nAsk legal about the gateway.\n")
    for n in range(5):
        run("forget", f"s{n}", "--yes")
    assert "Ask legal about the gateway." in recalled("legal")[0]
    assert not traces("Zanzibar")


@pytest.fixture
def rule(repo):
    for n in range(2):
        session = Session(repo, f"s{n}", at=ago(9 - n)).turn(f"Add library {n}.", "I will use pip.")
        session.turn(RULE, "Done.").turn(f"Is llama {n} ready?", "No idea.").imported()
    run("distill", cwd=repo)
    return ask("rules", cwd=repo)["rules"][0]


def test_an_accepted_rule_outlives_its_sessions_and_is_named(repo, rule):
    run("rules", "accept", rule["id"])
    for session in ("s0", "s1"):
        assert rule["text"] in run("forget", session, "--yes").stderr
        assert rule["text"] in context(cwd=repo)
    run("forget", "--matching", "poetry", "--yes")
    assert not traces("poetry")


@pytest.mark.parametrize("what", ["s0:t5", "s0:t3", "s0", "rule", "new"])
def test_forgetting_revives_nothing_that_was_superseded(repo, rule, what):
    new = capture("We install with uv.", cwd=repo)
    run("supersede", rule["id"], "--by", new, "--reason", "moved")
    run("forget", {"rule": rule["id"], "new": new}.get(what, what), "--yes")
    run("distill", cwd=repo)
    assert not any("poetry" in text for text in [*recalled("poetry"), context(cwd=repo)])


@pytest.mark.parametrize(("goes", "stays"), [("s1", "fork"), ("fork", "s1")])
def test_shared_turns_stay_with_the_session_that_stays(repo, goes, stays):
    parent = Session(repo).turn("Why the timeouts?", f"{CAUSE}\n\n{REDIS}").turn("More?", THREAD)
    sessions = {"s1": parent, "fork": parent.fork("fork")}
    sessions[goes].turn("Try a wombat.", "It is no good.").imported()
    said = "The root cause of the crash is that the Larkspur cache is never cleared."
    sessions[stays].turn("Why the crash?", said).imported()
    for word, session in (("Redis", goes), ("Larkspur", stays)):
        run("supersede", bullet(word, session), "--by", capture("It is so."), "--reason", "moved")
    run("forget", bullet("quokka", goes), "--yes")

    [loss] = ask("forget", goes, "--yes")["destroyed"]
    sessions[stays].imported()
    assert (loss["turns"], loss["words"]) == (2, ["Try a wombat."])
    assert traces("wombat") == traces("quokka") == []
    [hit] = recall("Zanzibar", "--type", "turn")
    assert (hit["session_id"], hit["text"]) == (stays, CAUSE)
    assert ask("status")["turns"] == 6
    assert not turns("Larkspur")
    run("supersede", f"{stays}:t6", "--undo")
    assert turns("Larkspur") == [said]


def test_a_parent_that_is_imported_later_keeps_its_own_turns(repo):
    parent = Session(repo).turn("Why the timeouts?", CAUSE)
    fork = parent.fork("fork").turn("Try a wombat.", "No good.").turn("And again.", "No better.")
    run("forget", fork.imported().id, "--yes")
    parent.turn("Add a keep-alive.", "Added.").imported()
    assert turns("keep-alive") == ["Add a keep-alive."]
    assert not traces("Zanzibar")


def test_a_fork_takes_over_no_turn_of_another_branch(repo):
    parent = Session(repo).turn("Why the timeouts?", CAUSE)
    child = parent.fork("child").turn("Add a keep-alive.", "Added.")
    parent.turn("Try a wombat.", "It is no good.").imported()
    child.imported().fork("grandchild").turn("Now test it.", "It passes.").imported()
    run("forget", "s1", "--yes")
    run("forget", "child", "--yes")
    assert not traces("wombat")
    assert turns("Zanzibar") + turns("keep-alive") == [CAUSE, "Add a keep-alive."]


@pytest.mark.parametrize("what", [["--project", "shop"], ["--everything"], ["--matching", "Zanzi"]])
def test_a_forgetting_under_a_wrong_clock_takes_nothing_that_comes_after(repo, monkeypatch, what):
    old = Session(repo, "old", at=ago(3)).turn("Why did Zanzibar fail?", "A quokka.").imported()
    with monkeypatch.context() as patch:
        patch.setattr(time, "now", lambda: ago(-1))
        run("forget", *what, "--yes")
    Session(repo, "new", at=ago(0)).turn("Why the timeouts?", CAUSE).imported()
    monkeypatch.setattr(time, "now", lambda: ago(-2))  # now that the clock has caught up
    Session(repo, "later", at=ago(0)).turn("Why the timeouts again?", CAUSE).imported()
    old.imported()
    assert all(CAUSE in ask("show", f"{id}:t2")["text"] for id in ("new", "later"))
    assert not traces("did Zanzibar")


@pytest.mark.folder_only
async def test_a_note_that_is_edited_after_the_preview_is_asked_about_again():
    id = capture("The depot closes early.\n\nOn Fridays.")
    preview = await Memory().forget(id, dry_run=True)
    edit(records("note")[0], "On Fridays.", "The key is under the mat.")
    with pytest.raises(InvalidInput, match="changed"):
        await Memory().forget(id, plan=preview.plan)
    assert recalled("mat")
