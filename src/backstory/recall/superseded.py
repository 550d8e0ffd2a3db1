"""Keep what is superseded out of the hits, and let a search for it lead to its replacement."""

from collections.abc import Iterator

from msgspec.structs import replace

from backstory.core.filters import Filter
from backstory.core.ids import Address
from backstory.core.passages import Passage, Source
from backstory.core.records import sections
from backstory.core.spans import cut, letters, pieces, sentences_of, turn_at
from backstory.core.statuses import Statuses
from backstory.core.strings import one_line
from backstory.recall.query import Query
from backstory.store import Reader
from backstory.text.passages import turn_passages
from backstory.text.terms import terms

CLOSED = "This thread has since been closed: "
_REPLACEMENT_CHARS = 1200


def as_it_stands(
    store: Reader, query: Query, where: Filter, passage: Passage, source: Source
) -> Iterator[tuple[Passage, Source]]:
    """What the passage gives way to, and what is left of it."""
    if passage.via == "rewound":
        return
    statuses = store.statuses()
    rest, old = (_of_turn if passage.turn else _of_record)(store, passage, source.id)
    if rest == passage.text:
        yield passage, source
        return
    # One that is superseded whole may have been found by its meaning alone.
    for id in dict.fromkeys(id for words, id in old if not rest or _matches(query, words)):
        if id in statuses.replaced and (found := _passage_of(store, statuses.chain(id)[-1])):
            new, holder = found
            in_scope = where.admits(holder.project, holder.session_id, holder.metadata)
            if in_scope and new.passes(where):
                yield replace(new, id=passage.id), holder
    if _matches(query, rest):
        yield replace(passage, text=rest), source


def _of_turn(store: Reader, passage: Passage, session: str) -> tuple[str, list[tuple[str, str]]]:
    """What is left of the passage, and each piece that is not, with the id that was superseded."""
    statuses, text = store.statuses(), passage.text
    turn = statuses.has_changes(session) and statuses.turn(Address(session, passage.turn))
    if not turn or not (hidden := statuses.hidden(session, turn)):
        return text, []
    if turn.call:
        return "", [(text, id) for id in hidden.values()]
    # A passage may begin or end inside a sentence.
    parts = sentences_of(text)
    for part in set(parts[:1] + parts[-1:]) - set(sentences_of(turn.text)):
        if whole := next((sentence for sentence in hidden if part in sentence), None):
            hidden[part] = hidden[whole]
    old = [(piece, hidden[part]) for piece in pieces(text) if (part := letters(piece)) in hidden]
    return cut(text, hidden), old


def _of_record(store: Reader, passage: Passage, id: str) -> tuple[str, list[tuple[str, str]]]:
    statuses, text = store.statuses(), passage.text
    for whole in (id, str(Address(id, section=passage.section))):
        if whole in statuses.replaced:
            return "", [(text, whole)]
    if (rest := statuses.current_text(id, passage.type, text)) == text:
        return text, []
    lines = text.split("\n")
    return rest, [
        (line, old) for line in lines if (old := statuses.outdated(id, passage.type, line))
    ]


def remarks(statuses: Statuses, id: str, type: str, text: str, source: Source) -> list[str]:
    """What a hit replaces; and, as only `history` shows those, what replaces it."""
    found = [f"Replaces {old}: {reason}" for old, reason in source.supersedes.items()]
    lines = text.split("\n") if type != "turn" else []
    old = filter(None, (statuses.outdated(source.id, type, line) for line in lines))
    for each in dict.fromkeys([*statuses.superseded_in(id), *{id} & statuses.closed, *old]):
        if by := statuses.replaced.get(each):
            found.append(f"{'Superseded' if each == id else f'{each} is superseded'} by {by}.")
        elif each in statuses.closed:
            found.append(f"{each} is closed, by {statuses.threads[each].by or 'hand'}.")
    by = statuses.replaced.get(source.id)
    if type == "turn" and by and source.id not in statuses.superseded_in(id):
        found.append(f"Its session's gist is superseded by {by}.")
    return found + closed_remarks(statuses, id)


def closed_remarks(statuses: Statuses, id: str) -> list[str]:
    return [CLOSED + one_line(b.words, 200) for b in statuses.closed_threads(Address.parse(id))]


def _matches(query: Query, text: str) -> bool:
    return not query.weights.keys().isdisjoint(terms(text))


def _passage_of(store: Reader, id: str) -> tuple[Passage, Source] | None:
    address = Address.parse(id)
    if (source := store.search.source(address.base)) is None:  # forgotten since
        return None
    if address.turn:
        turn = turn_at(address, store.turns)
        passages = turn_passages(turn) if turn else []
        return (passages[0], source) if passages else None
    if (record := store.record(address.base)) is None:
        return None
    text = next((b.line for b in record.bullets() if b.id == address.bullet), record.body)
    if address.section and (section := sections(text).get(address.section)):
        text = section.text
    at = record.occurred_at.timestamp()
    return Passage(type=record.type, text=text[:_REPLACEMENT_CHARS], at=at), source
