"""Whether memories are superseded, closed, accepted or used. It follows from a log of changes."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from backstory.core.bullets import Bullet
from backstory.core.ids import Address, cited_in, digest, slug
from backstory.core.records import THREADS, Record
from backstory.core.sessions import Turn
from backstory.core.spans import Span, TurnsAfter, cut, locate, sentences_of, spans_of, turn_at

Change = Literal[
    "superseded", "restored", "closed", "reopened", "accepted", "declined", "reset", "used"
]

HALF_LIFE = 30 * 24 * 3600  # of a use, in seconds


class HiddenSpan(Struct, frozen=True):
    """A span as the log keeps it. A merge may change its turn's number, but not the rest."""

    turn: str
    at: datetime | None
    sentences: tuple[str, ...]  # digests, too short to confirm a guess at words forgotten since

    @classmethod
    def of(cls, span: Span) -> Self:
        return cls(span.address, span.turn.at, tuple(sorted(map(_digest, span.sentences))))

    def within(self, turn: Turn) -> set[str]:
        if turn.at != self.at and turn.number != Address.parse(self.turn).turn:
            return set()
        return {each for each in sentences_of(turn.text) if _digest(each) in self.sentences}


def _digest(sentence: str) -> str:
    return digest(sentence, length=4)


class StatusChange(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It holds ids, and never remembered text. Of the changes to one id, the latest counts."""

    change: Change
    id: str
    at: datetime
    by: str | None = None  # what replaces it or closed it; "global" for a rule in every project
    spans: tuple[HiddenSpan, ...] = ()  # what is superseded, or what that quotes
    turns: tuple[str, ...] = ()  # in their place, format 1 named whole turns


class Uses(Struct, frozen=True):
    """All the uses of one memory: when the last was, and what they then weighed together."""

    at: float
    weight: float = 1

    def weight_at(self, now: float) -> float:
        return self.weight * math.pow(0.5, max(now - self.at, 0) / HALF_LIFE)


def add_uses(uses: dict[str, Uses], changes: Iterable[StatusChange]) -> dict[str, Uses]:
    for change in changes:
        new = Uses(change.at.timestamp())
        if old := uses.get(change.id):
            last = max(old.at, new.at)
            new = Uses(last, old.weight_at(last) + new.weight_at(last))
        uses[change.id] = new
    return uses


class Statuses:
    def __init__(
        self,
        status_changes: Iterable[StatusChange],
        superseded_records: Mapping[str, str],
        record: Callable[[str], Record | None],
        turns: TurnsAfter,
        uses: Callable[[Collection[str]], dict[str, Uses]],
    ) -> None:
        """A record's own frontmatter says whether it is superseded, since people edit that."""
        self._record, self._turns, self._uses = record, turns, uses
        self.threads: dict[str, StatusChange] = {}
        self.rules: dict[str, StatusChange] = {}
        replacing: dict[str, StatusChange] = {}
        for change in sorted(status_changes, key=lambda change: change.at):
            match change.change:
                case "superseded" | "restored":
                    replacing[change.id] = change
                case "closed" | "reopened":
                    self.threads[change.id] = change
                case "accepted" | "declined":
                    self.rules[change.id] = change
                case "reset":
                    self.rules.pop(change.id, None)
        self.replaced = dict(superseded_records)  # a record or a part of one -> its replacement
        self.spans: dict[str, list[tuple[HiddenSpan, str]]] = {}  # by session, with what quotes it
        self._whole_turns: set[str] = set()
        for id, change in replacing.items():
            is_part = not Address.parse(id).is_whole
            # Forgetting a superseded record does not make what it quoted true again.
            if change.by and (is_part or id in superseded_records or not record(id)):
                self.replaced |= dict.fromkeys((id, *change.turns), change.by)
                self._whole_turns.update(change.turns)
                for span in change.spans:
                    self.spans.setdefault(Address.parse(span.turn).base, []).append((span, id))
        self.closed = {id for id, change in self.threads.items() if change.change == "closed"}
        self.accepted = {id for id, change in self.rules.items() if change.change == "accepted"}
        self.declined = self.rules.keys() - self.accepted
        changed = (*self.replaced, *self.closed, *self.spans)
        self._changed = {Address.parse(id).base for id in changed}

    def has_changes(self, record_id: str) -> bool:
        """Whether any of it is superseded or closed."""
        return record_id in self._changed

    def title(self, record_id: str, title: str) -> str:
        """A gist's title may say what a superseded part of it did."""
        if record_id in self.replaced:
            return f"{title} (superseded)"
        if record_id not in self._changed:
            return title
        turns = (self.turn(Address.parse(span.turn)) for span, _ in self.spans.get(record_id, ()))
        for turn in filter(None, turns):
            if locate(title, turn.text) & self.hidden(record_id, turn).keys():
                return "Untitled (partly superseded)"
        parts = (Address.parse(id).base for id in self.replaced)
        return f"{title} (partly superseded)" if record_id in parts else title

    def closed_threads(self, turn: Address) -> list[Bullet]:
        """Those that the turn raised. They have left its gist, but it still calls them open."""
        gist = self._record(turn.base) if turn.turn and turn.base in self._changed else None
        raised = (b for b in (gist.bullets(THREADS) if gist else ()) if turn.turn in b.turns)
        return [bullet for bullet in raised if str(bullet.address) in self.closed]

    def chain(self, id: str) -> list[str]:
        """The id, what replaces it, what replaces that, and so on."""
        found = [id]
        while next := self.replaced.get(found[-1]) or self._of_whole(found[-1]):
            if next in found:  # a cycle made by hand
                break
            found.append(next)
        return found

    def _of_whole(self, id: str) -> str | None:
        address = Address.parse(id)
        return self.replaced.get(address.base) if address.bullet or address.section else None

    def activations(self, ids: Collection[str], now: float) -> dict[str, float]:
        """Of those that were used. From 0 towards 1: each use adds to it, and fades."""
        return {id: 1 - math.exp(-each.weight_at(now) / 2) for id, each in self._uses(ids).items()}

    def turn(self, address: Address) -> Turn | None:
        """With all its words, superseded or not."""
        return turn_at(address, self._turns)

    def hidden(self, session: str, turn: Turn) -> dict[str, str]:
        """The turn's superseded sentences, each with the id that was superseded."""
        if (id := str(Address(session, turn.number))) in self._whole_turns:
            return dict.fromkeys(sentences_of(turn.text), id)
        spans = self.spans.get(session, ())
        return {sentence: id for span, id in spans for sentence in span.within(turn)}

    def current_turn(self, session: str, turn: Turn) -> Turn | None:
        if not (hidden := self.hidden(session, turn)):
            return turn
        return replace(turn, text=text) if (text := cut(turn.text, hidden)) else None

    def superseded_in(self, id: str) -> list[str]:
        """The ids whose supersession hides this one; for a turn, all of it or a part."""
        address = Address.parse(id)
        if not address.turn or id in self._whole_turns:
            return [id] if id in self.replaced else []
        turn = self.turn(address) if address.base in self.spans else None
        return list(dict.fromkeys(self.hidden(address.base, turn).values())) if turn else []

    def outdated(self, record_id: str, type: str, line: str) -> str | None:
        """The id of what is superseded or closed, if this line of a record is or quotes that."""
        bullet = Bullet.parse(line, record_id)
        if bullet and record_id in self._changed:
            id = str(bullet.address)
            if id in self.replaced or id in self.closed:
                return id
        if type == "note":
            return None
        bullet = bullet or Bullet(line.strip(), record_id)
        cited = map(str, bullet.cites) if type == "gist" else cited_in(line)
        for id in cited:
            if found := self.superseded_in(id):
                is_turn = Address.parse(id).turn
                return found[0] if not is_turn or self._quotes_hidden(bullet, type) else None
        return None

    def _quotes_hidden(self, bullet: Bullet, type: str) -> bool:
        """Of a line that cites a turn with something superseded in it."""
        if not bullet.quotations and (record := self._record(bullet.record)):
            bullet = next((b for b in record.bullets() if b.line == bullet.line), bullet)
        if not (spans := list(spans_of([bullet], self._turns))):
            turns = ((a.base, self.turn(a)) for a in bullet.cites)
            return type != "gist" or not any(t and self.current_turn(id, t) for id, t in turns)
        hidden = (span.sentences & self.hidden(span.session, span.turn).keys() for span in spans)
        return sum(map(_length, hidden)) * 2 >= sum(_length(span.sentences) for span in spans)

    def current_text(self, record_id: str, type: str, text: str) -> str:
        if not self._changed or (type in ("gist", "note") and record_id not in self._changed):
            return text
        lines, dropping, in_old_section = [], False, False
        for line in text.split("\n"):
            if line.startswith("## "):
                in_old_section = str(Address(record_id, section=slug(line))) in self.replaced
            continues = in_old_section or (dropping and line[:1] in (" ", "\t"))
            if not (dropping := continues or bool(self.outdated(record_id, type, line))):
                lines.append(line)
        kept = "\n".join(lines)
        return text if kept == text else re.sub(r"(?m)^## .*\s*(?=^## |\Z)", "", kept).strip()

    def current(self, record: Record) -> Record | None:
        """The record without what no longer holds, or None if that is all of it."""
        is_distilled = record.type in ("summary", "observation") and record.seal
        is_emptied = is_distilled and not record.sources and not record.is_edited
        if is_emptied or record.id in self.replaced:
            return None
        body = self.current_text(record.id, record.type, record.body)
        if (title := self.title(record.id, record.title)) != record.title:
            body = body.replace(f"# {record.title}\n", f"# {title}\n", 1)
        return replace(record, title=title, body=body)


def _length(sentences: Iterable[str]) -> int:
    return sum(map(len, sentences))
