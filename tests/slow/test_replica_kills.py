"""Two replicas and two workers on one database, killed in turn while clients write."""

import asyncio
import itertools
import os
from collections import Counter
from contextlib import ExitStack, asynccontextmanager, suppress

from postgres_server import sql
from server.servers import Process, Server, environment
from support import PATIENCE

from backstory import Memory
from backstory.core.ids import gist_id
from backstory.home import Home
from backstory.recall.operations import recall
from backstory.remote import client

ROUNDS = int(os.environ.get("BACKSTORY_TEST_ROUNDS", "1"))  # in each, every process dies once
BANKS = ["user-1", "user-2", "user-3"]
_AHEAD = 10  # writes that may begin beyond a goal. Endless ones would starve a process that starts


@asynccontextmanager
async def balancer(replicas):
    """The address of a proxy that hands each connection to the next replica, dead or alive."""
    turns, links = itertools.cycle(replicas), set()

    async def pipe(source, sink):
        with suppress(OSError):
            while data := await source.read(1 << 16):
                sink.write(data)
        sink.close()

    async def relay(reader, writer):
        links.add(asyncio.current_task())
        with suppress(OSError):
            answers, requests = await asyncio.open_connection("127.0.0.1", next(turns).port)
            await asyncio.gather(pipe(reader, requests), pipe(answers, writer))
        writer.close()

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as proxy:
        yield f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    await asyncio.gather(*links)


class Load:
    """Writers that share banks. Each notes what was acknowledged, and any error fails the test."""

    def __init__(self, memory):
        self.notes = {bank: [] for bank in BANKS}
        self.turns = {bank: {} for bank in BANKS}
        self.acknowledged, self._memory, self._going = 0, memory, True
        self._allowed = asyncio.Semaphore(_AHEAD)
        self._goal = 0
        writers = itertools.product((self._retain, self._converse), BANKS)
        self._writers = asyncio.gather(*(self._repeat(write, bank) for write, bank in writers))

    async def _repeat(self, write, bank):
        for number in itertools.count():
            await self._allowed.acquire()
            if not self._going:
                return
            await write(self._memory.bank(bank), bank, number)
            self.acknowledged += 1

    async def _retain(self, memory, bank, number):
        text = f"Crate {number} of {bank} is in the depot."
        kept = await memory.retain(text, idempotency_key=text if number % 2 else None)
        self.notes[bank].append(text)
        assert (await memory.expand(kept.id)).text == text

    async def _converse(self, memory, bank, number):
        """Only what is new is sent, so a repeat that was taken for new would show."""
        said = [f"Where is crate {number}?", f"We decided to keep crate {number} in the depot."]
        roles = zip(("user", "assistant"), said, strict=True)
        messages = [{"role": role, "content": text} for role, text in roles]
        await memory.retain_conversation(messages, session_id=f"s{number // 3}", project="shop")
        self.turns[bank].setdefault(f"s{number // 3}", []).extend(said)

    async def go_on(self, writes=_AHEAD + 4):
        """Returns with writes still under way."""
        self._goal += writes
        for _ in range(writes):
            self._allowed.release()
        while self.acknowledged < self._goal:
            if self._writers.done():
                self._writers.result()
            await asyncio.sleep(0.01)

    async def stop(self):
        await self.go_on()
        self._going = False
        for _ in range(2 * len(BANKS)):
            self._allowed.release()
        await self._writers


async def test_no_acknowledged_write_is_lost_or_doubled(postgres, database, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "PATIENCE_SECONDS", PATIENCE)
    users = [tmp_path / str(number) for number in range(4)]  # they share nothing but the database
    envs = [environment(user, database) for user in users if not user.mkdir()]
    with ExitStack() as stack:
        replicas = [Server(env, "--no-worker", "--rate-limit", 0) for env in envs[:2]]
        workers = [Process(env, "worker") for env in envs[2:]]
        for process in (*replicas, *workers):
            stack.callback(process.kill)
        for process in (*replicas, *workers):
            process.ready()
        token = replicas[0].token("--write", "user-*")

        async with balancer(replicas) as url, Memory(url, token=token) as memory:
            load = Load(memory)
            for _ in range(ROUNDS):
                for victims in zip(replicas, workers, strict=True):
                    await load.go_on()
                    for victim in victims:
                        victim.kill()
                        victim.start()
                    await load.go_on()
                    for victim in victims:
                        await asyncio.to_thread(victim.ready)
                await load.go_on()
                await asyncio.to_thread(postgres.restart)
            await load.stop()

        async with asyncio.timeout(PATIENCE):
            while sql(database, "SELECT FROM backstory.chores WHERE due < changed + '2 min'"):
                await asyncio.sleep(0.2)
        for process in (*replicas, *workers):
            assert process.process.poll() is None
            assert "Traceback" not in process.log

    assert not sql(database, "SELECT FROM backstory.events")
    for name in BANKS:
        bank = Home(database).bank(name)
        notes = recall(Home(database), types=["note"], bank_id=name, limit=10**6).hits
        assert Counter(hit.text for hit in notes) == Counter(load.notes[name])
        with bank.open() as store:
            sessions = [session.id for session in store.sessions()]
            archived = {id: [turn.text for turn in store.turns(gist_id(id))] for id in sessions}
        assert archived == load.turns[name]
    print(f"{load.acknowledged} writes were acknowledged")
