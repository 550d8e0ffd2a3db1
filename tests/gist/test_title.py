import pytest
from gist.sessions import PLAN, commit, edit, gist, you

from backstory.core.bullets import Bullet


def test_the_opening_is_quoted_on_one_line_and_cut_at_a_word():
    opening = gist(you("Fix\n\n  this: " + "very long " * 99)).opening

    assert opening.text.startswith('"Fix this: very long')
    assert opening.text.endswith(('very…"', 'long…"'))
    assert len(opening.text) < 305


def test_a_pasted_plan_is_known_by_its_heading():
    written = gist(you(f"Implement the following plan:\n\n{PLAN}", "plan"), title="Other")

    assert written.title == "Dedupe webhook charges"
    assert written.opening == Bullet.citing(
        '"Implement the following plan: # Plan: Dedupe webhook charges"', 1
    )


@pytest.mark.parametrize(
    ("request_", "title"),
    [
        (
            "can you please add retries to the billing client?",
            "Add retries to the billing client",
        ),
        ("I saw it crash again today. Let's cap the upload size.", "Cap the upload size"),
        ("parseDate ignores the locale", "parseDate ignores the locale"),
    ],
)
def test_the_title_is_the_core_of_the_request(request_, title):
    assert gist(you(request_)).title == title


@pytest.mark.parametrize(
    ("opening", "title"),
    [(you("yeah do it"), "Double charge"), (you("/review", "command"), "Double charge: review")],
)
def test_a_bare_opening_takes_its_title_from_the_client_the_commit_or_the_branch(opening, title):
    work = [opening, edit(), commit("fix(billing): dedupe charges")]

    assert gist(*work).opening.text == f'"{opening.text}"'
    assert gist(*work, title="Webhook retries").title == "Webhook retries"
    assert gist(*work).title == "Dedupe charges"
    assert gist(*work[:2], branch="fix/double-charge").title == title


def test_a_prompt_that_was_sent_too_soon_gives_way_to_its_retyping():
    retyped = "/debug why are the stop hooks slow?"
    written = gist(you("/debug", "command"), you("", "interruption"), you(retyped, "command"))

    assert written.opening == Bullet.citing(f'"{retyped}"', 3)
    assert written.title == "Why are the stop hooks slow?"


def test_a_bare_command_is_followed_by_what_was_typed_next():
    turns = [you("/review", "command"), edit(), you("yes"), you("Can you re-check the refunds?")]

    assert gist(*turns, you("And the footer")).opening == Bullet.citing(
        '"/review", then "Can you re-check the refunds?" [t1]', 4
    )


def test_a_routine_request_is_named_with_its_branch():
    written = gist(you("can you fix the failing tests"), branch="ana/pay-12-refund-retries")

    assert written.title == "PAY-12 refund retries: fix the failing tests"


def test_what_leads_up_to_pasted_text_is_no_part_of_the_title():
    pasted = "I got this feedback on the branch: Refund totals ignore the currency"

    assert gist(you(pasted)).title == "Refund totals ignore the currency"


def test_a_question_is_more_than_a_greeting():
    assert gist(you("how are you doing")).title == "How are you doing"
