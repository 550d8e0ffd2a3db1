"""Hold a model's answer to what it was shown."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from msgspec import Struct

from backstory.core.results import Citation, MemoryHit, ReflectResult
from backstory.core.terms import terms
from backstory.core.text import one_line, printable, unframed
from backstory.llm import ModelUnavailable
from backstory.recall.query import STOP_TERMS

NO_ANSWER = "Memory holds no answer to this."
UNSUPPORTED = "Unsupported: no citation for this answer could be verified in memory."

_LEAST_BYTES = 8  # bytes, as a few characters of Chinese say as much as a phrase of English
_QUOTE_MARKS = str.maketrans("‘’“”„«»", '\'\'"""""')
_LINK = re.compile(r"\[([^\[\]]{1,200})\]\([^()\s]{1,300}\)")
_MARKUP = re.compile(
    r"`+ | (?<![^\W_])[*_]+ | [*_]++(?![^\W_]) | (?<!\S)(?:[-•]|\#+)(?=\s) | ^>(?=\s)",
    re.VERBOSE | re.MULTILINE,
)
_ID = r"[g-s][0-9a-hjkmnp-tv-z]{9}"
_PART = r"(?::t\d+|:b\w{4}|#[\w-]+)?"
_GONE = "\0"
_LEFT_OVER = re.compile(r" ?[\[(](?:(?:see|sources?|memory|id):? )?[\0,; `]*\0[\0,; `]*[\])]")


class Claim(Struct, frozen=True):
    memory_id: str | int | None = None
    quote: str | None = None


class Draft(Struct, frozen=True):
    """An answer, and the memories that support it."""

    answer: str | None
    answered: bool | None = True
    citations: list[Claim | str] | None = None


def checked(
    draft: Draft, shown: Sequence[MemoryHit], made_by: str, steps: list[str]
) -> ReflectResult:
    citations: dict[Citation, None] = {}
    sources: dict[str, MemoryHit] = {}
    named = {hit.id for hit in shown}
    for claim in draft.citations or ():
        claim = Claim(claim) if isinstance(claim, str) else claim
        id, quote = str(claim.memory_id).strip("[] "), printable(claim.quote or "").strip()
        named.add(id)
        hit = next((hit for hit in shown if hit.id == id and stands_in(quote, hit.text)), None)
        steps.append(f"citation of {one_line(id, 60)}: {'verified' if hit else 'dropped'}")
        if hit:
            citations[Citation(memory_id=id, quote=quote)] = None
            source = sources.setdefault(id, hit)
            if not stands_in(quote, source.text):  # another search showed another part of it
                sources[id] = replace(source, text=f"{source.text}\n…\n{hit.text}")

    answered = draft.answered is not False
    text = _without_ids(printable(draft.answer or ""), named, sources)
    if answered and not text:
        raise ModelUnavailable("The model's answer was empty.")
    return ReflectResult(
        answer=f"{text}\n\n{UNSUPPORTED}" if answered and not citations else text or NO_ANSWER,
        answered=answered,
        sources=list(sources.values()),
        citations=list(citations),
        supported=bool(citations),
        made_by=made_by,
    )


def stands_in(quote: str, text: str) -> bool:
    """Whether the text has these very words, whole, and they are enough to mean something."""
    quote, text = _bare(quote).strip("\"'… "), _bare(text)
    trivial = len(quote.encode()) < _LEAST_BYTES or STOP_TERMS.issuperset(terms(quote))
    if not quote or (trivial and quote != text):
        return False
    # "port 80" does not stand in "port 8080".
    edges = (r"\b" * (end.isascii() and end.isalnum()) for end in (quote[0], quote[-1]))
    return re.search(re.escape(quote).join(edges), text, re.ASCII) is not None


def _bare(text: str) -> str:
    text = _LINK.sub(r"\1", unframed(text)).translate(_QUOTE_MARKS)
    return " ".join(_MARKUP.sub("", text).split())


def _without_ids(text: str, named: Collection[str], verified: Collection[str]) -> str:
    """Without the ids of unverified sources, which would pass for citations."""

    def judged(match: re.Match[str]) -> str:
        id = match[0]
        is_word = id.isalpha() and id not in named  # "namespaces" has the shape of an id
        return id if id in verified or is_word else _GONE

    # What a model gives as an id may be any word or number of its answer.
    odd = [id for id in named if len(id) > 3 and not (id.isalpha() or id.isdigit())]
    shapes = [_ID + _PART, *(re.escape(id) for id in sorted(odd, key=len, reverse=True))]
    text = re.sub(rf"(?<!\w)(?:{'|'.join(shapes)})(?!\w)", judged, text)
    return _LEFT_OVER.sub("", text).replace(_GONE, "(unverified)").strip()
