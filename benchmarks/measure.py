"""What the benchmarks share: a throw-away home, and the cost of one process."""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

BACKSTORY = str(Path(sys.executable).with_name("backstory"))
HOOK = str(Path(sys.executable).with_name("backstory-hook"))
BARE = [sys.executable, "-c", "pass"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: float
    megabytes: float


@contextmanager
def scratch_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(HOME=folder, BACKSTORY_HOME=f"{folder}/store")
        os.environ.pop("BACKSTORY_BANK", None)
        yield Path(folder)


def unpack(data: Path, scratch: Path) -> Path:
    """A set's folder, given that or its archive."""
    if data.is_dir():
        return data
    with tarfile.open(data) as archive:
        archive.extractall(scratch / "set", filter="data")
    return scratch / "set"


def add_random_vectors(bank) -> None:
    """To the passages that lack one. They cost a search as much as real ones."""
    import numpy as np

    from backstory.core.filters import Filter

    bank.embedder.fetch(retry=True)
    encoder, generator = bank.embedder.encoder(), np.random.default_rng(0)
    with bank.open() as store:
        vectors, length = store.vectors(encoder.key), len(encoder.encode("a"))
        missing = vectors.missing(Filter())
        for start in range(0, len(missing), 5000):
            digests = dict(store.search.digests(missing[start : start + 5000]))
            rows = generator.standard_normal((len(digests), length), np.float32)
            vectors.add(digests, rows / np.linalg.norm(rows, axis=1, keepdims=True))


def cost(command: list, stdin: object = None, cwd: Path | None = None) -> Cost:
    quiet = subprocess.DEVNULL
    started = time.perf_counter()
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd=cwd)
    with process.stdin:
        if stdin is not None:
            process.stdin.write(json.dumps(stdin).encode())
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} exited {process.returncode}")
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, kilobytes / 1024)


def report(what: str, ours: float, baseline: float, unit: str = "ms") -> None:
    scale = 1000 if unit == "ms" else 1
    figures = f"{ours * scale:8.1f} {unit} against {baseline * scale:.1f}"
    print(f"{what:58} {ours / baseline:5.2f}x {figures}", flush=True)
