"""The CPU time of each page of `backstory ui`, as a ratio to one warm search of the same store.

python benchmarks/pages.py SET [TIMES]    SET holds Claude Code transcripts and questions.jsonl

The store holds TIMES copies of the set, varied as in scale.py. Embeddings are off.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from urllib.parse import quote

from measure import BACKSTORY, cost, report, scratch_home, unpack
from scale import write_copy

from backstory.curate.mental_models import create_mental_model
from backstory.recall.operations import expand, recall
from backstory.reflect.operations import reflect_session
from backstory.status import status

RUNS = 15
PLACES = ("", "timeline", "threads", "rules", "mental-models", "reflections", "brief", "health")


def cpu(run: Callable[[str], object], inputs: Iterable[str]) -> float:
    seconds = []
    for each in inputs:
        started = time.process_time()
        run(each)
        seconds.append(time.process_time() - started)
    return median(seconds)


def measure(queries: list[str]) -> None:
    from fastapi.testclient import TestClient

    from backstory.home import Home
    from backstory.web.app import create_app

    home = Home()
    gists = [hit.id for hit in recall(home, limit=RUNS).hits]
    create_mental_model(home, "standing", queries[0], project=expand(home, gists[0]).project)
    for id in gists:
        reflect_session(home, f"session:{id}", save=True)
    pages = {place or "overview": [f"/{place}"] * RUNS for place in PLACES} | {
        "search, as it is typed": [
            f"/search?typing=true&q={quote(query[:-3])}" for query in queries
        ],
        "a gist": [f"/show/{id}" for id in gists],
        "a session": [f"/show/{id}:t1" for id in gists],
        "a citation": [f"/peek/{id}:t1" for id in gists],
        "what forgetting would take": [f"/forget/{id}" for id in gists],
    }
    print(f"With {status(home).sessions:,} sessions, against a warm recall:")
    search = cpu(lambda query: recall(home, query), queries)
    with TestClient(create_app(lambda _: home)) as client:
        for name, paths in pages.items():
            report(name, cpu(lambda path: client.get(path).raise_for_status(), paths), search)


def main(data: Path, times: int) -> None:
    os.environ["BACKSTORY_EMBEDDINGS"] = "off"
    with scratch_home() as scratch:
        folder = unpack(data, scratch)
        originals = sorted((folder / "corpus").rglob("*.jsonl"))
        for copy in range(times):
            write_copy(originals, copy, copies := scratch / "copy" / str(copy))
            cost([BACKSTORY, "import", copies])
            for path in copies.iterdir():
                path.unlink()
        cost([BACKSTORY, "distill", "--scope", "all"])
        lines = (folder / "questions.jsonl").read_text("utf-8").splitlines()
        measure([json.loads(line)["query"] for line in lines[:: max(len(lines) // RUNS, 1)]])


if __name__ == "__main__":
    match sys.argv[1:]:
        case [data, *times]:
            main(Path(data).absolute(), int(times[0]) if times else 11)
        case _:
            sys.exit(__doc__)
