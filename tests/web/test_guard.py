"""Only the person who started `backstory ui` gets in."""

import json
import queue
import signal
import socket
import sys
import webbrowser
from pathlib import Path

import httpx2
import pytest
from support import PATIENCE, capture, finish, hidden_fields, recalled, run, spawn

NOTE = "We deploy with Ansible."


@pytest.fixture
def note():
    return capture(NOTE)


@pytest.mark.parametrize("path", ["/", "/timeline?type=note", "/static/page.js", "/é/", "//"])
def test_nothing_is_served_without_the_token(client, note, path):
    response = client.get(client.headers["Origin"] + path)
    assert response.status_code == 403
    assert "link that `backstory ui` printed" in response.text


def test_the_token_must_be_whole_and_this_runs_own(client, url, bank, serve):
    origin, token, _ = url.rsplit("/", 2)
    of_another_run = serve(bank).url.split("/")[3]
    for wrong in (token[:-1], token + "x", of_another_run):
        assert client.get(f"{origin}/{wrong}/").status_code == 403
    assert client.get(f"{origin}/{token}", follow_redirects=True).status_code == 200


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:{}", 200), ("other.example:{}", 403), ("127.0.0.1", 403), ("localhost.:{}", 403)],
)
def test_it_answers_only_to_its_own_names(client, host, status):
    del client.headers["Origin"]
    response = client.get("", headers={"Host": host.format(client.base_url.port)})
    assert response.status_code == status


@pytest.mark.parametrize("origin", [None, "null", "http://other.example", "http://127.0.0.1:1"])
def test_a_change_must_come_from_the_page_itself(client, note, origin):
    own = client.headers.pop("Origin")
    refused = client.post(f"forget/{note}", headers={"Origin": origin} if origin else {})
    assert (refused.status_code, recalled("deploy")) == (403, [NOTE])

    form = hidden_fields(client.get(f"forget/{note}"))
    assert client.post(f"forget/{note}", data=form, headers={"Origin": own}).status_code == 303
    assert recalled("deploy") == []


def test_another_origin_cannot_read(client):
    assert client.get("", headers={"Origin": "http://other.example"}).status_code == 403


def test_a_page_leaves_neither_token_nor_text_behind(client, note):
    headers = client.get(f"show/{note}").headers
    assert (headers["Cache-Control"], headers["Referrer-Policy"]) == ("no-store", "same-origin")
    assert "Set-Cookie" not in headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]


def test_the_link_that_a_browser_is_started_with_works_once(bank, serve, monkeypatch):
    server, opened = serve(bank), queue.Queue()
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(webbrowser, "open", opened.put)
    server.open_browser()
    link = opened.get(timeout=PATIENCE)

    assert server.url.split("/")[3] not in link
    assert httpx2.get(link, follow_redirects=True).url.path == httpx2.URL(server.url).path
    assert httpx2.get(link).status_code == 403


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the listening sockets from /proc")
def test_the_command_serves_its_bank_and_project_on_loopback_until_ctrl_c(repo):
    capture(NOTE, "--bank", "work", cwd=repo)
    process = spawn("ui", "--bank", "work", "--json", cwd=repo)
    try:
        url = httpx2.URL(json.loads(b"".join(process.stdout.readline() for _ in range(3)))["url"])
        page = httpx2.get(url.join("timeline?type=note"), timeout=PATIENCE).text
        tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
    finally:
        process.send_signal(signal.SIGINT)
        _, err = finish(process)

    assert NOTE in page
    assert url.params["project"] == "shop"
    rows = [line.split() for line in tables.splitlines()]
    listening = [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{url.port:04X}")]
    assert listening == [f"0100007F:{url.port:04X}"]
    assert url.path not in err
    assert "Traceback" not in err


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Cannot listen on port {port}" in run("ui", "--port", port, status=1).stderr
