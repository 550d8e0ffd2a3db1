"""From ranked passages to hits: one for each record or turn, without near-duplicates."""

import dataclasses
import re
from collections.abc import Iterable, Sequence

from backstory.core.bullets import unmarked
from backstory.core.ids import Address
from backstory.core.passages import Passage, Source
from backstory.core.recall_results import MemoryHit
from backstory.core.records import DERIVED_TYPES, Record
from backstory.core.strings import CHARS_PER_TOKEN, shorten
from backstory.core.time import from_timestamp
from backstory.recall.query import Query
from backstory.text.split import split
from backstory.text.terms import terms

_SAME = 0.8  # the share of a passage's word triples that another must hold to stand in for it
_HIT_CHARS = 1600  # passages of one record or turn are joined up to this, which any two fit
_CLOSE = 0.25  # in odds, how near its best passage another must come to join the hit
_TOKEN = re.compile(r"\d[\d.,:]*\d|[^\s.,;:!?\"'`*#()\[\]|—-]+|-(?=\w)")


class Choice:
    """The passages of one record or turn that will make a hit, the best first."""

    def __init__(self, query: Query, passage: Passage, source: Source, score: float) -> None:
        words = terms(unmarked(passage.text))
        self.passages, self.source, self.score = [passage], source, score
        self.triples = {tuple(words[at : at + 3]) for at in range(max(len(words) - 2, 1))}
        self.matched = query.weights.keys() & words
        self.lead = self.triples  # those of its best passage alone
        self.remarks: list[str] = []


def choose(ranked: Iterable[Choice], limit: int) -> list[Choice]:
    chosen: dict[tuple[str, int | None], Choice] = {}
    for new in ranked:
        key = (new.source.id, new.passages[0].turn)
        if key[1] and (gist := chosen.get((key[0], None))) and _repeats(gist, new):
            # The turn itself is worth more than the gist's quotation of it, and takes its place.
            new.score = gist.score
            chosen = dict(
                (key, new) if c is gist else (k, c) for k, c in chosen.items() if k != key
            )
        elif any(_hides(choice, new) for choice in chosen.values()):
            continue
        elif key in chosen:
            _join(chosen[key], new)
        elif len(chosen) < limit:
            chosen[key] = new
        else:
            break
    return list(chosen.values())


def _repeats(choice: Choice, other: Choice) -> bool:
    shared = len(choice.lead & other.triples)
    return shared >= _SAME * len(choice.lead) and choice.matched <= other.matched


def _hides(shown: Choice, new: Choice) -> bool:
    kinds = shown.passages[0].type, new.passages[0].type
    speakers = shown.passages[0].speaker, new.passages[0].speaker
    is_nearer_its_words = kinds[0] != kinds[1] and (kinds[1] == "turn" or kinds[0] in DERIVED_TYPES)
    if kinds[1] == "note" or is_nearer_its_words or speakers[0] != speakers[1]:
        return False
    if shown.source.project != new.source.project or not _repeats(new, shown):
        return False
    is_quotation = kinds[1] == "summary" or (kinds[1] == "gist" and shown.source == new.source)
    # One word may be a value or a negation, in any language.
    said = wording("\n".join(passage.text for passage in shown.passages))
    return is_quotation or wording(new.passages[0].text) <= said


def wording(text: str) -> set[tuple[str, ...]]:
    """Its sentences, without case, punctuation or markup."""
    return {tuple(_TOKEN.findall(each.casefold())) for each in split(unmarked(text))} - {()}


def _join(choice: Choice, new: Choice) -> None:
    odds = new.score * (1 - choice.score) >= _CLOSE * choice.score * (1 - new.score)
    is_new = all(passage.text != new.passages[0].text for passage in choice.passages)
    if odds and is_new and sum(len(p.text) for p in choice.passages + new.passages) <= _HIT_CHARS:
        choice.passages += new.passages
        choice.triples = choice.triples | new.triples
        choice.matched |= new.matched
        choice.remarks = choice.remarks or new.remarks


def passage_hit(bank: str, passages: Sequence[Passage], source: Source, score: float) -> MemoryHit:
    best, text, last = passages[0], "", None
    for passage in sorted(passages, key=lambda passage: passage.id):
        text += "" if last is None else "\n\n" if passage.id == last + 1 else "\n…\n"
        text, last = text + passage.text, passage.id
    return MemoryHit(
        id=str(Address(source.id, best.turn)),
        type=best.type,
        text=text,
        score=round(score, 4),
        bank_id=bank,
        session_id=source.session_id,
        project=source.project,
        occurred_at=from_timestamp(best.at),
        metadata=source.metadata,
        title=source.title,
        section=best.section,
        speaker=best.speaker or best.role,
        client=source.client,
        branch=source.branch,
    )


def record_hit(bank: str, record: Record, text: str, section: str | None = None) -> MemoryHit:
    return MemoryHit(
        id=record.id,
        type=record.type,
        text=text,
        score=1.0,
        bank_id=bank,
        session_id=record.session_id,
        project=record.project,
        occurred_at=record.occurred_at,
        metadata=record.metadata,
        title=record.title,
        section=section,
        client=record.client,
        branch=record.branch,
    )


def within_budget(hits: list[MemoryHit], max_tokens: int | None) -> list[MemoryHit]:
    """As many whole hits as fit; only a first one that does not fit alone is cut."""
    if max_tokens is None:
        return hits
    room = max_tokens * CHARS_PER_TOKEN
    kept: list[MemoryHit] = []
    for hit in hits:
        if len(hit.text) > room and kept:
            break
        kept.append(dataclasses.replace(hit, text=shorten(hit.text, room)))
        room -= len(hit.text)
    return kept
