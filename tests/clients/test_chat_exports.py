"""The exports of ChatGPT and Claude.ai, as they are downloaded, and files that have no reader."""

import io
import json
import tracemalloc
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from support import archived, ask, gist, recall, records, run, write

from backstory.clients.transcript import read_transcript

PROMPT, ANSWER = "When does the depot close?", "The depot closes at four."
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def message(role, *parts, kind="text", **fields):
    content = {"content_type": kind, "parts": list(parts)}
    return {"author": {"role": role}, "content": content, **fields}


def chatgpt(*said, id="c1", **fields):
    """A conversation with one branch. Plain texts alternate between the two speakers."""
    mapping, parent = {"root": {"message": None, "parent": None}}, "root"
    for number, one in enumerate(said):
        one = message(("user", "assistant")[number % 2], one) if isinstance(one, str) else one
        mapping[f"n{number}"] = {"message": one, "parent": parent}
        parent = f"n{number}"
    usual = {"id": id, "title": "Depot hours", "create_time": NOON.timestamp()}
    return usual | {"mapping": mapping, "current_node": parent} | fields


def claude_ai(*said, id="c1"):
    messages = [
        {"uuid": f"n{number}", "sender": ("human", "assistant")[number % 2]}
        | ({"text": one} if isinstance(one, str) else one)
        for number, one in enumerate(said)
    ]
    usual = {"uuid": id, "name": "Depot hours", "created_at": NOON.isoformat()}
    return usual | {"chat_messages": messages}


def export(*conversations, name="conversations.json"):
    return write(Path.home() / "export" / name, json.dumps(conversations))


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return buffer.getvalue()


def download(data):
    return write(Path.home() / "download.zip", data)


def texts(conversation):
    return [turn.text for batch in read_transcript(export(conversation)) for turn in batch.turns]


both_apps = pytest.mark.parametrize("app", [chatgpt, claude_ai])


@both_apps
def test_each_conversation_in_which_the_person_spoke_is_a_session(app):
    path = export(app(PROMPT, ANSWER), app("", "", id="empty"), app("Plan a trip", id="c2"))
    assert ask("import", path, "--project", "chats")["sessions"] == 2
    [hit] = recall("four", "--type", "turn")
    assert (hit["text"], hit["session_id"], hit["project"]) == (ANSWER, "c1", "chats")
    assert datetime.fromisoformat(hit["occurred_at"]) == NOON
    assert any("Depot hours" in path.read_text("utf-8") for path in records())


@both_apps
def test_chats_stay_out_of_the_repository_in_which_they_are_imported(app, repo):
    assert ask("import", export(app(PROMPT, ANSWER)), cwd=repo)["projects"] == ["unsorted"]


@both_apps
def test_a_later_export_adds_only_what_is_new(app):
    run("import", export(app("yes", "Go on?", "yes"), app(PROMPT, ANSWER, id="same")))
    later = [app("Hello", id="new"), app("yes", "Go on?", "yes", "Go on?", "yes")]
    path = download(zipped({"conversations.json": [*later, app(PROMPT, ANSWER, id="same")]}))
    assert {"sessions": 2, "turns": 3}.items() <= ask("import", path).items()
    assert archived("c1") == ["yes", "Go on?", "yes", "Go on?", "yes"]
    assert "Nothing new" in run("import", path).stdout


@both_apps
def test_a_message_that_was_edited_since_the_last_export_is_added(app):
    run("import", export(app(PROMPT, ANSWER, "And Sunday?", "It is shut.")))
    run("import", export(app(PROMPT, ANSWER, "And Monday?", "At six.")))
    assert archived("c1")[2:] == ["And Sunday?", "It is shut.", "And Monday?", "At six."]
    assert not recall("Sunday", "--type", "turn")
    assert recall("Monday", "--type", "turn")


@both_apps
def test_a_forgotten_conversation_does_not_come_back_with_the_next_export(app):
    run("import", export(app(PROMPT, ANSWER)))
    run("forget", "c1", "--yes")
    assert ask("import", export(app(PROMPT, ANSWER, "Thanks")))["excluded_sessions"] == 1
    assert archived("c1") == []


@both_apps
def test_a_chatbots_advice_is_no_open_thread(app):
    run("import", export(app(PROMPT, "To reach it, you'll need to take the ring road.")))
    assert "Open threads" not in gist()


