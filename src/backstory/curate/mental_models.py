"""Create, list and refresh a bank's mental models."""

from msgspec.structs import replace

from backstory.core import time
from backstory.core.errors import InvalidInput, NotFound
from backstory.core.events import Revised
from backstory.core.filters import EVERY, check_name, check_query, parse_scope
from backstory.core.ids import slug
from backstory.core.records import Record
from backstory.core.results import MentalModel
from backstory.core.strings import one_line
from backstory.distill import mental_models
from backstory.home.bank import Access
from backstory.local.layout import GLOBAL
from backstory.store import Store, current


class MentalModels:
    def __init__(self, access: Access) -> None:
        self._access, self._now = access, time.now()

    def create(self, name: str, query: str, project: str | None) -> MentalModel:
        project = check_name("project", project or GLOBAL)
        redact = self._access.policy.redact
        name, query = (one_line(redact(check_query(text)), 300) for text in (name, query))
        if not slug(name) or not query:
            raise InvalidInput('Give a name and a question: deploy --query "How do we deploy?"')
        if any(slug(m.name) == slug(name) and m.project == project for m in self.all(project)):
            raise InvalidInput(f"{name} exists. Refresh it, or delete it first.")
        record = Record(
            id=mental_models.model_id(project, f"{name} {self._now.isoformat()}"),
            type="mental_model",
            title=name,
            project=project,
            occurred_at=self._now,
            written_by="rules",
            query=query,
            body=f"# {name}",
        )
        return self._refresh(record, None)

    def all(self, project: str | None) -> list[MentalModel]:
        def listing(store: Store) -> list[MentalModel]:
            where = replace(parse_scope(None, project), types=("mental_model",))
            return [
                self._told(store, record) for record in current(store).search.records(where, EVERY)
            ]

        return self._access.read(listing)

    def named(self, name: str, project: str | None) -> MentalModel:
        found = [m for m in self.all(project) if m.id == name or slug(m.name) == slug(name)]
        found = [model for model in found if model.project == project] or found
        if len(found) != 1:
            what = f"is in {' and '.join(m.project for m in found)}" if found else "is not here"
            raise NotFound(f"The mental model {name!r} {what}. See `backstory mental-model list`.")
        return found[0]

    def refresh(self, id: str) -> MentalModel:
        record = self._access.read(lambda store: store.record(id))
        assert record
        return self._refresh(record, record)

    def _refresh(self, record: Record, before: Record | None) -> MentalModel:
        access = self._access
        model = access.model()

        def write(store: Store) -> Record:
            finder = access.finder(store, self._now)
            return mental_models.refreshed(record, finder, model, access.settings.agentic_reflect)

        access.submit(Revised(record=access.read(write), before=before))
        return self.named(record.id, record.project)

    def _told(self, store: Store, record: Record) -> MentalModel:
        return MentalModel(
            id=record.id,
            name=record.title,
            query=record.query or record.title,
            project=record.project,
            text=record.body,
            sources=list(record.sources),
            refreshed_at=record.latest_at,
            outdated_by=self._access.finder(store, self._now).outdated_by(record),
        )
