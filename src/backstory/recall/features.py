"""Describe each gathered passage by named features, which `recall --explain` prints.

`words`, `density`      the share of the query that it holds, by rarity; the same as BM25
`phrase`, `verbatim`    the query's words next to each other; the whole query as typed
`words_around`          the share held within three passages on either side
`session_words`         BM25 of the whole session
`session_density`, `session_phrase`, `session_meaning`    the session's best passage by each
`meaning`, `meaning_around`, `opening_meaning`    the cosine of it, its neighbours, its opening
`meaning_among_few`     the cosine again, while memory is too small for a near one to be chance
`meaning_alone`         a high cosine, with none of the query's words
`other_words`           the cosine again, when nothing matches well
`later`                 how many good matches it comes after, for a question in the present tense
`speaker`               the query names who said it
`note`, `gist`, `aside`, `brevity`    its kind; an aside is a command or a subagent's report
`derived`, `overview`   a summary ranks below its sources, unless the question is broad
`activation`            how often it was opened or cited; a use is worth half after 30 days
`in_period`, `near_period`, `recency`    its time
`unknown_words`         the share of the query that memory has never seen
"""

import math
from collections import defaultdict

from backstory.core.passages import ASIDE, RECORD, SOURCE_SHIFT, Passage, first_id, lane_of
from backstory.core.records import ARTEFACTS, CURATED_TYPES
from backstory.core.statuses import Statuses
from backstory.recall.gather import Gathered, saturated
from backstory.recall.query import Query
from backstory.text.terms import STOP_TERMS, terms

Features = dict[str, float]

_DAY = 24 * 3600
_USUAL_TERMS = 40  # in a passage
_FEW_PASSAGES = 400
_FULL_CHARS = 400
_FEW_WORDS, _MOST_WORDS = 0.4, 0.7  # shares of the query
_ON_THE_SUBJECT = 0.5
_SURE_COSINES = 0.33, 0.5  # from perhaps chance, to surely not
_SESSION_BESTS = {"session_density": "density", "session_phrase": "phrase"}


def describe(
    query: Query, gathered: Gathered, statuses: Statuses, now: float
) -> dict[int, Features]:
    matches, described = gathered.matches, {}
    activations = statuses.activations([each.id for each in gathered.sources.values()], now)
    for id, passage in gathered.passages.items():
        source, words = id >> SOURCE_SHIFT, matches.cover(id, id)
        described[id] = {
            "words": words,
            "words_around": matches.cover(id - 3, id + 3),
            "unknown_words": matches.unknown,
            "session_words": matches.session(id),
            "activation": activations.get(gathered.sources[source].id, 0.0),
            "overview": float(query.is_broad and passage.type == "summary"),
            **_wording(query, matches.shares, passage),
            **_kind(passage, words),
            **_time(query, passage, now),
        }
    bests = _SESSION_BESTS
    if gathered.cosines is not None:
        bests = bests | {"session_meaning": "meaning"}
        # Among a few memories, a near meaning is seldom chance.
        few = max(1 - matches.passages / _FEW_PASSAGES, 0)
        # Where no passage has most of the query's words, the answer is in other words.
        most = max((features["words"] for features in described.values()), default=0)
        unworded = 1 - _between(most, _FEW_WORDS, _MOST_WORDS)
        for id, features in described.items():
            features |= _meaning(id, gathered.cosines, features["words"])
            features["meaning_among_few"] = features["meaning"] * few
            is_wordless = 1 - _between(features["words"], 0, _FEW_WORDS / 2)
            alone = unworded * is_wordless * _between(features["meaning"], *_SURE_COSINES)
            features["meaning_alone"] = alone
            features["unknown_words"] *= 1 - alone
    for name, of in bests.items():
        best: dict[int, float] = defaultdict(float)
        for id, features in described.items():
            best[id >> SOURCE_SHIFT] = max(best[id >> SOURCE_SHIFT], features[of])
        for id, features in described.items():
            features[name] = best[id >> SOURCE_SHIFT]
    return described


def _between(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0), 1)


def _wording(query: Query, shares: dict[str, float], passage: Passage) -> Features:
    salient = [term for term in terms(passage.whole) if term in shares or term not in STOP_TERMS]
    places: dict[str, set[int]] = {}
    for place, term in enumerate(salient):
        if term in shares:
            places.setdefault(term, set()).add(place)
    length = len(salient) / _USUAL_TERMS
    return {
        "density": sum(shares[term] * saturated(len(at), length) for term, at in places.items()),
        "phrase": sum(
            min(shares[first], shares[second])
            for first, second in query.pairs
            if any({at + 1, at + 2} & places.get(second, set()) for at in places.get(first, ()))
        ),
        "verbatim": float(bool(query.literal) and query.literal in passage.text.casefold()),
        "speaker": float(any(term in shares for term in terms(passage.speaker or ""))),
    }


def _kind(passage: Passage, words: float) -> Features:
    text, is_note = passage.text, passage.type in CURATED_TYPES
    aside = lane_of(passage.id) == ASIDE or passage.section == ARTEFACTS
    sought = words if passage.via == "failed" else 0.0  # the error that is asked about is no aside
    return {
        "note": is_note * (0.5 if passage.role else 1.0),  # an agent's has a role
        "derived": float(passage.type in ("summary", "reflect", "mental_model")),
        # Or a stray word would put a session first, by whether its gist happens to quote it.
        "gist": (passage.type == "gist") * _between(words, 0, _ON_THE_SUBJECT),
        "aside": aside * (1 - sought),
        "brevity": 0.0 if is_note else math.log(_FULL_CHARS / min(len(text), _FULL_CHARS)),
    }


def _time(query: Query, passage: Passage, now: float) -> Features:
    inside = near = 0.0
    if period := query.period:
        inside = float(period.start <= passage.at < period.end)
        # People tell of a day after it more often than before it.
        gap = max(passage.at - period.end, (period.start - passage.at) * 3)
        near = 0.0 if inside else math.exp(-gap / (5 * _DAY))
    age = max(now - passage.at, 0) / (90 * _DAY)
    return {"in_period": inside, "near_period": near, "recency": 1 / (1 + age)}


def _meaning(id: int, cosines: dict[int, float], words: float) -> Features:
    own = cosines.get(id, 0.4 * words)  # without a vector, what is usual for such a match
    beside = [cosines.get(id + step, own - 0.1) for step in (-1, 1)]
    return {
        "meaning": own,
        "meaning_around": sum(beside) / 2,
        "opening_meaning": cosines.get(first_id(id >> SOURCE_SHIFT, RECORD), own - 0.1),
    }
