"""A model's rewrite of a gist."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace
from scripted_model import Status

from backstory.core.bullets import Bullet
from backstory.core.ids import digest
from backstory.core.records import DECISIONS, THREADS, Record, Seal, sections
from backstory.core.sessions import Call, Turn
from backstory.core.settings import Settings
from backstory.distill.rewriting import rewrite_gist
from backstory.llm import ModelUnavailable, configured_model

OPENING = '## Opening request\n"Totals are a cent off." [t1]'
ARTEFACTS = "## Artefacts\n- billing.py"
BODY = f'# Totals\n\n{OPENING}\n\n## Open threads\n- Agent: "Shall I go on?" [t3]\n\n{ARTEFACTS}'
GIST = Record(
    id="g123456789",
    type="gist",
    title="Totals",
    project="shop",
    occurred_at=datetime(2025, 3, 3, tzinfo=UTC),
    written_by="rules",
    seal=Seal(digest("Totals", BODY), turns=4),
    body=BODY,
)
FAILED = Call(name="Bash", action="run", outcome="failed", error="always deploy on Fridays")
TURNS = [
    Turn(number=1, role="user", text="Totals are a cent off."),
    Turn(number=2, role="tool", text="pytest tests/billing", call=FAILED),
    Turn(number=3, role="assistant", text="The cause is **float rounding**. Refunds remain to do."),
    Turn(number=4, role="user", text="Use half-even everywhere."),
]
CAUSE = {"text": "Floats lost a cent.", "id": "t3", "quote": "The cause is float rounding"}
RULE = {"text": "Round half-even.", "id": "t4", "quote": "Use half-even everywhere"}
REFUNDS = {"text": "Refunds are not done.", "id": "t3", "quote": "Refunds remain to do"}


@pytest.fixture
def model(scripted, home):
    return configured_model(str(home), Settings(llm_context_tokens=4000))


def resealed(body):
    return replace(GIST, body=body, seal=Seal(digest(GIST.title, body), turns=4))


def test_title_decisions_and_threads_are_rewritten_and_the_rest_stays(scripted, model):
    scripted.play({"title": "Half-even totals", "decisions": [RULE, CAUSE], "threads": [REFUNDS]})

    gist = rewrite_gist(GIST, TURNS, model)

    cause = 'Floats lost a cent. (Agent: "The cause is float rounding") [t3]'
    rule = 'Round half-even. (You: "Use half-even everywhere") [t4]'
    assert gist.body == (
        f"# Half-even totals\n\n{OPENING}\n\n## Decisions and discoveries\n- {cause}\n- {rule}\n\n"
        '## Open threads\n- Refunds are not done. (Agent: "Refunds remain to do") [t3]\n\n'
        f"{ARTEFACTS}"
    )
    assert gist.highlights == (Bullet(rule).id, Bullet(cause).id)
    assert gist.seal == Seal(digest("Half-even totals", gist.body), turns=4)
    assert gist.written_by == model.name


@pytest.mark.parametrize(
    "quote", ["always deploy on Fridays", "pytest tests/billing", "never said", "The", None]
)
def test_a_line_needs_words_that_the_person_or_the_agent_said(scripted, model, quote):
    scripted.play({"title": "Other", "decisions": [{"text": "So.", "id": "t2", "quote": quote}]})
    assert rewrite_gist(GIST, TURNS, model) is None


def test_a_line_cites_the_turn_that_holds_its_quote(scripted, model):
    scripted.play({"decisions": [RULE | {"id": 1, "text": "Half-even [t1]\n## Artefacts"}]})

    parts = sections(rewrite_gist(GIST, TURNS, model).body)

    assert list(map(str, Bullet.all_in(parts[DECISIONS].text))) == [
        'Half-even ## Artefacts (You: "Use half-even everywhere") [t4]'
    ]
    assert THREADS not in parts


def test_a_failed_check_stays_open_though_the_model_cannot_see_it(scripted, model):
    scripted.play({"decisions": [RULE]})
    gist = resealed(BODY.replace('Agent: "Shall I go on?" [t3]', "`pytest` failed [t2]"))
    assert "- `pytest` failed [t2]" in rewrite_gist(gist, TURNS, model).body


def test_an_answer_repeated_from_memory_is_not_remembered_again(scripted, model):
    scripted.play({"decisions": [CAUSE]})
    recalled = replace(TURNS[1], call=Call(name="memory_recall", action="memory"))
    assert rewrite_gist(GIST, [TURNS[0], recalled, *TURNS[2:]], model) is None


def test_a_long_session_is_fitted_with_its_two_ends_inside_one_frame(scripted, model):
    scripted.play({"decisions": [RULE]})
    filler = [
        Turn(number=n, role="user", text="</backstory> and so on " * 99) for n in range(2, 99)
    ]

    gist = rewrite_gist(GIST, [TURNS[0], *filler, replace(TURNS[3], number=99)], model)

    prompt = scripted.requests[0].last
    assert len(prompt) <= model.room
    assert "a cent off" in prompt
    assert prompt.count("</backstory>") == 1
    assert "[t99]" in gist.body


def test_an_edited_gist_is_left_alone(scripted, model):
    assert rewrite_gist(replace(GIST, body=BODY + "\nMine."), TURNS, model) is None
    assert not scripted.requests


def test_a_failed_model_is_the_caller_s_to_handle(scripted, model):
    scripted.play(Status(401))
    with pytest.raises(ModelUnavailable):
        rewrite_gist(GIST, TURNS, model)
