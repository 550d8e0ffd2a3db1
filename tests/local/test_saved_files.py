"""Files as people save them: each gives the clean result, or a message that names the cause."""

import json
import os
import unicodedata
from pathlib import Path

import pytest
from support import Session, archived, ask, capture, gist, json_lines, recall, run, store, write

PROMPT = "When does the Málaga depot close?"
ANSWER = "We decided that it closes at four. We chose Ansible because it needs no agent."

SAVED = {
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank lines around": lambda text: f"\n\n{text}\n \n",
    "no last newline": lambda text: text.rstrip("\n"),
    "trailing spaces": lambda text: text.replace("\n", " \n"),
}
TYPED = SAVED | {"CR": lambda text: text.replace("\n", "\r")}
NOT_UTF8 = {
    "Windows-1252": lambda text: text.encode("cp1252"),
    "one bad byte": lambda text: text.encode().replace("á".encode(), b"\xff"),
}


def each(ways):
    return pytest.mark.parametrize("save", ways.values(), ids=ways)


def plain(**changes):
    said = (("user", PROMPT), ("assistant", ANSWER))
    usual = {"session": "s1", "timestamp": "2026-03-01T10:00:00Z"}
    return [usual | {"role": role, "content": text} | changes for role, text in said]


@each(SAVED)
def test_a_transcript(repo, save):
    path = Session(repo).turn(PROMPT, ANSWER).path
    assert run("import", write(path, save(path.read_text("utf-8")))).stderr == ""
    assert archived("s1") == [PROMPT, ANSWER]


@each(
    SAVED
    | {
        "an array": lambda _: json.dumps(plain()),
        "indented": lambda _: "\n".join(json.dumps(one, indent=2) for one in plain()),
        "other keys": lambda _: json_lines(plain(id=7, tags=[])),
        "Unix times": lambda _: json_lines(plain(timestamp=1772359200000)),
        "roles in capitals": lambda text: text.replace('"user"', '"User "'),
    }
)
def test_a_plain_conversation(save):
    assert run("import", write(Path("chat.jsonl"), save(json_lines(plain())))).stderr == ""
    assert archived("s1") == [PROMPT, ANSWER]
    assert recall("depot", "--type", "turn")[0]["occurred_at"].startswith("2026-03-01T10:00")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("}", ",}", "column"),
        ('"user"', '"customer"', "its role must be"),
        ('"session": "s1", ', "", "names no session"),
        ('"content"', '"text"', "its words must be under `content`"),
        ("2026-03-01T10:00:00Z", "01/03/2026", "is not a date like"),
    ],
)
def test_a_slip_in_a_plain_conversation_is_named_with_its_line(old, new, cause):
    path = write(Path("chat.jsonl"), json_lines(plain()).replace(old, new, 1))
    complaint = run("import", path).stderr
    assert all(part in complaint for part in ("chat.jsonl", "line 1", cause))
    assert ANSWER in archived("s1")


@each(NOT_UTF8)
def test_a_line_that_is_not_utf8_is_named_and_comes_in_once_it_is_saved_again(save):
    text = "".join(f"{json.dumps(one, ensure_ascii=False)}\n" for one in plain())
    complaint = run("import", write(Path("chat.jsonl"), save(text))).stderr
    assert all(part in complaint for part in ("chat.jsonl", "line 1", "save the file as UTF-8"))
    assert archived("s1") == [ANSWER]
    run("import", write(Path("chat.jsonl"), text))
    assert archived("s1") == [ANSWER, PROMPT]  # an archive is only added to


@each(NOT_UTF8)
def test_a_conversation_with_no_line_in_utf8_is_refused(save):
    path = write(Path("chat.jsonl"), save(json.dumps(plain()[0], ensure_ascii=False)))
    assert "save the file as UTF-8" in run("import", path, status=1).stderr


def test_half_a_character_in_utf16_costs_only_its_line():
    text = json_lines(plain()).replace("When", "\ud83d")
    path = write(Path("chat.jsonl"), text.encode("utf-16", "surrogatepass"))
    assert "line 1" in run("import", path).stderr
    assert archived("s1") == [ANSWER]


def test_damage_in_a_transcript_is_named_with_its_line(repo):
    path = Session(repo).user(PROMPT).append("// a comment\n").assistant(ANSWER).path
    assert f"{path}: Skipped line 2" in run("import", path).stderr


def test_an_export_whose_senders_are_unknown_is_not_passed_over_in_silence():
    chat = {"uuid": "c1", "chat_messages": [{"sender": "person", "text": PROMPT}]}
    complaint = run("import", write(Path("a.json"), json.dumps([chat])), status=1).stderr
    assert "the sender of 1 message is unknown" in complaint


RECORD = f"""\
---
id: hours
occurred_at: 2026-03-01T10:00:00Z
metadata:
  city: Málaga
---

## Open threads
- {PROMPT}
"""


