"""Fit the ranking weights, and cross-validate them.

python benchmarks/fit.py [--keyword] SET=HOME [SET=HOME ...]

SET is a question set's folder, and HOME a store that holds its corpus, a bank for each of its
banks. Without --keyword, banks that lack vectors are passed over. The loss is a softmax over
each question's candidates, part for the right session's best passage and part for the evidence.
"""

import json
import sys
import zlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from backstory.core.filters import Filter
from backstory.core.passages import SOURCE_SHIFT
from backstory.home import Home
from backstory.recall import rank
from backstory.recall.features import describe
from backstory.recall.gather import gather
from backstory.recall.query import parse_query
from backstory.store import FolderStore
from backstory.text.passages import prose_of

FOLDS = 5
HITS = 50
READ_CHARS = 8000
RIDGE = 3e-4
EVIDENCE_SHARE = 0.4


@dataclass
class Case:
    """One question's candidates."""

    fold: int
    features: np.ndarray
    fixed: np.ndarray  # what the chosen weights add
    sessions: np.ndarray
    right: np.ndarray  # whether each is of a session that answers
    evidence: np.ndarray  # a row for each labelled passage
    lengths: np.ndarray


def squash(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def load(folder: Path, home: Home, names: list[str]) -> list[Case]:
    questions = map(json.loads, (folder / "questions.jsonl").read_text("utf-8").splitlines())
    questions = [question for question in questions if question["sessions"]]
    banks = sorted({question["bank"] for question in questions})
    cases = []
    for question in questions:
        bank, now = home.bank(question["bank"]), datetime.fromisoformat(question["asked_at"])
        with FolderStore(bank.layout) as store:
            vector_query = None
            if "meaning" in names:
                encoder = bank.embedder.encoder()
                vector_query = store.vectors(encoder.key).near(
                    encoder.encode(prose_of(question["query"]))
                )
                if vector_query is None:
                    continue
            query = parse_query(question["query"], now)
            gathered = gather(store, query, Filter(), vector_query, HITS)
            described = describe(query, gathered, store.statuses(), now.timestamp())
        sessions = [gathered.sources[id >> SOURCE_SHIFT].session_id for id in described]
        texts = [gathered.passages[id].text for id in described]
        squashed = list(map(squash, texts))
        evidence = [
            [any(squash(span) in text for span in spans) for text in squashed]
            for spans in question["evidence"]
        ]
        # Questions on one conversation stay in one fold, where there are enough conversations.
        by_bank = len(banks) >= FOLDS
        group = banks.index(question["bank"]) if by_bank else zlib.crc32(question["id"].encode())
        rows = described.values()
        cases.append(
            Case(
                fold=group % FOLDS,
                features=np.array([[row[name] for name in names] for row in rows]),
                fixed=np.array(
                    [sum(w * row.get(n, 0) for n, w in rank.CHOSEN.items()) for row in rows]
                ),
                sessions=np.unique(sessions, return_inverse=True)[1],
                right=np.isin(sessions, question["sessions"]),
                evidence=np.array(evidence, bool).reshape(-1, len(texts)),
                lengths=np.array([len(text) + 1 for text in texts]),
            )
        )
    return cases


def fit(sets: list[list[Case]]) -> np.ndarray:
    """By Newton's method. Each set counts the same, unless it is very small."""
    size = sets[0][0].features.shape[1]
    weights = np.full(size, 0.01)
    shares = [1 / max(len(cases), 100) for cases in sets]
    total = sum(share * len(cases) for share, cases in zip(shares, sets, strict=True))
    for step in range(14):
        gradient, hessian = RIDGE * weights, RIDGE * np.eye(size)
        for share, cases in zip(shares, sets, strict=True):
            for case in cases:
                sums = case.features @ weights + case.fixed
                order = np.argsort(-sums)
                leaders = order[np.unique(case.sessions[order], return_index=True)[1]]
                part = EVIDENCE_SHARE * bool(len(case.evidence))
                for among, wanted, weight in (
                    (leaders, case.right, 1 - part),
                    (order, case.evidence.any(axis=0), part),
                ):
                    if wanted[among].any():
                        x, p = case.features[among], np.exp(sums[among] - sums.max())
                        ideal = p * wanted[among]
                        p, ideal = p / p.sum(), ideal / ideal.sum()
                        scale = weight * share / total
                        gradient = gradient + scale * x.T @ (p - ideal)
                        hessian = hessian + scale * ((x.T * p) @ x - np.outer(p @ x, p @ x))
        weights = weights - np.linalg.solve(hessian, gradient) * (0.5 if step < 3 else 1)
    return weights


def judge(case: Case, weights: np.ndarray) -> list[float]:
    order = np.argsort(-(case.features @ weights + case.fixed))[:HITS]
    firsts = np.sort(np.unique(case.sessions[order], return_index=True)[1])
    right = case.right[order[firsts]]
    read = order[np.cumsum(case.lengths[order]) <= READ_CHARS]
    found = case.evidence[:, read].any(axis=1).mean() if len(case.evidence) else np.nan
    return [right[0], right[:5].any(), found]


def main(arguments: list[str]) -> None:
    current = rank.KEYWORD_WEIGHTS if "--keyword" in arguments else rank.HYBRID_WEIGHTS
    names = [name for name in current if name not in rank.CHOSEN | rank.CHOSEN_FOR_MEANING]
    pairs = [argument.split("=") for argument in arguments if "=" in argument]
    sets = {Path(set).name: load(Path(set), Home(home), names) for set, home in pairs}
    held_out: dict[str, list] = {name: [] for name in sets}
    for fold in range(FOLDS):
        weights = fit([[case for case in cases if case.fold != fold] for cases in sets.values()])
        for name, cases in sets.items():
            held_out[name] += [judge(case, weights) for case in cases if case.fold == fold]
    for name, rows in held_out.items():
        hit1, hit5, evidence = np.array(rows, float).T
        found = "" if np.isnan(evidence).all() else f", evidence {np.nanmean(evidence):.3f}"
        print(f"{name}, cross-validated: hit@1 {hit1.mean():.3f}, hit@5 {hit5.mean():.3f}{found}")
    fitted = fit(list(sets.values())).round(1).tolist()
    print(json.dumps(dict(zip(names, fitted, strict=True)), indent=4))


if __name__ == "__main__":
    main(sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
