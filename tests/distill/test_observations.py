from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from msgspec.structs import replace

from backstory.core.records import Record
from backstory.core.sessions import Call, Turn
from backstory.distill.observations import observe
from backstory.distill.session_facts import SessionFacts, extract_facts
from backstory.store.folder.markdown import parse, render

pytestmark = pytest.mark.on_postgres

START = datetime(2026, 3, 1, 9, 0, 0, 123456, tzinfo=UTC)


def session(day, *turns, id=None):
    """A string is what the person typed."""
    at = START + timedelta(days=day - 1)
    gist = Record(
        id=id or f"g{day}",
        type="gist",
        title="Work",
        project="shop",
        occurred_at=at,
        written_by="rules",
        body="",
    )
    turns = [Turn(role="user", text=t) if isinstance(t, str) else t for t in turns]
    found = extract_facts(gist, (replace(t, number=n, at=at) for n, t in enumerate(turns, 1)))
    return msgspec.json.decode(msgspec.json.encode(found), type=SessionFacts)


def sessions(*turns):
    return [session(day, turn) for day, turn in enumerate(turns, 1)]


def agent(text, **fields):
    return Turn(role="assistant", text=text, **fields)


def ran(command, outcome="ok"):
    return Turn(role="tool", text=command, call=Call(name="Bash", action="run", outcome=outcome))


def observed(*turns):
    return observe("shop", sessions(*turns), [])


@pytest.mark.parametrize(
    "said",
    [
        ("Use pnpm, not npm", "No, we use pnpm here"),
        ("Use pnpm, not npm.", "Use pnpm, not npm."),
        ("Don't use npm in this repo, use pnpm.", "I told you: pnpm, not npm!"),
        ("No, use pnpm instead of npm.", "Stop using npm. We use pnpm.", "Please use pnpm."),
        ("No, don't use npm. This repo uses pnpm.", "Again: use pnpm, never npm, for installs."),
        ("please don't amend commits - it breaks the hooks", "Never amend a commit."),
        ("Money is integer cents, never floats.", "No, never use floats for money, use cents."),
        ("Always run the linter before committing.", "You must run lint before you commit."),
        ("Never push directly to main.", "Don't push to main, open a PR."),
        ("Don't mock the database in tests.", "No, never mock the database, use the real one."),
        ("Don't add comments to the code.", "Stop adding comments."),
    ],
)
def test_a_correction_given_in_several_sessions_is_one_rule(said):
    [rule] = observed(*said)

    assert (rule.kind, rule.sessions) == ("rule", len(said))


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("fact", "Staging runs on port 8443.", agent("The staging server runs on port 8443.")),
        ("preference", "I prefer small pull requests.", "I really like small pull requests."),
        ("convention", "We deploy with Ansible.", "We deploy with Ansible here."),
        ("convention", "Use pnpm, not npm.", agent("We use pnpm, not npm.")),
    ],
)
def test_what_else_recurs_has_its_kind(kind, first, second):
    assert [record.kind for record in observed(first, second)] == [kind]


@pytest.mark.parametrize(
    "turn",
    [
        "commit this",
        "Commit and push the changes.",
        "Add a retry to the webhook handler.",
        "Should we always use pnpm?",
        "Maybe we could use Mongo instead of Postgres.",
        "don't change anything, just let me know",
        "Your support is a great help to me!",
        "I love it.",
        "Wow, that must have been fun.",
        "The build is failing again.",
        "The reviewer wrote:\nAlways use tabs in Go files.",
        "Look:\n```\nAlways use tabs in Go files.\n```",
        "Here is the log\n" + "Always use tabs in Go files.\n" * 40,
        agent("All tests pass and the lint is clean."),
        agent("Staging runs on port 8443.", via="subagent"),
        agent("Always use tabs in Go files."),
        ran("echo Always use tabs in Go files."),
    ],
)
def test_tasks_questions_status_and_the_words_of_others_are_never_observed(turn):
    assert observed(turn, turn, turn) == []


@pytest.mark.parametrize(
    "said",
    [
        ("Always run the tests before committing.", "Always run lint before committing."),
        ("Staging runs on port 8443.", "Production runs on port 8443."),
        ("Never push to main.", "Always push to main."),
        ("Use pnpm, not npm.", "Use ruff, not flake8."),
    ],
)
def test_different_claims_in_like_words_are_no_recurrence(said):
    assert observed(*said) == []


