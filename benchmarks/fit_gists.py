"""Fit the weights that choose a gist's decisions, and test them on each project left out.

python benchmarks/fit_gists.py PROJECT [PROJECT ...]    each is a folder of transcripts

gist_labels.tsv says, by a digest of a passage's words, whether it is true, stands alone and is
worth a colleague's time (model-labelled). The first column was judged from the passage and the
opening request; the second, more strictly, with the session's later prompts and passages in view.
The fit uses both, and is tested on the second. The script rewrites src/backstory/gist/weights.py.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from backstory.clients.transcript import read_transcript
from backstory.core.errors import UnreadableFile
from backstory.core.ids import digest
from backstory.gist import decisions, weights
from backstory.gist.draft import Draft, advance, ended

RIDGE = 5
LEAST = 12  # labelled passages that a feature must have
SHOWN = 0.3  # the share of a project's labelled passages, best first, that is scored
CUES = {*decisions.SALIENT, "first person", "under cause", "under option"}
UNWEIGHED = {*decisions.FLOORS, "after a stop", "choice", "committed", "revisited", "status"}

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
    labels = {key: marks for key, *marks in map(str.split, lines)}
    decisions.KEPT = sys.maxsize  # or the old weights would choose what the new ones see
    rows = {}
    for number, project in enumerate(projects):
        for quote in candidates(project):
            key = digest("".join(filter(str.isalnum, quote.text))[:200], length=8)
            for strict, mark in enumerate(labels.get(key, ())):
                if mark != "-" and "chosen" not in quote.features:
                    rows[key, strict] = (number, int(mark), strict, quote.features)
    *numbers, described = zip(*rows.values(), strict=True)
    source, good, strict = (np.array(column) for column in numbers)
    counts = Counter(name for features in described for name in features)
    names = sorted(name for name, n in counts.items() if n >= LEAST and name not in UNWEIGHED)
    # The second column takes up how much more lenient the first labels are.
    has = np.array([[name in features for name in names] for features in described])
    table = np.column_stack([np.ones(len(good)), 1 - strict, has])

    print(f"{good[strict == 1].mean():.0%} of {strict.sum()} strictly labelled passages are good")
    for title, kept in (("all", names), ("no cues", set(names) - CUES)):
        columns, shown = table[:, [True, True, *(name in kept for name in names)]], []
        for number in set(source):
            rest, out = source != number, (source == number) & (strict == 1)
            scores = columns[out] @ fit(columns[rest], good[rest])
            shown += list(good[out][np.argsort(-scores)][: round(SHOWN * out.sum())])
        print(f"{title}: {np.mean(shown):.0%} of the best are good")

    base, _, *found = fit(table, good)
    entries = "".join(f'    "{name}": {x:.2f},\n' for name, x in zip(names, found, strict=True))
    Path(weights.__file__).write_text(f"{HEADER}BASE = {base:.2f}\nFITTED = {{\n{entries}}}\n")


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:]))) if sys.argv[1:] else sys.exit(__doc__)
