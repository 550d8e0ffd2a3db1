"""Hold a model's answer to what it was shown."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct

from backstory.core.results import Citation, MemoryHit, ReflectResult
from backstory.core.strings import one_line, printable
from backstory.llm import ModelUnavailable
from backstory.llm.citations import keep_ids, stands_in

NO_ANSWER = "Memory holds no answer to this."
UNSUPPORTED = "Unsupported: no citation for this answer could be verified in memory."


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
    text = keep_ids(
        printable(draft.answer or ""), lambda id: id in sources, named=named, mark="(unverified)"
    )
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