@both_apps
def test_secrets_are_redacted(app):
    [text] = texts(app("Use redis://:" + "hunter2secret" + "@cache for it"))
    assert "hunter2" not in text


@pytest.mark.parametrize("current", ["n1", None, "gone"])
def test_chatgpt_keeps_the_branch_that_was_shown_last(current):
    conversation = chatgpt(
        PROMPT, message("assistant", ANSWER, create_time=9), current_node=current
    )
    retried = message("assistant", "An abandoned answer.", create_time=5)
    conversation["mapping"]["retried"] = {"message": retried, "parent": "n0"}
    conversation["mapping"]["root"]["parent"] = "n1"  # a cycle, too
    assert texts(conversation) == [PROMPT, ANSWER]


def test_chatgpt_keeps_only_what_was_said():
    hidden = {"is_visually_hidden_from_conversation": True}
    canvas = json.dumps({"type": "code/python", "content": "CLOSES = 16"})
    conversation = chatgpt(
        message("user", "Be terse.", kind="user_editable_context"),
        message("user", "Injected.", metadata=hidden),
        message("user", {"asset_pointer": "file-1"}, PROMPT, kind="multimodal_text"),
        message("assistant", "Let me think.", kind="thoughts"),
        message("assistant", 'search("depot")', recipient="web"),
        message("tool", "A web page."),
        {"author": {"role": "assistant"}, "content": {"content_type": "text"}},
        message("assistant", {"content_type": "audio_transcription", "text": "At four."}),
        message("assistant", canvas, recipient="canmore.create_textdoc"),
    )
    assert texts(conversation) == [PROMPT, "At four.", "```\nCLOSES = 16\n```"]


def test_chatgpts_widgets_become_their_words():
    answer = (
        '\ue203In \ue200entity\ue202["city","Málaga"]\ue201 at four\ue204【3†source】.'
        "\ue200cite\ue202turn0search1\ue201 See \ue200url\ue202the map\ue202turn0search2\ue201."
    )
    assert texts(chatgpt(PROMPT, answer))[1] == "In Málaga at four. See the map."


def test_an_answer_is_never_dated_before_its_question():
    said = message("user", PROMPT, create_time=20), message("assistant", ANSWER, create_time=19)
    [batch] = read_transcript(export(chatgpt(*said)))
    assert [turn.at.timestamp() for turn in batch.turns] == [20, 20]


def test_claude_ai_keeps_text_and_artifacts_and_no_reasoning():
    note = {"type": "text/markdown", "content": "# Hours"}
    blocks = [
        {"type": "thinking", "thinking": "Hmm."},
        {"type": "text", "text": ANSWER},
        {"type": "tool_use", "name": "artifacts", "input": note},
        {"type": "tool_result", "content": [{"type": "text", "text": "A web page."}]},
    ]
    conversation = claude_ai(
        {"text": "", "content": [{"type": "text", "text": PROMPT}]},
        {"text": f"Hmm.{ANSWER}", "content": blocks},
        "Thanks",
        "Bye.\n```\nThis block is not supported on your current device yet.\n```",
    )
    assert texts(conversation) == [PROMPT, f"{ANSWER}\n\n# Hours", "Thanks", "Bye."]


def test_claude_ai_keeps_the_latest_branch():
    retries = [
        {"text": text, "sender": "assistant", "parent_message_uuid": "n0"}
        for text in ("An abandoned answer.", ANSWER)
    ]
    assert texts(claude_ai(PROMPT, *retries)) == [PROMPT, ANSWER]


ONE, TWO = chatgpt(PROMPT, ANSWER), chatgpt("Plan a trip", id="c2")
EXPORT = {"conversations.json": [ONE, TWO], "user.json": {"id": "u"}, "chat.html": b"<html>"}


@pytest.mark.parametrize(
    "members",
    [
        EXPORT,
        {"conversations-000.json": [ONE], "conversations-001.json": [TWO]},
        {"data/conversations.json": [ONE, TWO], "__MACOSX/data/._conversations.json": b"\0\5"},
        {"Depot hours.json": ONE, "A trip.json": TWO, "settings.json": {}},
        {"User Online Activity/Conversations_1-chatgpt-0001.zip": zipped(EXPORT), "Bills.zip": b""},
    ],
    ids=["usual", "split", "zipped again", "a file each", "privacy portal"],
)
def test_a_download_needs_no_unzipping(members):
    result = ask("import", download(zipped(members)))
    assert (result["sessions"], result["unreadable"]) == (2, {})


