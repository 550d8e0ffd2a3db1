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
from backstory.home import Home

LATER = 9


def main(data: Path) -> None:
    os.environ["BACKSTORY_EMBEDDINGS"] = "off"
    os.environ.pop("BACKSTORY_LLM", None)
    with scratch_home() as scratch:
        paths, home = sorted((unpack(data, scratch) / "corpus").rglob("*.jsonl")), Home()
        seconds = []
        for group in [paths[LATER:], *([path] for path in paths[:LATER])]:
            home.import_(group, project="bench")
            started = time.process_time()
            home.bank().distill()
            seconds.append(time.process_time() - started)
        report("CPU after one new session, against the first run", median(seconds[1:]), seconds[0])
        closed = home.bank().curator().threads(None, None, closed=True)
        print(home.bank().status().records | {"closed threads": len(closed)})
        print("a further run changes:", home.bank().distill())


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute()) if sys.argv[1:] else sys.exit(__doc__)
