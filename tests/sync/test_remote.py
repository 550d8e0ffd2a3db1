import json
import shutil
import subprocess
from pathlib import Path

import pytest
from faults import changes, die, disturbed, needs_fork, saved
from machines import Machine
from support import Session, edit, git, make_repo, store, write

NOTHING = {"sessions": 0, "records": 0, "marks": 0, "tombstones": 0}
BRANCH = "backstory/default"
KILLED_AT_EVERY = 11  # of the changes that a sync makes


@pytest.fixture
def remote(tmp_path):
    git(tmp_path, "init", "--bare", "remote.git")
    return tmp_path / "remote.git"


@pytest.fixture
def laptop(home, remote):
    return linked(home, remote)


@pytest.fixture
def desktop(tmp_path, remote):
    return linked(tmp_path / "desktop", remote)


def linked(home, remote):
    (machine := Machine(home)).sync("--remote", remote)
    return machine


def output(repository, *args):
    return subprocess.check_output(["git", "-C", repository, *args]).decode(errors="replace")


def in_history(repository, word):
    return word in output(repository, "cat-file", "--batch-all-objects", "--batch")


def kept_anywhere(machine, word):
    clones = machine.home.rglob("clone.git")
    return machine.traces(word) + [clone for clone in clones if in_history(clone, word)]


def settle(*machines):
    """Sync until all agree. Returns the conflicts that were reported."""
    conflicts = [id for m in (*machines, *machines[:-1]) for id in m.sync()["conflicts"]]
    for machine in machines:
        synced = machine.sync()
        assert synced["sent"] == synced["received"] == NOTHING
    return conflicts


def tampered(remote, tmp_path, name, text):
    git(tmp_path, "clone", "-b", BRANCH, remote, "by-hand")
    write(tmp_path / "by-hand" / name, text)
    git(tmp_path / "by-hand", "add", ".")
    git(tmp_path / "by-hand", "commit", "-m", "By hand")
    git(tmp_path / "by-hand", "push")


def test_work_on_both_sides_merges(laptop, desktop, remote):
    laptop.capture("We deploy with Ansible.")
    desktop.talk("s", "Invoices must round half-even.", "Done.")
    assert laptop.run("sync").stdout == f"Sent 1 record. In step with {remote} ({BRANCH}).\n"
    assert desktop.run("sync").stdout.startswith("Received 1 record. Sent 1 session, 1 record.")
    assert settle(laptop, desktop) == []
    assert laptop.contents() == desktop.contents()
    assert "half-even" in laptop.recalled("invoices")[0]


def test_nothing_of_the_machine_travels(laptop, remote, repo):
    laptop.configure('exclude = ["quillwort"]')
    write(laptop.home / "templates" / "retro.md", "## quillwort")
    laptop.capture("We deploy with Ansible.", cwd=repo)
    laptop.sync()
    names = output(remote, "ls-tree", "--name-only", BRANCH).split()
    assert names == ["backstory.json", "projects.json", "records"]
    assert not in_history(remote, "quillwort")
    assert not in_history(remote, str(repo))
    assert not (laptop.home / ".git").exists()


def test_the_same_repository_is_the_same_project_under_any_name(laptop, desktop, tmp_path):
    url = "https://example.com/north/api.git"
    api = make_repo(tmp_path / "one" / "api", url)
    backend = make_repo(tmp_path / "two" / "backend", "git@example.com:north/api")
    namesake = make_repo(tmp_path / "two" / "api", "https://example.com/south/api.git")
    laptop.capture("Deploy on Fridays.", cwd=api)
    desktop.capture("Deploy with Ansible.", cwd=backend)
    desktop.capture("Deploy the south by hand.", cwd=namesake)
    settle(laptop, desktop)
    for machine, folder in ((laptop, api), (desktop, backend)):
        found = sorted(machine.recalled("deploy", cwd=folder))
        assert found == ["Deploy on Fridays.", "Deploy with Ansible."]
    assert desktop.recalled("deploy", cwd=namesake) == ["Deploy the south by hand."]
    assert "Ansible" in laptop.brief(api)

    desktop.talk("unsent", "The safe word is quillwort.", "Noted.", project="backend")
    desktop.talk("apart", "The south stays.", "Noted.", project="api")
    laptop.run("forget", "--project", "api", "--yes")
    settle(laptop, desktop)
    assert desktop.recalled("deploy", cwd=backend) + desktop.traces("quillwort") == []
    assert desktop.archived("apart")


