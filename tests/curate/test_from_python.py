"""Threads, rules and mental models are the same from Python as from a command."""

import pytest
from support import ask

from backstory import InvalidInput, Memory, NotFound

pytestmark = pytest.mark.on_postgres


def talk(*said, day=1):
    at = f"2026-03-{day:02}T12:00:00+00:00"
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": it, "timestamp": at} for n, it in enumerate(said)]


async def test_a_thread_is_listed_closed_and_reopened():
    memory = Memory()
    said = talk("Fix the export.", "I fixed it.\n\nFollow-up: backfill the quokka ledger table.")
    await memory.retain_conversation(said, session_id="s1", project="shop")
    [thread] = await memory.threads(project="shop")
    assert [each["id"] for each in ask("threads")["threads"]] == [thread.id]

    assert (await memory.close_thread(thread.id)).closed_by == "hand"
    assert await memory.threads() == []
    assert [each.id for each in await memory.threads(closed=True)] == [thread.id]
    assert await memory.reopen_thread(thread.id) == thread


async def test_a_rule_is_accepted_declined_and_reset():
    memory = Memory()
    for day, said in enumerate(["No, never amend commits.", "Never amend commits."], 1):
        messages = talk("Tidy the branch", "I amended the last commit.", said, day=day)
        await memory.retain_conversation(messages, session_id=f"s{day}", project="shop")
    await memory.distill()
    [rule] = await memory.rules(project="shop")

    assert (await memory.accept_observation(rule.id, everywhere=True)).accepted_in == "global"
    assert "amend" in await memory.context(project="garden")
    assert (await memory.decline_observation(rule.id)).accepted_in is None
    assert await memory.rules() == []
    assert await memory.reset_observation(rule.id) == rule
    assert await memory.rules() == [rule]
    with pytest.raises(InvalidInput, match="no observation"):
        await memory.accept_observation((await memory.retain("A note.")).id)


async def test_a_mental_model_is_made_refreshed_and_forgotten():
    memory = Memory()
    await memory.retain("We deploy with Fabric.")
    made = await memory.create_mental_model("deploy", "How do we deploy?")
    assert await memory.mental_models() == [made]

    await memory.retain("We deploy with Ansible on Fridays.")
    assert "Ansible" in (await memory.refresh_mental_model("deploy")).text
    await memory.forget(made.id)
    with pytest.raises(NotFound):
        await memory.mental_model("deploy")
