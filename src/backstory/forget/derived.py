"""What a gist or a derived record keeps when its sources lose words."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import cache

from msgspec.structs import replace

from backstory.core.bullets import Bullet
from backstory.core.ids import Address, cited_in
from backstory.core.records import Record, Seal
from backstory.core.sessions import Turn
from backstory.core.spans import sentences_of, spans_of
from backstory.store.tombstone_filter import is_untouched, resealed, trimmed
from backstory.text.terms import content_terms, terms


class Losses:
    def __init__(
        self,
        gone: Container[str],
        records: Mapping[str, Record],
        changed: Mapping[str, tuple[Record, Record | None]],
        turns: Mapping[str, list[tuple[Turn, Turn]]],
        turns_of: Callable[[str], list[Turn]],
    ) -> None:
        """`changed` and `turns` are those that lose something, each with what is left of it."""
        self._gone, self._records, self._changed = gone, records, changed
        self._turns = {
            str(Address(id, old.number)): (old, new) for id in turns for old, new in turns[id]
        }
        self._sessions, self._all_turns = turns.keys(), turns_of
        self._terms = cache(self._terms_of)

    def rest_of(self, record: Record, *, is_accepted: bool) -> Record | None:
        """Lines go with the words that they rest on. What a person wrote or accepted stays."""
        is_gist = record.type == "gist"
        cited = [record.id] if is_gist else [*record.sources, *cited_in(record.body)]
        sources = {Address.parse(id).base for id in cited} - ({record.id} if not is_gist else set())
        if not (hit := set(filter(self._loses, sources))):
            return record
        is_theirs = record.seal is not None and not is_untouched(record)
        is_model = record.type == "mental_model"

        def tells(text: str) -> bool:
            """Whether it has a word that only the forgotten words had."""
            found = content_terms(text)
            found &= {term for id in hit for term in self._terms(id)[0]}
            return bool(found and found.difference(*(self._terms(id)[1] for id in sources)))

        def goes(line: Bullet) -> bool:
            if is_model and line.line in answer:
                return True
            if line.cites:
                return self._rests_on_lost(line, tells)
            is_generated = not is_theirs or (record.type == "reflect" and line.line in answer)
            may_tell = is_generated and not (is_model or is_accepted or line.line.startswith("#"))
            return may_tell and tells(line.line)

        generated = filter(record.is_generated, record.body.split("\n"))
        answer = {" ".join(line.split()).removeprefix("- ") for line in generated}
        keeps_title = is_model or is_accepted or (is_theirs and record.type == "observation")
        keeps_title |= record.type == "reflect" and not record.session_id  # it names a period
        rest = trimmed(record, goes, lambda t: tells(t) and not (keeps_title and t == record.title))
        if is_gist:
            return rest
        rest = rest or resealed(replace(record, body=f"# {record.title}", quotations={}), record)
        # An observation's sources are its evidence. Other records cover theirs, cited or not.
        dropped = _cited(record) - _cited(rest) if record.type == "observation" else ()
        left = [id for id in record.sources if not (self._is_gone(id) or id in dropped)]
        if (rest := replace(rest, sources=tuple(left))) == record:
            return record
        if is_model:  # so that it is answered again
            return replace(rest, updated_at=record.occurred_at)
        if record.sessions:
            rest = replace(rest, sessions=len({Address.parse(id).base for id in left}))
        if is_accepted and rest.seal:  # from now on it is the person's, as if they had written it
            return replace(rest, seal=Seal("", of=rest.seal.of))
        lost_its_point = record.type == "observation" and rest.statement != record.statement
        is_void = not left or (lost_its_point and not record.superseded_by)
        return None if is_void and not is_theirs else rest

    def _loses(self, id: str) -> bool:
        return id in self._gone or id in self._changed or id in self._sessions

    def _is_gone(self, id: str) -> bool:
        base = Address.parse(id).base
        if id in self._turns:
            return self._turns[id][1].via == "forgotten"
        is_discarded = base not in self._sessions and self._changed.get(base, (0, 1))[1] is None
        return id in self._gone or base in self._gone or is_discarded

    def _rests_on_lost(self, line: Bullet, tells: Callable[[str], bool]) -> bool:
        if any(self._is_gone(str(cited)) for cited in line.cites):
            return True
        if not any(self._loses(cited.base) for cited in line.cites):
            return False
        spans = list(spans_of([line], self._turns_after))
        for span in spans:
            old, new = self._turns.get(span.address, (None, None))
            if old and new and not span.sentences <= set(sentences_of(new.text)):
                return True
        return not spans and tells(line.text)

    def _turns_after(self, id: str, after: int) -> Iterator[Turn]:
        return (turn for turn in self._all_turns(id) if turn.number > after)

    def _terms_of(self, id: str) -> tuple[set[str], set[str]]:
        """Those of the words that a source loses, and those of the words that it keeps."""
        record = self._records.get(id)
        rest = None if id in self._gone else self._changed.get(id, (record, record))[1]
        turns = self._all_turns(id)
        left = [self._turns.get(str(Address(id, t.number)), (t, t))[1] for t in turns]
        if turns and id not in self._gone:  # its gist may still have the words, and so not count
            record = rest = None
        before, after = words_of(record, turns), words_of(rest, [] if id in self._gone else left)
        return before - after, after


def words_of(record: Record | None, turns: Iterable[Turn]) -> set[str]:
    texts = [record.title, record.body] if record else []
    for turn in turns:
        made = [f"{a.name} {a.note}" for a in turn.call.artefacts] if turn.call else []
        texts += [turn.text, turn.call.error if turn.call else "", *made]
    return set(terms("\n".join(texts)))


def _cited(record: Record) -> set[str]:
    evidence = (line for lines in record.quotations.values() for line in lines)
    return set(cited_in("\n".join([record.body, *evidence])))
