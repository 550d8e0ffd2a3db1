"""Importing history."""

import json
import os
import time
from datetime import datetime, timedelta

import pytest
from support import (
    Session,
    archived,
    ask,
    context,
    edit,
    finish,
    json_lines,
    recall,
    recalled,
    records,
    run,
    spawn,
    traces,
    write,
)

from backstory.clients.transcript import read_transcript

pytestmark = pytest.mark.on_postgres

PROMPT, ANSWER = "How do we round?", "We decided that invoices round half-even."
UUID = "00000000-0000-4000-8000-000000000001"


def plain(path, *lines, session="chat"):
    entries = [{"session": session, "role": "user", "content": c, "timestamp": t} for c, t in lines]
    return write(path, json_lines(entries))


@pytest.mark.folder_only
def test_an_import_is_searchable_at_once_and_can_be_repeated(repo):
    session = Session(repo).turn(PROMPT, ANSWER)
    counts = {"files": 1, "sessions": 1, "turns": 2, "projects": ["shop"]}
    assert counts.items() <= ask("import", session.path).items()
    assert recalled("half-even", "--type", "turn", cwd=repo) == [ANSWER]
    written = records()[0].stat().st_mtime_ns
    assert "Nothing new" in run("import", session.path).stdout
    assert records()[0].stat().st_mtime_ns == written
    assert ask("import", session.turn("go on", "Done.").path)["turns"] == 2


def test_with_no_path_every_clients_history_is_imported(repo):
    assert "nothing was imported" in run("import").stderr
    Session(repo).turn(PROMPT, ANSWER)
    assert ask("import")["sessions"] == 1


def test_a_folder_may_mix_formats_damage_and_strays(repo):
    folder = Session(repo).user(PROMPT).append("{cut\n").assistant(ANSWER).path.parent
    plain(folder / "deep" / "chat.jsonl", ("The depot closes early.", None))
    stray = write(folder / "package.json", '{"name": "shop"}')
    write(folder / "empty.jsonl", "")
    os.mkfifo(folder / "pipe.jsonl")
    result = ask("import", folder)
    assert (result["sessions"], result["skipped_lines"]) == (2, 1)
    assert set(result["unreadable"]) == {str(stray), str(folder / "pipe.jsonl")}


@pytest.mark.folder_only
@pytest.mark.parametrize("content", [None, "Just prose.", b"\x00\xff\x01"])
def test_an_unreadable_file_is_named_and_the_others_still_import(repo, tmp_path, content):
    bad = tmp_path / "bad.jsonl"
    if content:
        write(bad, content)
    assert str(bad) in run("import", bad, Session(repo).turn(PROMPT, ANSWER).path, status=1).stderr
    assert archived("s1") == [PROMPT, ANSWER]


def test_a_session_goes_to_the_named_project_else_to_where_it_ran_else_here(repo, tmp_path):
    Session(repo, "named").turn(PROMPT, ANSWER).imported("--project", "other")
    run("import", Session(tmp_path / "gone", "ran").turn(PROMPT, ANSWER).path, cwd=repo)
    run("import", plain(tmp_path / "a.jsonl", (ANSWER, None), session="here"), cwd=repo)
    run("import", plain(tmp_path / "b.jsonl", (ANSWER, None), session="nowhere"))
    found = {hit["session_id"]: hit["project"] for hit in recall("half-even", "--type", "turn")}
    assert found == {"named": "other", "ran": "gone", "here": "shop", "nowhere": "home-folder"}


@pytest.mark.folder_only
def test_an_import_works_from_a_folder_that_has_been_deleted(repo, tmp_path, monkeypatch):
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    finish(spawn("import", Session(repo).turn(PROMPT, ANSWER).path))
    assert archived("s1") == [PROMPT, ANSWER]


def test_a_session_and_its_forks_share_no_turn_whichever_is_read_first(repo):
    first = Session(repo).turn(PROMPT, ANSWER)
    first.fork("s2").turn("Try banker's rounding", "It is the same.")
    first.fork("s3").turn("Try truncating", "It loses cents.")
    first.turn("Ship it", "Shipped.")
    assert ask("import")["turns"] == 8
    assert recalled("half-even", "--type", "turn") == [ANSWER]


@pytest.mark.folder_only
@pytest.mark.parametrize("mark", ['"forkedFrom": {}, "sessionId": "s2"', f'"sessionId": "{UUID}"'])
def test_a_parent_owns_what_it_shares_though_its_fork_was_left_earlier(repo, mark):
    parent = Session(repo, UUID).turn(PROMPT, ANSWER)
    fork = parent.fork("s2")
    edit(fork.path, '"sessionId": "s2"', mark)
    os.utime(fork.turn("Try truncating", "It loses cents.").path, (1, 1))
    run("import")
    assert (archived(UUID), len(archived("s2"))) == ([PROMPT, ANSWER], 2)


@pytest.mark.folder_only
def test_a_session_longer_than_a_batch_is_imported_whole_and_once(tmp_path):
    lines = [(f"ok {number % 3}", None) for number in range(4500)]
    run("import", plain(tmp_path / "a.jsonl", *lines[:4100]))
    run("import", plain(tmp_path / "a.jsonl", *lines))
    assert archived("chat") == [text for text, _ in lines]


