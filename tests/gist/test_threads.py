import pytest
from gist.sessions import FOLLOW_UP, PLAN, agent, commit, edit, failure, threads, tool, you


def test_a_follow_up_outlives_other_work():
    later = [you("Now translate the invoice footer"), edit(), agent("Translated the footer.")]

    assert threads(edit(), agent(FOLLOW_UP), *later) == [f'Agent: "{FOLLOW_UP}"']


@pytest.mark.parametrize(
    "ending",
    [
        agent("Added the circuit breaker to the refund client."),
        commit("Add refund breaker, circuit"),
    ],
)
def test_a_follow_up_that_gets_done_is_closed(ending):
    assert threads(agent(FOLLOW_UP), you("do that too"), edit(), ending) == []


@pytest.mark.parametrize(
    "answer",
    [
        "If you want, I can add a circuit breaker as a follow-up.",
        "Want me to open a separate PR for the refund endpoint?",
        "Webhooks retry five times. Let me know if you need more.",
        "Understood, I'll keep that in mind.",
        "No remaining issues in the billing webhook handler.",
    ],
)
def test_an_offer_or_a_finished_answer_is_no_thread(answer):
    assert threads(agent(answer)) == []


def test_next_steps_last_until_work_resumes():
    answer = agent("## Next steps\n- Backfill the event column in production")

    assert threads(answer) == ['Agent: "Next steps: Backfill the event column in production"']
    assert threads(answer, you("go on"), edit(), agent("Done.")) == []


def test_a_request_is_open_until_it_is_answered():
    start = [agent("Done."), you("Refunds still fire twice.")]
    unanswered = ['You, unanswered: "Refunds still fire twice."']

    assert threads(*start) == threads(*start, agent("Let me look at that.")) == unanswered
    assert threads(*start, edit(), you("", "interruption")) == [
        'You, unfinished: "Refunds still fire twice."'
    ]
    assert threads(*start, agent("They no longer do.")) == []
    assert threads(agent("Done."), you("commit and push this branch")) == []


def test_a_failed_check_is_open_until_it_passes_or_the_code_changes():
    done = agent("Done.")

    assert threads(edit(), failure(), tool("make lint"), done) == [
        "Last run failed: `make test-billing` (FAILED test_refund_retry)"
    ]
    assert threads(failure(), tool("pytest -q"), done) == []
    assert threads(failure(), edit(), done) == []
    assert threads(failure("grep -r pytest ."), done) == []


def test_a_plan_is_open_until_it_is_started():
    assert threads(agent(PLAN, "plan"), edit("/home/a/.claude/plans/x.md")) == [
        'Planned, not started: "Dedupe webhook charges"'
    ]
    assert threads(agent(PLAN, "plan"), edit()) == []


def test_a_choice_is_open_until_the_person_replies():
    question = agent("I recommend the unique index over a lock.\n\nWhich do you prefer?")

    assert threads(question) == [
        "Agent, awaiting your choice: "
        '"I recommend the unique index over a lock. … Which do you prefer?"'
    ]
    assert threads(question, you("yes")) == []


@pytest.mark.parametrize(
    "left",
    [
        "The drop in refund totals needs further investigation.",
        "I can't delete the duplicate customer without an admin role.",
    ],
)
def test_what_the_agent_could_not_finish_is_open(left):
    assert threads(edit(), agent(left)) == [f'Agent: "{left}"']
