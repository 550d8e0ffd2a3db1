import pytest
from gist.sessions import (
    CAUSE,
    FOLLOW_UP,
    LOCK,
    OPENING,
    PLAN,
    agent,
    commit,
    decisions,
    edit,
    failure,
    gist,
    threads,
    tool,
    you,
)


def test_a_choice_that_the_person_states_is_kept_however_short():
    choice = "We decided to use Redis for the queue instead of SQS."
    turns = agent("There are several ways."), you(choice), agent("Noted.")
    assert decisions(*turns) == [f'You: "{choice}"']


def test_a_finding_is_quoted_whole_without_the_chatter_around_it():
    answer = f"## Summary\n\nGood catch! {CAUSE} All tests pass.\n\nWant me to open a PR?"

    assert decisions(agent("Let me check the handler."), edit(), agent(answer)) == [
        f'Agent: "{CAUSE}"'
    ]


def test_a_sentence_that_leans_on_another_is_never_alone():
    pair = "Added a unique index on event_id. This prevents a second charge for one event."

    assert decisions(edit(), agent(pair)) == [f'Agent: "{pair}"']
    assert decisions(edit(), agent("This fixes it because retries now find the row.")) == []


def test_a_lead_in_is_finished_by_its_list():
    answer = "Fixed the **slow exit** by setting:\n- a 100 ms timeout\n- a silent logger"

    assert decisions(edit(), agent(answer)) == [
        'Agent: "Fixed the slow exit by setting: a 100 ms timeout; a silent logger"'
    ]


def test_a_correction_is_kept_and_what_it_rejects_is_not():
    correction = "No Redis lock, it won't survive a failover."

    turns = [edit(), agent(LOCK), you(correction), agent("Understood.")]

    assert decisions(*turns) == [f'You: "{correction}"']


def test_a_choice_that_is_reversed_later_is_left_out():
    index = "Replaced the Redis lock with a unique index on event_id, which outlives a failover."
    turns = [edit(), agent(f"{CAUSE}\n\n{LOCK}"), you("And on failover?"), edit(), agent(index)]

    assert decisions(*turns) == [f'Agent: "{CAUSE}"', f'Agent: "{index}"']


def test_work_that_the_person_has_undone_is_left_out():
    assert decisions(edit(), agent(LOCK), you("undo that"), edit(), agent("Done.")) == []


@pytest.mark.parametrize(
    ("reply", "agreed"),
    [
        ("yes", True),
        ("ok, go ahead", True),
        ("hmm", False),
        ("yes, but is that safe?", False),
        ("ok, now translate the invoice footer", False),
    ],
)
def test_a_proposal_counts_only_when_agreed(reply, agreed):
    proposal = "I'll add a unique index on event_id instead."

    assert decisions(agent(proposal), you(reply)) == [f'Agreed: "{proposal}"'] * agreed


def test_of_several_options_only_the_one_picked_counts():
    options = (
        "Two options:\n1. Hold a Redis lock around the whole handler\n"
        "2. Put a unique index on the event column\n\nWhich do you prefer?"
    )

    assert decisions(agent(options), you("go with 2")) == [
        'Agreed: "Put a unique index on the event column"'
    ]


def test_a_plans_choices_count_once_work_on_it_begins():
    assert decisions(agent(PLAN, "plan")) == []
    assert decisions(agent(PLAN, "plan"), edit()) == [
        'Plan: "The fix is a unique index on the charges table."'
    ]


def test_a_hypothetical_is_no_decision():
    musing = "If we moved to Mongo, we would drop the joins because documents nest."

    assert decisions(agent("Ok."), you("what if we use Mongo instead?"), agent(musing)) == []


def test_only_the_two_speakers_own_words_count():
    turns = [
        tool(CAUSE, action="web", outcome="failed", error=CAUSE),
        agent(CAUSE, "subagent"),
        agent(f"The page says:\n\n> {CAUSE}\n\n```\n{CAUSE}\n```"),
    ]

    assert decisions(*turns) == []


def test_a_slip_mended_on_the_way_is_no_discovery():
    slip = "The problem is that the fixture builds its charge without an event, " * 2

    assert decisions(edit(), failure(), agent(slip), edit(), agent("Done.")) == []


def test_what_is_repeated_from_memory_is_not_decided_again():
    recall = tool("retries", action="memory", name="memory_recall")
    old = "We decided to retry with full jitter, because the gateway throttles bursts."

    assert decisions(agent(old)) == [f'Agent: "{old}"']
    assert decisions(recall, agent(old)) == threads(recall, agent(FOLLOW_UP)) == []
    assert decisions(recall, edit(), agent(f"{old} {CAUSE}")) == [f'Agent: "{CAUSE}"']


def test_a_finding_outweighs_a_routine_change():
    change = "Renamed the webhook module to hooks across the billing package."
    written = gist(you(OPENING), edit(), agent(change), you("and?"), edit(), agent(CAUSE))
    first, second = written.decisions

    assert CAUSE in second.text
    assert written.highlights == (second.id, first.id)


def test_the_persons_correction_outlives_its_echo_and_spares_the_diagnosis():
    correction = "No, don't use a Redis lock, it won't survive a failover."
    echo = "I added a unique index instead of a Redis lock, so it will survive a failover."

    assert decisions(agent(CAUSE), you(correction), edit(), agent(echo)) == [
        f'Agent: "{CAUSE}"',
        f'You: "{correction}"',
    ]


