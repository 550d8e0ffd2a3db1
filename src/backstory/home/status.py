"""Report on a bank."""

from backstory.core import time
from backstory.core.errors import InvalidInput
from backstory.core.filters import Filter
from backstory.core.results import Status
from backstory.home.bank import Access
from backstory.llm import spending
from backstory.local.problems import recent_problems
from backstory.store import Store


def status(access: Access) -> Status:
    home, embedder = access.layout.home, access.embedder
    problems, paused = recent_problems(home), access.policy.pauses.since()
    try:
        access.model()
    except InvalidInput as error:
        problems.append(str(error))

    def report(store: Store) -> Status:
        counts, health = store.search.counts(), store.health()
        latest = store.search.records(Filter(types=("gist",)), 1)
        model, why_not = embedder.files(), embedder.why_not()
        return Status(
            home=access.location,
            bank_id=access.name,
            projects=store.search.projects(),
            sessions=counts.pop("session"),
            turns=counts.pop("turn"),
            records=counts,
            latest_gist_at=latest[0].latest_at if latest else None,
            recall=f"keyword-only: {why_not}" if why_not else f"hybrid: {embedder.model}",
            vectors_missing=len(store.vectors(model.key).missing(Filter())) if model else 0,
            spending=spending(home, access.settings),
            paused_since=time.from_timestamp(paused) if paused else None,
            pending=health.pending,
            failed=health.failed,
            problems=health.problems + problems,
        )

    return access.read(report, drain=False)
