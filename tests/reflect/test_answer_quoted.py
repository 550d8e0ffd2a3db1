"""Answers with no model: quotations, or an abstention."""

from datetime import UTC, datetime

import pytest
from support import ask, capture

from backstory import Memory

NOW = datetime(2026, 3, 11, 12, tzinfo=UTC)
NOTE = "We deploy with Ansible."


async def talk(session, day, *texts):
    at = datetime(2026, 3, day, 12, tzinfo=UTC).isoformat()
    messages = [
        {"role": ("user", "assistant")[n % 2], "content": text, "timestamp": at}
        for n, text in enumerate(texts)
    ]
    return (await Memory().retain_conversation(messages, session_id=session)).id


async def test_the_answer_is_a_dated_quotation_with_its_source():
    note = await Memory().retain(NOTE, occurred_at=NOW)
    result = await Memory().reflect("how do we deploy?")
    assert result.answer == f'Quotations from memory:\n- 2026-03-11, note: "{NOTE}" [{note.id}]'
    assert (result.answered, result.supported, result.made_by) == (True, True, "quotation")
    assert [hit.id for hit in result.sources] == [note.id]
    assert "No model is configured" in result.why
    assert not result.trace


def test_the_command_gives_the_same_shape():
    id = capture(NOTE)
    result = ask("reflect", "how do we deploy?")
    assert result["answered"]
    assert NOTE in result["answer"]
    assert [hit["id"] for hit in result["sources"]] == [id]


@pytest.mark.parametrize(
    ("question", "answered"),
    [
        ("Which tool do we deploy with?", True),
        ("Ansible", True),
        ("How Do We Deploy?", True),
        ("How do we deploy to Kubernetes?", False),
        ("Why did the nightly backup fail?", False),
        ("What did we do yesterday?", False),
        ("???", False),
    ],
)
async def test_a_small_memory_answers_only_what_it_holds(question, answered):
    await Memory().retain(NOTE)
    await Memory().retain("Invoices round half-even.")
    result = await Memory().reflect(question)
    assert (result.answered, bool(result.sources)) == (answered, answered)
    assert (NOTE in result.answer) == answered
    assert "Invoices" not in result.answer


async def test_an_empty_memory_abstains():
    assert not (await Memory().reflect("how do we deploy?")).answered


async def test_a_question_that_was_asked_before_gets_the_reply_that_it_had():
    await talk("s1", 2, "Which port does staging listen on?", "8443, behind the proxy.")
    result = await Memory().reflect("Which port does staging listen on?")
    assert '2026-03-02, assistant: "8443, behind the proxy."' in result.answer


async def test_the_sentence_after_the_match_comes_with_it():
    filler = " ".join(f"Step {n} of the review went as planned." for n in range(12))
    reason = "We dropped the cache for invoices. It served stale totals after a refund."
    await talk("s1", 2, "Sum up the review.", f"{filler} {reason} {filler}")
    result = await Memory().reflect("Why did we drop the invoice cache?")
    assert reason in result.answer
    for citation, source in zip(result.citations, result.sources, strict=True):
        assert citation.quote in source.text


async def test_a_question_about_a_period_gets_its_titles_in_order():
    await talk("s1", 4, "Fix the rounding of invoices", "Done.")
    await talk("s2", 3, "Add retries to the mail queue", "Done.")
    await talk("s3", 10, "Rename the billing module", "Done.")
    result = await Memory().reflect("What did I do last week?", now=NOW)
    assert [hit.session_id for hit in result.sources] == ["s2", "s1"]
    assert "mail queue" in result.answer
    assert "billing" not in result.answer


async def test_quotations_keep_to_the_bank_and_the_scope():
    await Memory().retain(NOTE, bank_id="other")
    await Memory().retain(NOTE, project="blog")
    assert not (await Memory().reflect("how do we deploy?", project="shop")).answered
