"""A bank is a hard boundary, and what is excluded is never captured."""

import shutil

import pytest
from support import (
    Session,
    archived,
    ask,
    brief,
    capture,
    configure,
    git,
    make_repo,
    recall,
    recalled,
    run,
    traces,
)

from backstory import InvalidInput, Memory, NotFound

pytestmark = pytest.mark.on_postgres

PROMPT, ANSWER = "Plan the Larkspur merger", "We decided to announce it in May."


@pytest.mark.folder_only
def test_no_command_crosses_a_bank(repo):
    id = capture("The depot closes early.", "--global", "--bank", "work")
    Session(repo).turn(PROMPT, ANSWER).imported("--bank", "work")
    for bank in ([], ["--bank", "other"], ["--bank", "Work"]):
        run("reindex", *bank)
        assert not recall("depot Larkspur", "--scope", "all", *bank)
        assert ask("context", *bank, cwd=repo)["context"] == ""
        assert ask("status", *bank)["projects"] == []
        run("show", id, *bank, status=1)
        run("forget", "s1", "--yes", *bank, status=1)
    assert brief(repo) == ""
    assert "Larkspur" in brief(repo, env={"BACKSTORY_BANK": "work"})
    assert all(name.startswith("banks/work/") for name in traces("Larkspur") + traces("depot"))


def test_the_flag_beats_the_environment_which_beats_the_config(repo):
    configure('bank = "usual"\n[banks]\nshop = "mapped"')
    env = {"BACKSTORY_BANK": "env"}
    assert ask("status")["bank_id"] == "usual"
    assert ask("status", cwd=repo)["bank_id"] == "mapped"
    assert ask("status", cwd=repo, env=env)["bank_id"] == "env"
    assert ask("status", "--bank", "flag", cwd=repo, env=env)["bank_id"] == "flag"


@pytest.mark.folder_only
@pytest.mark.parametrize("by", ["name", "folder"])
def test_a_mapped_project_is_kept_in_its_bank_by_every_way_in(repo, tmp_path, by):
    configure(f"[banks]\n'{repo if by == 'folder' else 'shop'}' = 'work'")
    Session(repo, "hooked").turn(PROMPT, ANSWER).hook()
    Session(repo, "imported").turn(PROMPT, ANSWER)
    Session(make_repo(tmp_path / "blog"), "elsewhere").turn("Write a post", "Done.")
    run("import")
    capture("Larkspur, said here", cwd=repo)
    capture("Larkspur, said by name", "--project", "shop")
    assert all(name.startswith("banks/work/") for name in traces("Larkspur"))
    assert ask("status", cwd=repo)["records"] == {"gist": 2, "note": 2}
    assert "said by name" in brief(repo)
    assert archived("elsewhere")


@pytest.mark.folder_only
@pytest.mark.parametrize("config", ["[banks]\nshop = 'work'", "exclude = ['shop']"])
def test_the_config_still_holds_for_a_repository_restored_from_a_backup(repo, config):
    capture("Seen before.", cwd=repo)
    configure(config)
    shutil.copytree(repo.rename(repo.with_name("backup")), repo)
    Session(repo).turn(PROMPT, ANSWER).hook()
    assert not recall("Larkspur")


@pytest.mark.folder_only
def test_a_project_that_is_mapped_later_is_imported_whole_into_its_bank(repo, home):
    session = Session(repo).turn(PROMPT, ANSWER).imported()
    configure("[banks]\nshop = 'work'")
    session.turn("go on", "Done.").imported()
    assert archived("s1", home / "banks" / "work") == [PROMPT, ANSWER, "go on", "Done."]


NAMES = ["..", ".", "../x", "/etc", "a/b", "a\\b", "a%2Fb", "A/B", "con", "x ", "é", "e\u0301", "*"]


@pytest.mark.folder_only
@pytest.mark.promise("Projects and banks stay apart")
async def test_no_name_of_a_bank_or_a_project_escapes_or_meets_another(home):
    memory = Memory()
    for name in NAMES:
        await memory.retain(f"depot {name}.", bank_id=name, project=name)
    for name in NAMES:
        [hit] = (await memory.recall("depot", bank_id=name)).hits
        assert (hit.text, hit.bank_id, hit.project) == (f"depot {name}.", name, name)
    assert list(home.parent.iterdir()) == [home]
    assert len(list(home.glob("banks/*/projects/*/notes/*.md"))) == len(NAMES)
    assert len({path.name.lower() for path in home.glob("banks/*")}) == len(NAMES)


