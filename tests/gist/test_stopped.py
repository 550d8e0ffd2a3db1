from gist.sessions import CAUSE, agent, commit, edit, stopped, tool, you

REQUEST = "Why do refunds fire twice?"
ANSWER = "Their queue carries no event id, and the worker takes each message that it is given."


def test_the_last_request_and_its_answer_outlast_an_errand():
    errand = [you("commit"), commit(), agent("Committed.")]

    assert stopped(agent("Done."), you(REQUEST), agent("It is the queue."), *errand) == [
        f'You: "{REQUEST}"',
        'Agent: "It is the queue."',
    ]


def test_a_closing_question_stays_until_the_person_speaks():
    answer = agent("It is the queue. Shall we give it an id?")

    assert stopped(answer) == ['Agent: "It is the queue. Shall we give it an id?"']
    assert stopped(answer, you("no")) == ['Agent: "It is the queue."']


def test_a_session_that_is_cut_off_keeps_the_step_under_way():
    turns = [agent("Done."), you(REQUEST), edit(), agent("Now let me commit."), tool("git diff")]

    assert stopped(*turns) == [
        f'You, unfinished: "{REQUEST}"',
        'Agent, unfinished: "Now let me commit."',
        "Edits not committed: billing/webhooks.py",
    ]


def test_only_the_projects_files_edited_after_the_last_commit_are_left():
    turns = [edit("a.py"), commit(), edit("/srv/billing/b.py"), edit("/home/a/.zshrc")]

    assert stopped(*turns) == ["Edits not committed: b.py"]
    assert stopped(*turns, commit("Another")) == []


def test_a_line_that_stands_above_is_not_repeated():
    assert stopped(agent(CAUSE)) == []


def test_what_is_retold_from_a_page_or_from_memory_is_left_out():
    for source in (tool("https://example.com", action="web"), tool("x", action="memory")):
        assert stopped(source, agent(ANSWER)) == []
        assert stopped(source, agent(ANSWER), tool("ls")) == []
