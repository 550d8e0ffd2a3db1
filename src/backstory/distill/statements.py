"""With no model: which of a person's sentences are instructions, and whether two say the same."""

import re
from functools import lru_cache

from msgspec import Struct

from backstory.text.terms import terms, words

_START = r"(?:^|[,;:.—] ?| - )(?:(?:and|but|so|please|also|remember to) )*"
# It says that it holds beyond the task in hand.
_STANDING = re.compile(
    rf"{_START}(?:(?:we|you) (?:should |must )?)?(?:always|never)\b(?! mind)"
    r"|\b(?:from now on|going forward|every time you|whenever you|i (?:already )?told you)\b"
    r"|^remember(?: to |:|,? (?:that )?we )|^(?:siempre|nunca|sempre|toujours|niemals)\b"
    r"|\b(?:ab (?:jetzt|sofort)|désormais|(?:de ahora|daqui) e[nm] (?:adelante|diante))\b"
    r"|(?:今後は?|これからは|毎回|常に|必ず|絶対に).*(?:て|ください|こと|ないで|ように)[。！]?$"
    r"|(?:以后|今后|每次|永远|始终|一律).{0,30}(?:都|不要|要|别|请|必须)|항상|앞으로는",
    re.IGNORECASE,
)
# It may be for one task, until it is said in another.
_INSTRUCTS = re.compile(
    rf"{_START}(?:(?:we |i )?(?:use|prefer)|avoid|don'?t|do not|stop \w+ing|make sure)\b"
    r"|\b(?:must|should(?: not|n't)? use)\b(?! have)|^[^,]{2,60}, (?:not|never) \S+(?: \S+){0,3}$"
    r"|ないで|不要|别用",
    re.IGNORECASE,
)
_CORRECTS = re.compile(r"(?i)(?:no+|nope|wrong)\b[,.!]")
_CHOOSES = re.compile(r"(?i)\buse \S+(?: \S+)?,? (?:not|instead of|rather than) \S")
# It points at the moment, or only wonders.
_PASSING = re.compile(
    r"(?i)\b(?:th(?:is|ese|ose)(?! (?:repo|project|codebase))|for now|yet|today"
    r"|anything|maybe|perhaps|know|think|worry)\b|https?://|[?？]"
)
_NAMED = 40  # characters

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


def is_standing(sentence: str) -> bool:
    return _says(_STANDING, sentence)


def is_instruction(sentence: str) -> bool:
    return is_standing(sentence) or _says(_INSTRUCTS, sentence)


def is_correction(sentence: str, message: str, *, cut_in: bool) -> bool:
    """Whether it puts one tool or way in the place of another, against what the agent did."""
    return (cut_in or bool(_CORRECTS.match(message))) and _says(_CHOOSES, sentence)


def is_passing(sentence: str) -> bool:
    return bool(_PASSING.search(sentence))


def _says(pattern: re.Pattern[str], sentence: str) -> bool:
    text = sentence.replace("’", "'").strip().rstrip(".!")
    # "Never do that" points at the moment. In a longer sentence "it" has been named.
    passing = is_passing(text) or (len(text) < _NAMED and text.endswith((" it", " that")))
    return text[:1] not in '(["“' and bool(pattern.search(text)) and not passing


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


def agrees(one: Claim, other: Claim) -> bool:
    """Whether two claims say the same. People reword a correction freely."""
    a, b = set(one.words), set(other.words)
    shared = len(a & b)
    if shared < 0.33 * max(len(a), len(b)) or a & _opposite(other):
        return False
    if a <= b or b <= a:
        return shared > 1 or len(a | b) < 3
    if set(one.values) - b and set(other.values) - a:
        return False
    denied = {word for word in a | b if word[0] == "-"}
    if len(denied) > 1 and denied <= a & b:
        return True  # the same ban
    if denied & a & b and a & b & {*one.values, *other.values}:
        return True  # the same choice over the same alternative
    # One word in the place of another is a different claim: "tabs in Go", "spaces in Go".
    swapped = len(a) == len(b) and sum(map(str.__ne__, one.words, other.words)) == 1
    return not swapped and shared >= max(3, 0.5 * len(a | b))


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