def test_a_repository_known_by_its_first_commit_stays_one_whatever_remotes_it_gets(
    laptop, desktop, repo
):
    copy = Path(shutil.copytree(repo, repo.parent / "store", copy_function=shutil.copy))
    sides = (laptop, repo), (desktop, copy)
    for step in ("before", "after"):
        for machine, folder in sides:
            if step == "after":
                git(folder, "remote", "add", "origin", f"https://example.com/{folder.name}.git")
            machine.capture(f"Said {step} in {folder.name}.", cwd=folder)
        settle(laptop, desktop)
    assert [len(machine.recalled("said", cwd=folder)) for machine, folder in sides] == [4, 4]


@pytest.mark.parametrize(
    "remotes", [("a:north/site", "a:south/site"), ("", "a:south/www"), ("", "")]
)
def test_repositories_from_one_template_stay_apart(laptop, desktop, tmp_path, remotes):
    template, folders = make_repo(tmp_path / "starter"), []
    for machine, customer, url in zip((laptop, desktop), ("north", "south"), remotes, strict=True):
        git(template, "clone", template, folder := tmp_path / customer / "site")
        git(folder, "commit", "--allow-empty", "-m", f"Name {customer}")
        machine.capture("Cloned from the template.", cwd=folder)
        git(folder, "remote", *(("set-url", "origin", url) if url else ("remove", "origin")))
        machine.capture(f"The customer is {customer}.", cwd=folder)
        folders.append(folder)
    settle(laptop, desktop)
    assert laptop.recalled("customer", cwd=folders[0]) == ["The customer is north."]
    assert desktop.recalled("customer", cwd=folders[1]) == ["The customer is south."]


@pytest.mark.parametrize("sign", ["code", "two branches", "origin", "a known project's origin"])
def test_a_repository_of_code_is_refused_and_not_remembered(home, remote, repo, sign):
    machine = Machine(home)
    if "origin" in sign:
        git(repo, "remote", "add", "origin", remote)
    else:
        write(repo / ("app.py" if sign == "code" else "README.md"), "")
        git(repo, "add", ".")
        git(repo, "commit", "-m", "Begin")
        git(repo, "push", remote, "main", *["main:next"] * (sign != "code"))
    machine.capture("The merger is in May.", cwd=repo if "known" in sign else home.parent)
    cwd = repo if sign == "origin" else home.parent
    told = machine.run("sync", "--remote", remote, "--auto", cwd=cwd, status=1).stderr
    assert "repository of code" in told
    assert not in_history(remote, "merger")
    assert "no remote" in machine.run("sync", status=1).stderr


def test_a_new_repository_with_a_readme_will_do(home, remote, repo):
    write(repo / "README.md", "# memory")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Begin")
    git(repo, "push", remote, "main")
    Machine(home).capture("The merger is in May.")
    linked(home, remote)
    assert in_history(remote, "merger")


def test_plain_folders_are_matched_by_path_before_name(laptop, desktop, tmp_path):
    folders = [write(tmp_path / top / "notes" / "file", "").parent for top in ("work", "home")]
    for machine, order in ((laptop, folders), (desktop, folders[::-1])):
        for folder in order:
            machine.capture(f"About {folder.parent.name}, on {machine.home.name}.", cwd=folder)
    settle(laptop, desktop)
    found = laptop.recalled("about", cwd=folders[0])
    assert sorted(found) == ["About work, on .backstory.", "About work, on desktop."]


