"""A project is a repository, not a folder name."""

import shutil

import pytest
from support import Session, ask, brief, capture, git, make_repo, recall, recalled, run

pytestmark = pytest.mark.on_postgres

NOTE = "Retries back off exponentially."


@pytest.fixture
def north(tmp_path):
    north = make_repo(tmp_path / "north" / "api")
    capture(NOTE, cwd=north)
    return north


def project_of(folder):
    return ask("show", capture(f"Written in {folder}", cwd=folder), cwd=folder)["project"]


def subfolder(north):
    (folder := north / "src" / "db").mkdir(parents=True)
    return folder


def worktree(north):
    git(north, "worktree", "add", folder := north.with_name("api-hotfix"))
    return folder


def link(north):
    (folder := north.with_name("link")).symlink_to(north)
    return folder


def local_clone(north):
    git(north, "clone", north, folder := north.with_name("clone"))
    return folder


def renamed(north):
    return north.rename(north.with_name("service"))


def moved_to_another_disk(north):
    folder = shutil.copytree(north, north.parent.with_name("disk") / "api")
    shutil.rmtree(north)
    return folder


def restored(north):
    return moved_to_another_disk(north).rename(north)


def namesake(north):
    return make_repo(north.parent.with_name("south") / "api")


def nested(north):
    return make_repo(north / "vendor" / "api")


def fork(north):
    git(folder := local_clone(north), "remote", "set-url", "origin", "git@example.com:me/api")
    git(folder, "remote", "add", "upstream", north)
    return folder


def replaced(north):
    north.rename(north.with_name("old"))
    return make_repo(north)


def namesake_of_a_deleted_one(north):
    shutil.rmtree(north)
    return namesake(north)


@pytest.mark.folder_only
@pytest.mark.parametrize(
    "change", [subfolder, worktree, link, local_clone, renamed, moved_to_another_disk, restored]
)
def test_a_project_holds_wherever_its_repository_is(north, change):
    folder = change(north)
    assert NOTE in brief(folder)
    assert recalled("retries", cwd=folder) == [NOTE]
    assert project_of(folder) == "api"


@pytest.mark.folder_only
@pytest.mark.parametrize("change", [namesake, nested, fork, replaced, namesake_of_a_deleted_one])
def test_another_repository_is_another_project(north, change):
    folder = change(north)
    assert brief(folder) == ""
    assert recalled("retries", cwd=folder) == []
    assert project_of(folder) != "api"


def test_a_project_holds_while_its_remote_and_its_name_change(north):
    for command in ("add origin git@example.com:a/api", "set-url origin https://example.org/b/c"):
        git(north, "remote", *command.split())
        assert recalled("retries", cwd=north) == [NOTE]
    assert project_of(renamed(north)) == "api"


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/north/api",
        "https://me:word@Example.com/North/api.git/",
        "ssh://git@example.com:2222/north/api.git",
    ],
)
def test_clones_are_one_project_however_the_remote_is_spelled(tmp_path, url):
    assert project_of(make_repo(tmp_path / "api", "git@example.com:north/api.git")) == "api"
    assert project_of(make_repo(tmp_path / "second", url)) == "api"


@pytest.mark.folder_only
def test_a_folder_keeps_its_project_when_it_becomes_a_repository(tmp_path):
    (folder := tmp_path / "draft").mkdir()
    capture(NOTE, cwd=folder)
    git(folder, "init")
    assert NOTE in brief(folder)


@pytest.mark.folder_only
def test_dotfiles_in_the_home_folder_do_not_own_what_is_below(home):
    git(home.parent, "init")
    (folder := home.parent / "notes").mkdir()
    assert (project_of(folder), project_of(home.parent)) == ("notes", "global")


@pytest.mark.parametrize(
    "name", ["global", "con", ".hidden", "50% a:b", "設計\u3000書", "a\tb", "🎉" * 60, "caf\udce9"]
)
def test_any_folder_can_be_a_project(tmp_path, name):
    try:
        folder = make_repo(tmp_path / name)
    except OSError:
        pytest.skip("this file system has no such names")
    capture(NOTE, cwd=folder)
    run("reindex")
    [hit] = recall("retries", cwd=folder)
    assert hit["project"] != "global"


@pytest.mark.parametrize("gone", ["src/deleted", ".claude/worktrees/fix"])
def test_history_from_a_deleted_folder_joins_its_repository(north, gone):
    Session(north / gone).turn("Find the leak in the exporter", "It was the cursor.").imported()
    assert ask("status")["projects"] == ["api"]


@pytest.mark.folder_only
def test_a_session_stays_in_the_project_where_it_began(north, repo):
    session = Session(north).turn("Find the leak in the exporter", "It was the cursor.").hook()
    session.cwd = repo
    session.turn("Now look at the shop", "It has a leak too.").hook()
    assert {hit["project"] for hit in recall("leak")} == {"api"}


def test_matches_in_other_projects_are_pointed_out(north, repo):
    assert "api" in run("recall", "retries", cwd=repo).stderr
    assert recalled("retries", "--scope", "all", cwd=repo) == [NOTE]
