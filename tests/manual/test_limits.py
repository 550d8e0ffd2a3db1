"""What is over a limit is refused by name, and costs nothing around it."""

import json
import zipfile
from pathlib import Path

import pytest
from support import Session, archived, ask, json_lines, recalled, run, store, write

from backstory import InvalidInput, Memory
from backstory.clients.chat_exports import MAX_UNPACKED
from backstory.clients.json_entries import MAX_ENTRY
from backstory.clients.messages import NAME_CHARS
from backstory.core.filters import QUERY_CHARS
from backstory.core.nested import MAX_DEPTH, METADATA_CHARS
from backstory.retain.operations import NOTE_CHARS
from backstory.store.folder.markdown import FRONTMATTER_CHARS, MAX_ALIASES
from backstory.store.folder.record_files import FILE_BYTES

DEEP = "[" * 100_000 + "]" * 100_000


def said(text, session="s1"):
    return json_lines([{"session": session, "role": "user", "content": text}])


def test_the_manual_states_the_limits():
    page = (Path(__file__).parents[2] / "docs" / "importing.md").read_text("utf-8")
    characters = (QUERY_CHARS, NOTE_CHARS, NAME_CHARS, METADATA_CHARS, FRONTMATTER_CHARS)
    limits = [f"{number:,} characters" for number in characters]
    limits += [f"{MAX_ENTRY >> 20} MB", f"{MAX_UNPACKED >> 30} GB", f"{FILE_BYTES // 10**6} MB"]
    limits += [f"{MAX_DEPTH} levels", f"{MAX_ALIASES} aliases"]
    assert [limit for limit in limits if f" {limit}" not in page] == []


def test_a_line_that_is_too_long_is_one_skipped_line(repo):
    session = Session(repo).user("before").append(b" " * MAX_ENTRY)
    result = ask("import", session.user("its tail").user("after").path)
    assert (archived("s1"), result["skipped_lines"]) == (["before", "after"], 1)
    assert "line 2, the first that is damaged: it is over the limit of 64" in result["remarks"][0]


def test_an_element_that_is_too_large_is_skipped():
    large = '{"role": "user", "content": "' + "x" * MAX_ENTRY + '"}'
    result = ask("import", write(Path("a.json"), f"[{said('before')}, {large}, {said('after')}]"))
    assert archived("s1") == ["before", "after"]
    assert "message 2, the first that is damaged: it is over the limit" in result["remarks"][0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [(f'{{"a": {DEEP}}}\n', "nested too deeply"), (said("x", "s" * 1001), "over 1,000 characters")],
    ids=["nesting", "name"],
)
def test_a_line_over_another_limit_is_skipped(line, cause):
    path = write(Path("a.jsonl"), said("before") + line + said("after"))
    assert cause in run("import", path).stderr
    assert archived("s1") == ["before", "after"]


def test_a_line_may_be_nested_as_deeply_as_stated():
    arrays = "[" * MAX_DEPTH + "]" * MAX_DEPTH
    run("import", write(Path("a.jsonl"), said("kept").replace("{", f'{{"a": {arrays}, ')))
    assert archived("s1") == ["kept"]


def test_a_zip_is_refused_by_the_size_that_it_would_unpack_to():
    with zipfile.ZipFile("bomb.zip", "w") as archive:
        archive.writestr("conversations.json", "[]")
        archive.filelist[0].file_size = MAX_UNPACKED + 1
    assert "more than 20 GB" in run("import", "bomb.zip", status=1).stderr


@pytest.mark.parametrize(("command", "limit"), [("capture", NOTE_CHARS), ("recall", QUERY_CHARS)])
def test_a_note_or_a_query_may_reach_its_limit_and_no_further(command, limit):
    run(command, "x" * limit)
    assert f"the limit is {limit:,}" in run(command, "x" * (limit + 1), status=1).stderr


def nested(levels):
    return {"a": nested(levels - 1)} if levels else 1


@pytest.mark.parametrize(
    ("most", "more"),
    [
        (nested(MAX_DEPTH), nested(MAX_DEPTH + 1)),
        ({"a": "\x7f" * (METADATA_CHARS - 9)}, {"a": "x" * 12_000_000}),
        ({"a": [1 / 3]}, {"a": [1 / 3] * 60_000}),
    ],
    ids=["nesting", "text", "numbers"],
)
async def test_metadata_is_refused_unless_its_file_can_be_read_back(most, more):
    async with Memory() as memory:
        kept = await memory.retain("The depot is open.", metadata=most)
        with pytest.raises(InvalidInput, match=r"metadata .*(limit|100 levels)"):
            await memory.retain("The depot is shut.", metadata=more)
    run("reindex")
    assert ask("show", kept.id)["metadata"] == most


def doubling(shape):
    return "a0: &a0 {x: 1}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {shape.replace('@', f'*a{n}')}\n" for n in range(60)
    )


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        (doubling("[@, @]"), "more than 10 aliases"),
        (doubling("{<<: [@, @]}"), "more than 10 aliases"),
        ("metadata: &a {self: *a}", "nested more than 100 levels"),
        ("a:\n" + "- " * 2000 + "x", "nested more than 100 levels"),
        ("a: 1\n" * FRONTMATTER_CHARS, "over the limit of 1,000,000 characters"),
        ("#" * FILE_BYTES, "over 10 MB"),
    ],
    ids=["aliases", "merges", "cycle", "nesting", "frontmatter", "file"],
)
def test_a_record_over_a_limit_is_named_and_the_others_are_recalled(head, cause):
    write(store() / "global" / "large.md", f"---\n{head}\n---\nThe depot is shut.")
    write(store() / "global" / "usual.md", "---\na: &a 1\nb: *a\n---\nThe depot is open.")
    assert recalled("depot") == ["The depot is open."]
    assert cause in json.dumps(ask("status")["problems"])