def test_an_unzipped_export_imports_without_complaint_about_its_other_files():
    folder = export(ONE).parent
    write(folder / "user.json", '{"id": "u"}')
    write(folder / "message_feedback.json", "[]")
    export(name="conversations-001.json")
    assert ask("import", folder)["unreadable"] == {}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_conversations_need_no_array_around_them(indent, encoding):
    text = "\r\n".join(json.dumps(one, indent=indent) for one in (ONE, TWO))
    assert ask("import", write(Path("chats.json"), text.encode(encoding)))["sessions"] == 2


def with_password(data):
    flags = data.index(b"PK\1\2") + 8
    return data[:flags] + b"\1" + data[flags + 1 :]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (zipped(EXPORT)[:-40], "cut short or damaged"),
        (zipped(EXPORT, zipfile.ZIP_STORED).replace(b"four", b"five"), "cut short or damaged"),
        (with_password(zipped(EXPORT)), "password"),
        (zipped(EXPORT, zipfile.ZIP_BZIP2), "another method"),
        (zipped({"package.json": {}}), "no conversations.json"),
        (zipped({}), "no conversations.json"),
        (zipped({"conversations.json": b"<html>Expired</html>"}), "no conversations"),
        (zipped({"conversations.json": [{"id": 1}]}), "no messages in a known form"),
    ],
    ids=range(8),
)
def test_a_zip_that_cannot_be_read_is_named_with_the_cause(data, cause):
    complaint = run("import", download(data), status=1).stderr
    assert "download.zip" in complaint
    assert cause in complaint


def test_an_export_that_is_cut_short_gives_what_it_has_and_says_so():
    path = export(ONE, TWO)
    write(path, path.read_bytes()[:-20])
    assert "after 1 conversation" in run("import", path, status=1).stderr
    assert archived("c1") == [PROMPT, ANSWER]


def test_a_damaged_conversation_costs_only_itself():
    path = write(Path("a.json"), f'[{json.dumps(ONE)}, {{"title": oops}}, {json.dumps(TWO)}]')
    result = ask("import", path)
    assert (result["sessions"], result["skipped_lines"]) == (2, 1)
    assert "Conversation 2" in result["remarks"][0]


def test_a_large_export_is_never_held_whole():
    page = message("tool", "A web page. " * 10_000)
    conversations = [chatgpt(PROMPT, page, id=f"c{number}") for number in range(200)]
    path = download(zipped({"conversations.json": conversations}))  # 24 MB unpacked
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_transcript(path)) == 200
        assert tracemalloc.get_traced_memory()[1] < 6_000_000
    finally:
        tracemalloc.stop()


NO_READER = {
    "scan.json": ("%PDF-1.7\n", "a PDF"),
    "table.json": ("role,content\nuser,Hello\n", "a table"),
}


@pytest.mark.parametrize("name", NO_READER)
def test_a_format_with_no_reader_is_refused_by_name_with_the_way_in(name):
    content, kind = NO_READER[name]
    path = write(Path.home() / "files" / name, content)
    write(path.with_name("licence.txt"), "Title: A licence\nAuthor: Nobody\n")
    for given in (path, path.parent):
        [complaint] = run("import", given, status=1).stderr.splitlines()
        assert all(part in complaint for part in (name, kind, "plain format", '"session"'))


def test_a_paste_is_the_prompt_if_nothing_was_typed():
    paste = {"attachments": [{"file_name": "paste.txt", "extracted_content": PROMPT}]}
    assert texts(claude_ai(paste, ANSWER)) == [PROMPT, ANSWER]
    assert texts(claude_ai(paste | {"text": "Answer this."})) == ["Answer this.", PROMPT]


@both_apps
def test_the_answer_to_a_picture_is_kept(app):
    assert texts(app("", ANSWER)) == [ANSWER]


def test_a_research_report_is_read_from_its_widget():
    state = json.dumps({"report_message": message("assistant", ANSWER)})
    widget = message("tool", "", metadata={"chatgpt_sdk": {"widget_state": state}})
    assert texts(chatgpt(PROMPT, widget)) == [PROMPT, ANSWER]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_manifest_is_answered_with_what_to_download(indent):
    manifest = {"data_files": [{"export_url": "https://example.com/conversations-000.zip"}]}
    path = write(Path.home() / "manifest-1.json", json.dumps(manifest, indent=indent))
    assert "Download the zips" in run("import", path, status=1).stderr
