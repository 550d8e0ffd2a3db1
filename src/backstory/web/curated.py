"""The pages of what is drawn from the sessions: threads, rules, mental models and reflections."""

from fastapi import APIRouter, Response

from backstory.core.records import sections
from backstory.core.scope import EVERY
from backstory.web.page import Page, PageNumber, leaf

router = APIRouter()

_THREADS = 50
_REFLECTIONS = 20


@router.get("/threads")
def threads(page: Page, closed: bool = False, number: PageNumber = 1) -> Response:
    found = page.bank.curator().threads(None, page.project, closed=closed)
    shown = leaf(found, number, _THREADS)
    return page.whole("threads", leaf=shown, total=len(found), closed=closed)


@router.get("/rules")
def rules(page: Page) -> Response:
    return page.whole("rules", rules=page.bank.curator().rules(page.project))


@router.get("/mental-models")
def mental_models(page: Page) -> Response:
    return page.whole("mental_models", models=page.bank.mental_models().all(page.project))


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
    shown = leaf(found, number, _REFLECTIONS)
    return page.whole("reflections", leaf=shown, headings=headings, section=section)
