from datetime import UTC, datetime, timedelta

import pytest
from support import Session, capture, recall, recalled, run

pytestmark = pytest.mark.on_postgres_if_asked

QUESTION = "What is the gateway timeout?"
LONG = (
    "As the shared Helm values file has it for every region and for both of the staging clusters, "
    "the gateway timeout {}, and retries come on top of that."
)


def said(repo, days_ago, *exchanges):
    session = Session(repo, f"s{days_ago}", at=datetime.now(UTC) - timedelta(days=days_ago))
    for prompt, answer in exchanges:
        session.turn(prompt, answer)
    session.imported()


def turns(query, *args):
    return [hit for hit in recall(query, "--type", "turn", *args) if hit["speaker"] == "assistant"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("is 30 seconds", "is 90 seconds"),
        ("is 1.5 seconds", "is 5.1 seconds"),
        ("is enabled", "is disabled"),
        ("is enforced", "is not enforced"),
        ("isn't enforced", "is enforced"),
        ("is in .agent/limits", "is in .agents/limits"),
        ("is < 30 seconds", "is > 30 seconds"),
    ],
)
def test_a_statement_made_again_with_a_difference_comes_first_and_marks_the_old(repo, old, new):
    said(repo, 20, (QUESTION, LONG.format(old)))
    said(repo, 1, ("Check that again.", LONG.format(new)))
    first, second = turns("gateway timeout")
    assert (first["text"], first["remarks"]) == (LONG.format(new), [])
    assert second["text"] == LONG.format(old)
    [remark] = second["remarks"]
    assert first["id"] in remark
    assert new in remark
    assert first["score"] >= second["score"]


def test_a_negation_in_another_language_is_no_duplicate(repo):
    text = "Die Sicherung der großen Datenbank im zweiten Rechenzentrum läuft an Wochenenden {}mit."
    said(repo, 20, ("Wann?", text.format("")))
    said(repo, 1, ("Und jetzt?", text.format("nicht ")))
    assert len(turns("Sicherung")) == 2


def test_a_value_that_was_changed_back_is_current(repo):
    for days_ago, seconds in ((30, 30), (20, 90), (1, 30)):
        said(repo, days_ago, ("Look it up.", LONG.format(f"is {seconds} seconds")))
    assert [hit["session_id"] for hit in turns(QUESTION)] == ["s1", "s20"]


@pytest.mark.parametrize("query", ["What was the gateway timeout at first?", "original timeout"])
def test_a_question_about_the_past_reaches_the_past(repo, query):
    said(repo, 20, ("Look it up.", "The gateway timeout is 30 seconds."))
    said(repo, 1, ("Check that again.", "The gateway timeout is now 90 seconds."))
    first, _ = turns(query)
    assert "30 seconds" in first["text"]
    assert "90 seconds" in first["remarks"][0]


def test_what_only_adds_or_asks_changes_nothing(repo):
    said(repo, 20, ("Look it up.", "The gateway timeout is 30 seconds."))
    said(repo, 9, ("Look again.", "The gateway timeout is 30 seconds, as agreed."))
    said(repo, 1, ("Is the gateway timeout now 90 seconds?", "I could not find out."))
    assert not any(hit["remarks"] for hit in recall(QUESTION))


def test_another_projects_value_changes_nothing():
    capture("The gateway timeout is 30 seconds.", "--project", "shop")
    capture("The gateway timeout is 90 seconds.", "--project", "blog")
    assert [hit["remarks"] for hit in recall(QUESTION, "--scope", "all")] == [[], []]


def test_another_things_value_changes_nothing():
    capture("The staging port is 8443.")
    capture("The production port is 443.")
    assert [hit["remarks"] for hit in recall("port")] == [[], []]


def test_a_superseded_change_is_not_quoted(repo):
    said(repo, 20, ("Look it up.", "The gateway timeout is 30 seconds."))
    wrong = capture("The gateway timeout is 90 seconds.", cwd=repo)
    run("supersede", wrong, "--by", capture("That was a typo.", cwd=repo), "--reason", "wrong")
    assert "90" not in str([hit["remarks"] for hit in turns(QUESTION)])


def test_a_note_comes_before_a_long_discussion_that_it_corrects(repo):
    old = "On refund {}, while the invoice is open, what happens is that we defer settlement."
    said(repo, 10, *((f"And refund {n}?", old.format(n)) for n in range(150)))
    note = "Deferred settlement was removed: a refund now settles at once, even on an open invoice."
    capture(note, cwd=repo)
    hits = recall("What happens on a refund while the invoice is open? Do we defer settlement?")
    assert hits[0]["text"] == note
    assert note in hits[1]["remarks"][0]


def test_a_note_holds_over_later_talk_and_says_what_was_said(repo):
    capture("The gateway timeout is 30 seconds.", cwd=repo)
    said(repo, -1, (QUESTION, "The gateway timeout is 90 seconds."))
    assert recalled(QUESTION)[0] == "The gateway timeout is 30 seconds."
    assert "90 seconds" in recall(QUESTION)[0]["remarks"][0]


def test_asked_how_things_are_the_later_of_two_sessions_on_the_subject_comes_first(repo):
    old = "Log messages are queued on a single channel and written by one goroutine."
    said(repo, 20, ("Speed up how log messages are written.", old))
    said(
        repo, 18, ("It still drops some.", "Log messages are queued by host, and written by eight.")
    )
    assert turns("How are log messages queued and written?")[0]["session_id"] == "s18"


def test_what_a_session_did_comes_before_what_it_set_out_to_change(repo):
    plan = "Currently the export is retried forever when the export fails. Retried exports pile up."
    said(repo, 3, (plan, "An export now gives up after three attempts."))
    assert "three attempts" in recalled("How often is a failed export retried?")[0]
    assert "forever" in recalled("Why was a failed export retried?")[0]


@pytest.mark.parametrize(
    ("report", "is_marked"),
    [
        ("Updated the assertion from `etc/limit/` → `etc/limits/` (gateway quota).", True),
        ("I renamed `etc/limit` to `etc/limits`, for the gateway quota.", True),
        ("I renamed `etc/limit-test` to `etc/limits`, for the gateway quota.", False),
        ("Each gateway quota is copied from `etc/limit` to `etc/limits`.", False),
    ],
)
def test_a_report_that_names_the_old_value_marks_it_however_it_is_worded(repo, report, is_marked):
    old = (
        "The operators' guide, which new colleagues read on their first day, says in its second "
        "chapter that each customer's gateway quota belongs in the `etc/limit/` folder."
    )
    said(repo, 20, ("Write it down.", old))
    report = f"After lint, build and every browser check passed on both platforms: {report}"
    said(repo, 1, ("Go on.", report))
    hits = turns("where is the gateway quota")
    [before] = [hit for hit in hits if hit["text"] == old]
    assert bool(before["remarks"]) == is_marked
    assert not is_marked or hits[0]["text"] == report
