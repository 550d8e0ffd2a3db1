"""What changes a bank, with the pages that lead up to it. A reader is refused all of them."""

from typing import Annotated, Literal
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Depends, Form, Response

from backstory.core.errors import InvalidInput, NotFound
from backstory.core.ids import Address
from backstory.core.strings import one_line, shorten
from backstory.curate.mental_models import create_mental_model, refresh_mental_model
from backstory.curate.observations import (
    accept_observation,
    decline_observation,
    edit_observation,
    reset_observation,
)
from backstory.curate.supersede import correct, restore, supersede
from backstory.curate.threads import close_thread, reopen_thread
from backstory.forget.operations import PlanChanged, forget
from backstory.recall.browse import Stretch
from backstory.recall.operations import recall
from backstory.reflect.operations import NO_MODEL, reflect_session
from backstory.share.operations import decline_shared, share
from backstory.web import lookups
from backstory.web.page import Field, Page, for_this_bank, from_our_pages, writer

router = APIRouter(dependencies=[Depends(from_our_pages), Depends(for_this_bank), Depends(writer)])

_CANDIDATES = 6


def _within(page: Page, path: str) -> str:
    return quote(path) + (f"?{urlencode({'project': page.project})}" if page.project else "")


@router.post("/threads/{change}")
def change_thread(
    page: Page, change: Literal["closed", "reopened"], id: Field, back: Field = "/threads"
) -> Response:
    thread = (close_thread if change == "closed" else reopen_thread)(page.home, id)
    return page.done(change, back, thread.id)


@router.post("/rules/{change}")
def change_observation(
    page: Page,
    change: Literal["accepted", "everywhere", "declined", "reset"],
    id: Field,
    back: Field = "/rules",
    undo: Field = "",
) -> Response:
    """`undo` is the change that leads back to how it was."""
    if change in ("accepted", "everywhere"):
        done = accept_observation(page.home, id, everywhere=change == "everywhere")
    else:
        done = (decline_observation if change == "declined" else reset_observation)(page.home, id)
    return page.done(change, back, done.id, undo)


@router.post("/rules")
def reword_observation(page: Page, id: Field, text: Field = "", was: Field = "") -> Response:
    """It does not redirect, since Undo needs the old words, which a URL would leave in history."""
    try:
        edit_observation(page.home, id, text)
    except InvalidInput as error:
        page.refuse(id, error, text=text)
        return lookups.rules_page(page)
    return lookups.list_observations(page, edited=id, was=was)


@router.post("/sharing")
def share_chosen(page: Page, ids: Annotated[list[str], Form(default_factory=list)]) -> Response:
    try:
        if not ids:
            raise InvalidInput("Tick those that you want to share.")
        if share(page.in_folder, ids, project=page.one_project()):
            return page.done("shared", _within(page, "/sharing"))
        page.refuse("share", "Nothing was written: the file says that, or has changed since.")
    except (InvalidInput, NotFound) as error:
        page.refuse("share", str(error))
    return lookups.sharing(page)


@router.post("/sharing/{change}")
def change_shared(
    page: Page, change: Literal["withheld", "given"], id: Field, back: Field = "/sharing"
) -> Response:
    path = decline_shared(page.in_folder, id, undo=change == "given", project=page.one_project())
    return page.done(change, back, path)


@router.post("/mental-models")
def create_model(page: Page, name: Field = "", query: Field = "") -> Response:
    try:
        made = create_mental_model(page.home, name, query, project=page.project)
    except InvalidInput as error:
        page.refuse("new", error, name=name, query=query)
    else:
        if not made.why:
            return page.done("created", _within(page, "/mental-models"))
        page.refuse(made.id, f"It was made without the language model. {made.why}")
    return lookups.mental_models_page(page)


@router.post("/mental-models/refresh")
def refresh_model(page: Page, id: Field, back: Field = "/mental-models") -> Response:
    model = refresh_mental_model(page.home, id)
    if not model.why:
        return page.done("refreshed", back)
    page.links.path = "/mental-models"
    page.refuse(model.id, model.why)
    return lookups.mental_models_page(page)


@router.post("/reflections")
def save_reflection(page: Page, since: Field = "") -> Response:
    try:
        made = reflect_session(page.home, since=since or None, save=True, project=page.project)
    except (InvalidInput, NotFound) as error:
        problem = str(error)
    else:
        if made.made_by != "quotation" or made.why == NO_MODEL:
            return page.done("reflected", _within(page, "/reflections"))
        problem = f"{'Only quotations were saved. ' * bool(made.id)}{made.why}"
    page.refuse("since", problem, since=since)
    return lookups.reflections(page)


@router.get("/supersede/{id:path}")
def choose_replacement(page: Page, id: str) -> Response:
    old, q, by = page.browser.expand(id), page.typed.get("q", ""), page.typed.get("by", "")
    text = old.bullets.get(old.id, old.text)
    hits = recall(
        page.home, q or shorten(text, 300), project=old.project, limit=4 * _CANDIDATES
    ).hits
    # With no search, its own session would come first: that says the same, not something newer.
    base = Address.parse(old.id).base
    others = [hit for hit in hits if (hit.id if q else Address.parse(hit.id).base) != base]
    named = [*page.browser.named(by), *page.browser.named(q)]
    offered = {hit.id: hit for hit in named + others[:_CANDIDATES]}
    turns = page.browser.named(old.id) if old.type == "turn" else []
    return page.whole(
        "supersede", old=old, text=text, turns=turns, q=q, by=by, hits=offered.values()
    )


@router.post("/supersede/{id:path}")
def replace_memory(
    page: Page,
    id: str,
    by: Field = "",
    note: Field = "",
    reason: Field = "",
    q: Field = "",
    find: Annotated[bool, Form()] = False,
) -> Response:
    page.typed |= {"by": by, "note": note, "reason": reason, "q": q}
    if find:
        return choose_replacement(page, id)
    try:
        if by and note.strip():
            raise InvalidInput("You wrote a note, and picked a memory. Pick the note, or clear it.")
        if by:
            done = supersede(page.home, id, by, reason)
        else:
            done = correct(page.home, id, note.replace("\r\n", "\n"), reason)
    except InvalidInput as error:
        page.refuse("instead" if one_line(reason, 10) else "reason", error)
        return choose_replacement(page, id)
    return page.done("superseded", _within(page, f"/show/{Address.parse(done.id).base}"), done.id)


@router.post("/restore")
def restore_memory(page: Page, id: Field, back: Field = "/") -> Response:
    return page.done("restored", back, restore(page.home, id).id)


@router.get("/forget/{id:path}")
def confirm_forgetting(page: Page, id: str) -> Response:
    return _forget_form(page, id, changed=False)


def _forget_form(page: Page, id: str, *, changed: bool) -> Response:
    preview, found = forget(page.home, id, dry_run=True), page.browser.open(id)
    address, what = Address.parse(id), "session"
    if isinstance(found, Stretch):
        what = "turn" if address.turn else what
    elif address.bullet:
        what = "line"
    elif not found.turns:
        what = found.record.type
    return page.whole("forget", id=id, preview=preview, what=what, changed=changed)


@router.post("/forget/{id:path}")
def forget_memory(page: Page, id: str, plan: Field = "") -> Response:
    try:
        forgotten = forget(page.home, id, plan=plan)
    except PlanChanged:
        response = _forget_form(page, id, changed=True)
        response.status_code = 409
        return response
    base = Address.parse(id).base
    remains = any(loss.id == base for loss in forgotten.trimmed)
    return page.done("forgotten", _within(page, f"/show/{base}" if remains else "/timeline"))
