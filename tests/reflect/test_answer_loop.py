"""The agentic answer: a loop of tool calls."""

from datetime import UTC, datetime

import pytest
from scripted_model import Call, Status

from backstory import Memory

pytestmark = pytest.mark.on_postgres_if_asked

OWNER = "The billing service is owned by team Kestrel."
PAGER = "Kestrel is paged through the channel ops-7."
QUESTION = "How do I reach the owners of billing?"
GIVE_UP = Call("done", {"answer": "Memory does not say.", "answered": False})


def agent(iterations=6, **settings):
    return Memory(agentic_reflect={"enabled": True, "max_iterations": iterations}, **settings)


def done(answer, *cited):
    citations = [{"id": id, "quote": quote} for id, quote in cited]
    return Call("done", {"answer": answer, "citations": citations})


async def note(text, **options):
    return (await Memory().retain(text, **options)).id


async def talk(session, *texts):
    """One turn a day, from the first of March."""
    messages = [
        {"role": ("assistant", "user")[day % 2], "content": text, "timestamp": march(day)}
        for day, text in enumerate(texts, 1)
    ]
    return (await Memory().retain_conversation(messages, session_id=session)).id


def march(day):
    return datetime(2026, 3, day, 12, tzinfo=UTC).isoformat()


async def test_a_two_hop_question_is_answered_from_two_searches(scripted):
    owner, pager = await note(OWNER), await note(PAGER)
    scripted.play(
        Call("recall", {"query": "billing"}),
        Call("search_observations", {"query": "paged"}),
        done("Through ops-7.", (owner, OWNER), (pager, PAGER)),
    )
    result = await agent().reflect(QUESTION, trace=True)
    assert (result.answer, result.made_by) == ("Through ops-7.", "agentic")
    assert [hit.id for hit in result.sources] == [owner, pager]
    assert scripted.requests[0].tools == ["recall", "search_observations", "expand", "done"]
    assert PAGER not in scripted.requests[1].text
    assert "recall 'paged': 1 hit" in result.trace


async def test_a_memory_that_no_tool_showed_cannot_be_cited(scripted):
    scripted.play(done("Kestrel.", (await note(OWNER), OWNER)))
    result = await agent().reflect(QUESTION)
    assert (result.supported, result.sources) == (False, [])


async def test_a_loop_that_never_ends_is_made_to_answer(scripted):
    answer, again = done("Kestrel.", (await note(OWNER), OWNER)), Call("recall", {"query": "own"})
    scripted.otherwise = lambda request: answer if request.tools == ["done"] else again
    result = await agent(3).reflect(QUESTION)
    assert (result.answer, len(scripted.requests)) == ("Kestrel.", 4)


async def test_a_loop_that_will_not_answer_gives_way_to_quotations(scripted):
    await note(OWNER)
    scripted.otherwise = Call("recall", {"query": "billing"})
    result = await agent(2).reflect("Who owns billing?")
    assert (result.made_by, len(scripted.requests)) == ("quotation", 3)
    assert OWNER in result.answer
    assert "no answer" in result.why


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (Call("forget", {"id": "x"}), "Unknown tool"),
        (Call("recall", {}), "Field required"),
        (Call("recall", "{not json"), "Field required"),
        (Call("recall", {"query": "billing", "since": "whenever"}), "whenever"),
        (Call("expand", {"id": ""}), "No memory in scope"),
        (Call("done", {"answer": ["Kestrel"]}), "valid string"),
    ],
)
async def test_a_bad_call_gets_an_error_and_the_loop_goes_on(scripted, call, told):
    scripted.play(call, GIVE_UP)
    assert (await agent().reflect(QUESTION)).made_by == "agentic"
    assert told in scripted.requests[1].last


@pytest.mark.parametrize("scope", ["project:shop", "session:s1", "global"])
async def test_the_loop_cannot_leave_its_bank_or_scope(scripted, scope):
    await talk("s1", "Look at billing.")
    hidden = [await note(OWNER, bank_id="other"), await note(OWNER, project="blog")]
    scripted.play(
        Call("recall", {"query": "billing", "bank_id": "other", "scope": "all"}),
        Call("search_observations", {"query": "billing", "project": "blog"}),
        [Call(tool, {"query": "billing"}) for tool in ("recall", "search_observations")],
        [Call("expand", {"id": id}) for id in hidden],
        done("A team.", *((id, OWNER) for id in hidden)),
    )
    result = await agent().reflect(QUESTION, scope=scope)
    assert "Kestrel" not in scripted.requests[-1].text
    assert (result.made_by, result.sources) == ("agentic", [])


async def test_the_loop_cannot_leave_its_period(scripted):
    id = await talk("s1", "Billing was Heron's.", "Billing moves today.", "Billing is Osprey's.")
    scripted.play(
        Call("recall", {"query": "billing", "since": "2020-01-01", "until": "2026-03-02"}),
        [Call("expand", {"id": id + part}) for part in ("", ":t1", ":t2", ":t3")],
        GIVE_UP,
    )
    await agent().reflect(QUESTION, since="2026-03-02")
    _, recalled, expanded = (request.text for request in scripted.requests)
    assert "Billing moves today." in recalled
    assert "Osprey" not in recalled
    assert "Osprey" in expanded
    assert "Heron" not in expanded


async def test_a_neighbour_is_cited_under_its_own_id(scripted):
    id = await talk("s1", "Who owns billing?", OWNER)
    cited = [(f"{id}:t1", OWNER), (f"{id}:t2", OWNER)]
    scripted.play(Call("expand", {"id": f"{id}:t1"}), done("Kestrel.", *cited))
    [source] = (await agent().reflect(QUESTION)).sources
    assert (source.id, source.speaker) == (f"{id}:t2", "assistant")


async def test_the_history_stays_within_the_context(scripted):
    for n in range(10):
        await note(f"Billing rule {n}: " + " ".join(f"r{n}x{word}" for word in range(90)))
    scripted.play(*[[Call("recall", {"query": "billing " * 900})] * 9] * 6, GIVE_UP)
    result = await agent(llm_context_tokens=4000).reflect(QUESTION)
    assert result.made_by == "agentic"
    assert "Billing rule" in scripted.requests[-1].text
    assert all(len(str(request.body)) < 12_000 for request in scripted.requests)


@pytest.mark.parametrize("reply", [Status(400, "this model does not support tools"), "Hello."])
async def test_a_model_without_tools_takes_the_single_pass(scripted, reply):
    cited = [{"id": await note(OWNER), "quote": OWNER}]
    scripted.play(reply, {"answer": "Kestrel.", "citations": cited})
    result = await agent().reflect(QUESTION)
    assert (result.answer, result.made_by) == ("Kestrel.", "model")
    assert "single pass" in result.why


async def test_a_failure_in_mid_loop_gives_way_to_quotations(scripted):
    await note(OWNER)
    scripted.play(Call("recall", {"query": "billing"}), Status(401))
    result = await agent().reflect("Who owns billing?")
    assert (result.made_by, result.answered) == ("quotation", True)
    assert "openai:scripted" in result.why


async def test_a_second_search_gives_only_what_the_first_lacked(scripted):
    await note(OWNER), await note(PAGER)
    scripted.play(*(Call("recall", {"query": query}) for query in ("owned", "Kestrel")), GIVE_UP)
    await agent(llm_context_tokens=100_000).reflect(QUESTION)
    assert [scripted.requests[-1].text.count(text) for text in (OWNER, PAGER)] == [1, 1]
