"""Answer a question, or write a reflection. The steps are slow to import, so they wait."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime
from typing import TYPE_CHECKING

import msgspec

from backstory.core import time
from backstory.core.events import PreCompact, Reflect
from backstory.core.filters import EVERY, Filter, check_query
from backstory.core.ids import digest, gist_id
from backstory.core.records import Record
from backstory.core.results import Reflection, ReflectResult
from backstory.core.sessions import Session
from backstory.home import Home, Place
from backstory.privacy.policy import check_may_write
from backstory.recall.filters import make_filter
from backstory.recall.search import Finder
from backstory.recall.staleness import with_staleness
from backstory.recall.team import team_hits
from backstory.store import Current, Reader, Store

if TYPE_CHECKING:
    from backstory.reflect.reflection.inputs import InputSet

PROMPT_CHARS = 60_000
_RECENT = 20  # sessions
NO_MODEL = "No model is configured, so the evidence is quoted."


def reflect(
    home: Home,
    question: str,
    *,
    bank_id: str | None = None,
    scope: str | None = None,
    project: str | None = None,
    since: str | date | None = None,
    now: datetime | None = None,
    trace: bool = False,
) -> ReflectResult:
    """A cited answer. A model's is final: pass it on. To write your own, use `recall`.

    With no model, or one that fails, it is quotations to weigh, and `why` says so.
    """
    from backstory.reflect.answer import answer
    from backstory.reflect.answer.quotation import with_team

    place, now = home.locate(bank_id, project, scope), time.given_or_now(now)
    bank, agentic = place.bank, home.settings.agentic_reflect
    model = bank.model()

    def ask(store: Store) -> tuple[ReflectResult, Filter]:
        finder = Finder.of(bank, store, now)
        where = make_filter(store, now, scope=scope, project=place.project, since=since)
        found = answer(finder, where, check_query(question), model, agentic, trace=trace)
        return replace(found, sources=with_staleness(bank, store, found.sources)), where

    result, where = bank.read(ask)
    bank.note_use([hit.id for hit in result.sources], now)
    if result.answered:
        return result
    return with_team(result, team_hits(home, question, where, bank.name, now))


def reflect_session(
    home: Home,
    scope: str | None = None,
    since: str | date | None = None,
    style: str = "full",
    save: bool = False,
    *,
    bank_id: str | None = None,
    project: str | None = None,
    template: str | None = None,
    sections: Mapping[str, str] | None = None,
    now: datetime | None = None,
) -> Reflection:
    """A structured reflection on the latest session, or on the sessions since a time.

    `style` is `full`, `brief`, or a word of one section's heading, such as `friction`.
    `sections` are what the caller's own model wrote, in place of ours.
    """
    from backstory.reflect.reflection import writing
    from backstory.reflect.reflection.template import load_template

    place, now = home.locate(bank_id, project, scope), time.given_or_now(now)
    bank = place.bank
    if save:  # before a model is paid for
        check_may_write(home.caller)
    model, chosen = bank.model(), load_template(template, bank.template_folders)
    inputs = _inputs(place, scope, since, now)
    with bank.policy.redacting():
        if sections is not None:
            made, writer = writing.from_sections(sections, inputs, chosen), "agent"
        else:
            made = writing.reflect(inputs, chosen, style, model)
            writer = model.name if model and made.made_by == "model" else "rules"
            made = made if model else replace(made, why=made.why or NO_MODEL)
    if not save:
        return made
    record = writing.as_record(made, inputs, chosen, writer, now)
    if model and writer == "rules" and (old := bank.read(lambda store: _by_model(store, record))):
        return replace(made, why=f"Nothing was saved, and the reflection {old} stays. {made.why}")
    if record.id in bank.read(lambda store: store.tombstones()):  # saved anew
        record = msgspec.structs.replace(record, id=f"r{digest(str(record), length=9)}")
    bank.submit(Reflect(record=record))
    return replace(made, id=record.id)


def _by_model(store: Store, like: Record) -> str | None:
    """The id of a saved reflection on the same subject that a model wrote."""
    saved = Current(store).records(Filter(projects=(like.project,), types=("reflect",)), EVERY)
    # A session's title may have changed since, so only the template's name is compared.
    title = like.title.partition(":")[0] if like.session_id else like.title
    same = (r for r in saved if r.session_id == like.session_id and r.title.startswith(title))
    return next((record.id for record in same if record.written_by != "rules"), None)


def reflection_prompt(
    home: Home, scope: str | None = None, since: str | None = None, template: str | None = None
) -> str:
    """A reflection's input and its template, for the caller's own model."""
    from backstory.reflect.reflection.by_model import prompt_for_caller
    from backstory.reflect.reflection.template import load_template

    place = home.locate(scope=scope)
    chosen = load_template(template, place.bank.template_folders)
    inputs = _inputs(place, scope, since, time.now())
    return prompt_for_caller(inputs, chosen, PROMPT_CHARS)


def _inputs(place: Place, scope: str | None, since: str | date | None, now: datetime) -> "InputSet":
    from backstory.reflect.reflection.inputs import gather_input

    bank = place.bank
    where = bank.read(
        lambda store: make_filter(store, now, scope=scope, project=place.project, since=since)
    )
    if not bank.caller.is_remote:  # that would read this machine's transcripts
        for event in bank.read(lambda store: _under_way(store, where, now)):
            bank.submit(event)

    def gather(store: Store) -> "InputSet":
        view = Current(store)
        id = _session(view, where, bank.caller.session_id)
        session = store.session(id) if id else None
        briefed = store.files.briefed(session.id) if session and store.files else []
        return gather_input(view, where, id, briefed)

    return bank.read(gather)


def _under_way(store: Store, where: Filter, now: datetime) -> list[PreCompact]:
    """Events that archive what the open sessions in scope have said since their last turn."""
    return [
        PreCompact(**{**seen.event, "at": now.timestamp()})
        for seen in (store.files.open_sessions() if store.files else ())
        if where.session_id in (None, seen.event["session_id"])
        and (where.projects is None or seen.project in where.projects)
    ]


def _session(store: Reader, where: Filter, callers: str | None) -> str | None:
    """The short id of the one session to reflect on; None for a period."""
    if where.session_id:
        return gist_id(where.session_id)
    if where.since:
        return None
    own = store.session(gist_id(callers)) if callers else None
    if own and (where.projects is None or own.project in where.projects):
        return gist_id((own if own.live else _successor(store, own) or own).id)
    # The project's own latest, though its scope also holds what is global.
    projects = where.projects and where.projects[:1]
    latest = store.records(Filter(projects=projects, types=("gist",)), 1)
    return latest[0].id if latest else None


def _successor(store: Reader, ended: Session) -> Session | None:
    """After /clear, an MCP server still has the id of the session that started it."""
    gists = store.records(Filter(projects=(ended.project,), types=("gist",)), _RECENT)
    later = (
        session
        for session in filter(None, (store.session(gist.id) for gist in gists))
        if session.live
        and session.origin.client == ended.origin.client
        and session.started_at >= ended.updated_at
    )
    return min(later, key=lambda session: session.started_at, default=None)
