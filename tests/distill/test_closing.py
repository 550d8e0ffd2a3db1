from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from backstory.core.records import Record
from backstory.core.sessions import Artefact, Call, Turn
from backstory.distill.closing import Thread, closings
from backstory.distill.session_facts import extract_facts

pytestmark = pytest.mark.on_postgres_if_asked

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
UNCOMMITTED = 'Edits not committed: "Want me to commit this?" [t4]'


def closed(text, *turns, branch="refunds", days=1):
    """The turn that closes the thread. A string is what the agent answered."""
    at = GIST.occurred_at + timedelta(days=days)
    turns = [Turn(role="assistant", text=t) if isinstance(t, str) else t for t in turns]
    later = extract_facts(
        replace(GIST, id="g2", occurred_at=at, branch=branch),
        (replace(turn, number=n) for n, turn in enumerate(turns, 1)),
    )
    return closings([Thread("b", text, GIST.occurred_at, GIST.branch, GIST)], later).get("b")


def ran(command, outcome="ok"):
    return Turn(role="tool", text=command, call=Call(name="Bash", action="run", outcome=outcome))


def made(*artefact):
    call = Call(name="Tool", action="other", artefacts=(Artefact(*artefact),))
    return Turn(role="tool", text="", call=call)


@pytest.mark.parametrize(
    "thread",
    [
        BREAKER,
        'Agent: "Follow-up: add a circuit breaker around the refund endpoint." [t4]',
        'Agent: "We still need to add a circuit breaker for the refund endpoint." [t4]',
        'Agent: "Retries are in; the circuit breaker is not implemented yet." [t4]',
        'You: "Let\'s leave the refund circuit breaker for a separate PR." [t4]',
        'You, unanswered: "Can you add a circuit breaker to the refund endpoint?" [t4]',
    ],
)
@pytest.mark.parametrize(
    "report",
    [
        "Added the circuit breaker around the refund endpoint.",
        "Done. The refund endpoint now has a circuit breaker.",
        "I added the circuit breaker around the refund endpoint; it opens after five failures.",
        "The circuit breaker on the refund endpoint is in place. All tests pass.",
        made("commit", "4be91c0", "Add a circuit breaker to the refund endpoint"),
    ],
)
def test_a_follow_up_closes_when_it_is_reported_as_done(thread, report):
    assert closed(thread, report) == "g2:t1"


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
    assert closed(BREAKER, turn) is None


def test_an_earlier_session_closes_nothing():
    assert closed(BREAKER, "Added the circuit breaker on the refund endpoint.", days=-1) is None


def test_a_failed_check_closes_when_it_ends_by_passing_on_its_branch():
    same = "pytest tests/test_refunds.py"

    assert closed(FAILED, ran(same, "failed"), ran(f"{same} -q")) == "g2:t2"
    assert closed(FAILED, ran("pytest")) == "g2:t1"
    assert not closed(FAILED, ran(same), branch="main")
    assert not closed(FAILED, ran(same), ran(same, "failed"))
    assert not closed(FAILED, ran(f"{same} | tail"))
    assert not closed(FAILED, ran(f"{same} -k other"))
    assert not closed(FAILED, ran("pytest tests/test_cards.py"))


def test_a_plan_closes_when_it_is_carried_out():
    thread = 'Planned, not started: "Cache exchange rates" [t4]'
    plan = Turn(role="user", via="plan", text="# Cache exchange rates\n\nKeep them for an hour.")

    assert closed(thread, plan, made("file", "rates.py"), "All done.") == "g2:t3"
    assert not closed(thread, plan, "I have read the plan.")
    assert not closed(thread, plan, made("file", "rates.py"), "The expiry is not written yet.")
    assert not closed(thread, plan, made("file", "rates.py"), "Let me look at the callers.")


def test_edits_close_with_the_commit_that_holds_them():
    commit = made("commit", "4be91c0", "Tidy up")

    assert closed(UNCOMMITTED, commit) == "g2:t1"
    assert closed(UNCOMMITTED, made("file", "billing/retry.py"), commit) == "g2:t2"
    assert not closed(UNCOMMITTED, made("file", "README.md"), commit)
    assert not closed(UNCOMMITTED, commit, branch="main")
    assert not closed(UNCOMMITTED, commit, days=30)


def test_unpushed_work_closes_with_a_push_of_its_branch():
    thread = 'Agent: "Branch is 1 commit ahead of origin." [t4]'

    assert closed(thread, made("push", "refunds")) == "g2:t1"
    assert not closed(thread, made("push", "main"))
