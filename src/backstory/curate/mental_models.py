"""Create, list and refresh mental models: curated answers to standing questions."""

import dataclasses

from msgspec.structs import replace

from backstory.core import time
from backstory.core.errors import InvalidInput, NotFound
from backstory.core.events import Revised
from backstory.core.filters import EVERY, check_query, parse_scope
from backstory.core.ids import slug
from backstory.core.records import Record
from backstory.core.results import MentalModel
from backstory.core.strings import one_line
from backstory.home import Home, Place
from backstory.home.bank import Bank
from backstory.local.layout import GLOBAL
from backstory.privacy.policy import check_may_write
from backstory.recall.search import Finder
from backstory.store import Current, Store


def mental_models(
    home: Home, *, bank_id: str | None = None, project: str | None = None
) -> list[MentalModel]:
    """Those that hold in a project, or all of them, each with whether it is outdated."""
    place = home.locate(bank_id, project)
    return _described(place.bank, _records(place))


def mental_model(
    home: Home, name: str, *, bank_id: str | None = None, project: str | None = None
) -> MentalModel:
    """One of them, by its name or its id. `forget` deletes it."""
    place = home.locate(bank_id, project)
    return _described(place.bank, [_named(place, name)])[0]


def create_mental_model(
    home: Home, name: str, query: str, *, bank_id: str | None = None, project: str | None = None
) -> MentalModel:
    """Answer a standing question from memory, in a record that distillation keeps fresh."""
    from backstory.distill.mental_models import model_id

    place, now = home.locate(bank_id, project, create=True), time.now()
    bank, project = place.bank, place.project or GLOBAL
    name, query = (one_line(bank.policy.redact(check_query(text)), 300) for text in (name, query))
    if not slug(name) or not query:
        raise InvalidInput('Give a name and a question, such as deploy and "How do we deploy?"')
    if any(
        slug(other.title) == slug(name) and other.project == project for other in _records(place)
    ):
        raise InvalidInput(f"A mental model named {name} exists. Refresh it, or use another name.")
    record = Record(
        id=model_id(project, f"{name} {now.isoformat()}"),
        type="mental_model",
        title=name,
        project=project,
        occurred_at=now,
        written_by="rules",
        query=query,
        body=f"# {name}",
    )
    return _refresh(bank, record, None)


def refresh_mental_model(
    home: Home, name: str, *, bank_id: str | None = None, project: str | None = None
) -> MentalModel:
    """Answer its question again, keeping what a person wrote in it.

    If the language model fails, the old answer stays and `why` gives the reason.
    """
    place = home.locate(bank_id, project)
    id = _named(place, name).id
    record = place.bank.read(lambda store: store.record(id))
    assert record
    return _refresh(place.bank, record, record)


def _refresh(bank: Bank, record: Record, before: Record | None) -> MentalModel:
    from backstory.distill.mental_models import refreshed

    check_may_write(bank.caller)  # before a model is paid for
    model, agentic = bank.model(), bank.settings.agentic_reflect
    new, why = bank.read(
        lambda store: refreshed(record, Finder.of(bank, store, time.now()), model, agentic)
    )
    bank.submit(Revised(record=new, before=before))
    [described] = _described(bank, [_named(Place(bank, record.project), record.id)])
    return dataclasses.replace(described, why=why)


def _records(place: Place) -> list[Record]:
    where = replace(parse_scope(None, place.project), types=("mental_model",))
    return place.bank.read(lambda store: Current(store).records(where, EVERY))


def _named(place: Place, name: str) -> Record:
    wanted = slug(check_query(name))
    found = [each for each in _records(place) if each.id == name or slug(each.title) == wanted]
    found = [each for each in found if each.project == place.project] or found
    if len(found) != 1:
        what = f"is in {' and '.join(each.project for each in found)}" if found else "is not here"
        raise NotFound(f"The mental model {name!r} {what}. See `backstory mental-model list`.")
    return found[0]


def _described(bank: Bank, records: list[Record]) -> list[MentalModel]:
    def describe(store: Store) -> list[MentalModel]:
        finder = Finder.of(bank, store, time.now())
        return [
            MentalModel(
                id=record.id,
                name=record.title,
                query=record.query or record.title,
                project=record.project,
                text=record.body,
                sources=list(record.sources),
                refreshed_at=record.latest_at,
                outdated_by=finder.outdated_by(record),
            )
            for record in records
        ]

    return bank.read(describe)
