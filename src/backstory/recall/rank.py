"""The one ranking function: a weighted sum of named features, mapped to a score from 0 to 1.

`benchmarks/fit.py` fits the weights, and cross-validates them. It cannot fit those in `CHOSEN`:
the question sets have no notes, summaries, use or pasted errors, and a query's unknown words
weigh on every passage alike.
"""

import math
from collections.abc import Mapping

from backstory.recall.features import Features

# Scores mean the same for every query.
RELEVANT = 0.3  # with no hit above it, memory probably holds no answer
STRONG = 0.85  # sure enough to be offered unasked

CHOSEN = {
    "note": 2.0,
    "derived": -2.0,
    "overview": 7.0,
    "activation": 1.0,
    "recency": 0.3,
    "verbatim": 5.0,
    "unknown_words": -6.0,
}

KEYWORD_WEIGHTS = {
    "words": 0.9,
    "density": 3.8,
    "phrase": 2.4,
    "words_around": 3.5,
    "session_words": 4.7,
    "session_density": 5.9,
    "session_phrase": 6.4,
    "speaker": 3.6,
    "gist": 1.8,
    "aside": -3.6,
    "brevity": -0.5,
    "in_period": 5.0,
    "near_period": 1.1,
    **CHOSEN,
}
CHOSEN_FOR_MEANING = {"meaning_among_few": 5.0}  # every set's banks are larger than that
HYBRID_WEIGHTS = {
    "words": 1.8,
    "phrase": 1.8,
    "words_around": 2.6,
    "session_words": 2.8,
    "session_density": 3.2,
    "session_phrase": 5.9,
    "speaker": 3.5,
    "gist": 1.1,
    "aside": -4.4,
    "brevity": -0.8,
    "in_period": 4.9,
    "near_period": 1.7,
    "meaning": 5.3,
    "meaning_around": 4.4,
    "opening_meaning": 1.6,
    "session_meaning": 4.0,
    **CHOSEN,
    **CHOSEN_FOR_MEANING,
}
_NEAR_ENOUGH = 0.15
_EVEN_ODDS = 9.5  # the sum that scores 0.5
_SPREAD = 2.0


def contributions(features: Features) -> Features:
    """What each feature adds to the sum."""
    weights = HYBRID_WEIGHTS if "meaning" in features else KEYWORD_WEIGHTS
    return {name: weight * features[name] for name, weight in weights.items()}


def explained(features: Features) -> Features:
    """The contributions that are not nil, the largest first."""
    parts = sorted(contributions(features).items(), key=lambda part: -abs(part[1]))
    return {name: round(value, 2) for name, value in parts if round(value, 2)}


def is_hit(features: Features, *, is_question: bool) -> bool:
    """Whether anything ties the passage to the query, however it ranks.

    A question may be answered beside its words; keywords are looked up to see where they stand.
    """
    return (
        features["words_around" if is_question else "words"] > 0
        or features["in_period"] > 0
        or features.get("meaning", 0) >= _NEAR_ENOUGH
    )


def ordered(described: Mapping[int, Features]) -> dict[int, float]:
    """The scores, best first.

    Use moves a passage up the list and not up the scale: memory is no likelier to hold an answer
    for having been read often.
    """
    parts = {id: contributions(features) for id, features in described.items()}
    sums = {id: sum(each.values()) for id, each in parts.items()}
    scores, ceiling = {}, 1.0
    for id in sorted(parts, key=lambda id: (-sums[id], id)):
        total = sums[id] - parts[id]["activation"]
        scores[id] = ceiling = min(ceiling, 1 / (1 + math.exp((_EVEN_ODDS - total) / _SPREAD)))
    return scores
