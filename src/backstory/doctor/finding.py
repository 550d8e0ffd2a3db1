"""What a check finds."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, Self


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    state: Literal["ok", "note", "problem"]  # a note is worth knowing, and may be as intended
    text: str
    cure: str | None = None
    fix: Callable[[], str] | None = field(default=None, kw_only=True)  # it says what it did

    def within(self, bank: str) -> Self:
        return replace(self, text=f"In the bank {bank}: {self.text}")
