"""How costs grow with a bank, and whether a flooded bank slows another. It needs Linux.

python benchmarks/growth.py [--keep FOLDER] [calls] [distill] [flood]

The text is generated, from 20,000 words of which the commonest is in a quarter of all notes.
Stored passages get random vectors, which cost a search as much as real ones; what the calls add or
ask gets real ones. PostgreSQL is started as the tests do. `--keep` keeps the folders for next time.
"""

import argparse
import asyncio
import json
import os
import random
import sqlite3
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import accumulate
from pathlib import Path
from statistics import median

import httpx2 as httpx
import msgspec
import numpy as np
import psycopg
from measure import add_random_vectors, report, scratch_home

from backstory import SyncMemory
from backstory.core.sessions import Tombstone
from backstory.core.statuses import StatusChange
from backstory.home import Home
from backstory.retain.operations import make_note
from backstory.store.index import passage_terms

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from postgres_server import Postgres, sql
from server.servers import Server, environment

SIZES = (1000, 100_000)  # of notes and of uses; a tenth as many tombstones
SESSIONS = (300, 3000)
ROUNDS = 40
FLOOD = 50  # callers at once
PROJECT = "shop"

chance = random.Random(1)
WORDS = ["".join(chance.choices("bcdfghklmnprstv", k=4)) + "ato" for _ in range(20_000)]
WEIGHTS = list(accumulate(1 / (rank + 5) for rank in range(len(WORDS))))
NOW = datetime.now(UTC)


def text(length: int) -> str:
    return " ".join(chance.choices(WORDS, cum_weights=WEIGHTS, k=length)) + "."


def within_a_year() -> datetime:
    return NOW - timedelta(days=365 * chance.random())


# Calls