def test_an_edit_travels_and_meets_a_supersession_without_a_conflict(laptop, desktop):
    fabric, ansible = (laptop.capture(f"We deploy with {tool}.") for tool in ("Fabric", "Ansible"))
    settle(laptop, desktop)
    edit(laptop.file(fabric), "\nWe deploy with Fabric", "\nWe deploy with Fabric 2")
    desktop.run("supersede", fabric, "--by", ansible, "--reason", "It is unmaintained.")
    assert settle(laptop, desktop) == []
    assert laptop.contents() == desktop.contents()
    assert desktop.text(fabric) == "We deploy with Fabric 2."
    assert [hit["id"] for hit in laptop.recall("deploy with Fabric")] == [ansible]


def test_a_record_edited_on_both_sides_keeps_both_and_is_reported(laptop, desktop):
    id = laptop.capture("Staging is at the usual port.")
    settle(laptop, desktop)
    edit(laptop.file(id), "\nStaging is at the usual port", "\nStaging is at 8443")
    edit(desktop.file(id), "\nStaging is at the usual port", "\nStaging is at 9000")
    laptop.sync()
    assert f"{id} was edited on both sides" in desktop.run("sync").stdout
    assert settle(laptop, desktop) == []
    assert "9000" in laptop.text(id).partition("## Another version\n")[0]
    assert laptop.text(id).endswith("\n> Staging is at 8443.")
    edit(laptop.file(id), laptop.text(id), "Staging is at 8443.")
    assert settle(laptop, desktop) == []
    assert desktop.text(id) == "Staging is at 8443."


def test_a_gist_edited_here_takes_in_the_turns_from_there(laptop, desktop, repo):
    session = Session(repo).turn(
        "Fix the rounding.",
        "The root cause was that totals were floats, so I switched them to integer cents.",
    )
    session.imported()
    settle(laptop, desktop)
    edit(desktop.records()[0], "integer cents", "whole cents")
    session.turn("And the cache?", "The root cause was a stale Redis key in checkout.").imported()
    assert settle(laptop, desktop) == []
    assert laptop.contents() == desktop.contents()
    assert "whole cents" in laptop.gist()
    assert "stale Redis key" in laptop.gist()


def test_a_session_that_went_on_in_both_keeps_every_turn_once(laptop, desktop):
    laptop.talk("s", "Start.", "yes")
    settle(laptop, desktop)
    laptop.talk("s", "Start.", "yes", "On the train.", "yes")
    desktop.talk("s", "Start.", "yes", "At the desk.", "no")
    settle(laptop, desktop)
    assert desktop.archived("s") == ["Start.", "yes", "On the train.", "yes", "At the desk.", "no"]
    assert laptop.contents() == desktop.contents()
    assert "t5" in desktop.recall("desk")[0]["id"]


def test_of_two_supersessions_the_later_holds(laptop, desktop):
    a, b, c, d, e = (laptop.capture(f"Use plan {name}.") for name in "abcde")
    settle(laptop, desktop)
    for machine, old, by in ((desktop, a, b), (laptop, a, c), (laptop, d, e), (desktop, e, d)):
        machine.run("supersede", old, "--by", by, "--reason", "Better.")
    settle(laptop, desktop)
    assert laptop.contents() == desktop.contents()
    records = laptop.contents()["records"]
    assert {id: r.superseded_by for id, r in records.items() if r.superseded_by} == {a: c, e: d}
    assert records[b].supersedes == {}


def test_a_tombstone_wins_and_a_purge_clears_the_history(laptop, desktop, remote):
    id = laptop.capture("The safe word is quillwort.")
    laptop.capture("This one stays.")
    settle(laptop, desktop)
    assert "sync --purge" in laptop.run("forget", id, "--yes").stderr
    assert kept_anywhere(laptop, "quillwort") == []
    edit(desktop.file(id), "\nThe safe word", "\nOur safe word")
    desktop.sync()
    for machine in (laptop, desktop):
        assert "history keeps forgotten text" in machine.run("sync").stderr
        assert kept_anywhere(machine, "quillwort") == []
    assert in_history(remote, "quillwort")

    laptop.run("sync", "--purge", "--yes")
    desktop.capture("And this.")
    settle(laptop, desktop)
    git(remote, "gc", "--prune=now")
    assert not in_history(remote, "quillwort")
    assert kept_anywhere(laptop, "quillwort") + kept_anywhere(desktop, "quillwort") == []
    assert len(laptop.contents()["records"]) == 2


