"""The cost of export, restore and sync, each as a ratio to a baseline from the same run.

python benchmarks/carry.py SET    SET holds Claude Code transcripts: a folder or a .tar.xz
"""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from capture import append_turns
from measure import BACKSTORY, Cost, cost, report, scratch_home, unpack

RUNS = 5


def on(home: Path, *arguments: object) -> Cost:
    os.environ["BACKSTORY_HOME"] = str(home)
    return cost([BACKSTORY, *map(str, arguments)])


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def main(data: Path) -> None:
    os.environ["BACKSTORY_EMBEDDINGS"] = "off"
    with scratch_home() as scratch:
        one, two, copy = (scratch / name for name in ("one", "two", "copy"))
        remote, export = scratch / "remote.git", scratch / "bank.zip"
        subprocess.run(["git", "init", "--quiet", "--bare", remote], check=True)
        imported = on(one, "import", *unpack(data, scratch).rglob("claude-code")).cpu
        steps = {
            "export": (one, "export", export),
            "restore": (copy, "import", export),
            "first sync, sending": (one, "sync", "--remote", remote),
            "first sync, receiving": (two, "sync", "--remote", remote),
        }
        for what, command in steps.items():
            spent = on(*command)
            what = f"{what} ({spent.megabytes:.0f} MB), against importing"
            report(what, spent.cpu, imported, "s")
        print(f"The export has {export.stat().st_size / 1e6:.1f} MB.")

        transcript, before = scratch / "live.jsonl", size(remote)
        runs: list[tuple[float, ...]] = []
        for number in range(RUNS):
            append_turns(transcript, range(number, number + 1))
            on(one, "import", transcript)
            costs = on(one, "status"), on(one, "sync"), on(two, "sync"), on(two, "sync")
            runs.append(tuple(each.cpu for each in costs))
        status, *syncs = map(median, zip(*runs, strict=True))
        for what, cpu in zip(("sending a turn", "receiving it", "nothing new"), syncs, strict=True):
            report(f"sync, {what}, against status", cpu, status)
        print(f"The remote grew by {(size(remote) - before) / RUNS / 1000:.0f} kB a sync.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
