import json

import pytest
from support import Session, capture, configure, hook

PROMPT = "Why is the staging proxy port refusing connections?"
FACTS = [
    f"The staging proxy port is 8443 and is refusing connections {why}."
    for why in ("without a client certificate", "from outside the office network", "during backups")
]


def reminder(repo, prompt=PROMPT, *, event="UserPromptSubmit", session_id="new"):
    out = hook(event, cwd=repo, prompt=prompt, session_id=session_id)
    return json.loads(out)["hookSpecificOutput"]["additionalContext"] if out else ""


@pytest.fixture(autouse=True)
def turned_on(home):
    """With a long deadline, which a busy machine cannot miss."""
    configure("recall_on_prompt = true\nrecall_on_prompt_seconds = 60")


def test_it_is_off_until_the_config_turns_it_on(repo):
    configure("")
    capture(FACTS[0], cwd=repo)
    assert reminder(repo) == ""


@pytest.mark.parametrize("event", ["UserPromptSubmit", "BeforeAgent"])
def test_a_strong_match_adds_two_hits_at_most_and_none_twice(repo, event):
    ids = [capture(fact, cwd=repo) for fact in FACTS]
    given = reminder(repo, event=event)
    assert sum(id in given for id in ids) == 2
    assert given.startswith("<backstory>")
    assert reminder(repo, event=event) == ""
    assert reminder(repo, event=event, session_id="another") == given


@pytest.mark.parametrize(
    "prompt", ["yes", "staging port", "Add a proxy setting to the mail client"]
)
def test_a_weak_or_empty_prompt_adds_nothing(repo, prompt):
    capture(FACTS[0], cwd=repo)
    assert reminder(repo, prompt) == ""


def test_a_session_is_not_reminded_of_itself_or_of_another_project(repo):
    Session(repo, "own").turn("What is wrong with staging?", FACTS[0] + " Ask operations.").hook()
    capture(FACTS[1], "--project", "elsewhere")
    assert reminder(repo, session_id="own") == ""


def test_past_the_deadline_it_adds_nothing(repo):
    configure("recall_on_prompt = true\nrecall_on_prompt_seconds = 0.001")
    capture(FACTS[0], cwd=repo)
    assert reminder(repo) == ""
