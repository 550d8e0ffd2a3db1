"""Write a mental model's answer from memory, around whatever a person wrote in it."""

from msgspec.structs import replace

from backstory.core.filters import parse_scope
from backstory.core.ids import digest, line_digest, slug
from backstory.core.records import Record, Seal
from backstory.core.settings import AgenticReflect
from backstory.core.strings import one_line, unframed
from backstory.llm import Model
from backstory.privacy.redact import redact
from backstory.recall.mental_models import EVIDENCE_TYPES
from backstory.recall.search import Finder
from backstory.reflect.answer import answer

_HEADING = "## From memory"


def model_id(project: str, name: str) -> str:
    return "m" + digest(project, slug(name), length=9)


def refreshed(
    record: Record, finder: Finder, model: Model | None, agentic: AgenticReflect
) -> Record:
    where = replace(parse_scope(None, record.project), types=EVIDENCE_TYPES)
    found = answer(finder, where, record.query or record.title, model, agentic)
    lines = [line for line in found.answer.split("\n") if line.strip()]
    if found.made_by == "quotation":
        lines = [line for line in lines if line.startswith("- ")] or lines
    else:
        # Each line cites all, so that it goes when any of them is superseded or forgotten.
        cited = "".join(f" [{hit.id}]" for hit in found.sources)
        lines = [line.lstrip("# ") + cited for line in lines]
        lines += [f'- "{one_line(c.quote, 300)}" [{c.memory_id}]' for c in found.citations]
    lines = [_HEADING, *redact(unframed("\n".join(lines))).split("\n")]
    theirs = "\n".join(line for line in record.body.split("\n") if not record.is_generated(line))
    body = "\n".join([theirs.rstrip(), "", *lines]).strip()
    return replace(
        record,
        updated_at=finder.now,
        written_by=model.name if model and found.made_by != "quotation" else "rules",
        sources=tuple(hit.id for hit in found.sources),
        seal=Seal(digest(record.title, body), of=" ".join(map(line_digest, lines))),
        body=body,
    )
