"""The sentences that may hold beyond their session, and whether two of them say the same."""

import re
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from backstory.text.sentences import Sentence
from backstory.text.terms import terms, words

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

_FILLER = frozenset(
    terms(
        """a about actually again all already also always am an and any anymore anything are around
        as at be been before being but by can change codebase directly do does ever every everything
        everywhere for forget forward from go had has have here hey i i'd i'm i've in instead into
        is it it's its just keep know let's like make me migrate move must my need no nope note now
        of ok on one only onto or our please prefer project rather really remember reminder repo
        repository said should so still straight sure switch than thank that the their them then
        there these they this those time to told us use via want was we we're we've were when with
        yes you you're your"""
    )
)
_ASIDE = re.compile(r"(?i),? (?:because|since|so that|otherwise)\b.*|(?:,| ?[-—–]) it(?:'s)? .*")
_OPENER = re.compile(r"(?i)^(?:no+|nope|stop|wait)\b ?[,.!:—–-]+|\b(?:don't|do not|never) forget")
_CLAUSE = re.compile(r"[,;:()—–]| - |\. | but ")
_DENIAL = re.compile(
    r"(?i)\b(?:\w+n't|dont|cannot|not|never|no longer|no|avoid|stop(?= \w+ing)|without|instead of"
    r"|rather than|over|(?:switched|moved|migrated|changed)(?: away)? from)\b"
)
_PLACE = frozenset(words("for in on to into when with before after from unless until"))
_LINK = frozenset(words("use uses using prefer with via is are on in at to"))
_CHOICE = re.compile(r"(?i)\b(?:us(?:e|es|ing)|prefer|with|via) `?(\w+)")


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


class Claim(Struct, frozen=True, array_like=True):
    words: tuple[str, ...]  # in order; those that it denies begin with "-"
    values: tuple[str, ...] = ()  # the numbers and names that it gives to its subject


@lru_cache(maxsize=8192)
def _key(word: str) -> str:
    stem = next(iter(terms(word)), "")
    if stem in _FILLER:
        return ""
    return stem.removesuffix("er") if len(stem) > 5 else stem  # to run the linter is to lint


def keys(text: str) -> list[str]:
    """The salient words of a text, without the reason that it gives."""
    return list(dict.fromkeys(filter(None, map(_key, words(_ASIDE.sub("", text))))))


def claim_of(text: str) -> Claim:
    text = _OPENER.sub("", _ASIDE.sub("", text.replace("’", "'")))
    chosen = _CHOICE.findall(text)
    denied: dict[str, bool] = {}
    values = []
    linked = False
    for clause in _CLAUSE.split(text):
        for place, part in enumerate(_DENIAL.split(clause)):
            denying, named = place > 0, False
            for word in words(part):
                # "Never floats for money" denies the floats, and not the money.
                denying &= not (named and word in _PLACE)
                linked |= word.lower() in _LINK
                if key := _key(word):
                    named = True
                    denied[key] = denied.get(key, True) and denying
                    name = linked and (not word.islower() or word in chosen)
                    if not denying and (name or word[0].isdigit()):
                        values.append(key)
    signed = tuple("-" * no + key for key, no in denied.items())
    return Claim(signed, tuple(dict.fromkeys(values)))


def _opposite(claim: Claim) -> set[str]:
    return {word[1:] if word[0] == "-" else f"-{word}" for word in claim.words}


def agrees(one: Claim, other: Claim, *, loosely: bool) -> bool:
    """Whether two claims say the same. People reword a correction more freely than a fact."""
    a, b = set(one.words), set(other.words)
    shared = len(a & b)
    if shared < (0.33 if loosely else 0.6) * max(len(a), len(b)) or a & _opposite(other):
        return False
    if a <= b or b <= a:
        return shared > 1 or len(a | b) < 3
    if set(one.values) - b and set(other.values) - a:
        return False
    denied = {word for word in a | b if word[0] == "-"}
    if loosely and len(denied) > 1 and denied <= a & b:
        return True  # the same ban
    if loosely and denied & a & b and a & b & {*one.values, *other.values}:
        return True  # the same choice over the same alternative
    # One word in the place of another is a different claim: "tabs in Go", "spaces in Go".
    swapped = len(a) == len(b) and sum(map(str.__ne__, one.words, other.words)) == 1
    return not swapped and shared >= max(3, (0.5 if loosely else 0.7) * len(a | b))


def contradicts(new: Claim, old: Claim) -> bool:
    """Whether the two cannot both hold: one denies the other, or gives it another value."""
    a, b = set(new.words), set(old.words)
    if flipped := b & _opposite(new):
        # More new words than a replacement make an exception: "not pnpm in the docs folder".
        added = a - b - _opposite(old)
        if any(word[0] == "-" for word in added):
            return False
        left = {word for word in b - a - flipped if word[0] != "-"}
        replaces = bool(added) and flipped <= set(old.values) and len(left) < 2
        return len(added) <= bool(flipped & set(old.values)) and (not left or replaces)
    was, now = set(old.values) - a, set(new.values) - b
    subject = {word for word in b - was if word[0] != "-"}
    return bool(was and now and subject) and subject == {w for w in a - now if w[0] != "-"}
