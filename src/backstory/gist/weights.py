"""How much a sentence would tell a colleague, judged by its own words and its heading."""

import re

from backstory.gist.artefacts import is_supporting
from backstory.text.cues import Cue
from backstory.text.sentences import Sentence
from backstory.text.topics import substance

FINDINGS: set[Cue] = {"cause", "choice", "reason", "measure", "fault"}
SALIENT: set[Cue] = FINDINGS | {"change", "state"}
_WEIGHTS: dict[Cue, float] = {
    "cause": 3.2,
    "choice": 2.8,
    "change": 2.3,
    "fault": 1.8,
    "reason": 2.1,
    "state": 1.0,
    "measure": 3.0,
    "limit": 1.0,
    "verdict": 0.7,
    "points": -2.0,
    "hedge": -3.0,
    "status": -3.0,
    "outdated": -2.0,
    "stumble": -1.0,
}
# What a heading or a list's lead-in passes on to the sentences under it.
_INHERITED: dict[Cue, float] = {
    "cause": 2.0,
    "choice": 1.2,
    "change": 1.3,
    "verdict": 0.1,
    "narration": -1.0,
    "hedge": -2.0,
    "proposal": -2.0,
    "offer": -4.0,
    "option": -4.0,
    "agenda": -4.0,
}
_TEST_NAME = re.compile(r"\b(?:Test[A-Z]|test_)")


def weigh(sentence: Sentence) -> float:
    cues, under, text = sentence.cues, sentence.under, sentence.text
    weight = sum([_WEIGHTS[cue] for cue in cues & _WEIGHTS.keys()])
    weight += sum([_INHERITED[cue] for cue in under & _INHERITED.keys()])
    if under & {"cause", "choice"}:  # a section makes its point first
        weight += 0.4 if sentence.opens else -1.3
    weight = round(weight, 2)  # the same in any order of sets
    if weight < 0:
        return weight
    if weight > 3.5:
        weight = 2.1 + weight * 0.4  # a pile of cues is no better than the right one
    # Names and places alone repeat the diff, unless one name is set against another.
    told = substance(text)
    shifts = "change" in cues and " to " in text.partition(" from ")[2]
    told += 2 * (shifts or cues >= {"reversal", "choice"}) + (told > 0 and text.count("`") > 2)
    weight += 1.0 * shifts  # "from this to that" tells the old way too
    weight += 0.1 * min(sentence.words - 14, 14) - 1.0 * max(3 - told, 0)
    if sentence.marker:  # a changelog's entry is worth keeping for the reason that it gives
        weight += 0.3 if "reason" in cues else -0.3
    weight += 1.2 * (cues >= {"change", "surface"})
    if not cues & FINDINGS:
        weight -= 0.3 * bool(sentence.marker) + 0.3 * ("plumbing" in cues)
    weight -= 2.3 * ("chore" in cues) + 0.7 * ("chore" in under) + 3 * ("example" in cues)
    if "proposal" in cues and "directive" not in cues:
        weight -= 0.5 if "choice" in cues else 4  # "The fix is" may report; "I'd" cannot
    return weight - 0.6 * text.endswith("…")


def is_incidental(sentence: Sentence) -> bool:
    """Whether it reports on the tests or documents that go with some work."""
    return "cause" not in sentence.cues and (
        not {"tests", "docs"}.isdisjoint(sentence.cues | sentence.under)
        or is_supporting(f"{sentence.lead} {' '.join(sentence.text.split(' ', 3)[:3])}")
        or bool(_TEST_NAME.search(sentence.text))
    )