@pytest.mark.parametrize("first", ["laptop", "desktop"])
def test_what_was_derived_elsewhere_loses_a_forgotten_turn_too(laptop, desktop, first, remote):
    said = "The root cause was that the keys were missing from the zinnia vault."
    id = laptop.talk("s", "Why do the keys fail?", said, "Thanks.", "Welcome.")
    settle(laptop, desktop)
    desktop.run("mental-model", "create", "keys", "--query", "Why were the keys missing?")
    desktop.run("reflect", "--scope", "session:s", "--save")
    assert len(desktop.traces("zinnia")) > 3
    laptop.run("forget", f"{id}:t2", "--yes")
    settle(*((laptop, desktop) if first == "laptop" else (desktop, laptop)))
    assert kept_anywhere(laptop, "zinnia") + kept_anywhere(desktop, "zinnia") == []
    assert "zinnia" not in output(remote, "archive", BRANCH)
    assert laptop.contents() == desktop.contents()


def test_a_file_deleted_by_hand_is_not_forgotten(laptop):
    id = laptop.capture("We deploy with Ansible.")
    laptop.sync()
    laptop.file(id).unlink()
    assert laptop.sync()["received"]["records"] == 1


def test_one_machines_pattern_takes_nothing_from_another(laptop, desktop):
    desktop.configure('redact = ["ACME-\\\\d+"]')
    laptop.talk("s", "The ticket is ACME-4471.", "Noted.")
    id = laptop.capture("Refund ACME-4472.\nSoon.")
    settle(laptop, desktop)
    edit(desktop.file(id), "Soon.", "Today.")
    desktop.talk("s", "The ticket is ACME-4471.", "Noted.", "Close it.")
    assert settle(laptop, desktop) == []
    assert laptop.archived("s") == ["The ticket is ACME-4471.", "Noted.", "Close it."]
    assert laptop.text(id) == "Refund ACME-4472.\nToday."
    assert desktop.archived("s")[0] == "The ticket is [redacted]."
    assert "ACME" not in desktop.text(id)


def test_what_names_a_turn_follows_it_through_a_merge(laptop, desktop):
    id = laptop.talk("s", "Start.", "Started.")
    settle(laptop, desktop)
    cause = "The root cause of the timeouts is that the {} gateway drops idle connections."
    for machine, word in ((laptop, "Zanzibar"), (desktop, "Larkspur")):
        said = f"Why {machine.home.name}?", cause.format(word)
        machine.talk("s", "Start.", "Started.", *said, "More?", f"Ask the {word[:3]} team.")
    saved = desktop.ask("reflect", "--scope", "session:s", "--save")["id"]
    by = ["--by", desktop.capture("It is mended."), "--reason", "Mended."]
    for machine in (laptop, desktop):
        machine.run("forget", f"{id}:t6", "--yes")
    desktop.run("supersede", f"{id}:t4", *by)
    settle(laptop, desktop)
    assert laptop.contents() == desktop.contents()
    assert laptop.traces("Lar team") + laptop.traces("Zan team") == []
    assert "Zanzibar" in laptop.recalled("Zanzibar", "--type", "turn")[0]
    line = next(x for x in laptop.text(saved).split("\n") if "Larkspur" in x)
    assert "Larkspur" in laptop.archived("s")[int(line.rpartition(":t")[2].strip("]")) - 1]
    assert laptop.recalled("Larkspur") == ["It is mended."]


