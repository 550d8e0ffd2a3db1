from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from backstory.core.bullets import Bullet
from backstory.core.records import Record
from backstory.core.sessions import Artefact, Call, Turn
from backstory.distill.closing import closings
from backstory.distill.session_facts import extract_facts

GIST = Record(
    id="g1",
    type="gist",
    title="Retry failed refunds",
    project="shop",
    occurred_at=datetime(2026, 3, 1, tzinfo=UTC),
    written_by="rules",
    branch="refunds",
    body="## Artefacts\n- Branch refunds\n- billing/{refunds.py, retry.py}",
)
BREAKER = 'Agent: "The circuit breaker around the refund endpoint is left for a follow-up." [t4]'
FAILED = "Last run failed: `pytest tests/test_refunds.py` (assert 2 == 1) [t4]"


def closed(text, *turns, branch="refunds", days=1):
    """The turn that closes the thread. A string is what the agent answered."""
    at = GIST.occurred_at + timedelta(days=days)
    turns = [Turn(role="assistant", text=t) if isinstance(t, str) else t for t in turns]
    later = extract_facts(
        replace(GIST, id="g2", occurred_at=at, branch=branch),
        [replace(turn, number=n) for n, turn in enumerate(turns, 1)],
    )
    thread = Bullet(text, GIST.id)
    return closings([(GIST, thread)], later).get(str(thread.address))


def ran(command, outcome="ok"):
    return Turn(role="tool", text=command, call=Call(name="Bash", action="run", outcome=outcome))


def made(*artefact):
    call = Call(name="Tool", action="other", artefacts=(Artefact(*artefact),))
    return Turn(role="tool", text="", call=call)


@pytest.mark.parametrize(
    "thread",
    [BREAKER, 'Agent: "Follow-up: add a circuit breaker around the refund endpoint." [t4]'],
)
def test_a_follow_up_closes_when_it_is_committed_or_reported_as_done_after_an_edit(thread):
    commit = made("commit", "4be91c0", "Add a circuit breaker to the refund endpoint")
    report = "Added the circuit breaker around the refund endpoint."

    assert closed(thread, commit) == "g2:t1"
    assert closed(thread, made("file", "refunds.py"), report) == "g2:t2"
    assert closed(thread, report) is None


@pytest.mark.parametrize(
    "turn",
    [
        Turn(role="user", text="Have we added the circuit breaker around the refund endpoint?"),
        Turn(role="user", text="Add the circuit breaker around the refund endpoint."),
        "I haven't added the circuit breaker around the refund endpoint.",
        "I'll add the circuit breaker around the refund endpoint.",
        "A circuit breaker around the refund endpoint would help.",
        "Moved the circuit breaker around the refund endpoint to the backlog.",
        "Moved the circuit breaker around the refund endpoint to next sprint.",
        "Added a TODO for the circuit breaker around the refund endpoint.",
        "Created an issue about the circuit breaker around the refund endpoint.",
        "Added tests for the circuit breaker around the refund endpoint.",
        "Added a circuit breaker around the payout endpoint.",
        "Added logging around the refund endpoint.",
        "Added logging to the refund endpoint, which has no circuit breaker.",
        "Added logging to the refund endpoint, ahead of the circuit breaker.",
        "Fixed the refund endpoint.",
    ],
)
def test_talk_of_it_or_work_beside_it_closes_nothing(turn):
    assert closed(BREAKER, made("file", "refunds.py"), turn) is None


def test_a_plan_is_started_by_the_session_that_is_handed_it_and_then_edits():
    thread = 'Planned, not started: "Retry refunds with a backoff" [t4]'
    edit, draft = made("file", "refunds.py"), made("file", "/u/.claude/plans/backoff.md")

    def handed(heading):
        text = f"Implement the following plan:\n\n# {heading}\n\nWait longer each time."
        return Turn(role="user", via="plan", text=text)

    plan = handed("Retry refunds with a backoff")
    assert closed(thread, plan, ran("ls"), edit, edit) == "g2:t3"
    assert closed(thread, plan, draft) is None
    assert closed(thread, edit, plan) is None
    assert closed(thread, plan, edit, days=-1) is None
    assert closed(thread, handed("Retry payouts with a backoff"), edit) is None


def test_an_earlier_session_closes_nothing():
    commit = made("commit", "4be91c0", "Add a circuit breaker to the refund endpoint")
    assert closed(BREAKER, commit, days=-1) is None


def test_a_failed_check_closes_when_it_ends_by_passing_on_its_branch():
    same = "pytest tests/test_refunds.py"

    assert closed(FAILED, ran(same, "failed"), ran(f"{same} -q")) == "g2:t2"
    assert closed(FAILED, ran("pytest")) == "g2:t1"
    assert not closed(FAILED, ran(same), branch="main")
    assert not closed(FAILED, ran(same), ran(same, "failed"))
    assert not closed(FAILED, ran(f"{same} | tail"))
    assert not closed(FAILED, ran(f"{same} -k other"))
    assert not closed(FAILED, ran("pytest tests/test_cards.py"))
