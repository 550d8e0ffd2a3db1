"""MCP over HTTP, health, metrics, the built-in worker, and the OpenAPI document."""

import asyncio
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx2 as httpx
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from scripted_model import ScriptedModel
from server.servers import Server, environment
from support import PATIENCE

from backstory.home import Home


@asynccontextmanager
async def agent(server, token, query, mode="auto"):
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}) as http:
        transport = streamable_http_client(f"{server.url}/mcp?{query}", http_client=http)
        async with Client(transport, mode=mode) as client:
            yield client


async def call(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(f"memory_{tool}", arguments)
    assert result.is_error == fails, result
    return result.content[0].text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_agents_that_call_at_once_each_keep_to_their_bank(server, bank, mode):
    token = server.token("--write", f"{bank}*")

    async def session(name):
        async with agent(server, token, f"bank={name}&project=shop", mode) as client:
            assert not any("forget" in tool.name for tool in (await client.list_tools()).tools)
            assert "in shop" in await call(client, "capture", text=f"The depot of {name}")
            found = await call(client, "recall", query="depot", scope="all")
            assert re.findall("depot of (.*)", found) == [name]
            assert "takes no 'bank'" in await call(client, "recall", bank="default", fails=True)

    await asyncio.gather(*(session(f"{bank}-{number}") for number in range(5)))


async def test_writes_that_wait_for_one_bank_hold_up_no_other(server, bank):
    token = server.token("--write", f"{bank}*")
    headers, limits = {"Authorization": f"Bearer {token}"}, httpx.Limits(max_connections=None)
    async with httpx.AsyncClient(headers=headers, limits=limits, timeout=PATIENCE) as http:

        async def retain(name, text):
            url = f"{server.url}/v1/retain?bank={name}"
            return (await http.post(url, json={"text": text})).status_code

        with Home(server.env["BACKSTORY_HOME"]).bank(bank).open() as store, store.writing():
            waiting = [asyncio.create_task(retain(bank, f"Note {n}.")) for n in range(140)]
            await asyncio.sleep(1)
            assert await retain(f"{bank}-quiet", "We deploy with Ansible.") == 200
            assert not any(each.done() for each in waiting)
        assert set(await asyncio.gather(*waiting)) == {200}


async def test_an_agent_whose_token_reads_cannot_capture(server, bank):
    async with agent(server, server.token("--read", bank), "") as client:
        assert "only read" in await call(client, "capture", text="Mine.", fails=True)
        assert f"Bank: {bank}" in await call(client, "status")


def test_health_and_metrics_need_no_token_and_name_no_bank(either, bank):
    either.post("/v1/status", either.token("--read", bank), params={"bank": bank})
    either.get(f"/{bank}")
    assert either.get("/health").json() == {"status": "ok"}
    metrics = either.get("/metrics").text
    assert 'backstory_requests_total{route="/v1/status",status="200"}' in metrics
    assert 'backstory_request_seconds_count{route="/v1/status"}' in metrics
    assert re.search(r"(?m)^backstory_banks_waiting \d", metrics)
    assert bank not in metrics


async def test_the_worker_distils_without_being_asked(either, bank):
    memory = either.memory("--write", bank)
    for number in range(5):
        talk = [
            {"role": "user", "content": f"Fix invoice rounding, part {number}. Always use pnpm."},
            {"role": "assistant", "content": "We decided to round invoices half-even."},
        ]
        await memory.retain_conversation(talk, session_id=f"s{number}", project="shop")
    async with asyncio.timeout(PATIENCE):
        while not (await memory.status()).records.keys() & {"summary", "observation"}:
            await asyncio.sleep(0.2)


async def test_the_servers_model_answers_from_the_callers_bank_alone(database, tmp_path):
    with ScriptedModel() as model:
        env = environment(tmp_path, database) | model.environment()
        with Server(env, "--no-worker") as server:
            memory = server.memory("--write", "user-*")
            note = await memory.retain("We deploy with Ansible.", bank_id="user-1")
            await memory.retain("We deploy with Puppet.", bank_id="user-2")
            citation = {"memory_id": note.id, "quote": "We deploy with Ansible"}
            model.play({"answer": "With Ansible.", "citations": [citation]})
            result = await memory.reflect("how do we deploy?", bank_id="user-1")
            failed = await memory.reflect("how do we deploy?", bank_id="user-2")
    assert (result.answer, result.made_by, result.supported) == ("With Ansible.", "model", True)
    assert "Puppet" not in model.requests[0].text
    assert "Puppet" in failed.answer
    assert "the script has run out" in failed.why


def test_extreme_times_and_numbers_are_no_server_error(either, bank):
    token = either.token("--write", bank)
    assert either.post("/v1/recall", token, json={"limit": 10**30}).status_code == 200
    for now in ("0001-01-01T00:00:00", "9999-12-31T23:59:59-23:00"):
        for path in ("/v1/recall", "/v1/context", "/v1/distill"):
            assert either.post(path, token, json={"now": now}).status_code == 422


@pytest.mark.parametrize(
    ("missing", "home"),
    [
        ("limits", ""),
        ("prometheus_client", ""),
        ("psycopg_pool", "postgresql://%2Fnowhere/backstory"),
    ],
)
def test_without_the_extra_the_message_names_it(missing, home):
    code = f"import sys; sys.modules['{missing}'] = None; from backstory.cli import main; main()"
    command = [sys.executable, "-c", code, "status" if home else "serve"]
    env = os.environ | ({"BACKSTORY_HOME": home} if home else {})
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode != 0
    assert "needs the extra `server`" in result.stderr
    assert "Traceback" not in result.stderr