def test_a_fork_takes_over_the_shared_turns_in_each_store(laptop, desktop, repo):
    parent = Session(repo).turn("Why the timeouts?", "The gateway drops connections.")
    fork = parent.fork("fork").turn("Add a keep-alive.", "Added.")
    parent.turn("Try a wombat.", "It is no good.").imported()
    fork.imported()
    settle(laptop, desktop)
    laptop.run("forget", "s1", "--yes")
    settle(laptop, desktop)
    assert laptop.contents() == desktop.contents()
    assert desktop.archived("fork")[::2] == ["Why the timeouts?", "Add a keep-alive."]


@pytest.mark.parametrize("first", [0, 1])
def test_a_forgotten_project_takes_the_notes_that_were_not_yet_synced(laptop, desktop, first):
    laptop.capture("Money is cents.", "--project", "shop")
    settle(laptop, desktop)
    desktop.capture("The Zanzibar merger closes in May.", "--project", "shop")
    laptop.run("forget", "--project", "shop", "--yes")
    desktop.capture("We start afresh.", "--project", "shop")
    (laptop, desktop)[first].sync()
    settle(laptop, desktop)
    assert kept_anywhere(laptop, "Zanzibar") + desktop.traces("Zanzibar") == []
    assert laptop.recalled("afresh", "--project", "shop")


def test_a_renamed_note_supersedes_what_it_was(laptop, desktop):
    path = write(laptop.home / "projects" / "global" / "deploy.md", "We deploy on Fridays.")
    settle(laptop, desktop)
    write(path.rename(path.with_name("release.md")), "We deploy on Tuesdays.")
    settle(laptop, desktop)
    assert laptop.recalled("deploy") == desktop.recalled("deploy") == ["We deploy on Tuesdays."]


@pytest.mark.promise("Exports and syncs lose nothing")
def test_offline_loses_nothing(laptop, desktop, remote):
    laptop.capture("Written on the train.")
    away = remote.rename(remote.with_name("away"))
    assert "Nothing is lost" in laptop.run("sync", status=1).stderr
    laptop.run("sync", "--remote", "mistyped", status=1)
    away.rename(remote)
    settle(laptop, desktop)
    assert desktop.recalled("train") == ["Written on the train."]


def test_a_refused_push_leaves_no_forgotten_text_here(laptop, remote):
    id = laptop.capture("The safe word is quillwort.")
    laptop.sync()
    laptop.run("forget", id, "--yes")
    git(remote, "config", "receive.maxInputSize", "1")
    laptop.run("sync", status=1)
    assert kept_anywhere(laptop, "quillwort") == []


def test_machines_that_sync_at_the_same_moment_all_succeed(laptop, desktop, tmp_path, remote):
    machines = laptop, desktop, linked(tmp_path / "third", remote)
    for number, machine in enumerate(machines):
        machine.capture(f"Note {number}.")
    for process in [machine.spawn("sync") for machine in (*machines, laptop)]:
        laptop.finish(process)
    assert len(output(remote, "ls-tree", f"{BRANCH}:records").splitlines()) == 3


@needs_fork
def test_a_sync_that_is_killed_is_finished_by_the_next(laptop, desktop, remote, tmp_path):
    edited, gone = laptop.capture("Port 80."), laptop.capture("The safe word is quillwort.")
    laptop.talk("s", "Start.", "Started.")
    settle(laptop, desktop)
    edit(desktop.file(edited), "\nPort 80.", "\nPort 8443.")
    desktop.run("forget", gone, "--yes")
    desktop.talk("s", "Start.", "Started.", "At the desk.")
    desktop.sync()
    laptop.talk("s", "Start.", "Started.", "On the train.")
    restore, tip = saved(tmp_path), output(remote, "rev-parse", BRANCH).strip()
    points, clean = len(changes("sync")), laptop.contents()
    assert points > 30
    for point in range(points - 1, 0, -KILLED_AT_EVERY):
        restore()
        git(remote, "update-ref", f"refs/heads/{BRANCH}", tip)
        assert disturbed(die, point, "sync") is None
        assert laptop.sync()["conflicts"] == []
        assert laptop.contents() == clean, point
        assert kept_anywhere(laptop, "quillwort") == []
        assert "On the train." in output(remote, "archive", BRANCH)


