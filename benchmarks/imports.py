"""The CPU time of an import without vectors, as a ratio to another install's in the same run.

python benchmarks/imports.py OTHER PATH...    OTHER is that install's `backstory` command
"""

import os
import shutil
import sys
from pathlib import Path
from statistics import median

from measure import BACKSTORY, cost, report, scratch_home

ROUNDS = 3


def main(other: Path, *paths: Path) -> None:
    seconds: dict[object, list[float]] = {BACKSTORY: [], other: []}
    with scratch_home() as scratch:
        os.environ["BACKSTORY_EMBEDDINGS"] = "off"
        for command in [*seconds] * ROUNDS:
            shutil.rmtree(scratch / "store", ignore_errors=True)
            seconds[command].append(cost([command, "import", *paths, "--project", "set"]).cpu)
    report("CPU of an import, against the other's", *map(median, seconds.values()), "s")


if __name__ == "__main__":
    main(*(Path(each).absolute() for each in sys.argv[1:])) if sys.argv[2:] else sys.exit(__doc__)
