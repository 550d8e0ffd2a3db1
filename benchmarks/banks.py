"""One bank's recall among many in PostgreSQL, as a ratio to the same bank alone in a database.

python benchmarks/banks.py SET [BANKS]    SET holds transcripts and questions.jsonl; BANKS is 1000

It needs Linux, and starts a server as the tests do. A bank takes the set's first sessions, up to
1,000 passages, with random vectors; queries get real ones. The other banks are copies of its rows,
so all share one vocabulary, and are interleaved on disk, as when many users write over time.
A million passages take about 2.5 GB.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import psycopg
from measure import add_random_vectors, report, scratch_home, unpack

from backstory.home import Home
from backstory.recall.operations import recall
from backstory.retain.imports import import_files

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from postgres_server import Postgres, sql

PASSAGES = 1000
ROUNDS = 2
SETTINGS = {"shared_buffers": "1GB", "maintenance_work_mem": "512MB", "max_wal_size": "2GB"}
COPIES = {  # table -> the columns of a copy for the bank `copy`, and what keeps rows together
    "sessions": ("id, json", "id"),
    "turns": ("session, number, json", "number / 8"),
    "records": ("id, type, project, branch, started, latest, digest, json, writer", "id"),
    "totals": ("project, kind, count", "kind"),
    "sources": (
        "number, id, project, session_id, lineage, title, client, branch, metadata, superseded_by,"
        " supersedes, turns, size",
        "number",
    ),
    "passages": (
        "id, type, at, turn, role, via, speaker, section, context, digest, text",
        "id / 8",
    ),
    "postings": (
        "id, string_to_array(substr(replace(' ' || array_to_string(terms, ' '), ' 1:',"
        " ' ' || copy || ':'), 2), ' ')",
        "id / 8",
    ),
    "vectors": ("model, digest, vector", "mod(digest, 128)"),
}


def fill(url: str, transcripts: list[Path]) -> None:
    home = Home(url)
    bank = home.bank("measured")
    for path in transcripts:
        import_files(home, [path], bank_id=bank.name, project="bench")
        if sql(url, "SELECT count(*) FROM backstory.passages")[0][0] >= PASSAGES:
            break
    add_random_vectors(bank)


def crowd(url: str, banks: int) -> None:
    """The measured bank's own rows are written again too, so they lie as scattered as any."""
    with psycopg.connect(url, autocommit=True) as db:
        db.execute(
            "INSERT INTO backstory.banks (name, indexed, format)"
            " SELECT 'copy-' || copy, indexed, format"
            f" FROM backstory.banks, generate_series(2, {banks}) AS copy ORDER BY copy"
        )
        [(name, inverted)] = db.execute(
            "SELECT indexname, indexdef FROM pg_indexes WHERE indexdef LIKE '% USING gin %'"
        )
        db.execute(f"DROP INDEX backstory.{name}")  # building it at the end is quicker
        for table, (columns, run) in COPIES.items():
            db.execute(f"CREATE TEMP TABLE one AS SELECT *, {run} AS run FROM backstory.{table}")
            db.execute(f"ALTER TABLE backstory.{table} DISABLE TRIGGER USER")
            db.execute(f"TRUNCATE backstory.{table}")
            for (key,) in db.execute("SELECT DISTINCT run FROM one ORDER BY run").fetchall():
                db.execute(
                    f"INSERT INTO backstory.{table} SELECT copy, {columns}"
                    f" FROM one, generate_series(1, {banks}) AS copy WHERE run = %s ORDER BY copy",
                    [key],
                )
            db.execute("DROP TABLE one")
        db.execute(inverted)


def main(data: Path, banks: int) -> None:
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    with scratch_home() as scratch, Postgres(**SETTINGS) as server:
        folder = unpack(data, scratch)
        transcripts = sorted((folder / "corpus").rglob("*.jsonl"))
        lines = (folder / "questions.jsonl").read_text("utf-8").splitlines()
        queries = [json.loads(line)["query"] for line in lines][:120]
        fill(alone := server.create_database(), transcripts)
        Home(alone).backend.database.close()
        server.sql(f"CREATE DATABASE crowded TEMPLATE {alone.rpartition('/')[2]}")
        crowded = server.url("crowded")
        crowd(crowded, banks)
        for url in (alone, crowded):
            sql(url, "VACUUM ANALYZE")
            [(passages, vectors, size)] = sql(
                url,
                "SELECT count(*), (SELECT count(*) FROM backstory.vectors),"
                " pg_database_size(current_database()) FROM backstory.passages",
            )
            print(
                f"{passages:,} passages and {vectors:,} vectors in {size / 1e6:,.0f} MB", flush=True
            )
        server.sql("CHECKPOINT")

        compare(Home(alone), Home(crowded), banks, queries)


def compare(one: Home, many: Home, banks: int, queries: list[str]) -> None:
    """In turns, so that what else the machine does weighs on each alike."""
    homes = {"alone": one, "the bank": many, "another bank each time": many}
    costs: dict[str, list[np.ndarray]] = {name: [] for name in homes}
    for number, query in enumerate(queries * ROUNDS):
        names, hits = ("measured", "measured", f"copy-{2 + number % (banks - 1)}"), []
        for (case, home), name in zip(homes.items(), names, strict=True):
            [(backend,)] = home.backend.database.execute("SELECT pg_backend_pid()")
            before = clocks(backend)
            hits.append([hit.id for hit in recall(home, query, bank_id=name).hits])
            costs[case].append(clocks(backend) - before)
        if not hits[0] == hits[1] == hits[2]:
            raise SystemExit(f"The bank's hits for {query!r} changed among the others: {hits}")

    figures = {case: np.percentile(rows, [50, 95], axis=0) for case, rows in costs.items()}
    baseline = figures.pop("alone")
    for case, ours in figures.items():
        for column, clock in enumerate(("time", "server's CPU", "client's CPU")):
            for row, rank in enumerate(("p50", "p95")):
                report(f"{case}: {clock}, {rank}", ours[row, column], baseline[row, column])


def clocks(backend: int) -> np.ndarray:
    server = int(Path(f"/proc/{backend}/schedstat").read_text().split()[0]) / 1e9
    return np.array([time.perf_counter(), server, time.process_time()])


if __name__ == "__main__":
    match sys.argv[1:]:
        case [data, *banks]:
            main(Path(data).absolute(), int(banks[0]) if banks else 1000)
        case _:
            sys.exit(__doc__)
