"""Reflect on one bank: answer a question, or write a reflection."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime

import msgspec

from backstory.core import time
from backstory.core.events import PreCompact, Reflect
from backstory.core.filters import Filter, check_query
from backstory.core.ids import digest, gist_id
from backstory.core.results import Reflection, ReflectResult
from backstory.home.bank import Access
from backstory.recall.filters import make_filter
from backstory.reflect import reflection
from backstory.reflect.answer import answer
from backstory.store import Store, current

PROMPT_CHARS = 60_000
NO_MODEL = "No model is configured, so the evidence is quoted."


class Reflector:
    """Within one scope and period. `caller` is the id of the session that asks, if it is known."""

    def __init__(
        self,
        access: Access,
        *,
        scope: str | None = None,
        project: str | None = None,
        since: str | date | None = None,
        now: datetime | None = None,
        caller: str | None = None,
    ) -> None:
        self._access, self._caller = access, caller
        self._scope, self._project, self._since = scope, project, since
        self._now = time.given_or_now(now)
        self._model = access.model()

    def answer(self, question: str, *, trace: bool = False) -> ReflectResult:
        agentic = self._access.settings.agentic_reflect

        def ask(store: Store) -> ReflectResult:
            finder, where = self._access.finder(store, self._now), self._filter(store)
            found = answer(finder, where, check_query(question), self._model, agentic, trace=trace)
            return replace(found, sources=self._access.with_staleness(store, found.sources))

        result = self._access.read(ask)
        self._access.note_use([hit.id for hit in result.sources], self._now)
        return result

    def reflect(
        self,
        *,
        style: str = "full",
        template: str | None = None,
        save: bool = False,
        sections: Mapping[str, str] | None = None,
    ) -> Reflection:
        """`sections` are what the caller's own model wrote, in place of ours."""
        chosen = reflection.load_template(template, self._access.template_folders)
        inputs = self._inputs()
        with self._access.policy.redacting():
            if sections is not None:
                made, writer = reflection.from_sections(sections, inputs, chosen), "agent"
            else:
                made = reflection.reflect(inputs, chosen, style, self._model)
                writer = self._model.name if self._model and made.made_by == "model" else "rules"
                made = made if self._model else replace(made, why=made.why or NO_MODEL)
        if not save:
            return made
        if writer == "agent":
            self._access.policy.check_agent(inputs.project)
        record = reflection.as_record(made, inputs, writer, self._now)
        if record.id in self._access.read(lambda store: store.tombstones()):  # saved anew
            record = msgspec.structs.replace(record, id=f"r{digest(str(record), length=9)}")
        self._access.submit(Reflect(record=record))
        return replace(made, id=record.id)

    def prompt(self, template: str | None = None) -> str:
        """The input set and the template, for the caller's own model."""
        chosen = reflection.load_template(template, self._access.template_folders)
        return reflection.prompt_for_caller(self._inputs(), chosen, PROMPT_CHARS)

    def _filter(self, store: Store) -> Filter:
        return make_filter(
            store, self._now, scope=self._scope, project=self._project, since=self._since
        )

    def _inputs(self) -> reflection.InputSet:
        for event in self._access.read(self._under_way):
            self._access.submit(event)

        def gather(store: Store) -> reflection.InputSet:
            view, where = current(store), self._filter(store)
            return reflection.gather_input(view, where, self._current(view, where))

        return self._access.read(gather)

    def _under_way(self, store: Store) -> list[PreCompact]:
        """Events that archive what the open sessions in scope have said since their last turn."""
        where = self._filter(store)
        return [
            PreCompact(**{**seen.event, "at": self._now.timestamp()})
            for seen in store.open_sessions()
            if where.session_id in (None, seen.event["session_id"])
            and (where.projects is None or seen.project in where.projects)
        ]

    def _current(self, store: Store, where: Filter) -> str | None:
        if where.session_id:
            return gist_id(where.session_id)
        if where.since:
            return None
        own = store.session(gist_id(self._caller)) if self._caller else None
        if own and (where.projects is None or own.project in where.projects):
            return gist_id(own.id)
        # The project's own latest, though its scope also holds what is global.
        projects = where.projects and where.projects[:1]
        latest = store.search.records(Filter(projects=projects, types=("gist",)), 1)
        return latest[0].id if latest else None
