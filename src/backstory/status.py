"""List the banks, and report on one."""

from dataclasses import replace
from datetime import timedelta

from backstory.core import time
from backstory.core.errors import InvalidInput
from backstory.core.filters import Filter
from backstory.core.status_results import Delivered, Status
from backstory.core.strings import count
from backstory.distill.schedule import Queue
from backstory.home import Home
from backstory.local.layout import DEFAULT_BANK
from backstory.local.problems import recent_problems
from backstory.store import Store


def status(home: Home, *, bank_id: str | None = None) -> Status:
    """What the bank holds, what a model has cost, and what has gone wrong."""
    from backstory.llm.usage import spending

    bank = home.bank(bank_id)
    embedder, week_ago = bank.embedder, time.now() - timedelta(days=7)
    problems, paused = recent_problems(home.path), bank.policy.pauses.since()
    try:
        bank.model()
        is_usable = True
    except InvalidInput as error:
        is_usable = False
        problems.append(str(error))

    def report(store: Store) -> Status:
        counts, health = store.search.counts(), store.health()
        latest = store.records(Filter(types=("gist",)), 1)
        model, why_not = embedder.files(), embedder.why_not()
        return Status(
            home=home.backend.location,
            bank_id=bank.name,
            projects=store.search.projects(),
            sessions=counts.pop("session"),
            turns=counts.pop("turn"),
            records=counts,
            latest_gist_at=latest[0].latest_at if latest else None,
            recall=f"keyword-only: {why_not}" if why_not else f"hybrid: {embedder.model}",
            vectors_missing=len(store.vectors(model.key).missing(Filter())) if model else 0,
            spending=spending(home.path, home.settings, bank.name),
            unlearned=len(Queue(bank, store, time.now()).waiting()) if is_usable else 0,
            delivered=store.files.given_since(week_ago) if store.files else Delivered(),
            paused_since=time.from_timestamp(paused) if paused else None,
            pending=health.pending,
            failed=health.failed,
            problems=health.problems + problems,
        )

    whole = bank.read(report, drain=False)
    return _of_the_bank_alone(whole) if home.caller.is_remote else whole


def banks(home: Home) -> list[str]:
    """The names of the banks that hold something, of those that the caller may read."""
    caller = home.caller
    names = filter(caller.may_see, [caller.bank] if caller.bank else home.backend.banks())

    def holds_something(name: str) -> bool:
        return bool(home.bank(name).read(lambda store: store.records(Filter(), 1)))

    # The others come into being with their first write.
    known = set(home.backend.banks())
    return sorted(n for n in names if n in known and (n != DEFAULT_BANK or holds_something(n)))


def _of_the_bank_alone(whole: Status) -> Status:
    """Logged problems are those of all banks, and failures name this machine's paths and hosts."""
    failed = f"{count(whole.failed, 'event')} failed; `backstory doctor` on the server says why."
    return replace(
        whole,
        home="server",
        recall=whole.recall.partition(":")[0],
        problems=[failed] if whole.failed else [],
        spending=replace(whole.spending, last_failure=None, last_failure_at=None),
    )
