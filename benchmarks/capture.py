"""The cost of capture, each figure as a ratio to a baseline from the same run.

python benchmarks/capture.py SET    SET holds Claude Code transcripts: a folder or a .tar.xz
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from filelock import FileLock
from measure import BACKSTORY, BARE, HOOK, cost, report, scratch_home, unpack

PARSE = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    for line in path.open("rb"):
        json.loads(line)
"""


def append_turns(transcript: Path, numbers: range) -> str:
    """Returns the last answer."""
    with transcript.open("a", encoding="utf-8") as file:
        for n in numbers:
            answer = f"The cause was that cache {n} expired early, so I raised its limit to {n}."
            for role, text in (("user", f"Why does job {n} fail at night?"), ("assistant", answer)):
                message = {"role": role, "content": [{"type": "text", "text": text}]}
                entry = {"type": role, "sessionId": transcript.stem, "message": message}
                file.write(json.dumps(entry) + "\n")
    return answer


def payload(event: str, transcript: Path, repo: Path, answer: str = "") -> dict:
    return {
        "hook_event_name": event,
        "session_id": transcript.stem,
        "transcript_path": str(transcript),
        "cwd": str(repo),
        "last_assistant_message": answer,
    }


def wait_for_worker(store: Path) -> None:
    while any((store / "inbox/pending").glob("*.json")):
        time.sleep(0.02)
    time.sleep(0.2)  # for it to exit


def time_import(corpus: Path, store: Path) -> None:
    ours, parsing = [], []
    for _ in range(3):
        shutil.rmtree(store, ignore_errors=True)
        parsing.append(cost([sys.executable, "-c", PARSE, corpus]).cpu)
        ours.append(cost([BACKSTORY, "import", corpus, "--project", "repo"]))
    report("CPU of import, against json.loads", median(c.cpu for c in ours), median(parsing), "s")
    print(f"import's peak memory: {max(c.megabytes for c in ours):.0f} MB")


def time_hooks(repo: Path, store: Path) -> None:
    transcript = repo.with_name("hooks.jsonl")
    for event in ("Stop", "PreCompact", "SessionEnd", "SessionStart"):
        ours, bare = [], []
        for n in range(21):
            answer = append_turns(transcript, range(n, n + 1))
            bare.append(cost(BARE).seconds)
            ours.append(cost([HOOK, "claude-code"], payload(event, transcript, repo, answer)))
            wait_for_worker(store)
        seconds = median(c.seconds for c in ours)
        report(f"{event} hook, against python -c pass", seconds, median(bare))


def time_one_more_turn(repo: Path, store: Path) -> None:
    costs: dict[int, list[float]] = {20: [], 20_000: []}
    for extra in range(10):
        for length, samples in costs.items():
            transcript = repo.with_name(f"session-{length}.jsonl")
            first = length + extra if extra else 0
            answer = append_turns(transcript, range(first, length + extra + 1))
            # With its lock held the hook's own worker gives up, and `normalize` can be measured.
            with FileLock(store / "local/worker.lock"):
                hook = cost([HOOK, "claude-code"], payload("Stop", transcript, repo, answer))
                samples.append(hook.cpu + cost([BACKSTORY, "normalize"], cwd=repo).cpu)
    long, short = median(costs[20_000][1:]), median(costs[20][1:])
    report("CPU of one more turn after 20,000, against after 20", long, short)


def main(data: Path) -> None:
    with scratch_home() as scratch:
        os.environ["BACKSTORY_EMBEDDINGS"] = "off"
        folder, store, repo = unpack(data, scratch), scratch / "store", scratch / "repo"
        subprocess.run(["git", "init", "-q", repo], check=True)
        time_import(folder / "corpus" if (folder / "corpus").is_dir() else folder, store)
        time_hooks(repo, store)
        time_one_more_turn(repo, store)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute()) if sys.argv[1:] else sys.exit(__doc__)
