"""Recall at ten times a set's size, each figure as a ratio to a baseline from the same run.

python benchmarks/scale.py SET [TIMES]    SET holds Claude Code transcripts and questions.jsonl

Each further copy of a session has its own ids and dates, and a fifth of its vocabulary respelled.
The copies get random vectors, which cost a search as much as real ones; queries get real ones.
"""

import asyncio
import json
import os
import re
import sqlite3
import sys
import time
import uuid
import zlib
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from statistics import median

from measure import BACKSTORY, BARE, add_random_vectors, cost, report, scratch_home, unpack

PROSE = {"text", "content", "plan"}


def write_copy(originals: list[Path], copy: int, folder: Path) -> None:
    @cache
    def respell(word: str) -> str:
        return word + chr(96 + copy) * 2 if zlib.crc32(f"{copy}{word}".encode()) % 5 == 0 else word

    def vary(value: object, key: str = "") -> object:
        if isinstance(value, dict):
            if value.get("type") == "tool_result":
                return value
            return {name: vary(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [vary(item, key) for item in value]
        if isinstance(value, str) and key in PROSE and not value.startswith(("<", "[")):
            return re.sub(r"\b[a-z]{5,}\b", lambda word: respell(word[0]), value)
        return value

    def renamed(id: str) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{copy}{id}"))

    folder.mkdir(parents=True)
    for original in originals:
        with (folder / f"{renamed(original.stem)}.jsonl").open("w") as file:
            for entry in map(json.loads, original.read_bytes().splitlines()):
                entry |= {key: renamed(entry[key]) for key in ("sessionId", "uuid") if key in entry}
                if copy and "message" in entry:
                    entry["message"] = vary(entry["message"])
                if entry.get("timestamp"):
                    at = datetime.fromisoformat(entry["timestamp"]) - timedelta(days=50 * copy)
                    entry["timestamp"] = at.isoformat()
                file.write(json.dumps(entry) + "\n")


def plain_fts5(store: Path, queries: list[str]) -> float:
    """The same passages in a plain FTS5 table: porter, words joined by OR, the best 10 by BM25."""
    (store.parent / "plain.db").unlink(missing_ok=True)
    db = sqlite3.connect(store.parent / "plain.db")
    db.execute("ATTACH ? AS ours", [str(store / "index.db")])
    db.execute("CREATE VIRTUAL TABLE plain USING fts5 (text, tokenize='porter unicode61')")
    db.execute("INSERT INTO plain SELECT text FROM ours.passages")
    db.commit()
    seconds = []
    for query in queries:
        match = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
        started = time.perf_counter()
        db.execute("SELECT text FROM plain(?) ORDER BY rank LIMIT 10", [match]).fetchall()
        seconds.append(time.perf_counter() - started)
    db.close()
    return median(seconds)


async def warm_recall(queries: list[str]) -> float:
    from backstory import Memory

    seconds = []
    async with Memory() as memory:
        for query in [queries[0], *queries]:
            started = time.perf_counter()
            await memory.recall(query, project="bench")
            seconds.append(time.perf_counter() - started)
    return median(seconds[1:])


def cold_recall(kind: str, queries: list[str]) -> float:
    command = [BACKSTORY, "recall", "--project", "bench", "--"]
    runs = [(cost(BARE).seconds, cost([*command, query]).seconds) for query in queries[::4]]
    bare, cold = map(median, zip(*runs, strict=True))
    report(f"cold {kind} recall, against python -c pass", cold, bare)
    return cold


def measure(store: Path, queries: list[str]) -> dict[str, float]:
    os.environ["BACKSTORY_EMBEDDINGS"] = "off"
    cold = cold_recall("keyword", queries)
    os.environ["BACKSTORY_EMBEDDINGS"] = "on"
    cost([sys.executable, __file__, "--vectors"])
    cold_recall("hybrid", queries)
    found = store.parent / "warm.json"
    process = cost([sys.executable, __file__, "--warm", found], stdin=queries)
    warm = json.loads(found.read_text())
    report("warm hybrid recall, against a plain FTS5 query", warm, plain_fts5(store, queries))
    print(f"peak memory over {len(queries)} hybrid recalls: {process.megabytes:.0f} MB")
    index = (store / "index.db").stat().st_size / 1e6
    return {"cold recall": cold, "warm recall": warm, "index size (MB)": index}


def main(data: Path, times: int) -> None:
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    with scratch_home() as scratch:
        folder, store = unpack(data, scratch), scratch / "store"
        originals = sorted((folder / "corpus").rglob("*.jsonl"))
        lines = (folder / "questions.jsonl").read_text("utf-8").splitlines()
        queries = [json.loads(line)["query"] for line in lines]
        figures, importing = [], 0.0
        for copy in range(times):
            write_copy(originals, copy, scratch / "copy" / str(copy))
            os.environ["BACKSTORY_EMBEDDINGS"] = "off"
            importing += cost([BACKSTORY, "import", scratch / "copy", "--project", "bench"]).seconds
            for path in (scratch / "copy").rglob("*.jsonl"):
                path.unlink()
            if copy in (0, times - 1):
                print(f"With {len(originals) * (copy + 1):,} sessions:")
                figures.append(measure(store, queries) | {"import time": importing})
        print(f"Growth with {times} times the data:")
        for name, small in figures[0].items():
            large = figures[-1][name]
            print(f"{name:58} {large / small:5.2f}x {large:8.3f} against {small:.3f}")


if __name__ == "__main__":
    # Parts run in processes of their own, so that memory is theirs alone.
    match sys.argv[1:]:
        case ["--vectors"]:
            from backstory.home import Home

            add_random_vectors(Home().bank())
        case ["--warm", path]:
            Path(path).write_text(json.dumps(asyncio.run(warm_recall(json.load(sys.stdin)))))
        case [data, *times]:
            main(Path(data).absolute(), int(times[0]) if times else 10)
        case _:
            sys.exit(__doc__)
