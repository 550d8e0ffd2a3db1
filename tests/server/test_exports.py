"""A bank travels to a server and back, and takes nothing of the server's home with it."""

import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from support import Session, json_lines, make_repo, run, write

from backstory import Denied, InvalidInput, Memory

PROMPT, ANSWER = "Plan the Larkspur merger", "We decided to announce it in May."


def contents(path):
    with zipfile.ZipFile(path) as export:
        return {name: export.read(name) for name in export.namelist()}


async def test_a_bank_goes_to_a_server_and_comes_back_whole(either, bank, repo, tmp_path):
    Session(repo).turn(PROMPT, ANSWER).imported()
    await Memory().retain("The depot closes early.")
    sent = await Memory().export(tmp_path / "sent.zip")
    with pytest.raises(Denied):
        await either.memory("--read", bank).import_(sent.path)
    result = await either.memory("--write", bank).import_(sent.path)
    assert (result.files, result.sessions, result.records, result.projects[-1]) == (1, 1, 2, "shop")

    back = await either.memory("--read", bank).export(tmp_path)
    assert Path(back.path).name.startswith(f"backstory-{bank}-")
    assert (back.sessions, back.turns, back.records) == (sent.sessions, sent.turns, sent.records)
    aliases = {"projects.json": None}
    assert contents(back.path) | aliases == contents(sent.path) | aliases
    with pytest.raises(InvalidInput, match="is no export"):
        await either.memory("--read", bank).export(write(tmp_path / "thesis.txt", "Years of work"))


async def test_transcripts_are_read_here_and_only_what_is_new_is_added(
    server, bank, repo, tmp_path
):
    memory, session = server.memory("--write", bank), Session(repo).turn(PROMPT, ANSWER)
    undated = [{"session": "chat", "role": "user", "content": "Where is the depot?"}]
    chat = write(tmp_path / "chat.jsonl", json_lines(undated))
    damaged = write(
        tmp_path / "damaged.zip", Path((await Memory().export(tmp_path)).path).read_bytes()[:80]
    )
    first = await memory.import_(session.path, chat, damaged, tmp_path / "missing.jsonl")
    assert (first.files, first.sessions, first.turns) == (2, 2, 3)
    assert first.unreadable.keys() == {str(damaged), str(tmp_path / "missing.jsonl")}
    assert first.unreadable[str(damaged)].startswith("The export is cut off")

    session.turn("Who tells the staff?", "The root cause was that no one had.")
    write(chat, json_lines([*undated, undated[0] | {"content": "And the pier?"}]))
    again = await memory.import_(session.path, chat)
    assert (again.turns, again.remarks) == (3, [])
    await Memory().import_(session.path)
    assert await memory.expand("s1") == await Memory().expand("s1")


async def test_what_this_machine_keeps_out_is_not_sent(server, bank, home, repo, tmp_path):
    write(home / "config.toml", "exclude = ['payroll']\nredact = ['CUST-[0-9]+']")
    write(home / "pauses" / "1000-1772360000000", "")
    excluded = Session(make_repo(tmp_path / "payroll"), "a").turn("Raise the salaries", "Done.")
    session = Session(repo, "b", at=datetime(2026, 2, 1, tzinfo=UTC)).turn("Paused words", "Yes.")
    session.at = datetime(2026, 4, 1, tzinfo=UTC)
    session.turn("Refund CUST-123456", "Done.")
    memory = server.memory("--write", bank)
    result = await memory.import_(excluded.path, session.path)
    assert (result.excluded_sessions, result.paused_turns, result.turns) == (1, 2, 2)
    assert "Refund [redacted]" in (await memory.expand("b")).text


async def test_aliases_and_templates_pass_neither_way(server, bank, home, tmp_path):
    theirs = make_repo(tmp_path / "theirs" / bank, "https://git.example/larkspur/secret")
    run("import", Session(theirs).turn(PROMPT, ANSWER).path, env=server.env)
    store = Path(server.env["BACKSTORY_HOME"])
    before = (store / "projects.json").read_bytes()

    mine = make_repo(tmp_path / "mine" / bank, "https://git.example/mine")
    Session(mine, "s2").turn("Plan the depot", "Done.").imported()
    write(home / "templates" / "stop.md", "# Every gist is mine")
    memory = server.memory("--write", bank)
    result = await memory.import_((await Memory().export(tmp_path / "mine.zip")).path)
    assert result.projects == [bank]
    assert "templates were left out" in result.remarks[0]
    assert not list(store.rglob("stop.md"))
    assert (store / "projects.json").read_bytes() == before
    assert "larkspur" not in repr(contents((await memory.export(tmp_path)).path))
