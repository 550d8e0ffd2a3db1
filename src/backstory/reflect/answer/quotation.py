"""The answer that needs no model: the best few sentences, quoted, or an abstention."""

from backstory.core.results import Citation, ReflectResult
from backstory.core.text import one_line
from backstory.reflect.answer.checking import NO_ANSWER
from backstory.reflect.answer.reading import Reader


def quoted_answer(reader: Reader, question: str) -> ReflectResult:
    hits = [hit for hit in reader.recall(question, 3) if hit.score >= 0.3]
    citations = [Citation(memory_id=hit.id, quote=one_line(hit.text, 400)) for hit in hits]
    lines = [
        f'- {hit.occurred_at:%Y-%m-%d}, {hit.speaker or hit.type}: "{cited.quote}" [{hit.id}]'
        for hit, cited in zip(hits, citations, strict=True)
    ]
    return ReflectResult(
        answer="\n".join(["Quotations from memory:", *lines]) if hits else NO_ANSWER,
        answered=bool(hits),
        sources=hits,
        citations=citations,
        supported=bool(hits),
        made_by="quotation",
    )
