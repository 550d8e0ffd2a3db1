"""The pages inside another application, which says who may see and change what."""

import re
from types import SimpleNamespace

import pytest
from fastapi import FastAPI, HTTPException
from fastapi.testclient import TestClient
from support import capture, hidden_fields, recalled, write

from backstory.curate.threads import threads
from backstory.home import Home
from backstory.web.app import create_app


def admit(request):
    if "user" not in request.cookies:
        raise HTTPException(303, headers={"Location": "/login"})
    name, _, role = request.cookies["user"].partition(".")
    return Home().for_caller(bank=name, is_remote=True, may_write=role == "writer")


def visit(user=None):
    """Each visit has an application of its own, as it might on one of several replicas."""
    outer = FastAPI()
    outer.mount("/memory/ui", create_app(admit, sign_out="/logout"))
    cookies = {"user": user} if user else {}
    return TestClient(outer, "http://testserver/memory/ui/", cookies=cookies)


def test_a_stranger_is_sent_to_the_login():
    response = visit().get("timeline", follow_redirects=False)
    assert (response.status_code, response.headers["Location"]) == (303, "/login")


def test_each_visitor_sees_one_bank_and_nothing_that_banks_share(home):
    note = capture("We deploy with Ansible.", "--bank", "north")
    assert "Ansible" in visit("north").get("search?q=deploy").text
    assert "Ansible" not in visit("south").get("search?q=deploy").text
    assert visit("south").get(f"show/{note}").status_code == 404
    health = visit("north").get("health").text
    assert (str(home) in health, "Model spend" in health, "north" in health) == (False, False, True)


def test_links_and_redirects_stay_under_the_prefix(bank, example):
    page = visit("default.writer").get(f"show/{example}").text
    addresses = set(re.findall(r'(?:href|src|action|data-peek)="(/[^"]*)', page))
    assert [each for each in addresses if not each.startswith("/memory/ui/")] == ["/logout"]

    thread = threads(bank, closed=False)[0].id
    done = visit("default.writer").post(
        "threads/closed", data={"id": thread}, follow_redirects=False
    )
    after = visit("default.writer").get(f"http://testserver{done.headers['Location']}")
    assert "The thread is closed." in after.text


def test_a_reader_is_offered_no_action(example, rule):
    for path in ("threads", "rules", "mental-models", "reflections", f"show/{example}"):
        reader, writer = (visit(user).get(path).text for user in ("default", "default.writer"))
        action = r'method="post" action="/memory|/forget/|/supersede/'
        assert re.search(action, writer)
        assert not re.search(action, reader)


@pytest.mark.parametrize(
    ("user", "site"), [("default", "same-origin"), ("default.writer", "same-site")]
)
def test_every_action_is_refused_to_a_reader_and_to_another_site(user, site):
    note = capture("We deploy with Ansible.")
    paths = create_app(admit).openapi()["paths"]
    actions = [path for path, methods in paths.items() if "post" in methods and path != "/ask"]
    assert len(actions) >= 8
    with visit(user) as client:
        for path in actions:
            path = path.format(id=note, change="closed")[1:]
            assert client.post(path, headers={"Sec-Fetch-Site": site}).status_code == 403, path
    assert recalled("deploy") == ["We deploy with Ansible."]


def test_a_reader_may_ask():
    capture("We deploy with Ansible.")
    assert "Ansible" in visit("default").post("ask", data={"question": "how do we deploy?"}).text


def test_a_form_from_an_older_tab_does_not_reach_the_bank_signed_in_to_since(example, rule):
    places = ["ask", "threads", "rules", "mental-models", "reflections"]
    places += [f"{place}/{example}" for place in ("show", "supersede", "forget")]
    older, later = visit("default.writer"), visit("south.writer")
    for place in places:
        forms = re.findall(
            r'(?s)method="post" action="/memory/ui/([^"]*)"(.*?)</form>', older.get(place).text
        )
        assert forms, place
        for action, form in forms:
            fields = hidden_fields(SimpleNamespace(text=form)) | {"name": "a", "query": "b"}
            refused = later.post(action, data=fields)
            assert (refused.status_code, "Nothing was done" in refused.text) == (409, True), action
    assert Home().backend.banks() == ["default"]


def test_a_visitor_cannot_reach_a_repository_on_the_servers_machine(repo):
    note = capture("We deploy with Ansible.", cwd=repo)
    file = write(repo / ".backstory" / "tabs.md", "Indent with tabs.")
    client = visit("default.writer")
    for place in ("sharing", "brief", "search"):
        shown = client.get(place, params={"project": "shop", "q": "indent"}).text
        assert ("with tabs" in shown, str(repo) in shown) == (False, False)
    assert client.post("sharing?project=shop", data={"ids": [note]}).status_code == 400
    assert list(file.parent.iterdir()) == [file]
