"""What distillation makes of a set with no model, and what one more session then costs.

python benchmarks/distill.py SET    SET holds Claude Code transcripts: a folder or a .tar.xz
"""

import os
import sys
import time
from pathlib import Path
from statistics import median

from measure import report, scratch_home, unpack

import backstory.distill.run  # noqa: F401 (so that the first run does not pay for importing it)
from backstory.curate.threads import threads
from backstory.distill.operations import distill
from backstory.home import Home
from backstory.retain.operations import import_
from backstory.status import status

LATER = 9


def main(data: Path) -> None:
    os.environ["BACKSTORY_EMBEDDINGS"] = "off"
    os.environ.pop("BACKSTORY_LLM", None)
    with scratch_home() as scratch:
        paths, home = sorted((unpack(data, scratch) / "corpus").rglob("*.jsonl")), Home()
        seconds = []
        for group in [paths[LATER:], *([path] for path in paths[:LATER])]:
            import_(home, *group, project="bench")
            started = time.process_time()
            distill(home)
            seconds.append(time.process_time() - started)
        report("CPU after one new session, against the first run", median(seconds[1:]), seconds[0])
        closed = threads(home, closed=True)
        print(status(home).records | {"closed threads": len(closed)})
        print("a further run changes:", distill(home))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute()) if sys.argv[1:] else sys.exit(__doc__)
