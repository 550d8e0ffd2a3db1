import json

from gist.sessions import CAUSE, agent, commit, edit, numbered, stopped, tool, you

from backstory.clients.transcript import read_transcript
from backstory.gist.draft import Draft, advance, compose

REQUEST = "Why do refunds fire twice?"
ANSWER = "Their queue carries no event id, and the worker takes each message that it is given."


def test_the_last_request_and_its_answer_outlast_an_errand():
    errand = [you("commit"), commit(), agent("Committed.")]

    assert stopped(agent("Done."), you(REQUEST), agent("It is the queue."), *errand) == [
        f'Agent, to "{REQUEST}": "It is the queue."'
    ]


def test_an_answer_is_never_paired_with_an_earlier_request():
    turns = [agent("Done."), you(REQUEST), agent("It is the queue.")]
    later = "Each refund message now carries the gateway's event id."

    assert stopped(*turns, you("yes"), agent(later)) == [f'Agent: "{later}"']
    assert stopped(*turns, you("check the worker logs"), agent(later)) == [
        f'Agent, to "check the worker logs": "{later}"'
    ]


def test_a_request_stands_alone_when_its_answer_is_quoted_above():
    request = "Find out why a quick retry of the webhook makes a second charge."

    assert stopped(agent("Done."), you(request), agent(CAUSE)) == [f'You, answered: "{request}"']


def test_the_state_of_git_and_stray_items_are_no_part_of_an_answer():
    news = "Die Warteschlange kennt keine Id."
    answer = f"Der Branch steht auf 4be91c0.\n\n{news}\n\n## Dateien\n- `queue.py` liest sie"

    assert stopped(agent(CAUSE), you(REQUEST), agent(answer)) == [
        f'Agent, to "{REQUEST}": "{news}"'
    ]


def test_a_closing_question_stays_until_the_person_speaks():
    answer = agent("It is the queue. Shall we give it an id?")

    assert stopped(answer) == ['Agent: "It is the queue. … Shall we give it an id?"']
    assert stopped(answer, you("no")) == ['Agent: "It is the queue."']


def test_a_session_that_is_cut_off_keeps_its_request_and_the_step_under_way():
    step = "Now I'll store the gateway's event id with each refund message in the queue."
    turns = [agent("Done."), you(REQUEST), edit(), agent(step), tool("git diff")]

    assert stopped(*turns) == [
        f'You, unfinished: "{REQUEST}"',
        f'Agent, unfinished: "{step}"',
        "Edits not committed by this session: billing/webhooks.py",
    ]


def test_only_the_projects_files_edited_after_the_last_commit_are_left():
    turns = [edit("a.py"), commit(), edit("/srv/billing/b.py"), edit("/home/a/.zshrc")]

    assert stopped(*turns) == ["Edits not committed: b.py"]
    assert stopped(*turns, commit("Another")) == []
    assert stopped(*turns, tool("git commit -q -m Another")) == []


def test_a_line_that_stands_above_is_not_repeated():
    assert stopped(agent(CAUSE)) == []


def test_what_is_retold_from_a_page_or_from_memory_is_left_out():
    for source in (tool("https://example.com", action="web"), tool("x", action="memory")):
        assert stopped(source, agent(ANSWER)) == []
        assert stopped(source, agent(ANSWER), tool("ls")) == []


def test_the_clients_recap_stands_for_the_answer_while_it_is_current(tmp_path):
    recap = "Finding why refunds fire twice. Next, the queue needs an event id."
    lines = [
        {"type": "user", "message": {"content": REQUEST}},
        {"type": "assistant", "message": {"content": ANSWER}},
        {"type": "system", "subtype": "away_summary", "content": recap},
        {"type": "user", "message": {"content": "Now translate the invoice footer."}},
    ]

    def stop(count, *before):
        path = tmp_path / "s1.jsonl"
        timed = [line | {"timestamp": f"2026-03-12T10:0{n}:00Z"} for n, line in enumerate(lines)]
        path.write_text("".join(f"{json.dumps(line)}\n" for line in timed[:count]))
        (batch,) = read_transcript(path)
        written = compose(advance(Draft(), numbered([*before, *batch.turns])), batch.origin)
        return [line.text for line in written.stopped]

    assert stop(3) == [f'The client\'s recap: "{recap}"']
    assert recap not in str(stop(4))
    assert recap not in str(stop(3, you("Read this"), tool("https://example.com", action="web")))


def test_a_report_of_checks_and_commits_does_not_take_the_answers_place():
    routine = (
        "All 1,241 tests pass, and so do the linter and the checks of types. Committed it all."
    )

    assert stopped(agent(ANSWER), you("commit"), commit(), agent(routine)) == [f'Agent: "{ANSWER}"']
