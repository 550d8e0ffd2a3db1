"""Peak memory of importing one very large file, as a ratio to a small one of the same kind.

    python benchmarks/large.py [--megabytes 500] [KIND ...]

The files are generated: words from a long-tailed vocabulary, in messages of varied length.
"""

import argparse
import json
import os
import random
import zipfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import accumulate, count
from pathlib import Path

from measure import BACKSTORY, cost, report, scratch_home

SMALL = 5  # megabytes
STAMP = "2026-03-01T10:00:00Z"
COMMON = "the we to it is a and of in that so because decided fixed test file should not"

rng = random.Random(0)
WORDS = COMMON.split()
WORDS += ["".join(rng.choices("abcdefghilmnoprstu", k=rng.randint(3, 10))) for _ in range(50_000)]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def prose(sentences: int) -> str:
    drawn = (
        rng.choices(WORDS, cum_weights=WEIGHTS, k=14) for _ in range(rng.randint(1, sentences))
    )
    return "".join(
        " ".join(words).capitalize() + rng.choice([". "] * 4 + [".\n\n"]) for words in drawn
    )


def line(role: str, content: object) -> str:
    entry = {"type": role, "sessionId": "s1", "cwd": "/shop", "timestamp": STAMP}
    return json.dumps(entry | {"message": {"content": content}}) + "\n"


def talk() -> Iterator[str]:
    while True:
        yield line("user", prose(6)) + line("assistant", prose(60))


def tools() -> Iterator[str]:
    outputs = [prose(400) for _ in range(50)]
    for number in count():
        if number % 20 == 0:
            yield line("assistant", prose(10)) + line("user", prose(3))
        # Now and then a whole log is printed, or an image is read.
        output = "x" * 15_000_000 if number % 2000 == 1000 else rng.choice(outputs)
        use = {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": f"cat {number}"}}
        yield line("assistant", [use])
        yield line("user", [{"type": "tool_result", "tool_use_id": "t", "content": output}])


def chats() -> Iterator[str]:
    """The conversations of a ChatGPT export, where most bytes are pages that it browsed."""
    pages = [prose(400) for _ in range(50)]
    for number in count():
        said = []
        for _ in range(rng.randint(1, 8)):
            said += [("user", prose(4)), ("tool", rng.choice(pages)), ("assistant", prose(30))]
        mapping = {
            str(place): {
                "parent": str(place - 1),
                "message": {"author": {"role": role}, "content": {"parts": [text]}},
            }
            for place, (role, text) in enumerate(said)
        }
        about = {"id": f"c{number}", "create_time": 1.7e9 + 9000 * number, "title": prose(1)[:40]}
        yield "[,"[number > 0] + json.dumps(about | {"mapping": mapping})


KINDS = {"prose": talk, "tools": tools, "export": chats}


def generate(kind: str, megabytes: int, folder: Path) -> Path:
    path = folder / ("conversations.json" if kind == "export" else "s1.jsonl")
    with path.open("wb") as file:
        for piece in KINDS[kind]():
            file.write(piece.encode())
            if file.tell() >= megabytes * 1_000_000:
                break
        file.write(b"]" if kind == "export" else b"")
    if kind != "export":
        return path
    with zipfile.ZipFile(
        folder / "export.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as zipped:
        zipped.write(path, path.name)
    return folder / "export.zip"


def measure(kind: str, megabytes: int):
    """The cost of importing a file, and then the same under another name."""
    with scratch_home() as home:
        # Apart, because a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            path = pool.submit(generate, kind, megabytes, home).result()
        first = cost([BACKSTORY, "import", path], cwd=home)
        copy = path.rename(path.with_stem("copy"))
        return first, cost([BACKSTORY, "import", copy], cwd=home)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--megabytes", type=int, default=500)
    options = parser.parse_args()
    os.environ["BACKSTORY_EMBEDDINGS"] = "off"
    for kind in options.kinds or KINDS:
        (small, _), (large, again) = measure(kind, SMALL), measure(kind, options.megabytes)
        name = f"{kind}, {options.megabytes} MB to {SMALL}"
        report(f"{name}: peak memory", large.megabytes, small.megabytes, "MB")
        report(f"{name}: peak memory, for a copy", again.megabytes, small.megabytes, "MB")
        report(f"{name}: CPU", large.cpu, small.cpu, "s")
        report(f"{kind}: CPU of the copy, to the first import", again.cpu, large.cpu, "s")


if __name__ == "__main__":
    main()
