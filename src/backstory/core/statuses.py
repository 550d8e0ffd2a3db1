"""Whether memories are superseded, closed, accepted or used. It follows from a log of changes."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from backstory.core.bullets import Bullet
from backstory.core.ids import Address, cited_in
from backstory.core.records import Record

Change = Literal["superseded", "restored", "closed", "reopened", "accepted", "declined", "used"]

_HALF_LIFE_DAYS = 30


class StatusChange(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It holds ids, and never remembered text. Of the changes to one id, the latest counts."""

    change: Change
    id: str
    at: datetime
    by: str | None = None  # what replaces it or closed it; "global" for a rule in every project
    turns: tuple[str, ...] = ()  # those that a superseded record or bullet quotes


class Statuses:
    def __init__(
        self, status_changes: Iterable[StatusChange], superseded_records: Mapping[str, str]
    ) -> None:
        """A record's own frontmatter says whether it is superseded, since people edit that."""
        self.threads: dict[str, StatusChange] = {}
        self.rules: dict[str, StatusChange] = {}
        self._uses: dict[str, list[float]] = {}
        replacing: dict[str, StatusChange] = {}
        for change in sorted(status_changes, key=lambda change: change.at):
            match change.change:
                case "superseded" | "restored":
                    replacing[change.id] = change
                case "closed" | "reopened":
                    self.threads[change.id] = change
                case "accepted" | "declined":
                    self.rules[change.id] = change
                case "used":
                    self._uses.setdefault(change.id, []).append(change.at.timestamp())
        self.replaced = dict(superseded_records)  # a record, a bullet or a turn -> its replacement
        self._of_bullets: set[str] = set()  # the turns that went with one bullet
        for id, change in replacing.items():
            is_part = not Address.parse(id).is_whole
            if change.by and (is_part or id in superseded_records):
                self.replaced |= dict.fromkeys((id, *change.turns), change.by)
                self._of_bullets.update(change.turns if is_part else ())
        self.closed = {id for id, change in self.threads.items() if change.change == "closed"}
        self._marked = {Address.parse(id).base for id in (*self.replaced, *self.closed)}

    def has_changes(self, record_id: str) -> bool:
        """Whether any of it is superseded or closed."""
        return record_id in self._marked

    def title(self, record_id: str, title: str) -> str:
        """A gist's title may say what one of its bullets did."""
        if record_id in self.replaced:
            return f"{title} (superseded)"
        bullets = (a for a in map(Address.parse, self.replaced) if a.bullet and a.base == record_id)
        return (
            f"{title} (partly superseded)" if record_id in self._marked and any(bullets) else title
        )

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
        return self.replaced.get(address.base) if address.bullet else None

    def activation(self, id: str, now: float) -> float:
        """From 0 towards 1: each use adds to it, and fades."""
        ages = (max(now - at, 0) / (24 * 3600) for at in self._uses.get(id, ()))
        return 1 - math.exp(-sum(0.5 ** (1 + age / _HALF_LIFE_DAYS) for age in ages))

    def outdated(self, record_id: str, type: str, line: str) -> str | None:
        """The id of what is superseded or closed, if this line of a record is or cites that."""
        if record_id in self._marked and (bullet := Bullet.parse(line, record_id)):
            id = str(bullet.address)
            if id in self.replaced or id in self.closed:
                return id
        if type != "gist":
            cited = cited_in(line) if type != "note" else []
        elif turn := Bullet(line).turn:
            cited = [id := str(Address(record_id, turn))]
            if line.startswith("- ") and id in self._of_bullets:  # it went with another bullet
                cited = []
        else:
            cited = []
        return next((id for id in cited if id in self.replaced), None)

    def current_text(self, record_id: str, type: str, text: str) -> str:
        if not self._marked or (type in ("gist", "note") and record_id not in self._marked):
            return text
        lines, dropping = [], False
        for line in text.split("\n"):
            continues = dropping and line[:1] in (" ", "\t")
            if not (dropping := continues or bool(self.outdated(record_id, type, line))):
                lines.append(line)
        kept = "\n".join(lines)
        return text if kept == text else re.sub(r"(?m)^## .*\s*(?=^## |\Z)", "", kept).strip()

    def current(self, record: Record) -> Record | None:
        """The record without what no longer holds, or None if that is all of it."""
        is_emptied = (
            record.type in ("summary", "observation") and record.seal and not record.sources
        )
        if is_emptied or record.id in self.replaced:
            return None
        body = self.current_text(record.id, record.type, record.body)
        if body == record.body:
            return record
        return replace(record, title=self.title(record.id, record.title), body=body)
