"""Distillation, threads, rules and activation, through the commands and the API."""

from datetime import UTC, datetime, timedelta

import pytest
from support import (
    Session,
    ask,
    brief,
    delete_index,
    make_repo,
    recall,
    records,
    run,
    store,
    traces,
)

from backstory import Memory

pytestmark = pytest.mark.on_postgres_if_asked

START = datetime(2025, 1, 6, 9, tzinfo=UTC)
TOPICS = ["invoice rounding", "webhook retries", "search ranking"]
FOLLOW_UP = "Follow-up: add a circuit breaker around the refund endpoint."
CORRECTION = "No, always use pnpm in this repository, never npm."


def work(repo, n, at=None):
    topic = TOPICS[n % 3]
    session = Session(repo, f"s{n}", at=at or START + timedelta(weeks=n))
    session.user(f"Fix the {topic} for case k{n}")
    session.call("Edit", {"file_path": f"{repo}/{topic.replace(' ', '/')}.py"})
    return session.assistant(f"The root cause was that {topic} ignored the limit of tenant z{n}.")


def files():
    kept = (path for part in ("projects", "logs") for path in (store() / part).rglob("*"))
    return {path: path.read_bytes() for path in kept if path.is_file()}


@pytest.mark.folder_only
async def test_over_a_year_summaries_stand_in_and_the_exact_turn_is_still_found(repo):
    memory, sizes = Memory(), []
    for n in range(52):
        await memory.import_(work(repo, n).path)
        now = START + timedelta(weeks=n, days=1)
        if n % 4 == 3:
            await memory.distill(now=now)
            sizes.append(len(await memory.context(project="shop", now=now)))
    assert 3 <= len(records("summary")) <= 52 // 5
    assert max(sizes) <= 3000

    broad = (await memory.recall("give me an overview of webhook retries", now=now)).hits
    assert broad[0].type == "summary"
    covered = set((await memory.expand(broad[0].id)).text.replace(":", "]").split("["))
    assert not any(
        hit.type == "gist" and any(c.startswith(hit.id) for c in covered) for hit in broad
    )
    [exact, *_] = (await memory.recall("what went wrong for tenant z4?", now=now)).hits
    assert (exact.type, exact.session_id) == ("turn", "s4")


@pytest.mark.folder_only
def test_a_second_run_changes_nothing_even_without_its_cache(repo):
    for n in range(12):
        work(repo, n).imported()
    assert ask("distill", cwd=repo)["summaries"]
    before = files()
    for cache in (store() / "local" / "gleanings").iterdir():
        assert "Nothing has changed" in run("distill", cwd=repo).stdout
        cache.unlink()
    assert "Nothing has changed" in run("distill", cwd=repo).stdout
    assert files() == before


@pytest.mark.folder_only
@pytest.mark.real_worker
def test_it_runs_by_itself_once_enough_gists_have_come(repo):
    for n in range(10):
        work(repo, n).hook()
    assert records("summary")


@pytest.mark.folder_only
def test_forgetting_a_session_rebuilds_what_was_distilled_without_it(repo):
    for n in range(12):
        work(repo, n).imported()
    run("distill", cwd=repo)
    run("forget", "s4", "--yes")
    assert traces("tenant z4") == traces("case k4") == []
    assert records("summary")


@pytest.fixture
def thread(repo):
    at = datetime.now(UTC) - timedelta(days=2)
    Session(repo, "first", at=at).turn("Add retries to the billing client", FOLLOW_UP).imported()
    [open] = ask("threads", cwd=repo)["threads"]
    return open["id"]


def finish(repo):
    session = Session(repo, "later").user("Add the circuit breaker around the refund endpoint")
    session.call("Edit", {"file_path": f"{repo}/refunds.py"})
    session.assistant("I added the circuit breaker around the refund endpoint.").imported()
    run("distill", cwd=repo)


@pytest.mark.folder_only
def test_a_later_session_closes_the_thread_that_it_finishes(repo, thread):
    finish(repo)
    delete_index()
    assert ask("threads", cwd=repo)["threads"] == []
    [closed] = ask("threads", "--closed", cwd=repo)["threads"]
    assert ask("show", closed["closed_by"])["session_id"] == "later"
    assert "Follow-up" not in brief(repo)
    assert recall("--section", "open-threads", cwd=repo) == []