def test_a_damaged_clone_or_a_lost_agreement_costs_nothing(laptop, desktop):
    laptop.talk("s", "Invoices must round half-even.", "Done.")
    settle(laptop, desktop)
    (laptop.home / "local/sync/clone.git/HEAD").unlink()
    (laptop.home / "local/sync/agreement.json").write_text("{")
    assert settle(laptop, desktop) == []
    assert laptop.contents() == desktop.contents()


def test_a_remote_that_went_back_in_time_undoes_no_edit(laptop, remote):
    id = laptop.capture("Port 80.")
    laptop.sync()
    edit(laptop.file(id), "\nPort 80.", "\nPort 8443.")
    laptop.sync()
    git(remote, "update-ref", f"refs/heads/{BRANCH}", f"{BRANCH}~")
    laptop.sync()
    assert laptop.text(id) == "Port 8443."


def test_a_damaged_file_in_the_remote_is_named_and_blocks_nothing(laptop, remote, tmp_path):
    tampered(remote, tmp_path, "records/n1.json", "{")
    laptop.capture("We deploy with Ansible.")
    synced = laptop.sync()
    assert "records/n1.json" in synced["problems"][0]
    assert synced["sent"]["records"] == 1


def test_a_remote_of_a_newer_format_is_refused_untouched(laptop, remote, tmp_path):
    tampered(remote, tmp_path, "backstory.json", json.dumps({"format": 3}))
    before = output(remote, "rev-parse", BRANCH)
    laptop.capture("We deploy with Ansible.")
    assert "upgrade backstory" in laptop.run("sync", status=1).stderr
    assert output(remote, "rev-parse", BRANCH) == before


def test_banks_that_share_a_remote_stay_apart(laptop, desktop, remote):
    laptop.capture("Only for work.", "--bank", "My work..")
    assert "no remote yet" in laptop.run("sync", "--bank", "My work..", status=1).stderr
    for machine in (laptop, desktop):
        machine.sync("--bank", "My work..", "--remote", remote)
    settle(laptop, desktop)
    assert desktop.recalled("work") == []
    assert desktop.recalled("work", "--bank", "My work..") == ["Only for work."]


def test_it_connects_as_the_users_own_git_would(home, remote, repo):
    ssh = write(home.with_name("ssh"), 'for last; do :; done; exec sh -c "git ${last#git-}"')
    env = {"GIT_SSH_COMMAND": f"sh {ssh}", "GIT_SSH_VARIANT": "simple"}
    env["GIT_DIR"] = str(repo / ".git")  # as in a hook of another repository
    Machine(home).capture("We deploy with Ansible.")
    Machine(home).sync("--remote", f"me@example.com:{remote}", env=env)
    assert in_history(remote, "Ansible")
    assert not in_history(repo, "Ansible")


def test_a_password_in_the_url_is_never_shown(home, remote):
    url = "https://ana:" + "hunter2" * 2 + "@example.com/memory.git"
    git(".", "config", "--global", f"url.{remote}.insteadOf", url)
    assert Machine(home).sync("--remote", url)["remote"] == "https://example.com/memory.git"
    assert " https://example.com/memory.git, on request" in Machine(home).run("status").stdout


@pytest.mark.real_worker
def test_it_runs_by_itself_only_once_asked(laptop, remote, repo):
    session = Session(repo).turn("Fix the rounding.", "Use integer cents.").hook()
    assert not in_history(remote, "integer cents")
    laptop.sync("--auto")
    session.turn("And the cache?", "A stale Redis key.").hook()
    assert in_history(remote, "stale Redis")
    laptop.finish(laptop.spawn("capture", "We deploy with Ansible."))
    laptop.settle()
    assert in_history(remote, "Ansible")

    remote.rename(remote.with_name("away"))
    session.turn("Offline?", "Still captured.").hook()
    assert "Still captured." in laptop.archived("s1")
    assert "Cannot sync" in (store() / "local" / "problems.log").read_text()
