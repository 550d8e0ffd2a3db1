"""A token reaches its own banks, to do what it was granted, and nothing else of the server."""

import json
import socket
from pathlib import Path

import pytest
from server.servers import Server, environment
from support import Session, ask, make_repo, run

from backstory import Denied, InvalidInput, Memory, NotFound
from backstory.memory import OPERATIONS

TOOLS = [tool.__name__ for tool in Memory().tools()]
PATHS = [*(f"/v1/{name}" for name in OPERATIONS), *(f"/v1/tools/{name}" for name in TOOLS), "/mcp"]


def test_every_route_wants_a_token_for_the_bank(server, bank):
    token = server.token("--write", bank, "--write", f"{bank}/*")
    paths = {*PATHS, *server.get("/openapi.json").json()["paths"]} - {"/health"}
    for path in paths:
        assert server.post(path, params={"bank": bank}).status_code == 401
        assert server.post(path, token[:-1], params={"bank": bank}).status_code == 401
        assert server.post(path, token, params={"bank": f"{bank}0"}).status_code == 403
    for other in ("default", bank.upper(), bank[:-1], f"{bank} ", "*"):
        assert server.post("/v1/status", token, params={"bank": other}).status_code == 403
    assert server.post("/v1/status", token).status_code == 403  # the usual bank is not its own
    smuggled = server.post("/v1/status", token, params={"bank": bank}, json={"bank_id": "default"})
    assert smuggled.status_code == 422


async def test_an_id_of_another_bank_leads_nowhere(either, bank):
    theirs, mine = (either.memory("--write", name) for name in (f"{bank}-a", f"{bank}-b"))
    secret = await theirs.retain("The merger is in May.")
    own = await mine.retain("The depot closes early.")
    for id in (secret.id, f"../{bank}-a/{secret.id}"):
        for reach in (mine.expand, mine.forget, lambda id: mine.supersede(id, own.id, "Old.")):
            with pytest.raises(NotFound):
                await reach(id)
    assert "merger" not in repr(await mine.recall("merger in May", scope="all"))
    assert (await theirs.expand(secret.id)).text == "The merger is in May."


async def test_a_token_that_reads_changes_nothing(server, bank):
    writer, reader = server.memory("--write", bank), server.memory("--read", bank)
    old, new = await writer.retain("We use Puppet."), await writer.retain("We use Ansible.")
    talk = [{"role": "user", "content": "Plan the depot"}, {"role": "assistant", "content": "Yes."}]
    await writer.retain_conversation(talk, session_id="s1")
    logs = Path(server.env["BACKSTORY_HOME"], "banks", bank, "logs")
    before = await reader.status()
    tools = {tool.__name__: tool for tool in reader.tools()}
    for write in (
        lambda: reader.retain("x"),
        lambda: reader.retain_conversation(talk, session_id="s2"),
        lambda: reader.supersede(old.id, new.id, "Moved."),
        lambda: reader.forget(old.id),
        lambda: reader.distill(),
        lambda: reader.reflect_session(save=True),
    ):
        with pytest.raises(Denied, match="only read"):
            await write()
    assert "only read" in await tools["memory_capture"]("x")
    assert "only read" in await tools["memory_reflect"](save=True)
    assert "Puppet" in (await reader.expand(old.id)).text
    assert (await reader.reflect_session()).sections
    assert await reader.status() == before
    assert not logs.exists()


async def test_a_token_is_kept_as_a_hash_and_ends_when_revoked(server, bank):
    token = run("token", "create", bank, "--write", bank, env=server.env).stdout.strip()
    memory = Memory(server.url, token=token)
    assert (await memory.status()).bank_id == bank
    kept = [path for path in Path(server.env["BACKSTORY_HOME"]).rglob("*") if path.is_file()]
    assert not any(token[4:] in f"{path} {path.read_bytes()}" for path in kept)
    assert token not in (await memory.expand((await memory.retain(f"Use {token}")).id)).text
    assert f"{bank}: writes {bank}" in run("token", "list", env=server.env).stdout

    run("token", "revoke", bank, env=server.env)
    with pytest.raises(Denied, match="revoked"):
        await memory.status()
    assert f"{bank}: revoked" in run("token", "list", env=server.env).stdout


