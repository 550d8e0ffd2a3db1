"""Rank passages by the query's terms in them, around them and in their whole session."""

import math
from collections import Counter, defaultdict

from backstory.core.passages import SOURCE_SHIFT, Postings


def rank(postings: Postings) -> dict[int, float]:
    """Each passage that holds a term, with a score between 0 and 1."""
    total = sum(postings.sizes.values())
    usual_size = total / max(len(postings.sizes), 1)
    own: dict[int, float] = defaultdict(float)
    session: dict[int, float] = defaultdict(float)
    most = most_in_session = 1e-9
    for ids in postings.passages.values():
        weight = _rarity(len(ids), total)
        most += weight
        for id in ids:
            own[id] += weight
        counts = Counter(id >> SOURCE_SHIFT for id in ids)
        weight = _rarity(len(counts), len(postings.sizes))
        most_in_session += weight
        for source, count in counts.items():
            length = 0.25 + 0.75 * postings.sizes.get(source, 0) / usual_size
            session[source] += weight * count / (count + length)
    return {
        id: (0.5 * score + 0.1 * (own.get(id - 1, 0) + own.get(id + 1, 0))) / most
        + 0.3 * session[id >> SOURCE_SHIFT] / most_in_session
        for id, score in own.items()
    }


def _rarity(count: int, total: int) -> float:
    return math.log(1 + (max(total - count, 0) + 0.5) / (count + 0.5))
