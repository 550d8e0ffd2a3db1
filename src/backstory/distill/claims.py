"""What a sentence claims, reduced to words that can be compared with another's."""

import re
from functools import lru_cache

from msgspec import Struct

from backstory.text.terms import terms, words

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