def test_token_commands_say_what_is_wrong():
    assert "--read BANK" in run("token", "create", "app", status=1).stderr
    assert "only end" in run("token", "create", "app", "--read", "a*b", status=1).stderr
    assert "token list" in run("token", "revoke", "app", status=1).stderr
    ids = [ask("token", "create", "app", "--read", "a")["id"] for _ in range(2)]
    assert all(id in run("token", "revoke", "app", status=1).stderr for id in ids)
    assert ask("token", "revoke", ids[0])["revoked_at"]


async def test_a_caller_learns_nothing_of_the_servers_files(server, bank, tmp_path):
    # The server's own user works on a repository, in which a session wrote a file that is gone.
    repo, home = make_repo(tmp_path / bank), server.env["BACKSTORY_HOME"]
    session = Session(repo).user("Write the exporter")
    session.call("Write", {"file_path": str(repo / "exporter.py"), "content": ""})
    session.assistant("The exporter is in exporter.py now.")
    run("import", session.path, "--bank", bank, env=server.env)
    assert "Stale" in json.dumps(
        ask("recall", "exporter", "--bank", bank, cwd=repo, env=server.env)
    )

    memory = server.memory("--write", bank)
    hits = (await memory.recall("exporter")).hits
    assert hits
    assert not any(hit.remarks for hit in hits)
    assert home not in repr(await memory.status())
    (tmp_path / "notes.md").write_text("## Private heading")
    for template in (str(tmp_path / "notes"), f"../../../..{tmp_path}/notes"):
        with pytest.raises(InvalidInput, match="no template") as refusal:
            await memory.reflect_session(template=template)
        assert home not in str(refusal.value)
    token = server.token("--read", bank)
    assert server.post("/v1/recall", token, json={"file": str(repo / "x")}).status_code == 422


def test_a_large_request_is_refused_whether_or_not_it_gives_its_length(server, bank):
    token, body = server.token("--write", bank), json.dumps({"text": "x" * (8 << 20)}).encode()
    accept = {"Accept": "application/json", "Content-Type": "application/json"}
    for path in ("/v1/retain", "/mcp"):
        for content in (body, iter([body[:100], body[100:]])):
            assert server.post(path, token, content=content, headers=accept).status_code == 413


def test_it_will_not_listen_beyond_loopback_without_a_token():
    with socket.create_server(("127.0.0.1", 0)) as taken:  # so that it could not, if it tried
        beyond = ("serve", "--host", "0.0.0.0", "--port", taken.getsockname()[1])
        assert "token create" in run(*beyond, status=1).stderr
        run("token", "create", "old", "--read", "a")
        run("token", "revoke", "old")
        assert "token create" in run(*beyond, status=1).stderr


async def test_this_machine_needs_no_token_until_there_is_one(tmp_path):
    with Server(environment(tmp_path), "--rate-limit", 5) as server:
        await Memory(server.url).retain("The depot closes early.")
        for stranger in (
            {"Host": "rebound.example"},
            {"Origin": "https://elsewhere.example"},
            {"X-Forwarded-For": "unknown"},
        ):
            assert server.post("/v1/status", headers=stranger).status_code == 401

        token = server.token("--read", "user-*")
        assert server.post("/v1/status").status_code == 401

        answers = [server.post("/v1/status?bank=user-1", token) for _ in range(7)]
        assert [answer.status_code for answer in answers] == [200] * 5 + [429] * 2
        assert 0 < int(answers[-1].headers["Retry-After"]) <= 60
        assert server.post("/v1/status?bank=user-2", token).status_code == 200

        run("token", "revoke", "test", env=server.env)
        assert server.post("/v1/status").status_code == 401
