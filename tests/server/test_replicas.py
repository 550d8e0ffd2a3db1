"""What the replicas and workers of one database rely on each other for."""

import asyncio

from postgres_server import sql
from support import wait_until

from backstory import StoreError
from backstory.core.events import Note
from backstory.home import Home
from backstory.retain.operations import make_note


async def test_a_write_that_fails_in_anothers_batch_is_not_acknowledged(database_server, bank):
    url, check = database_server.env["BACKSTORY_HOME"], f"CHECK (project != '{bank}')"
    sql(url, f"ALTER TABLE backstory.records ADD {check}")
    async with database_server.memory("--write", bank) as memory:
        writes = (memory.retain(f"Crate {number}", project=bank) for number in range(8))
        results = await asyncio.gather(*writes, return_exceptions=True)
        assert [type(result) for result in results] == [StoreError] * 8
        assert "CHECK" not in str(results).upper()
        assert (await memory.status()).failed == 8  # and none was tried again


def test_a_worker_applies_what_a_killed_replica_had_only_queued(database_server, bank):
    url = database_server.env["BACKSTORY_HOME"]
    note = make_note("The depot closes early.", None, None, None, None, "user")
    with Home(url).bank(bank).open() as store:
        store.inbox.add(Note(record=note))
        wait_until(lambda: store.record(note.id))


def test_a_replica_is_unhealthy_once_a_newer_one_has_migrated(database_server):
    url = database_server.env["BACKSTORY_HOME"]
    sql(url, "INSERT INTO backstory.migrations VALUES (1000)")
    try:
        answer = database_server.get("/health")
    finally:
        sql(url, "DELETE FROM backstory.migrations WHERE version = 1000")
    assert answer.status_code == 503
    assert "postgresql" not in answer.text
    assert database_server.get("/health").status_code == 200
