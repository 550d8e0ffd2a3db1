"""The one ranking function: a weighted sum of named features, mapped to a score from 0 to 1.

`benchmarks/fit.py` fits a starting point for the weights. It cannot fit those in `CHOSEN`:
the question sets have few paraphrases, and no small banks, changed facts, notes, summaries, use or
pasted errors, and a query's unknown words weigh on every passage alike.
"""

import math
from collections.abc import Mapping
from itertools import repeat
from operator import mul

from backstory.core.passages import SOURCE_SHIFT
from backstory.recall.features import Features

# Scores mean the same for every query.
RELEVANT = 0.3  # with no hit above it, memory probably holds no answer

CHOSEN = {
    "note": 2.0,
    "derived": -2.0,
    "overview": 7.0,
    "activation": 1.0,
    "recency": 0.3,
    "later": 3.5,
    "verbatim": 5.0,
    "unknown_words": -6.0,
}
ORDERING = ("activation", "later", "other_words")

KEYWORD_WEIGHTS = {
    "words": 0.9,
    "density": 3.8,
    "phrase": 2.4,
    "words_around": 3.5,
    "session_words": 4.7,
    "session_density": 7.0,
    "session_phrase": 6.4,
    "speaker": 3.6,
    "gist": 1.2,
    "aside": -3.6,
    "brevity": -0.5,
    "in_period": 5.0,
    "near_period": 1.1,
    **CHOSEN,
}
CHOSEN_FOR_MEANING = {"meaning_among_few": 5.0, "other_words": 8.0, "meaning_alone": 5.5}
HYBRID_WEIGHTS = {
    "words": 2.1,
    "phrase": 1.8,
    "words_around": 2.6,
    "session_words": 2.8,
    "session_density": 2.4,
    "session_phrase": 5.9,
    "speaker": 3.5,
    "gist": 0.7,
    "aside": -4.4,
    "brevity": -0.8,
    "in_period": 4.9,
    "near_period": 1.7,
    "meaning": 5.3,
    "meaning_around": 5.2,
    "opening_meaning": 1.6,
    "session_meaning": 4.0,
    **CHOSEN,
    **CHOSEN_FOR_MEANING,
}
_NO_ORDERING = dict.fromkeys(ORDERING, 0.0)
_NEAR_ENOUGH = 0.15
_EVEN_ODDS = 9.5  # the sum that scores 0.5
_SPREAD = 2.0
_LEADERS = 30
_LEADING_SOURCES = 5  # being late lifts no other session above these
_LEADERS_SPREAD = 3.0
_POOR_MATCH, _GOOD_MATCH = 7.0, 12.0  # sums
_OPENING = 0.6


def contributions(features: Features) -> Features:
    """What each feature adds to the sum."""
    weights = HYBRID_WEIGHTS if "meaning" in features else KEYWORD_WEIGHTS
    return {name: weight * features.get(name, 0) for name, weight in weights.items()}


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


def ordered(
    described: Mapping[int, Features], times: Mapping[int, float] | None
) -> dict[int, float]:
    """The scores, best first.

    What `ORDERING` names moves a passage up the list, where it takes the score of its place. Memory
    is no likelier to hold an answer for being late, or for having been read often.
    """
    matches = {id: _match(features) for id, features in described.items()}
    _add_ordering(described, matches, times)
    sums = {id: _sum(features) for id, features in described.items()}
    best_first = sorted(matches.values(), reverse=True)
    scores = (1 / (1 + math.exp((_EVEN_ODDS - match) / _SPREAD)) for match in best_first)
    return dict(zip(sorted(sums, key=lambda id: (-sums[id], id)), scores, strict=True))


def _add_ordering(
    described: Mapping[int, Features],
    matches: Mapping[int, float],
    times: Mapping[int, float] | None,
) -> None:
    """Fill in the features that depend on how good the best match is.

    Good matches are about one thing, and if `times` is given the later of them should lead. Where
    there is none, the answer is in other words than the query's, and meaning is the better guide.
    """
    ranked = sorted(matches, key=lambda id: -matches[id])
    sources = list(dict.fromkeys(id >> SOURCE_SHIFT for id in ranked))[:_LEADING_SOURCES]
    best = max(matches.values(), default=0)
    pulls = {id: math.exp((matches[id] - best) / _LEADERS_SPREAD) for id in ranked[:_LEADERS]}
    total = sum(pulls.values()) * (1 + math.exp(_GOOD_MATCH - best))
    for id, features in described.items():
        if times and id >> SOURCE_SHIFT in sources:
            after = (pull * _after(times[id], times[other]) for other, pull in pulls.items())
            features["later"] = sum(after) / total
        if "meaning" in features:
            in_context = features["meaning"] + _OPENING * features["opening_meaning"]
            features["other_words"] = in_context / (1 + math.exp(best - _POOR_MATCH))


def _after(time: float, other: float) -> float:
    return 0.5 if time == other else float(time > other)


def _match(features: Features) -> float:
    return _sum(features | _NO_ORDERING)


def _sum(features: Features) -> float:
    weights = HYBRID_WEIGHTS if "meaning" in features else KEYWORD_WEIGHTS
    return float(sum(map(mul, weights.values(), map(features.get, weights, repeat(0)))))
