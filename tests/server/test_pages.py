"""The web page, behind its login."""

import httpx2 as httpx
import pytest
from support import PATIENCE, hidden_fields, run


@pytest.fixture
def browser(server):
    options = {"follow_redirects": True, "timeout": PATIENCE, "verify": False}
    with httpx.Client(base_url=server.url, headers={"Origin": server.url}, **options) as browser:
        yield browser


async def test_a_token_signs_in_to_its_own_bank_until_it_is_revoked(server, browser, bank):
    theirs = await server.memory("--write", f"{bank}-b").retain("The merger is in May.")
    token = run("token", "create", bank, "--write", bank, env=server.env).stdout.strip()
    own = server.post("/v1/retain", token, json={"text": "The depot closes early."}).json()["id"]

    assert browser.get("/").url.path == browser.get(f"/ui/show/{own}").url.path == "/ui/sign-in"
    for wrong in ({}, {"token": token[:-1]}, {"token": token, "bank": f"{bank}-b"}):
        assert browser.post("/ui/sign-in", data=wrong).status_code == 403
    assert not browser.cookies

    entered = browser.post("/ui/sign-in", data={"token": token})
    assert "HttpOnly" in entered.history[0].headers["set-cookie"]
    assert "depot closes" in browser.get(f"/ui/show/{own}").text
    assert browser.get(f"/ui/show/{theirs.id}", params={"bank": f"{bank}-b"}).status_code == 404
    assert server.env["BACKSTORY_HOME"] not in browser.get("/ui/health").text

    cookie = {"Cookie": f"backstory=token={token}&bank={bank}"}
    assert server.get("/ui/", headers=cookie).status_code == 200
    assert server.get("/ui/", headers={"Cookie": cookie["Cookie"] + "-b"}).status_code == 303
    assert server.post("/v1/status", headers=cookie).status_code == 401

    run("token", "revoke", bank, env=server.env)
    assert browser.get("/ui/").url.path == "/ui/sign-in"


async def test_neither_a_reader_nor_another_site_can_forget(server, browser, bank):
    memory = server.memory("--write", bank)
    forget = f"/ui/forget/{(await memory.retain('The depot closes early.')).id}"

    browser.post("/ui/sign-in", data={"token": server.token("--read", bank)})
    assert browser.post(forget).status_code == 403
    assert browser.post("/ui/sign-out").url.path == browser.get("/ui/").url.path == "/ui/sign-in"

    browser.post("/ui/sign-in", data={"token": server.token("--write", bank)})
    assert browser.post(forget, headers={"Origin": "https://elsewhere.example"}).status_code == 403
    assert (await memory.status()).records == {"note": 1}
    assert browser.post(forget, data=hidden_fields(browser.get(forget))).status_code == 200
    assert (await memory.status()).records == {}