@pytest.mark.folder_only
def test_a_thread_is_closed_and_reopened_by_hand_and_then_stays_open(repo, thread):
    run("threads", "close", thread)
    assert "Follow-up" not in brief(repo)
    run("threads", "reopen", thread)
    finish(repo)
    assert "Follow-up" in brief(repo)


@pytest.fixture
def rule(repo):
    for n, task in enumerate(("Add a date picker", "Upgrade the router")):
        session = Session(repo, f"r{n}", at=START + timedelta(days=n))
        session.turn(task, "I will install it with npm.").turn(CORRECTION, "Done.").imported()
    run("distill", cwd=repo)
    [proposed] = ask("rules", cwd=repo)["rules"]
    assert (proposed["sessions"], len(proposed["quotes"])) == (2, 2)
    return proposed["id"]


@pytest.mark.folder_only
def test_an_accepted_rule_leads_the_brief_and_can_be_printed(repo, rule, tmp_path):
    other = make_repo(tmp_path / "blog")
    assert "(accepted)" not in brief(repo)
    run("rules", "accept", rule)
    assert "(accepted)" in brief(repo)
    assert "pnpm" in run("rules", "print", cwd=repo).stdout
    assert "pnpm" not in brief(other)
    run("rules", "accept", rule, "--global")
    assert "pnpm" in brief(other)


def test_a_declined_rule_is_not_proposed_again(repo, rule):
    run("rules", "decline", rule)
    run("distill", cwd=repo)
    assert ask("rules", cwd=repo)["rules"] == []


@pytest.mark.folder_only
async def test_use_raises_a_memory_among_its_equals_and_fades():
    memory, year = Memory(), timedelta(days=365)
    old = await memory.retain("The cache holds rendered invoices.", occurred_at=START)
    new = await memory.retain("The cache expires every night.", occurred_at=START + year / 2)
    only = await memory.retain("The queue lives in Kafka.", occurred_at=START)

    async def first(query, now):
        return (await memory.recall(query, now=now)).hits[0].id

    then = START + year / 2
    for _ in range(5):  # being listed is no use
        assert await first("cache", then) == new.id
    best = (await memory.recall("cache", now=then)).hits[0].score
    for _ in range(3):
        await memory.expand(old.id, now=then)
    assert (await memory.recall("cache", now=then)).hits[0].score <= best
    delete_index()
    assert await first("cache", then) == old.id
    assert await first("where the queue lives", then) == only.id
    assert await first("cache", then + year) == new.id


@pytest.mark.folder_only
def test_one_contrary_remark_does_not_take_an_accepted_rule_back(repo, rule):
    run("rules", "accept", rule)
    session = Session(repo, "later").turn("Add a chart", "I will install it with pnpm.")
    session.turn("No, use yarn instead of pnpm.", "Done.").imported()
    run("distill", cwd=repo)
    assert rule in brief(repo)


def test_a_superseded_observation_takes_its_evidence_along_and_keeps_its_words(repo, rule):
    newer = ask("capture", "We install with yarn.", cwd=repo)["id"]
    run("supersede", rule, "--by", newer, "--reason", "workspaces")
    assert [hit["id"] for hit in recall("always pnpm", cwd=repo)] == [newer]
    assert "pnpm" in ask("show", rule)["text"]


@pytest.mark.folder_only
async def test_what_is_superseded_in_a_models_gist_stays_so_when_the_session_goes_on(
    repo, scripted
):
    choice = "We decided to ship releases with Fabric because the hosts have no agent."
    session = Session(repo).turn("Set up the release process", choice).imported()
    line = {"text": "Releases go out by Fabric.", "id": "t2", "quote": "ship releases with Fabric"}
    scripted.play({"title": "Release process", "decisions": [line]})
    memory = Memory(llm="openai:scripted", llm_base_url=scripted.url)
    assert (await memory.distill()).rewritten_gists == 1
    [bullet] = (await memory.expand("s1#decisions-and-discoveries")).bullets
    await memory.supersede(bullet, (await memory.retain("We use Ansible.")).id, "unmaintained")
    session.turn("And the logs?", "The root cause of the lost logs was a full disk.").imported()
    assert "Fabric" not in brief(repo)
    assert "full disk" in brief(repo)
