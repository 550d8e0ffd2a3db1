"""The rule that answers, reflections and distillation share."""

import pytest

from backstory.llm.citations import keep_ids, stands_in, without_ids


@pytest.mark.parametrize(
    ("quote", "text", "holds"),
    [
        ("x == 1 is safe", "So x != 1 is safe.", False),
        ("written in C++", "It is written in C#.", False),
        ("written in C", "It is written in C++.", False),
        ("from the", "It reads from the queue.", False),
        ("on port 80", "It is on port 8080.", False),
        ("x != 1 is safe", "So `x != 1` is **safe**.", True),
    ],
)
def test_a_quote_holds_only_as_it_was_written(quote, text, holds):
    assert stands_in(quote, text) == holds


def test_ids_go_and_words_of_their_shape_stay():
    text = "See namespaces and rows[t1] [t2] [gabcdefghj] (see s123456789#work)."
    assert without_ids(text) == "See namespaces and rows[t1]."


def test_a_list_of_ids_keeps_those_that_hold():
    text = "So [g000000000, g123456789:t1, n000000000]."
    assert keep_ids(text, lambda id: id.endswith(":t1")) == "So [g123456789:t1]."
