"""Fit the weights that choose a gist's decisions, and test them on each project left out.

python benchmarks/fit_gists.py PROJECT [PROJECT ...]    each is a folder of transcripts

gist_labels.tsv says, by a digest of a passage's words, whether it is true, stands alone and is
worth a colleague's time (model-labelled). The script rewrites src/backstory/gist/weights.py.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from backstory.clients import read_transcript
from backstory.core.errors import UnreadableFile
from backstory.core.ids import digest
from backstory.gist import decisions, weights
from backstory.gist.draft import Draft, advance, ended

RIDGE = 5
LEAST = 12  # labelled passages that a feature must have
SHOWN = 0.4  # the share of a project's labelled passages, best first, that is scored
CUES = {*decisions.TELLING, "cause amid work", "first person", "under cause", "under option"}

HEADER = '''"""What each feature adds to the log-odds that a passage is worth a line of a gist.

Written by benchmarks/fit_gists.py.
"""

'''


def candidates(project: Path) -> Iterator[decisions.Quote]:
    for path in sorted(project.rglob("*.json*")):
        with suppress(UnreadableFile):
            turns = (turn for batch in read_transcript(path) for turn in batch.turns)
            numbered = (replace(turn, number=number) for number, turn in enumerate(turns, 1))
            yield from ended(advance(Draft(), numbered)).decisions.kept


def fit(features: np.ndarray, good: np.ndarray) -> np.ndarray:
    """Logistic regression by Newton's method. The first column is the intercept's."""
    found = np.zeros(features.shape[1])
    ridge = np.diag([0.0] + [RIDGE] * (len(found) - 1))
    for _ in range(10):
        chance = 1 / (1 + np.exp(-features @ found))
        curvature = (features.T * chance * (1 - chance)) @ features + ridge
        found -= np.linalg.solve(curvature, features.T @ (chance - good) + ridge @ found)
    return found


def main(projects: list[Path]) -> None:
    lines = Path(__file__).with_name("gist_labels.tsv").read_text().splitlines()
    labels = {key: int(label) for key, label in map(str.split, lines)}
    decisions.KEPT = sys.maxsize  # or the old weights would choose what the new ones see
    rows = {}
    for number, project in enumerate(projects):
        for quote in candidates(project):
            key = digest("".join(filter(str.isalnum, quote.text))[:200], length=8)
            if key in labels and "chosen" not in quote.features:
                rows[key] = (number, labels[key], quote.features)
    source, good, described = zip(*rows.values(), strict=True)
    source, good = np.array(source), np.array(good)
    counts = Counter(name for features in described for name in features)
    names = sorted(
        name for name, n in counts.items() if n >= LEAST and name not in decisions.FLOORS
    )
    table = np.array([[1, *(name in features for name in names)] for features in described], float)

    print(f"{good.mean():.0%} of {len(good)} labelled passages are good")
    for title, kept in (("all", names), ("no cues", set(names) - CUES)):
        columns, shown = table[:, [True, *(name in kept for name in names)]], []
        for number in set(source):
            out = source == number
            scores = columns[out] @ fit(columns[~out], good[~out])
            shown += list(good[out][np.argsort(-scores)][: round(SHOWN * out.sum())])
        print(f"{title}: {np.mean(shown):.0%} of the best are good")

    base, *found = fit(table, good)
    entries = "".join(f'    "{name}": {x:.2f},\n' for name, x in zip(names, found, strict=True))
    Path(weights.__file__).write_text(f"{HEADER}BASE = {base:.2f}\nFITTED = {{\n{entries}}}\n")


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:]))) if sys.argv[1:] else sys.exit(__doc__)
