"""Write a mental model's answer from memory, around whatever a person wrote in it."""

from msgspec.structs import replace

from backstory.core.ids import Address, digest, line_digest, slug
from backstory.core.records import Record, Seal
from backstory.core.settings import AgenticReflect
from backstory.core.strings import one_line, unframed
from backstory.llm.model import Model, ModelUnavailable
from backstory.privacy.redact import redact
from backstory.recall.mental_models import evidence_of
from backstory.recall.rank import RELEVANT
from backstory.recall.search import Finder
from backstory.reflect.answer.by_model import model_answer
from backstory.reflect.answer.reading import ScopedReader

_HEADING = "## From memory"
_NONE = "No note or observation answers this yet."
_STATED_TYPES = ("note", "observation")
_HITS, _LINE_CHARS = 6, 400


def model_id(project: str, name: str) -> str:
    return "m" + digest(project, slug(name), length=9)


def needs_refresh(record: Record, finder: Finder, model: Model | None) -> bool:
    if not _has_answer(record):
        return True
    if record.written_by != "rules":
        by = finder.outdated_by(record)
        # With no model at hand, its answer gives way only once a source no longer holds.
        return by is not None and (model is not None or by in record.sources)
    quotes_sessions = any(id.startswith("g") for id in record.sources)  # as format 1 did
    return model is not None or quotes_sessions or finder.outdated_by(record) is not None


def _has_answer(record: Record) -> bool:
    """Forgetting a source takes out all that was generated."""
    return any(map(record.is_generated, record.body.split("\n")))


def refreshed(
    record: Record, finder: Finder, model: Model | None, agentic: AgenticReflect
) -> tuple[Record, str | None]:
    """The record, and why the model did not answer. If it failed, the old answer stays."""
    reader, question = ScopedReader(finder, evidence_of(record), []), record.query or record.title
    if model is None or not reader.recall(question, 1):
        return _from_statements(record, reader, question), None
    try:
        found = model_answer(reader, question, model, agentic)
    except ModelUnavailable as error:
        if record.written_by != "rules" and _has_answer(record):
            return record, f"The mental model {record.title!r} keeps its old answer. {error}"
        return _from_statements(record, reader, question), str(error)
    # Each line cites all, so that it goes when any of them is superseded or forgotten.
    sources = [hit.id for hit in found.sources]
    cited = "".join(f" [{id}]" for id in sources)
    lines = [line.lstrip("# ") + cited for line in found.answer.split("\n") if line.strip()]
    lines += [f'- "{one_line(c.quote, 300)}" [{c.memory_id}]' for c in found.citations]
    return _with_answer(record, lines, sources, model.name, finder), None


def _from_statements(record: Record, reader: ScopedReader, question: str) -> Record:
    """A turn that shares the question's words is seldom its answer, so none is quoted."""
    finder, lines = reader.finder, dict[str, str]()
    statuses = finder.store.statuses()
    for hit in reader.narrowed(None, None, _STATED_TYPES).recall(question, _HITS):
        source = finder.store.record(Address.parse(hit.id).base)
        if source and source.id not in statuses.declined and hit.score >= RELEVANT:
            words = one_line(hit.text if source.type == "note" else source.statement, _LINE_CHARS)
            lines.setdefault(source.id, f"- {words} ({source.latest_at:%Y-%m-%d}) [{source.id}]")
    new = _with_answer(record, list(lines.values()) or [_NONE], list(lines), "rules", finder)
    return record if new.body == record.body and not finder.outdated_by(record) else new


def _with_answer(
    record: Record, lines: list[str], sources: list[str], written_by: str, finder: Finder
) -> Record:
    lines = [_HEADING, *redact(unframed("\n".join(lines))).split("\n")]
    theirs = "\n".join(line for line in record.body.split("\n") if not record.is_generated(line))
    body = "\n".join([theirs.rstrip(), "", *lines]).strip()
    return replace(
        record,
        updated_at=finder.now,
        written_by=written_by,
        sources=tuple(sources),
        seal=Seal(digest(record.title, body), of=" ".join(map(line_digest, lines))),
        body=body,
    )
