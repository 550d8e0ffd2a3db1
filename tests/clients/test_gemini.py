import json

import pytest
from support import json_lines, write

from backstory.clients.transcript import read_transcript
from backstory.core.sessions import Artefact

HEADER = {"sessionId": "g1", "projectHash": "abc"}


def message(key, kind, content, **fields):
    return {"id": key, "type": kind, "content": content, **fields}


def call(name, status, output="", **arguments):
    result = [{"functionResponse": {"response": {"output": output}}}]
    return {"id": name, "name": name, "args": arguments, "status": status, "result": result}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "chats").mkdir()
    (tmp_path / ".project_root").write_text("/shop\n", encoding="utf-8")

    def read(*lines, indent=None):
        path = tmp_path / "chats" / "session-1.jsonl"
        text = "".join(json.dumps(line, indent=indent) + "\n" for line in lines)
        path.write_text(text, encoding="utf-8")
        return next(read_transcript(path), None)

    return read


def test_a_message_written_again_gives_its_text_and_each_call_once(read):
    waiting, edit = (call("replace", s, file_path="/shop/a.py") for s in ("scheduled", "success"))
    test = call("run_shell_command", "success", "Output: no rule\nExit Code: 2", command="make")
    versions = [[], [waiting], [edit], [edit, test]]
    text, edited, tested = read(
        HEADER, *(message("m", "gemini", "On it.", toolCalls=calls) for calls in versions)
    ).turns
    assert text.text == "On it."
    assert edited.call.artefacts == (Artefact("file", "a.py"),)
    assert (tested.call.outcome, tested.call.error) == ("failed", "no rule")


def test_a_run_is_automated_if_the_context_of_its_start_is_inside_its_prompt(read):
    brief = "<hook_context>&lt;backstory&gt;Port 8443&lt;/backstory&gt;</hook_context>"
    headless = message("1", "user", f"{brief}\n\nReview the latest commit")
    typed = message("2", "user", [{"text": "Now mend the totals"}, {"text": brief}])
    assert read(HEADER, headless).origin.automated
    assert not read(HEADER, headless, typed).origin.automated
    assert not read(HEADER, message("1", "user", brief), typed).origin.automated


def test_only_what_was_typed_is_the_persons(read):
    injected = "<hook_context>&lt;backstory&gt;Port 8443&lt;/backstory&gt;</hook_context>\n\nGo"
    batch = read(
        HEADER,
        message("1", "user", [{"text": "<session_context>Linux</session_context>"}]),
        message("2", "user", injected),
        message("3", "user", "See @a.py: x = 1", displayContent=[{"text": "See @a.py"}]),
        message("4", "user", ["And @b.py", "\n--- Content from referenced files ---", "y = 2"]),
        message("5", "user", [{"functionResponse": {}}]),
        message("6", "info", "An update is available."),
    )
    assert [turn.text for turn in batch.turns] == ["Go", "See @a.py", "And @b.py"]


def test_a_snapshot_repeats_no_turn_and_a_rewind_removes_none(read):
    history = [message(str(n), "user", f"Step {n}") for n in range(200)]
    batch = read(HEADER, *history[:-1], {"$set": {"messages": history}}, {"$rewindTo": "3"})
    assert [turn.text for turn in batch.turns] == [line["content"] for line in history]
    assert [turn.rewound for turn in batch.turns] == [False] * 3 + [True] * 197
    assert batch.skipped == 0


def test_an_old_chat_is_one_object_and_is_read_whole(read):
    chat = HEADER | {"summary": "Rounding", "messages": [message("1", "user", "Why?")]}
    batch = read(chat, indent=2)
    assert [turn.text for turn in batch.turns] == ["Why?"]
    assert (batch.origin.session_id, batch.origin.title, batch.cursor) == ("g1", "Rounding", None)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_subagents_chat_yields_nothing(read, indent):
    chat = HEADER | {"kind": "subagent", "messages": [message("1", "user", "Count")]}
    assert read(chat, indent=indent) is None


def test_a_subagents_edits_are_taken_from_its_own_chat(read, tmp_path):
    edit = call("replace", "success", file_path="/shop/a.py")
    work = [{"sessionId": "g2", "kind": "subagent"}, message("1", "gemini", "", toolCalls=[edit])]
    write(tmp_path / "chats/g1/g2.jsonl", json_lines(work))
    done = call("invoke_agent", "success", "Subagent 'a' finished.\nResult:\nFixed.")
    turns = read(HEADER, message("m", "gemini", "", toolCalls=[done])).turns
    assert [turn.text for turn in turns if turn.via == "subagent"] == ["a.py", "Fixed."]


def test_what_a_hook_adds_to_a_tools_output_is_not_kept(read):
    added = "<hook_context>&lt;backstory&gt;\nerror: use -j1\n&lt;/backstory&gt;</hook_context>"
    failed = call("run_shell_command", "success", f"no rule\nExit Code: 2\n{added}", command="make")
    [turn] = read(HEADER, message("m", "gemini", "", toolCalls=[failed])).turns
    assert turn.call.error == "no rule"