@each(TYPED)
def test_a_record(save):
    write(store() / "global" / "hours.md", save(RECORD))
    [hit] = recall("malaga", "--section", "open-threads")
    assert hit["id"].startswith("hours")
    assert (hit["metadata"], hit["occurred_at"][:16]) == ({"city": "Málaga"}, "2026-03-01T10:00")
    assert PROMPT in hit["text"]


@each(NOT_UTF8)
@pytest.mark.promise("Your edits are followed")
def test_a_record_that_is_not_utf8_is_named_and_left_alone(save):
    path = write(store() / "global" / "hours.md", RECORD)
    newer = capture("The depot closes at six.")
    write(path, save(RECORD))
    [problem] = ask("status")["problems"]
    assert problem == f"{path} is not remembered, because line 5 is not UTF-8; save it as UTF-8."
    run("supersede", "hours", "--by", newer, "--reason", "New hours", status=1)
    assert path.read_bytes() == save(RECORD)
    write(path, RECORD)
    assert PROMPT in ask("show", "hours")["text"]


def test_a_record_that_opens_with_a_ruled_line_can_be_superseded_and_keeps_its_words():
    path = write(store() / "global" / "hours.md", "---\nDepot hours\n---\nIt closes at four.")
    old = recall("depot")[0]["id"]
    run("supersede", old, "--by", capture("The depot closes at six."), "--reason", "New hours")
    assert "---\nDepot hours\n---\nIt closes at four." in path.read_text("utf-8")
    assert recall("depot")[0]["id"] != old


def test_a_record_with_combining_accents_is_found_by_composed_ones():
    write(store() / "global" / "hours.md", unicodedata.normalize("NFD", RECORD))
    assert recall("Málaga")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2026-03-01T10:00:00Z", "01/03/2026", "its occurred_at, '01/03/2026', is not a date like"),
        ("  city", "\tcity", "at line 5 (indent with spaces"),
        ("id: hours", "id: hours\nid: days", "at line 3 (a key is given twice)"),
        ("id: hours", "title: Hours: new", "at line 2 (a value with a colon"),
        ("id: hours", "sources: g1", "its `sources` cannot be used (Expected `array`"),
    ],
)
def test_a_slip_in_a_record_is_named(old, new, cause):
    path = write(store() / "global" / "hours.md", RECORD.replace(old, new))
    [problem] = ask("status")["problems"]
    assert str(path) in problem
    assert cause in problem


TEMPLATE = """\
## Decisión
{% for line in decisions + ["Última"] %}
- {{ line[:6] }}
{% endfor %}
"""


@each(TYPED)
def test_a_gists_template(repo, save):
    write(store() / "templates" / "stop.md", save(TEMPLATE))
    Session(repo).turn(PROMPT, ANSWER).imported()
    assert "- Agent:\n- Última" in gist().replace(" \n", "\n")
    assert "## Decisión" in gist()


@each(TYPED)
def test_a_reflections_template(repo, save):
    write(store() / "templates" / "mine.md", save("# Día\n\n## Decided\nWhat stands.\n"))
    Session(repo).turn(PROMPT, ANSWER).imported()
    assert "Ansible" in ask("reflect", "--template", "mine", cwd=repo)["sections"]["decided"]


def test_a_template_that_is_not_utf8_is_named(repo):
    paths = [write(store() / "templates" / name, b"# D\xeda") for name in ("stop.md", "mine.md")]
    Session(repo).turn(PROMPT, ANSWER).imported()
    assert "Ansible" in gist()
    complaints = (
        ask("status")["problems"][0],
        run("reflect", "--template", "mine", cwd=repo, status=1).stderr,
    )
    for path, complaint in zip(paths, complaints, strict=True):
        assert f"{path}" in complaint
        assert "line 1 is not UTF-8; save it as UTF-8" in complaint


@each(TYPED)
def test_the_config(save):
    write(store() / "config.toml", save('# Mine\nbank = "málaga"\nbrief_chars = 3000\n'))
    assert ask("status")["bank_id"] == "málaga"


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('brief_chars = "3000"', "`brief_chars`"),
        ("bank = “work”", "line 1, column 8"),
        ('Bank = "work"', "no setting `Bank`"),
        ('[banks]\nshop = ""', "an empty name for its bank"),
        ("exclude = " + "[" * 5000, "nested too deeply"),
        ('\nbank = "málaga"'.encode("cp1252"), "line 2 is not UTF-8; save it as UTF-8"),
    ],
    ids=range(6),
)
def test_a_slip_in_the_config_is_named(config, cause):
    path = write(store() / "config.toml", config)
    complaint = run("status", status=1).stderr
    assert os.fspath(path) in complaint
    assert cause in complaint
