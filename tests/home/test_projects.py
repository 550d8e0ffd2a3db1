"""A project is a repository, not a folder name."""

import shutil
import subprocess

import pytest
from support import (
    Session,
    ask,
    brief,
    capture,
    context,
    git,
    make_repo,
    recall,
    recalled,
    run,
    write,
)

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
@pytest.mark.promise("Projects and banks stay apart")
def test_another_repository_is_another_project(north, change):
    folder = change(north)
    assert brief(folder) == ""
    assert recalled("retries", cwd=folder) == []
    assert project_of(folder) != "api"


def from_template(template, folder, remote):
    git(template, "clone", template, folder)
    git(folder, "remote", *(("set-url", "origin", remote) if remote else ("remove", "origin")))
    return folder


@pytest.mark.parametrize("remotes", [("a:north/site", "a:south/site"), ("a:n/site", ""), ("", "")])
@pytest.mark.parametrize("place", ["north", "south"])
@pytest.mark.parametrize("has_work", [False, True])
def test_repositories_from_one_template_stay_apart(tmp_path, remotes, place, has_work):
    template = make_repo(tmp_path / "starter")
    first = from_template(template, tmp_path / "north" / "site", remotes[0])
    if has_work:
        git(first, "commit", "--allow-empty", "-m", "Add the page")
    capture(NOTE, cwd=first)
    shutil.rmtree(first)
    second = from_template(template, tmp_path / place / "site", remotes[1])
    assert recalled("retries", cwd=second) == []


def test_copies_of_one_template_stay_apart(tmp_path):
    template = make_repo(tmp_path / "starter")
    first = shutil.copytree(template, tmp_path / "north" / "site")
    git(first, "commit", "--allow-empty", "-m", "Add the page")
    capture(NOTE, cwd=first)
    second = shutil.copytree(template, tmp_path / "south" / "site")
    shutil.rmtree(first)
    assert recalled("retries", cwd=second) == []


def test_a_templates_remote_does_not_lead_to_a_project_that_has_left_it(tmp_path):
    first = make_repo(tmp_path / "north", "git@example.com:kits/starter")
    capture(NOTE, cwd=first)
    git(first, "remote", "set-url", "origin", "git@example.com:north/site")
    second = make_repo(tmp_path / "south", "git@example.com:kits/starter")
    assert (recalled("retries", cwd=second), recalled("retries", cwd=first)) == ([], [NOTE])


def test_a_clone_that_gets_a_remote_of_its_own_becomes_a_project(north):
    clone = local_clone(north)
    assert project_of(clone) == "api"
    git(clone, "remote", "set-url", "origin", "git@example.com:south/site")
    assert (project_of(clone), project_of(north)) == ("clone", "api")
    assert recalled("retries", cwd=clone) == []


def test_a_repository_is_known_by_its_commits_after_a_copy_that_keeps_no_times(north, tmp_path):
    folder = shutil.copytree(north, tmp_path / "disk" / "api", copy_function=shutil.copy)
    shutil.rmtree(north)
    assert recalled("retries", cwd=folder) == [NOTE]


def test_a_submodule_and_a_folder_above_repositories_are_projects_of_their_own(north, repo):
    git(north, "-c", "protocol.file.allow=always", "submodule", "add", repo, "lib")
    assert (project_of(north / "lib"), project_of(north.parent)) == ("lib", "north")
    assert recalled("retries", cwd=north.parent) == []
    assert project_of(north) == "api"


@pytest.mark.folder_only
def test_a_submodule_is_told_its_superprojects_notes_and_a_nested_clone_is_not(north, repo):
    git(north, "-c", "protocol.file.allow=always", "submodule", "add", repo, "lib")
    assert NOTE in brief(north / "lib")
    assert NOTE in context(cwd=north / "lib")
    assert NOTE not in brief(make_repo(north / "other"))


@pytest.mark.parametrize(("edited", "found"), [(["shop"], True), (["shop", "blog"], False)])
def test_a_session_above_the_one_repository_that_it_edited_is_that_repositorys(repo, edited, found):
    make_repo(repo.parent / "blog")
    session = Session(repo.parent).user("Fix the rounding of the gannet totals.")
    for name in edited:
        session.call("Edit", {"file_path": str(repo.parent / name / "totals.py")})
    session.assistant("Done.").imported()
    assert bool(recalled("gannet", cwd=repo)) == found


@pytest.mark.folder_only
def test_a_reftable_repository_has_its_branch(tmp_path):
    write(folder := tmp_path / "api" / "README", "")
    try:
        git(folder := folder.parent, "init", "--ref-format=reftable", "-b", "main")
    except subprocess.CalledProcessError:
        pytest.skip("git is older than 2.45")
    git(folder, "commit", "--allow-empty", "-m", "Start")
    git(folder, "worktree", "add", "-b", "hotfix", tree := tmp_path / "tree")
    git(folder, "switch", "-c", long := "fix/" + "rounding-" * 15)
    git(folder, "commit", "--allow-empty", "-m", "Round")
    for id, cwd, branch in (("a", folder, long), ("b", tree, "hotfix"), ("c", tree, None)):
        Session(cwd, id, branch="HEAD").turn("Find the leak", "It was the cursor.").hook()
        assert ask("show", id)["branch"] == branch
        if cwd == tree:
            git(tree, "switch", "--detach")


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
        "ssh://git@ssh.example.com:443/north/api.git",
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