@pytest.mark.parametrize(
    ("words", "kept"),
    [
        ("please don't amend commits, it confuses the release bot", True),
        ("I don't want card numbers in the audit trail", True),
        ("don't change anything yet, just tell me about the retries", False),
        ("let's look at the invoice footer layout first", False),
    ],
)
def test_a_rule_is_kept_and_a_passing_instruction_is_not(words, kept):
    assert decisions(agent("Done."), you(words), agent("Noted.")) == [f'You: "{words}"'] * kept


def test_a_choice_made_in_a_form_is_kept_with_its_question():
    form = agent("Where should duplicates be refused? (Database (Recommended) / Handler)")

    (line,) = gist(you(OPENING), form, you("Database (Recommended)", "answer")).decisions

    assert str(line) == 'You, to "Where should duplicates be refused?": "Database" [t2] [t3]'


def test_answers_that_a_form_gives_in_another_order_are_not_paired():
    form = agent("Where are duplicates refused? (Database / Handler)\nHow soon? (Today / Later)")

    assert decisions(form, you("Later\nDatabase", "answer")) == []


def test_an_item_comes_behind_the_heading_that_names_its_subject():
    item = "Replaced the sleep with a unique index, so that a second charge is refused."

    assert decisions(edit(), agent(f"### `billing/webhooks/charges.py`\n- {item}")) == [
        f'Agent: "`billing/webhooks/charges.py`: {item}"'
    ]


def test_passages_of_one_message_share_a_line():
    fix = "Added a unique index on event_id, so the second charge for an event is refused."

    assert decisions(edit(), agent(f"{CAUSE}\n\n{fix}")) == [f'Agent: "{CAUSE} … {fix}"']


def test_what_is_said_in_mid_work_or_after_a_mere_commit_is_no_decision():
    state = (
        "Der Branch liegt jetzt zwei Commits vor dem Hauptzweig, und die übrigen Dateien der "
        "Abrechnung bleiben vorerst unverändert im Arbeitsverzeichnis liegen."
    )

    assert decisions(agent(state)) == [f'Agent: "{state}"']
    assert decisions(commit(), agent(state)) == decisions(agent(state), tool("ls")) == []


def test_a_diagnosis_is_dated_once_its_subject_has_changed():
    mended = [you("fix it"), edit(), agent("The handler now commits before replying.")]
    other = [you("translate the footer"), edit(), agent("Translated the invoice footer.")]

    assert decisions(agent(CAUSE), *mended)[0] == f'Agent, before the change: "{CAUSE}"'
    assert decisions(agent(CAUSE), *other)[0] == f'Agent: "{CAUSE}"'


@pytest.mark.parametrize(
    "line",
    [
        "The fix is on line 519 of `webhooks.py` in `handleEvent`.",
        "Changes:\n- Removed the unused import and a stale comment",
        "Changes:\n- `test_webhooks.py` - Updated the expected count of charges",
        "You can now replay the event from the dashboard because the row exists.",
    ],
)
def test_places_tidying_and_handovers_are_left_out(line):
    assert decisions(edit(), agent(f"{CAUSE}\n\n{line}")) == [f'Agent: "{CAUSE}"']


@pytest.mark.parametrize("words", ["Backed out", "Got rid of", "Moved away from"])
def test_a_reversal_is_known_in_other_words(words):
    later = [you("And on failover?"), edit(), agent(f"{words} the Redis lock.")]

    assert f'Agent: "{LOCK}"' not in decisions(edit(), agent(LOCK), *later)


def test_an_option_picked_with_a_reservation_is_not_agreed():
    options = "Two options:\n1. Hold a Redis lock around the whole handler\n2. Use an index"

    assert decisions(agent(options), you("1, but only in staging")) == []


def test_an_item_in_bold_is_finished_by_the_items_under_it():
    answer = "1. **Added the `--replay` flag**\n   - Sends a stored event again"

    assert decisions(edit(), agent(answer)) == [
        'Agent: "Added the `--replay` flag: Sends a stored event again"'
    ]


@pytest.mark.parametrize(
    ("chatter", "finding"),
    [
        (
            "コードを確認します。",
            "原因は、ハンドラが応答した後にコミットするため、再送時に行が見つからないことでした。",
        ),
        ("让我先看一下代码。", "根本原因是处理器在回复之后才提交事务，导致重试时找不到记录。"),
        (
            "코드를 먼저 확인하겠습니다.",
            "원인은 핸들러가 응답한 뒤에 커밋해서 재시도할 때 행을 찾지 못하는 것입니다.",
        ),
        (
            "Ich sehe nach.",
            "Der Handler schrieb die Buchung erst nach seiner Antwort, weshalb ein schneller "
            "zweiter Versuch keine Zeile fand und den Kunden noch einmal belastete.",
        ),
    ],
)
def test_a_finding_is_kept_in_any_language(chatter, finding):
    assert decisions(agent(chatter), edit(), agent(finding)) == [f'Agent: "{finding}"']


@pytest.mark.parametrize(
    "words",
    [
        "課金の重複はデータベースの一意制約で確実に防ぐ",
        "Nimm lieber einen eindeutigen Index",
    ],
)
def test_the_reason_for_stopping_the_agent_is_kept_in_any_language(words):
    refusal = [tool("redis-cli ping", outcome="rejected"), you(words, "rejection")]
    interruption = [tool("redis-cli ping"), you("", "interruption"), you(words)]

    for turns in (refusal, interruption):
        assert decisions(*turns, edit(), agent("OK")) == [f'You: "{words}"']
    assert decisions(agent("OK"), you(words), edit(), agent("OK")) == []


def test_the_power_sign_is_no_emphasis():
    rule = "No, never count in binary: a gigabyte of quota is exactly 1000**3 bytes."

    assert decisions(agent("Done."), you(rule), agent("Noted.")) == [f'You: "{rule}"']
