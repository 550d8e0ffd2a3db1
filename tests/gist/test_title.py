import pytest
from gist.sessions import PLAN, commit, edit, gist, you

from backstory.gist import Line


def test_the_opening_is_quoted_on_one_line_and_cut_at_a_word():
    opening = gist(you("Fix\n\n  this: " + "very long " * 99)).opening

    assert opening.text.startswith('"Fix this: very long')
    assert opening.text.endswith(('very…"', 'long…"'))
    assert len(opening.text) < 305


def test_a_pasted_plan_is_known_by_its_heading():
    written = gist(you(f"Implement the following plan:\n\n{PLAN}", "plan"), title="Other")

    assert written.title == "Dedupe webhook charges"
    assert written.opening == Line(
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


@pytest.mark.parametrize("opening", [you("yeah do it"), you("/review", "command")])
def test_a_bare_opening_takes_its_title_from_the_client_the_commit_or_the_branch(opening):
    work = [opening, edit(), commit("fix(billing): dedupe charges")]

    assert gist(*work).opening.text == f'"{opening.text}"'
    assert gist(*work, title="Webhook retries").title == "Webhook retries"
    assert gist(*work).title == "Dedupe charges"
    assert gist(*work[:2], branch="fix/double-charge").title == "Double charge"


def test_a_prompt_that_was_sent_too_soon_gives_way_to_its_retyping():
    retyped = "/debug why are the stop hooks slow?"
    written = gist(you("/debug", "command"), you("", "interruption"), you(retyped, "command"))

    assert written.opening == Line(f'"{retyped}"', 3)
    assert written.title == "Why are the stop hooks slow?"