@pytest.mark.folder_only
def test_the_hook_escapes_a_banks_name_as_commands_do(repo, home):
    Session(repo).turn(PROMPT, ANSWER).hook(env={"BACKSTORY_BANK": "../Up"})
    assert recall("Larkspur", "--bank", "../Up")
    assert all(name.startswith("banks/") for name in traces("Larkspur"))


@pytest.mark.folder_only
@pytest.mark.parametrize("name", ["", " ", "a\nb", "x" * 300])
def test_an_unusable_name_is_refused(home, name):
    for option in ("--bank", "--project"):
        assert option[2:] in run("capture", "x", option, name, status=1).stderr
    assert not home.exists()


async def test_a_bound_memory_keeps_to_its_bank():
    user = Memory().bank("user-42")
    kept = await user.retain("We deploy with Ansible.")
    assert recalled("deploy", "--bank", "user-42") == ["We deploy with Ansible."]
    with pytest.raises(NotFound):
        await Memory().expand(kept.id)
    with pytest.raises(InvalidInput):
        await user.recall("deploy", bank_id="user-43")
    with pytest.raises(InvalidInput):
        user.bank("user-43")


@pytest.mark.folder_only
@pytest.mark.parametrize("by", ["name", "folder", "parent", "tilde"])
@pytest.mark.promise("What is excluded or paused leaves nothing")
def test_an_excluded_project_leaves_nothing(home, tmp_path, by):
    repo = make_repo(home.parent / "clients" / "shop")
    git(repo, "worktree", "add", tree := tmp_path / "hotfix")
    entry = {"name": "shop", "folder": repo, "parent": repo.parent, "tilde": "~/clients/"}[by]
    configure(f"exclude = ['{entry}']")
    for id, folder in (("a", repo), ("b", tree)):
        Session(folder, id).turn(PROMPT, ANSWER).hook(last_assistant_message=PROMPT)
    Session(make_repo(home.parent / "clients-old" / "shopping")).turn("Write a post", "Done.")
    result = ask("import")
    assert (result["excluded_sessions"], result["projects"]) == (2, ["shopping"])
    assert not traces("Larkspur")


REMOTE = "git@example.com:acme/hr.git"
SPELLINGS = [
    *("Payroll", "payroll/", "pay*", "clients/payroll", "~/clients/payroll/*", "~/Clients/PAYROLL"),
    *("$HOME/clients/payroll", "${HOME}/clients/**", "~/*/payroll", "~/link", "~/clients"),
    *(REMOTE, "https://example.com/acme/hr", "https://example.com/acme", "acme/hr"),
]


@pytest.mark.folder_only
@pytest.mark.parametrize("entry", SPELLINGS)
@pytest.mark.parametrize("config", ["exclude = ['{}']", "banks = {{'{}' = 'work'}}"])
@pytest.mark.promise("What is excluded or paused leaves nothing")
def test_the_config_holds_for_every_spelling_and_clone(home, tmp_path, repo, config, entry):
    payroll = make_repo(home.parent / "clients" / "payroll", REMOTE)
    (home.parent / "link").symlink_to(payroll)
    clone = make_repo(tmp_path / "hotfix", "https://example.com/acme/hr")
    configure(config.format(entry))
    for id, folder in enumerate([payroll, clone, make_repo(clone / "vendor" / "lib")]):
        Session(folder, f"s{id}").turn(PROMPT, ANSWER).imported()
    Session(repo, "other").turn("Write a post", "Done.").imported()
    assert archived("other")
    assert {name[:11] for name in traces("Larkspur")} == (
        {"banks/work/"} if "banks" in config else set()
    )


@pytest.mark.folder_only
@pytest.mark.parametrize("entry", ["~/payroll", "~/clients"])
def test_an_excluded_folder_covers_a_clone_before_any_session_has_run_in_it(home, tmp_path, entry):
    make_repo(home.parent / "payroll", REMOTE)
    make_repo(home.parent / "clients" / "payroll", REMOTE)
    configure(f"exclude = ['{entry}']")
    Session(make_repo(tmp_path / "hotfix", REMOTE)).turn(PROMPT, ANSWER).hook()
    assert not traces("Larkspur")


