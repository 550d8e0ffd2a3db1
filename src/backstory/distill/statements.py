"""Tells the sentences that may hold beyond their session from those about the task in hand."""

import re
from typing import Literal

from backstory.text.sentences import Sentence

Kind = Literal["fact", "preference", "convention", "rule"]

_LONGEST = 240
_START = r"(?:^|[,;:.—] ?| - )(?:(?:and|but|so|please|just|remember to) )*"
_STANDING = re.compile(
    rf"{_START}(?:(?:we|you) (?:should |must )?)?(?:always|never)\b(?! mind)"
    r"|\b(?:from now on|going forward|every time you|i (?:already )?told you|how many times"
    r"|(?:before|after) (?:you |every |each )?(?:commit|push|merg))"
    r"|^(?:remember(?: to |:|,? (?:that )?we )|reminder\b)",
    re.I,
)
_INSTRUCTS = re.compile(
    rf"{_START}(?:use|prefer|avoid|don't|dont|do not|stop \w+ing|make sure|no more)\b"
    r"|\b(?:we|you) (?:should|must|need to|have to)(?: not|n't| be)? us(?:e|ing)\b"
    r"|\bmust\b(?! have)"
    r"|\bi (?:don't|do not) want\b|^[^,]{2,60}, (?:not|never) \S+(?: \S+){0,3}$",
    re.I,
)
_PREFERS = re.compile(
    r"\b(?:i|we)(?:'d)? (?:really |much |\w+ally )?(?:prefer|love|hate|(?:don't )?(?<!'d )like)\b"
    r"(?! (?:it|that|how|your?)\b)|\bmy favou?rite\b",
    re.I,
)
_CUSTOM = re.compile(
    rf"{_START}we(?:'ve| have)? (?:(?:only|now|still|don't|do not|no longer) )?"
    r"(?:use|deploy|keep|store|name|write|follow|run|release|ship|build|squash|switched|migrated)\b"
    r"|\b(?:our|the) convention\b|\bby convention\b",
    re.I,
)
_STATES = re.compile(
    r"^(?:\S+ ){1,7}?(?:is|are|uses?|runs?|lives?|listens?|requires?|needs?|go(?:es)?|stores?"
    r"|expires?|defaults?|supports|deploys?|happens?|takes|returns|allows|expects|moved to)"
    r"(?:n't)? \S|^I(?:'m| am| work) (?!gonna|\w+ing|so )",
    re.I,
)
# What points at the moment: the thing on the screen, its state, or the step in hand.
_PASSING = re.compile(
    r"\b(?:th(?:is|ese|ose)(?! (?:repo|project|codebase))|that$|for now|yet|today|anything|there's"
    r"|there (?:is|are)|right now|(?:is|are) (?:\w+ )?(?:\w+ing|done|ready|fine|correct|good|clean"
    r"|complete|broken|wrong|valid|right|fixed|resolved|in place|up to date)|lines? \d+)\b"
    r"|https?://|\.\w+:\d"
    r"|^\W*(?:(?:find out|figure out|explain|check|see) )?"
    r"(?:what|why|how|where|which|can|does|is|are|when|it|that)\b",
    re.I,
)
_PLEASANTRY = re.compile(r"(?i)\b(?:your?|thanks?|glad|awesome|amazing|great)\b|!$")
_NEVER = {"hedge", "momentary", "relayed", "offer", "points", "unnamed", "postponed", "example"}
_NO_FACT = {
    "narration", "status", "advice", "outdated", "stumble", "refers", "cause", "fault", "pending",
    "proposal", "option", "chore", "tidying", "settled", "verdict", "invites", "directive",
}  # fmt: skip


def kind_of(sentence: Sentence, *, person: bool, corrects: bool) -> Kind | None:
    """What it would be if it recurred. Only a person lays down rules or has preferences."""
    text, cues = sentence.text.replace("’", "'").rstrip(".!"), sentence.cues
    if sentence.question or not sentence.whole or len(text) > _LONGEST or cues & _NEVER:
        return None
    if text.startswith(("(", "[", '"', "“")):  # an aside, a menu, or another's words
        return None
    if person and _STANDING.search(text):
        return "rule"
    if _PASSING.search(text):
        return None
    if person and _INSTRUCTS.search(text):
        return "rule"
    if person and _PREFERS.search(text):
        return "rule" if corrects else "preference"
    if _CUSTOM.search(text) and "narration" not in cues:
        return "rule" if corrects else "convention"
    if cues & _NO_FACT or sentence.under & {"option", "hedge", "proposal", "offer", "agenda"}:
        return None
    if _PLEASANTRY.search(sentence.text):
        return None
    if not person and (sentence.marker or "change" in cues or re.search(r"\bI\b", text)):
        return None
    return ("rule" if corrects else "fact") if _STATES.search(text) else None
