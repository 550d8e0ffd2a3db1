import pytest
from scripted_model import Status
from support import Session, ask, brief, capture, edit, recall, records, run, traces

from backstory import Memory

pytestmark = pytest.mark.on_postgres_if_asked

QUESTION = "How do we deploy?"


def model(*args, repo, **options):
    return ask("mental-model", *args, cwd=repo, **options)


@pytest.fixture
def note(repo):
    id = capture("We deploy with Ansible from the main branch.", cwd=repo)
    capture("Invoices are due on the first of the month.", cwd=repo)
    model("create", "deploys", "--query", QUESTION, repo=repo)
    return id


@pytest.mark.folder_only
def test_it_answers_its_question_with_sources_and_is_in_the_brief(note, repo):
    shown = model("show", "deploys", repo=repo)
    assert "Ansible" in shown["text"]
    assert (shown["sources"], shown["outdated_by"]) == ([note], None)
    assert model("list", repo=repo)["mental_models"] == [shown]
    assert QUESTION in brief(repo)


def test_a_fresh_one_is_elected_for_its_question_alone(note, repo):
    [first, *_] = recall("how should I deploy", cwd=repo)
    assert (first["type"], first["elected"]) == ("mental_model", True)
    assert ask("reflect", QUESTION, cwd=repo)["sources"][0]["id"] == first["id"]
    assert not any(hit["elected"] for hit in recall("when are invoices due", cwd=repo))


def test_newer_evidence_outdates_it_until_it_is_refreshed(note, repo):
    capture("The office plants need water.", cwd=repo)
    assert recall(QUESTION, cwd=repo)[0]["elected"]
    newer = capture("We now deploy with Nix.", cwd=repo)
    hits = recall(QUESTION, cwd=repo)
    [outdated] = [hit for hit in hits if hit["type"] == "mental_model"]
    assert hits[0]["type"] == "note"
    assert not outdated["elected"]
    assert f"Outdated by {newer}" in outdated["remarks"][0]
    assert ask("distill", cwd=repo)["mental_models"] == 1
    assert "Nix" in recall(QUESTION, cwd=repo)[0]["text"]
    assert ask("distill", cwd=repo)["mental_models"] == 0


@pytest.mark.folder_only
def test_a_refresh_keeps_what_a_person_wrote_anywhere_in_it(note, repo):
    [path] = records("mental_model")
    edit(path, "# deploys\n", "# deploys\n\nNever on a Friday.\n")
    path.write_text(path.read_text() + "- Ask operations first.\n")
    for _ in range(2):
        text = model("refresh", "deploys", repo=repo)["text"]
        assert [text.count(words) for words in ("Friday", "Ask operations", "Ansible")] == [1, 1, 1]


@pytest.mark.folder_only
def test_superseding_or_forgetting_a_source_refreshes_it(note, repo):
    newer = capture("We deploy with Nix.", cwd=repo)
    run("supersede", note, "--by", newer, "--reason", "not reproducible")
    [path] = records("mental_model")
    assert "Ansible" not in path.read_text()
    assert "Nix" in path.read_text()
    run("forget", newer, "--yes")
    assert traces("with Nix") == []


def test_a_name_is_used_once_and_is_free_again_after_delete(note, repo):
    create = ("mental-model", "create", "Deploys", "--query", QUESTION)
    assert "exists" in run(*create, cwd=repo, status=1).stderr
    model("delete", "deploys", repo=repo)
    assert "mental-model list" in run("mental-model", "show", "deploys", cwd=repo, status=1).stderr
    assert "Ansible" in run(*create, cwd=repo).stdout


@pytest.mark.parametrize("query", ["why did the deploy fail", "deploy rollback"])
def test_another_question_on_its_subject_does_not_elect_it(note, repo, query):
    assert not any(hit["elected"] for hit in recall(query, cwd=repo))


@pytest.mark.folder_only
def test_the_brief_does_not_quote_one_that_newer_evidence_may_have_outdated(note, repo):
    capture("We now deploy with Nix.", cwd=repo)
    assert f"{QUESTION} (may be outdated)" in brief(repo)


@pytest.mark.folder_only
def test_forgetting_reaches_a_line_that_a_person_changed(note, repo):
    edit(records("mental_model")[0], "from the main", "from our main")
    run("supersede", note, "--by", capture("We deploy with Nix.", cwd=repo), "--reason", "slow")
    run("forget", note, "--yes")
    assert traces("Ansible") == []


def test_with_no_language_model_it_quotes_no_turn_and_says_that_it_has_nothing(repo):
    Session(repo).turn("How do we deploy the preview?", "I will deploy it in a minute.").imported()

    made = model("create", "deploys", "--query", QUESTION, repo=repo)

    assert made["text"].endswith("No note or observation answers this yet.")
    assert made["sources"] == []
    assert not any(hit["elected"] for hit in recall(QUESTION, cwd=repo))


def test_with_no_language_model_it_states_an_observation_until_that_is_declined(repo):
    for id in ("one", "two"):
        session = Session(repo, id).turn(f"Tidy the branch {id}", "I amended the last commit.")
        session.turn("No, never amend commits.", "Understood.").imported()
    run("distill", cwd=repo)
    [rule] = ask("rules", cwd=repo)["rules"]

    made = model("create", "history", "--query", "Do we amend commits?", repo=repo)
    assert made["sources"] == [rule["id"]]
    run("rules", "decline", rule["id"])
    assert model("refresh", "history", repo=repo)["sources"] == []


@pytest.fixture
def answered(note, repo, scripted):
    """A language model takes over from the notes, and newer evidence then outdates its answer."""
    quote = {"id": note, "quote": "deploy with Ansible"}
    scripted.play({"answer": "Ansible ships each release.", "citations": [quote]})
    assert ask("distill", cwd=repo)["mental_models"] == 1
    capture("We now deploy with Nix.", cwd=repo)
    return model("show", "deploys", repo=repo)


def test_a_failed_refresh_keeps_the_old_answer_and_says_why(answered, repo, scripted):
    scripted.otherwise = Status(401)

    assert "keeps its old answer" in run("mental-model", "refresh", "deploys", cwd=repo).stderr
    assert "keeps its old answer" in ask("distill", cwd=repo)["why"]
    assert model("show", "deploys", repo=repo) == answered
    assert "Ansible ships" in answered["text"]
    assert answered["outdated_by"]


def test_forgetting_something_else_leaves_a_language_model_s_answer(answered, repo):
    run("forget", capture("The office plants need water.", cwd=repo), "--yes")
    assert model("show", "deploys", repo=repo) == answered


async def test_one_that_is_made_for_all_projects_reads_them_all():
    memory = Memory()
    shop = await memory.retain("We deploy with Ansible.", project="shop")
    made = await memory.create_mental_model("deploys", QUESTION)
    assert made.sources == [shop.id]

    blog = await memory.retain("We deploy with Nix.", project="blog")
    assert (await memory.mental_model("deploys")).outdated_by == blog.id
    own = await memory.create_mental_model("ours", QUESTION, project="blog")
    assert own.sources == [blog.id]