def test_a_repeat_in_one_session_a_fork_or_a_pasted_prompt_is_no_recurrence():
    rule = "Never amend commits."
    prompt = f"{rule} " + "Then carry on with the next item on the list of the release. " * 3

    assert observe("shop", [session(1, rule, rule), session(1, rule, id="gfork")], []) == []
    assert observed(prompt, prompt) == []


def test_new_evidence_strengthens_the_record_and_the_same_changes_nothing():
    all = sessions("Use pnpm, not npm.", "No, we use pnpm here.", "Always use pnpm.")
    [old] = observe("shop", all[1:], [])
    [new] = observe("shop", all, [old])
    stored = parse(render(new), project="shop", id=new.id, modified=START)

    assert (new.id, new.title, new.sessions) == (old.id, "Use pnpm, not npm.", 3)
    assert new.sources == ("g1:t1", "g2:t1", "g3:t1")
    assert '- 2026-03-02 You: "No, we use pnpm here." [g2:t1]' in new.body
    assert observe("shop", all[::-1], [stored]) == []


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("Staging runs on port 8443.", "Staging now runs on port 9443."),
        ("Use pnpm, not npm.", "Use bun instead of pnpm from now on."),
        ("Use pnpm, not npm.", "Use npm, not pnpm."),
        ("We deploy with Fabric.", "We deploy with Ansible now."),
        ("We deploy with Fabric.", "We switched from Fabric to Ansible."),
        ("Always squash commits.", "Never squash commits."),
    ],
)
def test_a_contradiction_supersedes(was, now):
    all = sessions(was, was, now)
    old, new = observe("shop", all, observe("shop", all[:2], []))

    assert (old.title, old.superseded_by, new.title) == (was, new.id, now)
    assert observe("shop", all, [old, new]) == []
    assert observe("shop", all, [replace(old, superseded_by=None), new]) == []


@pytest.mark.parametrize(
    ("was", "other"),
    [
        ("Use pnpm, not npm.", "Use yarn instead of pnpm in the docs folder."),
        ("Use pnpm, not npm.", agent("We use npm, not pnpm.")),
        ("Use pnpm, not npm.", "Don't use pnpm link."),
        ("Staging runs on port 8443.", "Production runs on port 443."),
        ("We use Redis.", "We use Postgres."),
    ],
)
def test_an_exception_or_a_neighbouring_claim_supersedes_nothing(was, other):
    assert [record.superseded_by for record in observed(was, was, other)] == [None]


def test_evidence_that_is_gone_leaves_the_record():
    all = sessions("Use pnpm, not npm.", "No, we use pnpm here.")
    [both] = observe("shop", all, [])
    [one] = observe("shop", all[1:], [both])
    [none] = observe("shop", [], [one])

    assert (one.id, one.sources) == (both.id, ("g2:t1",))
    assert "not npm" not in render(one)
    assert (none.id, none.sources) == (both.id, ())
    assert "pnpm" not in render(none)
    assert observe("shop", [], [none]) == []


def test_what_a_person_did_to_a_record_is_kept():
    all = sessions(*["Never amend commits."] * 3)
    [old] = observe("shop", all[:2], [])
    [new] = observe("shop", all, [replace(old, body="Mine.", superseded_by="n1")])

    assert (new.id, new.body, new.superseded_by, new.sessions) == (old.id, "Mine.", "n1", 3)
    assert observe("shop", all, [new]) == []


def test_the_usual_command_is_dated_by_its_last_plain_pass():
    [command] = observed(
        ran("make test"),
        ran("cd api && make test 2>&1"),
        ran("make test | tail -5"),
        ran("make test", "failed"),
        ran("pytest tests/test_refunds.py"),
        ran("make lint"),
    )

    assert (command.kind, command.sessions) == ("command", 4)
    assert command.title == "Tests: `make test` (last passed 2026-03-02)"


def test_a_gleaning_stays_small_however_long_the_session():
    turns = [t for n in range(500) for t in (f"Never use port {n}.", ran(f"pytest t{n}.py"))]

    assert len(msgspec.json.encode(session(1, *turns))) < 20_000
