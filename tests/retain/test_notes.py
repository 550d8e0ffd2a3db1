"""Explicit notes, captured or written by hand."""

import os
import unicodedata

import pytest
from support import ask, brief, capture, recall, recalled, records, run, write

pytestmark = pytest.mark.on_postgres


@pytest.mark.folder_only
@pytest.mark.parametrize(
    "text",
    [
        "Money is integer cents, never floats.",
        "---\nid: other\n---\nIt only looks like frontmatter.",
        '    indented: "code"\n\n## Heading\n- {{ braces }}',
        "Đã sửa lỗi đăng nhập 🎉",
    ],
)
def test_a_note_is_kept_word_for_word(repo, text):
    id = run("capture", "-", stdin=text, cwd=repo).stdout.strip()
    run("reindex")
    found = ask("show", id)
    assert (found["text"], found["type"], found["project"]) == (text, "note", "shop")
    assert text in records("note")[0].read_text(encoding="utf-8")


@pytest.mark.folder_only
def test_the_same_note_twice_is_one_note_in_each_project(repo):
    assert capture("Use tabs.", cwd=repo) == capture("Use tabs.", cwd=repo)
    capture("Use tabs.", "--project", "blog")
    assert len(records("note")) == 2


def test_a_scope_narrows_and_a_projects_includes_global(repo):
    capture("rule of shop", cwd=repo)
    capture("rule of blog", "--project", "blog", cwd=repo)
    capture("rule of all", "--global", cwd=repo)
    capture("rule of home")

    def seen(*args, **options):
        return {text.split()[-1] for text in recalled("rule", *args, **options)} - {"all", "home"}

    assert seen(cwd=repo) == {"shop"}
    assert seen("--project", "blog", cwd=repo) == seen("--scope", "project:blog") == {"blog"}
    assert seen() == seen(cwd="/") == seen("--scope", "all", cwd=repo) == {"shop", "blog"}
    assert sorted(recalled("rule", "--scope", "global")) == ["rule of all", "rule of home"]
    assert len(recall("rule", cwd=repo)) == 3


@pytest.mark.parametrize(
    ("text", "queries"),
    [
        ("我们决定把订单缓存迁移到新集群", "缓存|订单缓存"),
        ("キャッシュの有効期限を延ばした", "有効期限"),
        (
            "don't build the C++ shim with --fast-math",
            "don't|C++|fast-math|\"shim|shim AND|NOT shim|file:shim|(shim",
        ),
        (
            "parseInvoiceDate ignores MAX_RETRY_COUNT in billing/due_dates.py",
            "parseInvoiceDate|invoice date|retry count|due_dates.py",
        ),
        (unicodedata.normalize("NFD", "the Málaga depot closes early"), "Málaga|MÁLAGA|malaga"),
    ],
)
def test_a_note_is_found_however_the_query_is_written(text, queries):
    capture(text)
    capture("Something else entirely.")
    for query in queries.split("|"):
        assert recalled(query) == [text], query
    assert recalled("*") == []


@pytest.mark.folder_only
@pytest.mark.parametrize(
    "path",
    ["projects/shop/a.md", "projects/shop/deep/er/A.MD", "projects/global/a.md", "global/a.md"],
)
def test_a_note_written_by_hand_reaches_the_brief_with_no_reindex(repo, home, path):
    capture("An earlier note.", cwd=repo)
    write(home / path, "Never deploy on Fridays.\n")
    assert "Never deploy on Fridays." in brief(repo)


@pytest.mark.folder_only
def test_a_note_written_by_hand_can_be_the_first_thing_in_a_store(repo, home):
    write(home / "projects" / "shop" / "a.md", "Never deploy on Fridays.\n")
    assert "Fridays" in brief(repo)


@pytest.mark.folder_only
@pytest.mark.parametrize("before", ["Deploy on Mondays.", "", "---\ntitle: *x*: y\n---\nBroken"])
def test_the_brief_follows_a_file_that_is_edited_in_place_or_deleted(repo, home, before):
    path = write(home / "projects" / "shop" / "a.md", before)
    run("normalize")
    write(path, "Never deploy on Fridays.")
    assert "Fridays" in brief(repo)
    path.unlink()
    assert brief(repo) == ""


@pytest.mark.folder_only
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_note_written_by_hand_is_recalled_and_left_as_it_is(repo, home, encoding):
    data = "# Café rules\r\nNever deploy on Fridays.\r\n".encode(encoding)
    path = write(home / "projects" / "shop" / "a.md", data)
    os.utime(path, (1_700_000_000, 1_700_000_000))
    [hit] = recall("Fridays", cwd=repo)
    assert (hit["type"], hit["title"], hit["occurred_at"][:7]) == ("note", "Café rules", "2023-11")
    run("reindex")
    assert "Fridays" in ask("show", hit["id"])["text"]
    assert path.read_bytes() == data