def fill_folder(folder: Path, size: int) -> None:
    """A tenth of the notes hold in all projects, and a tenth are another project's."""
    bank, projects = Home(folder).bank(), [PROJECT] * 8 + ["other", None]
    notes = [
        make_note(text(12), projects[n % 10], None, within_a_year(), None, "user")
        for n in range(size)
    ]
    with bank.importing() as writer, writer.batch():
        for note in notes:
            writer.store.put_record(note)
    used = chance.choices(notes, k=size)
    logs = {
        bank.layout.status_changes: [
            StatusChange(change="used", id=n.id, at=within_a_year()) for n in used
        ],
        bank.layout.tombstones: [Tombstone(id=f"n{n:09}", at=NOW) for n in range(size // 10)],
    }
    for path, entries in logs.items():
        Path(path).mkdir(parents=True, exist_ok=True)
        Path(path, "elsewhere.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(entries))
    bank.normalize()
    add_random_vectors(bank)
    (folder / "filled").touch()


def fill_database(url: str, folder: Path) -> None:
    """With the folder's rows, since writing each note anew would take many minutes."""
    bank = Home(url).bank()
    bank.normalize()
    with Home(folder).bank().open() as ours:
        uses, tombstones = list(ours.status_changes()), ours.tombstones().values()
    with closing(sqlite3.connect(folder / "index.db")) as index, psycopg.connect(url) as db:

        def copy(table: str, columns: str, rows: Iterable) -> None:
            with db.cursor().copy(f"COPY backstory.{table} (bank, {columns}) FROM STDIN") as sink:
                for row in rows:
                    sink.write_row([1, *row])

        for table in ("records", "sources", "passages", "totals", "uses"):
            rows = index.execute(f"SELECT * FROM {table}")
            copy(table, ", ".join(column[0] for column in rows.description), rows)
        rows = index.execute("SELECT id, context, text FROM passages")
        terms = ((id, [f"1:{t}" for t in set(passage_terms(*w).split())]) for id, *w in rows)
        copy("postings", "id, terms", terms)
        logged = (("used", os.urandom(16), msgspec.json.encode(use)) for use in uses)
        copy("logs", "kind, digest, json", logged)
    with bank.open() as store, store.writing():
        for tombstone in tombstones:
            store._add_tombstone(tombstone)
    add_random_vectors(bank)
    sql(url, "VACUUM ANALYZE")


CALLS = {
    "retain": lambda memory, words: memory.retain(text(12), project=PROJECT),
    "recall": lambda memory, words: memory.recall(words),
    "recall in a project": lambda memory, words: memory.recall(words, project=PROJECT),
    "recall, commonest words": lambda memory, words: memory.recall(" ".join(WORDS[:4])),
    "context": lambda memory, words: memory.context(project=PROJECT),
    "context for a message": lambda memory, words: memory.context(words, project=PROJECT),
}


served: dict[int, float] = {}  # the CPU time of each of the database's processes, as last seen


def cpu_of(call: Callable[[], object], server: Postgres | None) -> float:
    """Of this process, and of the database's that serve it."""

    def servers() -> float:
        query = "SELECT pid FROM pg_stat_activity WHERE application_name = 'backstory'"
        for (pid,) in server.sql(query) if server else ():
            with suppress(OSError):
                served[pid] = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
        return sum(served.values())

    before = servers() + time.process_time()
    call()
    return time.process_time() + servers() - before


def compare_calls(name: str, homes: list[str], server: Postgres | None = None) -> None:
    """In turns, so that what else the machine does weighs on each alike. Reads follow a write."""
    chance.seed()
    for embeddings in ("on", "off"):
        os.environ["BACKSTORY_EMBEDDINGS"] = embeddings
        memories, costs = [SyncMemory(home) for home in homes], defaultdict(list)
        for number in range(ROUNDS + 1):
            words = text(2 + number % 5)
            for call, run in CALLS.items():
                for size, memory in zip(SIZES, memories, strict=True):
                    costs[call, size].append(cpu_of(partial(run, memory, words), server))
        for call in CALLS:
            small, large = (costs[call, size][1:] for size in SIZES)
            report(f"{name}, embeddings {embeddings}: {call}", median(large), median(small))
    os.environ["BACKSTORY_EMBEDDINGS"] = "on"


def calls(kept: Path, server: Postgres) -> None:
    folders, urls = [kept / f"notes-{size}" for size in SIZES], []
    for folder, size in zip(folders, SIZES, strict=True):
        if not (folder / "filled").exists():
            fill_folder(folder, size)
        urls.append(server.create_database())
        fill_database(urls[-1], folder)
    compare_calls("folder", list(map(str, folders)))
    compare_calls("PostgreSQL", urls, server)


# Distillation


def distill(scratch: Path) -> None:
    """With no model. The sessions span 300 days, so the larger project is also the busier."""
    os.environ["BACKSTORY_EMBEDDINGS"] = "off"

    def seconds(memory: SyncMemory, sessions: range) -> float:
        with (path := scratch / "sessions.jsonl").open("w") as file:
            for n in sessions:
                at = (NOW - timedelta(days=1 + 300 * (1 - n / sessions.stop))).isoformat()
                answer = f"The root cause is that {text(12)} Follow-up: {text(7)}"
                said = (f"Fix {text(8)}", answer, f"No, always use {text(5)}")
                for role, content in zip(("user", "assistant", "user"), said, strict=True):
                    line = {"session": f"s{n}", "role": role, "content": content, "timestamp": at}
                    print(json.dumps(line), file=file)
        memory.import_(path, project=PROJECT)
        before = time.process_time()
        memory.distill(project=PROJECT)
        return time.process_time() - before

    first = []
    for size in (10, *SESSIONS):  # the first pays for the imports
        first.append(seconds(memory := SyncMemory(scratch / f"sessions-{size}"), range(size)))
    report("a first distillation, with ten times the sessions", first[2], first[1])
    report("the run after one more session", seconds(memory, range(size, size + 1)), first[2])


# A flood


async def flood(name: str, server: Server) -> None:
    """The quiet bank's calls are timed with and without the flood, in turns."""
    headers = {"Authorization": f"Bearer {server.token('--write', '*')}"}
    limits = httpx.Limits(max_connections=None)
    async with httpx.AsyncClient(headers=headers, limits=limits, timeout=600) as http:

        async def call(bank: str, operation: str) -> float:
            body = {"text": text(12)} if operation == "retain" else {"query": text(4)}
            started = time.perf_counter()
            response = await http.post(f"{server.url}/v1/{operation}?bank={bank}", json=body)
            response.raise_for_status()
            return time.perf_counter() - started

        async def keep_calling(operation: str, over: asyncio.Event) -> None:
            while not over.is_set():
                await call("busy", operation)

        for bank in ["quiet", "busy"] * 200:
            await call(bank, "retain")
        seconds = defaultdict(list)
        for flooded_by in [None, "retain", "recall"] * 5:
            over = asyncio.Event()
            callers = [keep_calling(flooded_by, over) for _ in range(FLOOD if flooded_by else 0)]
            flooding = asyncio.gather(*callers)
            await asyncio.sleep(1)
            for operation in ["retain", "recall"] * 20:
                await asyncio.sleep(chance.random() / 10)
                seconds[operation, flooded_by].append(await call("quiet", operation))
            over.set()
            await flooding
    for (operation, flooded_by), times in seconds.items():
        if flooded_by:
            what = f"{name}: p95 of {operation}, in a flood of {flooded_by}"
            report(what, *np.percentile([times, seconds[operation, None]], 95, axis=1))


def main(parts: list[str], kept: Path | None) -> None:
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    os.environ.pop("BACKSTORY_LLM", None)
    with scratch_home() as scratch, Postgres(shared_buffers="1GB") as server:
        if "calls" in parts:
            calls(kept or scratch, server)
        if "distill" in parts:
            distill(scratch)
        homes = {"folder": None, "PostgreSQL": server.create_database()}
        for name, home in homes.items() if "flood" in parts else ():
            with Server(environment(scratch, home), "--rate-limit", 0) as serving:
                asyncio.run(flood(name, serving))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=["calls", "distill", "flood"])
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    main(given.parts, given.keep and given.keep.absolute())