@pytest.mark.folder_only
def test_an_excluded_repository_stays_so_when_it_is_renamed(repo):
    configure("exclude = ['shop']")
    Session(repo, "a").turn(PROMPT, ANSWER).hook()
    Session(repo.rename(repo.with_name("store")), "b").turn(PROMPT, ANSWER).hook()
    assert not traces("Larkspur")


@pytest.mark.parametrize("entry", ["$NO_SUCH_VARIABLE/shop", "~nobody-here/shop", "../shop"])
def test_an_entry_that_can_match_nothing_is_refused_by_name(entry):
    configure(f"exclude = ['{entry}']")
    assert entry in run("status", status=1).stderr


def test_the_most_specific_entry_chooses_the_bank(home):
    configure("[banks]\n'~/work' = 'work'\n'~/work/acme' = 'acme'\n'~/own' = 'own'")
    for folder, bank in (("work/acme/lib", "acme"), ("work/lib", "work"), ("own/lib", "own")):
        repo = make_repo(home.parent / folder, REMOTE)
        capture("Seen.", cwd=repo)
        assert ask("status", cwd=repo)["bank_id"] == bank


def wander(folders, way):
    """Each exchange begins where the one before it ended, and moves on in its course."""
    session = Session(folders[0])
    for number, folder in enumerate(folders):
        session.user(f"Question {number}").call("Bash", {"command": "cd there"})
        session.cwd = folder
        session.assistant(f"Moved {number}")
        getattr(session, way)()
        session.turn(f"Work in {folder.name}", f"Done in {folder.name}")
        getattr(session, way)()
    return session


@pytest.mark.folder_only
@pytest.mark.parametrize("way", ["hook", "imported"])
def test_a_visit_to_an_excluded_folder_is_left_out(repo, tmp_path, way):
    configure("exclude = ['larkspur']")
    wander([repo, make_repo(tmp_path / "larkspur"), repo], way).imported()
    kept = ["Question 0", "cd there", "Moved 0", *["Work in shop", "Done in shop"] * 2]
    assert archived("s1") == kept


@pytest.mark.folder_only
@pytest.mark.parametrize("way", ["hook", "imported"])
def test_a_visit_to_a_folder_of_another_bank_is_kept_there(repo, home, tmp_path, way):
    configure("[banks]\nledger = 'work'")
    wander([repo, make_repo(tmp_path / "ledger"), repo], way).imported()
    own = ["Question 0", "cd there", "Moved 0", *["Work in shop", "Done in shop"] * 2]
    visit = ["Question 1", "cd there", "Moved 1", "Work in ledger", "Done in ledger"]
    assert archived("s1") == own
    assert archived("s1", home / "banks" / "work") == [*visit, "Question 2", "cd there", "Moved 2"]
    assert ask("status", "--bank", "work")["projects"] == ["ledger"]


@pytest.mark.folder_only
@pytest.mark.parametrize("way", ["hook", "imported"])
def test_a_session_that_leaves_a_banks_folder_stays_in_that_bank(repo, home, tmp_path, way):
    configure("[banks]\nledger = 'work'")
    wander([make_repo(tmp_path / "ledger"), repo], way)
    assert archived("s1") == []
    assert len(archived("s1", home / "banks" / "work")) == 10


@pytest.mark.folder_only
def test_a_hooks_own_words_go_where_their_exchange_does(repo, tmp_path):
    configure("exclude = ['payroll']")
    session = Session(repo).turn("Write a post", "Done.")
    session.cwd = make_repo(tmp_path / "payroll")
    session.user(PROMPT).cwd = repo
    session.call("Bash", {"command": "ls"}).hook(last_assistant_message="Larkspur is in May.")
    assert archived("s1") == ["Write a post", "Done."]


@pytest.mark.folder_only
def test_an_exclusion_holds_from_the_next_hook_on(repo):
    configure("exclude = []")
    session = Session(repo).turn("Write a post", "Done.").hook()
    configure("exclude = ['shop']")
    session.turn(PROMPT, ANSWER).hook()
    assert not traces("Larkspur")


@pytest.mark.folder_only
@pytest.mark.parametrize("config", ["exclude = ['shop'", "exclude = 'shop'", "banks = ['shop']"])
def test_a_config_that_may_hold_an_exclusion_stops_capture_until_it_is_mended(repo, config):
    configure(config)
    Session(repo).turn(PROMPT, ANSWER).hook(wait=False)
    assert not traces("Larkspur")
    assert "config.toml" in run("status", status=1).stderr
    configure("")
    assert "config.toml" in ask("status")["problems"][0]
