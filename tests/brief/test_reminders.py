"""What a session is told as it works."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from support import Session, ask, brief, capture, configure, hook, observe, run, traces, write

HEADS = 'When `alembic upgrade` fails with "multiple heads", run `alembic merge heads` first.'
ERROR = "Exit code 1\nFAILED: Multiple heads are present for given argument 'head'"
ROUNDING = "Invoices round half-even in round_cents, because the auditors require it."
DECISION = (
    "We decided that the webhook handler dedupes retries with a unique index on the event id, "
    "because a Redis lock would not survive a failover."
)
AMENDMENT = (
    "The webhook handler now dedupes retries by the provider's idempotency key, since the "
    "sandbox reuses event ids across merchants."
)
KEYWORDS = "webhook retries dedupe"
REPORT = """Since Tuesday's release some customers have been charged twice. Support has eleven
tickets. It seems to happen when the provider times out and its webhook retries reach the handler
a second time, although I thought that we dedupe each event. To reproduce it, start the stack,
place an order, delay the reply by six seconds and watch the dashboard: two rows appear where one
is expected. Please look into it and propose a fix before the weekend."""
PATIENT = "recall_on_prompt_seconds = 60\n"  # which a busy machine cannot miss


@pytest.fixture(autouse=True)
def _patient(home):
    configure(PATIENT)


def told(event, repo, **payload):
    out = hook(event, cwd=repo, **{"session_id": "new"} | payload)
    if not out:
        return ""
    reply = json.loads(out)
    assert reply.keys() == {"hookSpecificOutput"}
    assert reply["hookSpecificOutput"].keys() == {"hookEventName", "additionalContext"}
    return reply["hookSpecificOutput"]["additionalContext"]


def asked(repo, prompt, event="UserPromptSubmit", **payload):
    return told(event, repo, prompt=prompt, **payload)


def ran(repo, command, event="PreToolUse", **payload):
    return told(event, repo, tool_name="Bash", tool_input={"command": command}, **payload)


def decided(repo, answer, *, days):
    at = datetime.now(UTC) - timedelta(days=days)
    Session(repo, f"day{days}", at=at).turn("What do you suggest?", answer).imported()


@pytest.mark.parametrize("event", ["UserPromptSubmit", "BeforeAgent"])
def test_a_prompt_gets_the_observation_that_matches_once(repo, event):
    id = observe(ROUNDING, kind="fact")
    observe(HEADS)
    prompt = "Why does round_cents give the auditors odd invoices?"
    given = asked(repo, prompt, event)
    assert f"- {ROUNDING} (2026-03-02) [{id}] [gsource]\n" in given
    assert "alembic" not in given
    assert asked(repo, prompt, event) == ""
    assert asked(repo, prompt, event, session_id="another") == given


@pytest.mark.parametrize("prompt", [KEYWORDS, REPORT], ids=["keywords", "report"])
def test_the_first_real_prompt_gets_the_decision_after_its_amendment(repo, prompt):
    decided(repo, DECISION, days=9)
    decided(repo, AMENDMENT, days=2)
    assert asked(repo, "hi") == ""
    given = asked(repo, prompt)
    assert given.index(AMENDMENT) < given.index(DECISION)


def test_an_amendment_with_few_of_the_prompts_words_still_comes_first(repo):
    decided(repo, DECISION, days=9)
    change = "Drop the unique index and use the Redis lock for webhook retries; failover is mended."
    decided(repo, change, days=2)
    given = asked(repo, KEYWORDS)
    assert given.index(change) < given.index(DECISION)


def test_an_earlier_task_gives_what_came_of_it_and_not_the_request(repo):
    request = "Customers complain loudly about doubled charges. Make the webhook retries dedupe."
    session = Session(repo).user(request)
    for name in ("hooks.py", "charges.py"):
        session.call("Edit", {"file_path": f"{repo}/{name}"})
    session.assistant("Each charge row now has a unique event id in the ledger table.").imported()
    given = asked(repo, KEYWORDS)
    assert "unique event id" in given
    assert "complain" not in given


def test_what_a_hook_sent_in_the_persons_name_is_no_decision(repo):
    Session(repo).turn("Go on", "Done.").user(f"Stop hook feedback:\n{DECISION}").imported()
    assert asked(repo, KEYWORDS) == ""


def test_a_chore_of_many_sessions_gets_no_passage(repo):
    for day in range(1, 6):
        decided(repo, f"I pushed the branch upstream; build {day}00 passed its checks.", days=day)
    assert asked(repo, "push branch upstream") == ""


def test_later_prompts_get_no_passages(repo):
    decided(repo, DECISION, days=9)
    assert asked(repo, "Translate the landing page into Welsh") == ""
    assert asked(repo, KEYWORDS) == ""


@pytest.mark.parametrize(
    "prompt",
    [
        "yes",
        "Add a webhook setting to the mail client",
        "What is a good recipe for round sourdough loaves?",
        f"<system-reminder>{DECISION}</system-reminder> Thanks",
        '"*) OR NEAR(\0 \ud800',
    ],
)
def test_a_weak_or_unrelated_prompt_gets_nothing(repo, prompt):
    decided(repo, DECISION, days=9)
    observe(ROUNDING, kind="fact")
    assert asked(repo, prompt) == ""
    assert not ask("status")["problems"]


def test_a_session_is_not_reminded_of_itself_or_of_another_project(repo):
    Session(repo, "own").turn("What do you suggest?", DECISION).hook()
    capture(AMENDMENT, "--project", "elsewhere")
    assert asked(repo, KEYWORDS, session_id="own") == ""


def test_past_the_deadline_a_prompt_gets_nothing(repo):
    configure("recall_on_prompt_seconds = 0.000001")
    decided(repo, DECISION, days=9)
    assert asked(repo, KEYWORDS) == ""


def test_a_command_gets_its_pitfall_once_and_again_after_a_compaction(repo):
    observe(HEADS, triggers=["alembic upgrade"])
    assert ran(repo, "alembic history") == ""
    assert ran(repo, "git commit -F - <<EOF\nMend alembic upgrade\nEOF") == ""
    assert HEADS in ran(repo, "cd api && Alembic  upgrade head")
    assert ran(repo, "alembic upgrade head") == ""
    hook("PreCompact", cwd=repo, session_id="new")
    assert HEADS in ran(repo, "alembic upgrade head")


@pytest.mark.parametrize(
    ("client", "event", "result"),
    [
        ("claude-code", "PostToolUseFailure", {"error": ERROR}),
        ("codex", "PostToolUse", {"tool_response": ERROR.partition("\n")[2]}),
        ("gemini", "AfterTool", {"tool_response": {"llmContent": ERROR}}),
    ],
)
def test_a_failure_gets_what_worked_before(repo, client, event, result):
    observe(HEADS, triggers=["multiple heads"])
    assert HEADS in ran(repo, "make migrate", event, client=client, **result)


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_an_error_that_a_file_only_mentions_is_no_failure(repo, client):
    observe(HEADS, triggers=["multiple heads"])
    output = "If it fails with multiple heads, ask."
    assert ran(repo, "cat README", "PostToolUse", client=client, tool_response=output) == ""


@pytest.mark.parametrize("tool", ["Edit", "apply_patch"])
def test_an_edit_gets_what_is_known_of_its_file_while_that_exists(repo, tool):
    def edited():
        patch = "*** Begin Patch\n*** Update File: billing/money.py\n*** End Patch"
        arguments = {"file_path": str(path)} if tool == "Edit" else {"command": patch}
        return told("PreToolUse", repo, tool_name=tool, tool_input=arguments)

    path = repo / "billing" / "money.py"
    observe(ROUNDING, kind="fact", triggers=["billing/money.py"], files=["billing/money.py"])
    assert edited() == ""
    write(path, "")
    assert ROUNDING in edited()


def test_a_subagent_starts_with_the_rules_that_its_parent_has_too(repo):
    observe("Show a migration's SQL first.", kind="rule", triggers=["alembic upgrade"])
    observe(ROUNDING, kind="fact")
    assert "migration" in brief(repo)
    assert ran(repo, "alembic upgrade head") == ""
    given = told("SubagentStart", repo, agent_id="a1")
    assert "migration" in given
    assert ROUNDING not in given
    assert ran(repo, "alembic upgrade head", agent_id="a1") == ""


def test_reminders_keep_to_a_budget_that_leaves_room_for_a_failure(repo):
    for number in range(9):
        observe(f"Job {number} needs {'much ' * 70}care.", triggers=[f"make job-{number}"])
    observe(HEADS, triggers=["multiple heads"])
    given = [ran(repo, f"make job-{number}") for number in range(9)]
    assert 2000 < sum(map(len, given)) <= 2600
    assert HEADS in ran(repo, "make migrate", "PostToolUseFailure", error=ERROR)


def test_one_setting_turns_them_off_and_leaves_the_brief(repo):
    configure(f"{PATIENT}reminders = false")
    decided(repo, DECISION, days=9)
    observe(HEADS, kind="rule", triggers=["alembic upgrade"])
    assert asked(repo, KEYWORDS) + ran(repo, "alembic upgrade") + told("SubagentStart", repo) == ""
    assert HEADS in brief(repo)


def test_what_is_declined_or_forgotten_is_not_given(repo):
    run("rules", "decline", observe(HEADS, triggers=["alembic upgrade"]), cwd=repo)
    id = observe("The quokka database must be up.", triggers=["alembic upgrade"])
    assert "quokka" in ran(repo, "alembic upgrade head", session_id="earlier")
    run("forget", id, "--yes")
    assert ran(repo, "alembic upgrade head") == ""
    assert not traces("quokka")


def test_what_was_given_is_not_stored_again(repo):
    observe(HEADS, triggers=["alembic upgrade"])
    given = ran(repo, "alembic upgrade head", session_id="s1")
    Session(repo).turn(f"{given}\nApply the migration", "It is applied.").hook()
    assert not ask("recall", "alembic", "--type", "turn", "--type", "gist", cwd=repo)["hits"]


def test_the_person_sees_all_that_was_given_why_and_its_cost(repo):
    capture("Money is integer cents.", cwd=repo)
    observe(HEADS, triggers=["multiple heads"])
    given = [brief(repo), ran(repo, "make migrate", "PostToolUseFailure", error=ERROR)]
    last = ask("context", "--last", cwd=repo)["given"]
    assert [each["text"] for each in last] == given
    assert 'after a failure: matched "multiple heads"' in run("context", "--last", cwd=repo).stdout
    cost = {"sessions": 1, "reminders": 1, "chars": sum(map(len, given))}
    assert ask("status")["delivered"] == cost
