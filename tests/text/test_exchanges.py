from gist.sessions import agent, edit, numbered, tool, you

from backstory.text.exchanges import SincePrompt, exchanges, walk

SESSION = numbered(
    [
        you("Fix the"),
        you("Fix the retry."),
        agent("Which store?"),
        you("Redis", "answer"),
        tool("curl https://example.com/docs"),
        edit(),
        agent("Next I will drop the table."),
        you("", "interruption"),
        you("Keep the table."),
        agent("It stays."),
    ]
)


def test_the_walk_tells_what_each_turn_is():
    assert [step.kind for step in walk(SESSION)] == [
        *("prompt", "prompt", "remark", "reply", "call", "call", "remark"),
        *("interruption", "prompt", "answer"),
    ]


def test_a_step_knows_what_led_to_it():
    steps = list(walk(SESSION))
    reply, correction, answer = steps[3], steps[8], steps[9]

    assert reply.question.text == "Which store?"
    assert correction.since == SincePrompt(edited=True, fetched=True, interrupted=True)
    assert answer.since == SincePrompt()


def test_a_prompt_that_was_typed_again_opens_one_exchange():
    first, second = exchanges(SESSION)

    assert (first.prompt.number, first.stopped, first.answer) == (2, True, None)
    assert (second.prompt.number, second.stopped, second.answer.text) == (9, False, "It stays.")
