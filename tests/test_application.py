"""What an application needs: listing, updating, filters, a profile, and calls without asyncio."""

import inspect
from datetime import UTC, date, datetime, timedelta

import pytest

from backstory import InvalidInput, Memory, SyncMemory

pytestmark = pytest.mark.on_postgres

MAY = datetime(2026, 5, 1, 9, tzinfo=UTC)


@pytest.fixture
def memory():
    with SyncMemory() as opened:
        yield opened


def texts(page):
    return [item.text for item in page.items]


def test_pages_give_each_record_once_whatever_is_written_between_them(memory):
    for n in range(7):
        memory.retain(f"Note {n}", occurred_at=MAY + timedelta(microseconds=n // 3))
    seen, cursor = [], None
    for n in range(3):
        page = memory.records(types=["note"], limit=3, cursor=cursor)
        memory.retain(f"Later {n}")
        seen, cursor = seen + texts(page), page.next
    assert (sorted(seen), cursor) == ([f"Note {n}" for n in range(7)], None)


@pytest.mark.parametrize("wrong", [{"cursor": "x"}, {"limit": 0}, {"types": ["turn"]}])
def test_a_listing_refuses_what_it_cannot_use(memory, wrong):
    with pytest.raises(InvalidInput):
        memory.records(**wrong)


def test_an_update_replaces_a_note_and_keeps_its_history(memory):
    first = memory.retain("Theme: dark", project="app", metadata={"topic": "ui"})
    memory.retain("Elsewhere")
    for text in ("Theme: light", "Theme: dark", "Theme: sepia", "Theme: sepia"):
        last = memory.update(first.id, text)

    [note] = memory.records(project="app").items
    assert (note.id, note.text, note.metadata) == (last.id, "Theme: sepia", {"topic": "ui"})
    assert [hit.text for hit in memory.recall("theme").hits] == ["Theme: sepia"]
    assert "Theme: light" in [hit.text for hit in memory.recall("theme", history=True).hits]


def test_banks_are_listed_as_far_as_the_caller_may_see(memory):
    assert memory.banks() == []
    for name in ("user-2", "User 1"):
        memory.retain("Hello", bank_id=name)
    memory.recall("hello", bank_id="unwritten")
    assert memory.banks() == ["User 1", "user-2"]
    assert memory.bank("user-2").banks() == ["user-2"]


def test_metadata_filters_take_any_of_and_ranges(memory):
    memory.retain("Plan a", metadata={"n": 1, "tags": ["x", "y"], "day": "2026-05-01"})
    memory.retain("Plan b", metadata={"n": 5, "tags": ["y"], "day": "2026-06-01"})
    memory.retain("Plan c", metadata={"n": "many", "of": {"k": 1}})
    for wanted, expected in [
        ({"n": [1, "many"]}, "ac"),
        ({"n": {"$in": [5]}}, "b"),
        ({"n": {"gte": 1, "lt": 5}}, "a"),
        ({"tags": "y", "n": {"gt": 1}}, "b"),
        ({"tags": ["y"]}, "ab"),
        ({"day": {"lte": date(2026, 5, 31)}}, "a"),
        ({"of": {"eq": {"k": 1}}}, "c"),
    ]:
        found = [hit.text for hit in memory.recall("plan", metadata=wanted).hits]
        listed = texts(memory.records(metadata=wanted))
        assert sorted(found) == sorted(listed) == [f"Plan {name}" for name in expected]


@pytest.mark.parametrize(
    "wanted", [{"n": {"$regex": "a"}}, {"n": {"gt": None}}, {"n": {"in": 1}}, {"$or": []}, "n"]
)
def test_a_filter_that_is_not_known_is_refused(memory, wanted):
    with pytest.raises(InvalidInput):
        memory.recall("plan", metadata=wanted)


def test_an_idempotency_key_is_refused_for_other_text(memory):
    first = memory.retain("Theme: dark", idempotency_key="theme")
    assert memory.retain("Theme: dark", idempotency_key="theme") == first
    with pytest.raises(InvalidInput, match=first.id):
        memory.retain("Theme: light", idempotency_key="theme")


def test_a_time_that_does_not_exist_is_refused(memory):
    with pytest.raises(InvalidInput):
        memory.recall("plan", since="2026-03-01 25:99")


def test_documents_are_found_and_leave_the_brief_to_notes(memory):
    memory.retain("Invoices are due in 30 days.")
    for n in range(61):
        memory.retain(f"Handbook {n}. " + "Padding goes here. " * 500 + f"The code is zq{n}.")
    assert "zq7" in memory.recall("zq7").hits[0].text
    assert "Handbook" not in memory.context()
    assert "due in 30 days" in memory.context()


def learn(memory, scripted, said, *facts):
    quotes = [{"id": "t1", "quote": said}]
    observations = [{"kind": "fact", "quotes": quotes} | fact for fact in facts]
    scripted.play({"title": "Chat", "decisions": [], "observations": observations})
    memory.retain_conversation([("user", said), ("assistant", "Noted.")], session_id=said)
    memory.distill()


def test_a_profile_leads_the_context_and_follows_changes(scripted):
    memory = SyncMemory()
    learn(memory, scripted, "I live in Berlin these days", {"text": "The user lives in Berlin."})
    moved = {"text": "The user lives in Lisbon.", "action": "replace", "id": "o1"}
    learn(memory, scripted, "I have moved to Lisbon", moved)
    profile = memory.context().split("\n## ")[1]
    assert profile.startswith("About the user\n- The user lives in Lisbon.")
    assert "Berlin" not in profile


def test_a_vital_fact_is_never_crowded_out_and_a_query_brings_what_bears_on_it(scripted):
    memory = SyncMemory()
    allergy = {"text": "The user is allergic to peanuts.", "vital": True}
    dog = {"text": "The user has a greyhound that needs long walks."}
    learn(memory, scripted, "Peanuts make me ill, and I have a greyhound", allergy, dog)
    tastes = [{"text": f"The user likes the colour of number {n}."} for n in range(25)]
    learn(memory, scripted, "I like all of these colours", *tastes)

    assert "peanuts" in (small := memory.context(max_tokens=200))
    assert "greyhound" not in small
    assert "peanuts" in (fitted := memory.context("Where can my greyhound walk?", max_tokens=200))
    assert "has a greyhound" in fitted


async def test_sync_memory_has_every_method_and_works_beside_a_running_loop():
    for name in (name for name in vars(Memory) if name[0] != "_"):
        ours, theirs = (inspect.signature(getattr(kind, name)) for kind in (SyncMemory, Memory))
        assert ours.parameters == theirs.parameters
        assert not inspect.iscoroutinefunction(getattr(SyncMemory, name))
    memory = SyncMemory().bank("user-1")
    memory.retain("We deploy with Ansible.")
    assert "Ansible" in memory.tools()[0]("deploy")
