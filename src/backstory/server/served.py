"""A bank as a caller from outside may use it. The API, MCP and the page all get it from here."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from os.path import isabs
from typing import Any

from backstory.core.errors import Denied, InvalidInput
from backstory.core.events import Event, Progress
from backstory.core.results import MemoryHit, RecallResult, Spending, Status
from backstory.core.strings import count
from backstory.home import Home
from backstory.home.operations import Bank
from backstory.memory import Memory
from backstory.store import Store


class ServedBank(Bank):
    """It never looks at the server's own files for a caller, and tells nothing of other banks."""

    def __init__(self, home: Home, name: str, *, may_write: bool) -> None:
        super().__init__(home.path, name, home.settings, home.projects(name), home.database)
        self.may_write = may_write

    def check_may_write(self) -> None:
        if not self.may_write:
            raise Denied(f"This token may only read the bank {self.name!r}. Nothing was changed.")

    def submit(self, event: Event) -> None:
        if not isinstance(event, Progress):  # that would read a transcript on the server
            self.check_may_write()
            super().submit(event)

    def note_use(self, ids: Iterable[str], now: datetime) -> None:
        if self.may_write:
            super().note_use(ids, now)

    def with_staleness(self, store: Store, hits: list[MemoryHit]) -> list[MemoryHit]:
        """It would tell whoever words a memory which files the server has."""
        return hits

    def recall(self, query: str = "", *, file: str | None = None, **others: Any) -> RecallResult:
        if file and isabs(file):  # and so would looking for the repository around it
            raise InvalidInput("Give the file's path from the top of its repository.")
        return super().recall(query, file=file, **others)

    def status(self) -> Status:
        """Spending and logged problems are those of all banks, and name the server's paths."""
        whole = super().status()
        failed = (
            f"{count(whole.failed, 'event')} failed; `backstory doctor` on the server says why."
        )
        return replace(
            whole,
            home="server",
            recall=whole.recall.partition(":")[0],
            problems=[failed] if whole.failed else [],
            spending=Spending(
                model=whole.spending.model,
                calls_today=0,
                tokens_today=0,
                calls=0,
                tokens=0,
                failed_calls=0,
                daily_cap=whole.spending.daily_cap,
                last_failure=None,
                last_failure_at=None,
            ),
        )


class ServedMemory(Memory):
    def __init__(self, bank: ServedBank) -> None:
        self._served, self._bound, self._client = bank, bank.name, None

    def _bank(self, bank_id: str | None, project: str | None = None) -> Bank:
        return self._served
