"""What every page shares: who asks, about which project, and how links and HTML are made."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Depends, Form, HTTPException, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse

from backstory.core.errors import InvalidInput
from backstory.core.filters import check_name
from backstory.core.ids import Address
from backstory.core.strings import encodable
from backstory.home import Home
from backstory.local import team
from backstory.local.layout import GLOBAL
from backstory.recall.browse import Browser
from backstory.web import prose, wording

T = TypeVar("T")
Field = Annotated[str, Form()]
PageNumber = Annotated[int, Query(alias="page", ge=1, le=100_000)]

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("backstory.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(wording.FILTERS | prose.FILTERS)


@dataclass(frozen=True, slots=True)
class Slice(Generic[T]):
    """One page's worth of a long list."""

    items: list[T]
    number: int
    has_more: bool


def page_of(items: list[T], number: int, size: int) -> Slice[T]:
    return Slice(items[(number - 1) * size : number * size], number, len(items) > number * size)


class Links:
    """Every link is a path under the mount point, and keeps the chosen project."""

    def __init__(self, request: Request) -> None:
        self.root: str = request.scope.get("root_path", "")
        self.path: str = request.scope["path"].removeprefix(self.root) or "/"
        self._query = {
            k: v for k, v in request.query_params.items() if k not in ("done", "id", "undo")
        }

    def to(self, path: str, /, **query: object) -> str:
        given = {"project": self._query.get("project")} | query
        encoded = urlencode({name: value for name, value in given.items() if value})
        return quote(self.root + path, safe="/:") + f"?{encoded}" * bool(encoded)

    def here(self, /, **changes: object) -> str:
        return self.to(self.path, **self._query | {"page": None} | changes)

    def memory(self, id: str, q: str = "") -> str:
        if id.startswith(f"{team.FOLDER}/"):
            return f"{self.to('/sharing')}#{quote(id)}"
        address = Address.parse(id)
        if address.turn:
            return f"{self.to(f'/show/{id}', q=q)}#t{address.turn}"
        part = address.bullet or address.section
        return self.to(f"/show/{address.base}", q=q) + (f"#{quote(part)}" if part else "")

    @property
    def back(self) -> str:
        """This page, for a form to return to."""
        return f"{quote(self.path, safe='/:')}?{urlencode(self._query)}"


def render(request: Request, template: str, **values: Any) -> HTMLResponse:
    html = _templates.get_template(f"{template}.html").render({"links": Links(request)} | values)
    return HTMLResponse(encodable(html))


class _Page:
    def __init__(self, request: Request, project: str = "") -> None:
        self.in_folder: Home = request.app.state.admit(request)
        # A working folder would narrow "All projects" to its own.
        self.home = self.in_folder.for_caller(checkout=None)
        self.browser = Browser(bank := self.home.bank())
        self.project = check_name("project", project) if project else None
        self.links, self._request, self.bank = Links(request), request, bank.name
        self.typed = dict(request.query_params)  # what the page's fields hold
        self._problems: dict[str, str] = {}

    def refuse(self, place: str, problem: InvalidInput | str, **typed: str) -> None:
        """The page will show this at the place that is named, and keep what was typed."""
        home = "the server's home" if self.home.caller.is_remote else self.home.path
        self._problems[place] = str(problem).replace(self.home.path, home)
        self.typed |= typed

    def fragment(self, template: str, **values: Any) -> HTMLResponse:
        return render(
            self._request,
            template,
            links=self.links,
            visitor=self.home.caller,
            bank=self.bank,
            project=self.project,
            typed=self.typed,
            problems=self._problems,
            **values,
        )

    def one_project(self) -> str:
        """The chosen project, or else the working folder's repository, or the last worked on."""
        checkout = self.in_folder.caller.checkout
        if self.project or (checkout and checkout.fingerprint):
            return self.project or self.in_folder.locate().project or GLOBAL
        latest = self.browser.records("gist", None, limit=1)
        return latest[0].project if latest else GLOBAL

    def whole(self, template: str, **values: Any) -> HTMLResponse:
        asked = self._request.query_params
        response = self.fragment(
            template,
            projects=self.browser.projects(),
            sign_out=self._request.app.state.sign_out,
            done=asked.get("done"),
            done_id=asked.get("id"),
            undo=asked.get("undo"),
            **values,
        )
        response.status_code = 400 if self._problems else 200
        return response

    def done(self, what: str, back: str, id: str = "", undo: str = "") -> RedirectResponse:
        """After an action, go to a page that says what was done. It is always one of ours."""
        path, _, query = back.partition("?")
        path = quote(path.lstrip("/"), safe="/:%")
        query = "&".join(filter(None, [query, urlencode({"done": what, "id": id, "undo": undo})]))
        return RedirectResponse(f"{quote(self.links.root)}/{path}?{query}", 303)


Page = Annotated[_Page, Depends()]


def is_same_origin(request: Request) -> bool:
    """Whether no other site's page sent it. A program that is no browser names no origin."""
    if site := request.headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is None or origin.partition("://")[2] == request.headers.get("host")


def from_our_pages(request: Request) -> None:
    if request.method not in ("GET", "HEAD") and not is_same_origin(request):
        raise HTTPException(403, "That form came from another site, so nothing was done.")


def for_this_bank(page: Page, bank: Field = "") -> None:
    """All tabs share one sign-in, so a form names the bank that it was shown for."""
    if bank not in ("", page.bank):
        raise HTTPException(
            409,
            f"That form is for the bank {bank}, and you have since signed in to {page.bank}. "
            f"Nothing was done. Sign in to {bank} again, and then send it.",
        )


def writer(page: Page) -> None:
    if not page.home.caller.may_write:
        raise HTTPException(403, "You may read this bank, but not change it.")