@pytest.fixture(params=["Asia/Tokyo", "America/Denver"])
def _zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("_zone")
def test_times_are_instants_in_any_zone(tmp_path):
    early, late = "2026-03-02T01:00:00+09:00", "2026-03-01T20:00:00Z"
    run("import", plain(tmp_path / "a.jsonl", ("depot early", early), ("depot late", late)))
    for option, text, at in (("--since", "depot late", late), ("--until", "depot early", early)):
        [hit] = recall("depot", "--type", "turn", option, "2026-03-01T18:00Z")
        assert hit["text"] == text
        assert datetime.fromisoformat(hit["occurred_at"]) == datetime.fromisoformat(at)


def array(path, *texts):
    roles = ("user", "assistant")
    return write(
        path, json.dumps([{"role": roles[n % 2], "content": t} for n, t in enumerate(texts)])
    )


def counted():
    status = ask("status")
    return status["sessions"], status["turns"]


def test_arrays_of_messages_are_told_apart_by_their_words(tmp_path):
    north, south = ("hi", "Hello.", "Book Oslo", "Done."), ("hi", "Hello.", "Cancel Lima", "Done.")
    run("import", array(tmp_path / "a/messages.json", *north), "--project", "north")
    run("import", array(tmp_path / "b/messages.json", *south), "--project", "south")
    run("import", array(tmp_path / "copy.json", *north))
    assert counted() == (2, 8)
    run("import", array(tmp_path / "a/messages.json", *north, "Thanks"))
    assert counted() == (2, 9)
    run("import", array(tmp_path / "a/messages.json", "hi", "Hello.", "Rent a car"))
    assert counted() == (3, 12)
    [hit] = recall("Oslo", "--type", "turn", "--project", "north")
    run("forget", hit["session_id"], "--yes")
    assert ask("import", array(tmp_path / "c.json", *north, "Thanks"))["excluded_sessions"] == 1


def test_an_array_that_is_stored_under_its_files_name_is_not_doubled(tmp_path):
    path = array(tmp_path / "messages.json", PROMPT, ANSWER)
    named = {"session": next(read_transcript(path)).origin.session_id}
    lines = [message | named for message in json.loads(path.read_bytes())]
    run("import", write(tmp_path / "stored.jsonl", json_lines(lines)))
    run("import", path)
    assert counted() == (1, 2)


def test_a_prompt_that_is_stored_with_its_preamble_is_not_doubled(repo, tmp_path):
    prompt = f"<system_instruction>\nStay in the workspace.\n</system_instruction>\n{PROMPT}"
    run("import", plain(tmp_path / "stored.jsonl", (prompt, None), session="s1"))
    Session(repo).user(prompt).imported()
    assert counted() == (1, 1)


def test_automated_runs_do_not_crowd_a_person_out_of_the_brief(repo):
    Session(repo, at=datetime.now().astimezone() - timedelta(days=1)).turn(PROMPT, ANSWER)
    for number in range(14):
        Session(repo, f"r{number}").user(f"Check queue {number}.", entrypoint="sdk-cli")
    run("import")
    assert PROMPT in context(cwd=repo)
    assert recalled("queue 13", cwd=repo)


@pytest.mark.folder_only
def test_a_recap_is_stored_until_its_words_are_forgotten(repo):
    recap = {"type": "system", "subtype": "away_summary", "content": "Next is quillwort."}
    Session(repo).turn("Plant the quillwort.", ANSWER).turn(PROMPT, ANSWER).append(
        json_lines([recap])
    ).imported()
    assert traces("Next is quillwort")
    run("forget", "--matching", "quillwort", "--yes", cwd=repo)
    assert not traces("quillwort")


@pytest.mark.folder_only
def test_a_session_that_met_a_pause_keeps_no_recap(repo):
    session = Session(repo).turn(PROMPT, ANSWER)
    run("pause")
    session.at = datetime.now().astimezone()
    recap = {"type": "system", "subtype": "away_summary", "content": "Next is quillwort."}
    session.user("Plant the quillwort.").append(json_lines([recap]))
    assert "Left out 1 turn: capture was paused" in run("import", session.path).stdout
    assert not traces("quillwort")


@pytest.mark.folder_only
@pytest.mark.parametrize("at", [None, "2026-03-01T10:00:00Z"])
@pytest.mark.parametrize("together", [False, True])
def test_conversations_that_share_a_session_value_stay_apart(tmp_path, at, together):
    def save(name, *said):
        return plain(tmp_path / f"{name}.jsonl", *((words, at) for words in said), session="1")

    north, south = ["hi", "hello", "Book Zanzibar", "ok"], ["hi", "hello", "Cancel Lima", "thanks"]
    files = [save("north", *north), save("south", *south)]
    for paths in [files] if together else [files[:1], files[1:]]:
        run("import", *paths, "--project", "trips")
    assert ask("import", *files, "--project", "trips")["turns"] == 0
    assert archived("1") == north

    grown = save("copy-1", *south, "And Quito"), save("copy-2", *north, "And Oslo")
    assert ask("import", *grown, "--project", "trips")["turns"] == 2
    assert (ask("status")["sessions"], ask("status")["turns"]) == (2, 10)


@pytest.mark.folder_only
@pytest.mark.parametrize(
    ("session", "at"), [("chat", "2026-03-01T10:05:00Z"), (UUID, "2026-04-01T10:00:00Z")]
)
def test_a_file_may_hold_just_the_rest_of_a_conversation(tmp_path, session, at):
    run("import", plain(tmp_path / "a.jsonl", (PROMPT, "2026-03-01T10:00:00Z"), session=session))
    run("import", plain(tmp_path / "b.jsonl", (ANSWER, at), session=session))
    assert archived(session) == [PROMPT, ANSWER]
