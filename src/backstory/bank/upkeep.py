"""Forget, and report on a bank."""

from backstory import recall
from backstory.bank.access import Access
from backstory.bank.distilling import distilled_near, refresh_derived
from backstory.core.errors import InvalidInput
from backstory.core.events import Forget
from backstory.core.reports import Forgotten, Status
from backstory.core.scope import Filter
from backstory.lean.files import recent_problems
from backstory.llm import configured_model, spending
from backstory.store import Store


def forget(access: Access, id: str, *, dry_run: bool) -> Forgotten:
    doomed = access.read(lambda store: _describe(store, id))
    if not dry_run:
        projects = distilled_near(access, doomed.id)
        access.submit(Forget(id=doomed.id))
        refresh_derived(access, projects)
    return doomed


def _describe(store: Store, id: str) -> Forgotten:
    address = recall.resolve(store, id)
    if address.turn or address.bullet or address.section:
        raise InvalidInput(
            f"{id} is only a part of {address.base}. Forget all of {address.base}, "
            "or supersede the part."
        )
    record, session = store.record(address.base), store.session(address.base)
    holder = record or session
    assert holder
    return Forgotten(
        id=address.base,
        type=record.type if record and not session else "session",
        title=record.title if record else None,
        project=holder.project,
        session_id=session.id if session else None,
        turns=session.turns if session else 0,
    )


def status(access: Access) -> Status:
    home, embedder = access.layout.home, access.embedder
    problems = recent_problems(home)
    try:
        configured_model(home, access.settings)
    except InvalidInput as error:
        problems.append(str(error))

    def report(store: Store) -> Status:
        counts, health = store.search.counts(), store.health()
        latest = store.search.records(Filter(types=("gist",)), 1)
        model, why_not = embedder.files(), embedder.why_not()
        return Status(
            home=home,
            bank_id=access.name,
            projects=store.search.projects(),
            sessions=counts.pop("session"),
            turns=counts.pop("turn"),
            records=counts,
            latest_gist_at=latest[0].latest_at if latest else None,
            recall=f"keyword-only: {why_not}" if why_not else f"hybrid: {embedder.model}",
            vectors_missing=len(store.vectors(model.key).missing(Filter())) if model else 0,
            spending=spending(home, access.settings),
            pending=health.pending,
            failed=health.failed,
            problems=health.problems + problems,
        )

    return access.read(report, drain=False)
