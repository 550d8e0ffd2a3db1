"""Mental models in recall: one that matches the query and is fresh comes first."""

import dataclasses
import re
from collections.abc import Callable
from datetime import timedelta

from msgspec.structs import replace

from backstory.core.filters import EVERY, Filter, parse_scope
from backstory.core.ids import Address
from backstory.core.recall_results import MemoryHit
from backstory.core.records import Record
from backstory.core.strings import shorten
from backstory.local.layout import GLOBAL
from backstory.recall import hits, rank
from backstory.recall.query import Query
from backstory.store import Reader
from backstory.text.terms import content_terms

_EVIDENCE_TYPES = ("note", "observation", "gist", "turn")
_OTHER_ASKING = re.compile(r"\b(?:why|who|when)\b")
_MODEL_CHARS = 2500
_BEARS_ON_IT = 0.5  # the score of a newer memory that outdates a model


def evidence_of(model: Record) -> Filter:
    """One that holds in all projects is answered from all."""
    project = None if model.project == GLOBAL else model.project
    return replace(parse_scope(None, project), types=_EVIDENCE_TYPES)


def elect(
    store: Reader,
    bank: str,
    query: Query,
    where: Filter,
    found: list[MemoryHit],
    outdated_by: Callable[[Record], str | None],
) -> list[MemoryHit]:
    """The hits, after any fresh model that the query asks for, and with outdated ones marked."""
    if "mental_model" not in (where.types or ["mental_model"]) or where.section:
        return found
    elected, outdated = [], []
    for model in store.records(replace(where, types=("mental_model",)), EVERY):
        ranked = next((hit for hit in found if hit.id == model.id), None)
        if not ((is_asked := _asks_for(query, model)) or ranked):
            continue
        whole = hits.record_hit(bank, model, shorten(model.body, _MODEL_CHARS))
        if by := outdated_by(model):
            remark = f"Outdated by {by}. `backstory mental-model refresh` renews it."
            hit = ranked or dataclasses.replace(whole, score=rank.RELEVANT)
            outdated.append(dataclasses.replace(hit, remarks=[remark]))
        elif is_asked and (model.sources or model.own_lines):
            remark = "Elected: the curated answer to this question, and up to date."
            elected.append(dataclasses.replace(whole, elected=True, remarks=[remark]))
    placed = {hit.id for hit in elected + outdated}
    rest = [hit for hit in found if hit.id not in placed]
    return elected + rest[:2] + outdated + rest[2:]


def _asks_for(query: Query, model: Record) -> bool:
    """The query asks the model's question, or names it, and asks little else."""
    asked = {term for term, weight in query.weights.items() if weight >= 1}
    ways = [content_terms(text) for text in (model.query or "", model.title)]
    shared = len(asked & set().union(*ways))
    # "Why did the deploy fail?" is not "How do we deploy?", though half of it is.
    ours, its = (_OTHER_ASKING.findall(text.lower()) for text in (query.text, model.query or ""))
    is_loose = query.is_question and ours == its
    covered = shared * 2 + is_loose > len(asked) > 0
    return covered and any(len(asked & way) * 2 >= len(way) > 0 for way in ways)


def outdated_by(
    store: Reader, model: Record, search: Callable[[str, Filter], list[MemoryHit]]
) -> str | None:
    """The id of a source that no longer holds, or of newer evidence; None if it is fresh."""
    for source in model.sources:
        if (
            store.statuses().superseded_in(source)
            or Address.parse(source).base in store.tombstones()
        ):
            return source
    where = replace(evidence_of(model), since=model.latest_at + timedelta(microseconds=1))
    newer = search(model.query or model.title, where)
    return next((h.id for h in newer if h.score >= _BEARS_ON_IT and h.speaker != "tool"), None)
