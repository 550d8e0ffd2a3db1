"""Keep what is superseded out of the hits, and let a search for it lead to its replacement."""

from collections.abc import Iterator

from msgspec.structs import replace

from backstory.core.filters import Filter
from backstory.core.ids import Address
from backstory.core.passages import Passage, Source
from backstory.core.statuses import Statuses
from backstory.recall.query import Query
from backstory.store import Reader
from backstory.text.passages import turn_passages
from backstory.text.terms import terms

_REPLACEMENT_CHARS = 1200


def as_it_stands(
    store: Reader, query: Query, where: Filter, passage: Passage, source: Source
) -> Iterator[tuple[Passage, Source]]:
    """What the passage gives way to, and what is left of it."""
    if passage.via == "rewound":
        return
    statuses = store.statuses()
    id = str(Address(source.id, passage.turn))
    old, rest = [id], ""
    if id not in statuses.replaced:
        rest = passage.text
        if not passage.turn:
            rest = statuses.current_text(source.id, passage.type, rest)
        if rest == passage.text:
            yield passage, source
            return
        lines = [line for line in passage.text.split("\n") if _matches(query, line)]
        old = list(filter(None, (statuses.outdated(id, passage.type, line) for line in lines)))
    for id in old:
        if id in statuses.replaced and (found := _passage_of(store, statuses.chain(id)[-1])):
            new, holder = found
            in_scope = where.admits(holder.project, holder.session_id, holder.metadata)
            if in_scope and new.passes(where):
                yield replace(new, id=passage.id), holder
    if _matches(query, rest):
        yield replace(passage, text=rest), source


def remarks(statuses: Statuses, id: str, type: str, text: str, source: Source) -> list[str]:
    """What a hit replaces; and, as only `history` shows those, what replaces it."""
    found = [f"Replaces {old}: {reason}" for old, reason in source.supersedes.items()]
    old = [statuses.outdated(source.id, type, line) for line in text.split("\n")]
    for each in dict.fromkeys([id, *filter(None, old if type != "turn" else ())]):
        if by := statuses.replaced.get(each):
            found.append(f"{'Superseded' if each == id else f'{each} is superseded'} by {by}.")
        elif each in statuses.closed:
            found.append(f"{each} is closed, by {statuses.threads[each].by or 'hand'}.")
    if type == "turn" and id not in statuses.replaced and (by := statuses.replaced.get(source.id)):
        found.append(f"Its session's gist is superseded by {by}.")
    return found


def _matches(query: Query, text: str) -> bool:
    return not query.weights.keys().isdisjoint(terms(text))


def _passage_of(store: Reader, id: str) -> tuple[Passage, Source] | None:
    address = Address.parse(id)
    if (source := store.search.source(address.base)) is None:  # forgotten since
        return None
    if address.turn:
        turn = next(store.turns(address.base, address.turn - 1), None)
        passages = turn_passages(turn) if turn else []
        return (passages[0], source) if passages else None
    if (record := store.record(address.base)) is None:
        return None
    text = next((b.line for b in record.bullets() if b.id == address.bullet), record.body)
    at = record.occurred_at.timestamp()
    return Passage(type=record.type, text=text[:_REPLACEMENT_CHARS], at=at), source
