import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from support import (
    archived,
    ask,
    capture,
    configure,
    gist,
    hook,
    json_lines,
    make_repo,
    records,
    run,
    serving,
    write,
)

from backstory.clients.transcript import read_transcript

PROMPT, ANSWER = "Why is the invoice a cent off?", "The cause was float rounding in total()."


def said(role, text, *calls):
    uses = [{"type": "tool_use", "name": name, "input": given} for name, given in calls]
    return {"role": role, "message": {"content": [{"type": "text", "text": text}, *uses]}}


def asked(text, before=""):
    return said("user", f"{before}<user_query>\n{text}\n</user_query>")


def transcript(folder, *entries, name="c1/c1.jsonl"):
    slug = re.sub("[^a-zA-Z0-9]+", "-", str(folder)).strip("-")
    path = Path.home() / ".cursor/projects" / slug / "agent-transcripts" / name
    return write(path, json_lines(entries or [asked(PROMPT), said("assistant", ANSWER)]))


def turns(path):
    return [turn for batch in read_transcript(path) for turn in batch.turns]


def send(event, *roots, client="cursor", **fields):
    payload = {"conversation_id": "c1", "cursor_version": "3.1", "transcript_path": None}
    payload |= {"session_id": None, "cwd": None, "workspace_roots": roots} | fields
    return hook(event, client=client, **payload)


def test_only_what_the_person_and_the_agent_wrote_is_kept(repo):
    stamp = "<timestamp>Tuesday, Sep 8, 2026, 12:08 AM (UTC-3:30)</timestamp>\n"
    path = transcript(
        repo,
        asked(""),
        asked("Explain <user_query>x</user_query> here", f"{stamp}<rules>Be brief.</rules>\n"),
        said("assistant", "It is a wrapper.\n\n[REDACTED]"),
        said("assistant", "[REDACTED]"),
        said("user", f"{stamp}<system_notification>A task ended.</system_notification>"),
        {"type": "turn_ended", "status": "error", "error": "User aborted request"},
        said("user", "Go on"),
    )
    at = datetime(2026, 9, 8, 3, 38, 59, tzinfo=UTC)
    assert [(turn.text, turn.via, turn.at) for turn in turns(path)] == [
        ("Explain <user_query>x</user_query> here", None, at),
        ("It is a wrapper.", None, at),
        ("", "interruption", at),
        ("Go on", None, None),
    ]


def test_tool_calls_keep_their_own_names(repo):
    calls = [
        ("Shell", {"command": "pytest -q"}),
        ("StrReplace", {"path": str(repo / "a.py")}),
        ("WebSearch", {"search_term": "half-even"}),
        ("GetMcpTools", {"server": "user-backstory"}),
        ("CallMcpTool", {"toolName": "memory_recall", "arguments": {"query": "cents"}}),
    ]
    found = turns(transcript(repo, said("assistant", "", *calls)))
    assert [(turn.call.name, turn.call.action, turn.text) for turn in found] == [
        ("Shell", "run", "pytest -q"),
        ("StrReplace", "edit", "a.py"),
        ("WebSearch", "web", "half-even"),
        ("memory_recall", "memory", "cents"),
    ]


def test_history_is_found_and_goes_to_the_project_that_its_folder_name_stands_for(tmp_path):
    (tmp_path / "my").mkdir()
    transcript(make_repo(tmp_path / "my work/.hidden/web_shop"))
    transcript(tmp_path / "my", name="c1/subagents/c2.jsonl")
    edit = said("assistant", "", ("Write", {"path": "/gone/old-shop/src/a.py"}))
    transcript("/gone/old-shop", asked("Start it"), edit, name="c3.jsonl")

    assert sorted(ask("import")["projects"]) == ["old-shop", "web_shop"]
    assert ask("import", ".cursor")["sessions"] == 0


def test_a_session_is_captured_and_the_next_is_briefed(repo):
    path = transcript(repo)
    send("beforeSubmitPrompt", repo, prompt=PROMPT, transcript_path=path)
    send("stop", repo)  # the command-line agent names no transcript

    assert archived("c1") == [PROMPT, ANSWER]
    assert "project: shop" in gist()
    [(key, brief)] = json.loads(send("sessionStart", repo, conversation_id="c2")).items()
    assert key == "additional_context"
    assert "a cent off" in brief


def test_with_transcripts_off_the_payloads_are_captured(repo):
    send("beforeSubmitPrompt", repo, prompt=PROMPT)
    send("afterAgentResponse", repo, text=ANSWER)
    send("stop", repo)
    assert archived("c1") == [PROMPT, ANSWER]


def test_claude_codes_hooks_stand_in_only_until_cursor_has_its_own(repo):
    send("stop", repo, client="claude-code", transcript_path=transcript(repo))
    assert "client: cursor" in gist()
    assert "a cent off" in send("sessionStart", repo, client="claude-code", conversation_id="c2")

    run("setup", "--yes", "--no-import", "--client", "cursor")
    assert send("sessionStart", repo, client="claude-code", conversation_id="c2") == ""
    other = transcript(repo, name="c2.jsonl")
    send("stop", repo, client="claude-code", conversation_id="c2", transcript_path=other)
    assert archived("c2") == []


def test_one_excluded_folder_keeps_out_the_whole_workspace(repo, tmp_path):
    configure('exclude = ["secret"]')
    send("stop", repo, make_repo(tmp_path / "secret"), transcript_path=transcript(repo))
    assert not records()


@pytest.mark.parametrize("is_open", [True, False])
def test_the_server_serves_the_workspace_wherever_it_is_started(repo, is_open):
    capture("Money is integer cents.", cwd=repo)
    with serving(Path.home(), "--folder", repo if is_open else "${workspaceFolder}") as client:
        assert ("integer cents" in client.call("recall", query="money")) == is_open


def test_turns_that_an_edited_prompt_replaced_are_rewound(repo):
    opening = [asked(PROMPT), said("assistant", ANSWER)]
    for prompt in ("Cache it in Memcached.", "Page through the rows."):
        run("import", transcript(repo, *opening, asked(prompt), said("assistant", "Done.")))
    assert archived("c1")[2:] == [
        "Cache it in Memcached.",
        "Done.",
        "Page through the rows.",
        "Done.",
    ]
    assert not ask("recall", "Memcached", cwd=repo)["hits"]
