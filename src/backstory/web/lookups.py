"""The pages that look things up."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

from backstory.brief.operations import briefed_sessions, checkout_of, context, given_to, last_given
from backstory.clients.table import CLIENTS
from backstory.core.errors import InvalidInput
from backstory.core.filters import EVERY
from backstory.core.ids import Address
from backstory.core.records import RECORD_TYPES, sections
from backstory.core.time import local
from backstory.curate.mental_models import mental_models
from backstory.curate.observations import observations
from backstory.curate.threads import threads
from backstory.recall.browse import TURNS, Outline
from backstory.recall.operations import recall
from backstory.reflect.operations import reflect
from backstory.share.operations import proposals
from backstory.status import status
from backstory.web.page import (
    Field,
    Page,
    PageNumber,
    Slice,
    for_this_bank,
    from_our_pages,
    page_of,
)

_FEWEST_BARS, _MOST_BARS = 28, 91

router = APIRouter()

_LATEST = 6
_RECORDS = 40
_HITS, _MOST_HITS = 20, 200
_THREADS = 50
_REFLECTIONS = 20


@dataclass(frozen=True, slots=True)
class Bar:
    first: date
    last: date
    sessions: int


class Axis:
    """Days, or weeks where those would be too many. It ends with the latest session."""

    def __init__(self, sessions: list[datetime]) -> None:
        earliest, self._end = (local(pick(sessions)).date() for pick in (min, max))
        is_long = (self._end - earliest).days >= _MOST_BARS
        self.unit, self._days = ("week", 7) if is_long else ("day", 1)
        if is_long:
            self._end += timedelta(6 - self._end.weekday())
        self._bars = min(max(self._place(earliest) + 1, _FEWEST_BARS), _MOST_BARS)

    def bars(self, sessions: Iterable[datetime]) -> list[Bar]:
        counts = Counter(self._place(local(at).date()) for at in sessions)
        ends = {n: self._end - timedelta(n * self._days) for n in reversed(range(self._bars))}
        return [Bar(end - timedelta(self._days - 1), end, counts[n]) for n, end in ends.items()]

    def _place(self, day: date) -> int:
        return (self._end - day).days // self._days


@router.get("/")
def overview(page: Page) -> Response:
    shown = [each for each in page.browser.activity() if page.project in (None, each.project)]
    sessions = [at for each in shown for at in each.sessions]
    return page.whole(
        "overview",
        activity=shown,
        sessions=sessions,
        axis=Axis(sessions) if sessions else None,
        gists=page.browser.records("gist", page.project, limit=_LATEST),
        notes=page.browser.records("note", page.project, limit=_LATEST // 2),
    )


@router.get("/timeline")
def timeline(
    page: Page,
    type: Literal["gist", "note", "summary", "observation"] = "gist",
    since: str = "",
    until: str = "",
    number: PageNumber = 1,
) -> Response:
    limit = number * _RECORDS + 1
    try:
        found = page.browser.records(type, page.project, limit=limit, since=since, until=until)
    except InvalidInput as error:
        found = []
        page.refuse("dates", error)
    shown = page_of(found, number, _RECORDS)
    return page.whole("timeline", shown=shown, type=type, since=since, until=until)


class SearchForm(BaseModel):
    q: str = ""
    type: str = ""
    section: str = ""
    since: str = ""
    until: str = ""
    history: bool = False


@router.get("/search")
def search(
    page: Page,
    asked: Annotated[SearchForm, Depends()],
    typing: bool = False,
    number: PageNumber = 1,
) -> Response:
    """While `typing`, only the hits are sent. Each further page adds to those before it."""
    query, result, limit = asked.q, None, min(number * _HITS, _MOST_HITS)
    try:
        named = page.browser.named(query)
        query = query if named else page.browser.complete(query, page.project)
        result = recall(
            page.in_folder,
            query,
            scope=f"project:{page.project}" if page.project else "all",
            types=[asked.type] if asked.type else None,
            section=asked.section or None,
            since=asked.since or None,
            until=asked.until or None,
            history=asked.history,
            limit=limit,
        )
    except InvalidInput as error:
        page.refuse("search", error)
    values: dict[str, object] = {"asked": asked, "query": query, "result": result}
    if result:
        hits = result.worth_showing if result.relevant or not named else []
        shown = Slice(named + hits, number, has_more=len(hits) == limit)
        values |= {"shown": shown, "named": named, "may_go_on": limit < _MOST_HITS}
    if typing:
        return page.fragment("hits", **values)
    types = ("turn", *RECORD_TYPES)
    return page.whole("search", types=types, sections=page.browser.sections(), **values)


@router.get("/show/{id:path}")
def show(page: Page, id: str, q: str = "", turn: str | None = None) -> Response:
    """`q` are words to mark, and `turn` is one that the person has typed."""
    found = page.browser.open(id)
    if isinstance(found, Outline):
        given = found.turns and given_to(page.home, id)
        return page.whole("record", outline=found, given=given, q=q)
    if turn is not None:
        asked = Address.parse(f"{found.id}:t{turn.strip().removeprefix('t')}")
        if asked.turn and asked.turn <= found.total:
            return RedirectResponse(page.links.memory(str(asked)), 303)
        page.refuse("turn", f"Give a number from 1 to {found.total}.")
    number = Address.parse(id).turn or 1
    first = (number - 1) // TURNS * TURNS + 1
    return page.whole("session", stretch=found, number=number, first=first, size=TURNS, q=q)


@router.get("/peek/{id:path}")
def peek(page: Page, id: str) -> Response:
    """What a citation opens in place."""
    found = page.browser.open(id)
    if isinstance(found, Outline):
        return page.fragment("peek", stretch=None, found=page.browser.expand(id))
    number = Address.parse(id).turn or 1
    turn = found.turn(number)
    prompts = [t for t in found.turns if t.number < number and t.role == "user" and t.text]
    prompt = prompts[-1] if prompts and turn.role != "user" else None
    return page.fragment("peek", stretch=found, turn=turn, prompt=prompt)


@router.get("/ask")
def question(page: Page) -> Response:
    return page.whole("ask", result=None)


# A post, since it may spend a model's tokens.
@router.post("/ask", dependencies=[Depends(from_our_pages), Depends(for_this_bank)])
def answer(page: Page, question: Field = "") -> Response:
    page.typed["question"] = question
    try:
        result = reflect(page.home, question, project=page.project)
    except InvalidInput as error:
        page.refuse("question", error)
        return page.whole("ask", result=None)
    numbers = {hit.id: number for number, hit in enumerate(result.sources, 1)}
    return page.whole("ask", result=result, numbers=numbers)


@router.get("/brief")
def brief(page: Page, branch: str = "", client: str = "") -> Response:
    name = page.one_project()
    branch = branch.strip() or checkout_of(page.in_folder, name).branch
    latest = [gist.client for gist in page.browser.records("gist", name, limit=1)]
    client = next(each for each in (client, *latest, *CLIENTS) if each and each in CLIENTS)
    return page.whole(
        "brief",
        name=name,
        text=context(page.in_folder.for_caller(client=client), project=name, branch=branch),
        client=client,
        clients=CLIENTS,
        branch=branch,
        branches=list(dict.fromkeys(filter(None, [branch, *page.browser.branches(name)]))),
    )


@router.get("/given")
def given(page: Page, session: str = "") -> Response:
    shown = page.browser.expand(session) if session else None
    name = shown.project if shown else page.one_project()
    return page.whole(
        "given",
        name=name,
        shown=shown,
        given=given_to(page.home, session) if session else last_given(page.home, project=name),
        sessions=briefed_sessions(page.home, name),
    )


@router.get("/health")
def health(page: Page) -> Response:
    return page.whole("health", status=status(page.home))


@router.get("/threads")
def threads_page(page: Page, closed: bool = False, number: PageNumber = 1) -> Response:
    found = threads(page.home, project=page.project, closed=closed)
    shown = page_of(found, number, _THREADS)
    return page.whole("threads", shown=shown, total=len(found), closed=closed)


@router.get("/rules")
def rules_page(page: Page) -> Response:
    return list_observations(page)


def list_observations(page: Page, edited: str = "", was: str = "") -> Response:
    found = observations(page.home, project=page.project)
    declined = observations(page.home, project=page.project, declined=True)
    return page.whole("rules", observations=found, declined=declined, edited=edited, was=was)


@router.get("/sharing")
def sharing(page: Page) -> Response:
    name, found = page.one_project(), None
    checkout = checkout_of(page.in_folder, name)
    try:
        found = proposals(page.in_folder, project=name) if checkout.fingerprint else None
    except InvalidInput as error:
        page.refuse("repository", error)
    return page.whole("sharing", name=name, folder=checkout.folder, found=found)


@router.get("/mental-models")
def mental_models_page(page: Page) -> Response:
    return page.whole("mental_models", models=mental_models(page.home, project=page.project))


@router.get("/reflections")
def reflections(page: Page, section: str = "", number: PageNumber = 1) -> Response:
    """One section, as each saved reflection has it."""
    saved = [
        (record, sections(record.body))
        for record in page.browser.records("reflect", page.project, limit=EVERY)
    ]
    headings = {slug: part.heading for _, parts in saved for slug, part in parts.items() if slug}
    section = section if section in headings else next(iter(headings), "")
    found = [(record, parts[section]) for record, parts in saved if section in parts]
    shown = page_of(found, number, _REFLECTIONS)
    return page.whole("reflections", shown=shown, headings=headings, section=section)
