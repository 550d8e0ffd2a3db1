import time

import msgspec
import pytest
from gist.sessions import (
    CAUSE,
    FOLLOW_UP,
    LOCK,
    OPENING,
    ORIGIN,
    PLAN,
    agent,
    commit,
    edit,
    failure,
    gist,
    numbered,
    tool,
    you,
)
from hypothesis import example, given
from hypothesis import strategies as st

from backstory.gist.draft import Draft, advance, compose

PROSE = st.lists(
    st.sampled_from(
        [OPENING, CAUSE, LOCK, FOLLOW_UP, PLAN, "yes", "No.", "```", "- ", "1. ", "## Fix", ":"]
    )
    | st.text(max_size=30),
    max_size=6,
).flatmap(lambda parts: st.sampled_from(["\n".join(parts), " ".join(parts)]))
TURNS = st.lists(
    st.builds(you, PROSE, st.sampled_from([None, None, "plan", "answer", "rejection", "command"]))
    | st.builds(agent, PROSE, st.sampled_from([None, None, "plan", "subagent"]))
    | st.builds(commit, PROSE)
    | st.sampled_from([edit(), failure(), tool("pytest"), tool("x", action="memory")]),
    max_size=20,
).map(numbered)


@pytest.mark.parametrize(
    "turns",
    [
        [],
        [you("ok"), agent("Done."), you("continue")],
        [you("hi there!"), agent("Hello! What would you like to work on?")],
        [you("/model", "command")],
        [agent("All tests pass.")],
        [tool("ls")],
    ],
)
def test_a_session_with_nothing_in_it_has_none(turns):
    assert gist(*turns) is None


@pytest.mark.parametrize(
    "summary",
    ["The leak was the unclosed cursor", "Sped up login.", "订单缓存已经迁移到新集群。"],
)
def test_a_summary_without_a_prompt_is_enough(summary):
    written = gist(agent(summary))

    assert written.opening is None
    assert written.title == summary.rstrip(".")
    assert [line.text for line in written.decisions] == [f'Agent: "{summary}"']


def test_a_conversation_keeps_what_people_tell_of_themselves():
    news = "I just moved to Lisbon for a job at the aquarium."
    written = gist(
        you("Long time no see! What is new?", speaker="Ana"),
        you(f"So much! {news} And with you?", speaker="Ben"),
        client=None,
    )

    assert [line.text for line in written.decisions] == [f'Ben: "{news}"']
    assert written.threads == written.artefacts == ()


def test_what_a_person_tells_of_themselves_is_no_decision_once_work_begins():
    news = you("I just lost the push setting that I had enabled.")

    assert gist(news, agent("Ok.")).decisions
    assert not gist(news, edit(), agent("Ok.")).decisions


def test_a_chatbots_advice_is_neither_decision_nor_thread():
    advice = "Warm up first to avoid pulled muscles. You'll need to bring a mat and a towel."
    written = gist(you("Any tips for yoga classes?"), agent(advice), client=None)

    assert written.decisions == written.threads == ()


@given(TURNS)
def test_turn_by_turn_gives_the_same_gist_as_all_at_once(turns):
    draft = Draft()
    for turn in turns:
        stored = msgspec.json.encode(advance(draft, [turn]))
        compose(draft, ORIGIN)
        assert msgspec.json.encode(draft) == stored
        draft = msgspec.json.decode(stored, type=Draft)

    assert draft.turns == len(turns)
    assert compose(draft, ORIGIN) == compose(advance(Draft(), turns), ORIGIN)


@given(TURNS)
def test_every_bullet_is_one_short_line(turns):
    if written := compose(advance(Draft(), turns), ORIGIN):
        lines = [*written.decisions, *written.threads, *filter(None, [written.opening])]
        texts = [written.title, *(line.text for line in lines)]
        assert all(text.splitlines() == [text] and len(text) < 400 for text in texts)


def misquoted(written, turns):
    """The parts of quotations that no cited turn holds, whatever their punctuation."""

    def letters(text):
        return "".join(filter(str.isalnum, text))

    lines = [*filter(None, [written.opening]), *written.decisions, *written.threads]
    return [
        part
        for line in [*lines, *written.stopped]
        for quotation in line.quotations
        for part in quotation.split("…")
        if not any(letters(part) in letters(turns[number - 1].text) for number in line.turns)
    ]


@given(TURNS)
@example(numbered([you("/review", "command"), edit(), you(OPENING)]))
@example(numbered([you(OPENING), agent("Which store? (A / B)"), you("Redis", "answer")]))
@example(numbered([you(OPENING), edit(), agent(f"The fix:\n1. {LOCK} Good.\n2. Add an index")]))
@example(numbered([you(OPENING), agent(f"Next steps:\n- Rest\n- {FOLLOW_UP}\n```\nx\n```\nWhy?")]))
def test_every_quotation_lies_in_a_turn_that_it_cites(turns):
    if written := compose(advance(Draft(), turns), ORIGIN):
        assert misquoted(written, turns) == []


def test_a_long_session_leaves_a_small_draft_and_a_short_gist():
    turns = []
    for n in range(600):
        names = " ".join(
            f"{n * 31 + k:04}".translate(str.maketrans("0123456789", "bcdfghjklm"))
            for k in range(9)
        )
        turns += [you(f"Look after {names}"), edit(f"src/{n}.py"), commit(f"Change {n}")]
        turns.append(agent(f"We decided on {names}.\n\nFollow-up: see to {names}."))
    draft = advance(Draft(), numbered([*turns, agent(CAUSE * 9999, "plan"), agent(CAUSE * 9999)]))
    written = compose(draft, ORIGIN)

    assert len(msgspec.json.encode(draft)) < 50_000
    assert 0 < len(written.decisions) <= 8
    assert 0 < len(written.threads) <= 8


@pytest.mark.parametrize(
    "unit", ["a", " ", "\n", "`", '"', "[", "**", "- a:\n", "ok, ", "/a", "A=b ", ";"]
)
def test_a_huge_repetitive_message_is_read_quickly(unit):
    text = unit * 1_000_000
    started = time.process_time()

    gist(you(text), agent(text, "plan"), failure(text), edit(text), agent(text))

    assert time.process_time() - started < 1
