"""Answers with no model: quotations, or an abstention."""

import re
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from reflect.conversations import talk
from support import Session, ask, capture, run, store

from backstory import Memory
from backstory.core.filters import Filter
from backstory.core.results import MemoryHit
from backstory.local.layout import Layout
from backstory.reflect.answer.reading import ScopedReader
from backstory.store import FolderStore

pytestmark = pytest.mark.on_postgres_if_asked

NOW = datetime(2026, 3, 11, 12, tzinfo=UTC)
NOTE = "We deploy with Ansible."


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


async def test_an_abstention_names_the_projects_that_match():
    await Memory().retain(NOTE, project="blog")
    await Memory().retain("Invoices round half-even.", project="shop")
    result = await Memory().reflect("deploy with Ansible", project="shop")
    assert (result.answered, result.other_projects) == (False, ["blog"])


async def test_quotations_are_plain_and_at_first_hand():
    request = "We are switching the ledger from MySQL to Postgres, for its transactional DDL."
    await talk("s1", 2, request, "Understood.")
    await Memory().reflect_session(scope="session:s1", save=True)
    result = await Memory().reflect("Are we switching the ledger to Postgres?")
    [line] = [line for line in result.answer.splitlines() if "ledger" in line]
    assert re.fullmatch(rf'- 2026-03-02, user(, in a gist)?: "{request}" \[g[\w:]+\]', line)


@pytest.mark.folder_only
async def test_a_summary_gives_way_to_the_turn_that_it_cites():
    said = "Invoices round half-even because the ledger does."
    id = await talk("s1", 2, "Fix the totals.", said)
    summary = MemoryHit(
        id="s123456789",
        type="summary",
        text=f'- Mar 2026, Agent: "{said}" [{id}:t2]',
        score=0.9,
        bank_id="default",
        session_id=None,
        project="global",
        occurred_at=NOW,
    )
    with FolderStore(Layout(str(store()), "default")) as opened:
        reader = ScopedReader(SimpleNamespace(store=opened, bank="default"), Filter(), [])
        [hit] = reader.at_first_hand([summary], {"round"})
    assert (hit.id, hit.text, hit.speaker, hit.occurred_at.day) == (
        f"{id}:t2",
        said,
        "assistant",
        2,
    )


async def test_the_persons_correction_leads_the_answer_to_why():
    await talk(
        "s1",
        2,
        "Customers are billed twice.",
        "The root cause is that the handler replies before it commits. I could add a Redis lock.",
        "No, don't use a Redis lock, it won't survive a failover.",
        "I added a unique index instead of a lock, so the database rejects the second charge.",
    )
    result = await Memory().reflect("why did we drop the Redis lock")
    assert "failover" in result.citations[0].quote
    assert result.answer.count("failover") == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("The gateway timeout is 30 seconds.", "The gateway timeout is 90 seconds."),
        ("The gateway timeout is set in Helm.", "The gateway timeout is set in Consul."),
        ("The gateway timeout is enforced.", "The gateway timeout is not enforced."),
    ],
)
async def test_the_later_of_two_that_conflict_is_current(old, new):
    await talk("s1", 2, "What is the gateway timeout?", old)
    await talk("s2", 9, "Check that again.", new)
    _, first, *rest = (await Memory().reflect("What is the gateway timeout?")).answer.splitlines()
    assert f'(current): "{new}"' in first
    assert any(f'(earlier): "{old}"' in line for line in rest)


async def test_two_that_agree_are_not_marked():
    await talk("s1", 2, "Look at the gateway.", "The gateway timeout is 30 seconds.")
    await talk("s2", 9, "And the proxy?", "In Helm, the gateway timeout is 30 seconds, as ever.")
    assert "(current)" not in (await Memory().reflect("What is the gateway timeout?")).answer


async def test_a_list_keeps_its_lines():
    await talk(
        "s1", 2, "Sum up.", "The release steps are:\n\n1. Tag it.\n2. Build it.\n   - Twice."
    )
    answer = (await Memory().reflect("What are the release steps?")).answer
    assert "steps are:\n  > 1. Tag it.\n  > 2. Build it.\n  >    - Twice." in answer


async def test_a_table_keeps_its_rows_and_its_head():
    rows = [f"| service{n} | {8000 + n} | It serves the part number {n}. |" for n in range(14)]
    table = "\n".join(
        ["| Name | Port | Use |", "|---|---|---|", *rows, "| ledger | 9443 | Books |"]
    )
    await talk("s1", 2, "List them.", table)
    answer = (await Memory().reflect("Which port has the ledger?")).answer
    assert "\n  > | Name | Port | Use |\n  > |---|---|---|\n" in answer
    assert "\n  > | ledger | 9443 | Books |" in answer


def test_a_closed_thread_is_marked(repo):
    left = "Rounding of credit notes is left for a follow-up with finance."
    session = Session(repo).user("Fix the VAT bug in invoices.")
    session.call("Edit", {"file_path": str(repo / "vat.py")}).assistant(left).imported()
    [thread] = ask("threads", cwd=repo)["threads"]
    run("threads", "close", thread["id"], cwd=repo)
    answer = ask("reflect", "rounding of credit notes", cwd=repo)["answer"]
    assert f'(closed since): "{left}"' in answer
