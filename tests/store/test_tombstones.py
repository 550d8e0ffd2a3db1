"""The store itself refuses what was forgotten, whichever operation asks it to write."""

import pytest
from support import capture, recalled, run, traces

from backstory import Memory
from backstory.home import Home

pytestmark = pytest.mark.on_postgres


def test_a_forgotten_record_cannot_be_written_again():
    id, bank = capture("The quillwort merger is in May."), Home().bank()
    record = bank.read(lambda store: store.record(id))
    run("forget", id, "--yes")
    with bank.open() as store, store.writing():
        assert not store.put_record(record)
    assert not traces("quillwort")


@pytest.mark.parametrize(
    ("what", "left"), [({"id": "s1"}, []), ({"matching": "quillwort"}, ["Plan it."])]
)
async def test_forgotten_turns_cannot_be_written_again(what, left):
    said = [{"role": "user", "content": text} for text in ("Plan it.", "Plan the quillwort.")]
    id, bank = (await Memory().retain_conversation(said, session_id="s1")).id, Home().bank()
    session, turns = bank.read(lambda store: (store.session(id), list(store.turns(id))))
    await Memory().forget(**what)
    with bank.open() as store, store.writing():
        store.rewrite(session, turns)
    assert not traces("quillwort")
    assert recalled("plan", "--type", "turn") == left
