from gist.sessions import artefacts, commit, edit, tool


def test_branch_commit_and_pull_request_lead_and_files_follow_by_folder():
    turns = [
        tool("git switch -c", ("branch", "fix/double-charge")),
        edit("/srv/billing/app/webhooks.py"),
        edit("/srv/billing/app/charges.py"),
        commit(),
        tool("git push", ("push", "fix/double-charge"), ("pr", "212")),
        edit("/srv/billing/refunds.py"),
    ]

    assert artefacts(*turns, branch="main") == [
        'Branch fix/double-charge; commit 4be91c0 "Dedupe charges", pushed; PR #212',
        "app/{charges.py, webhooks.py}",
        "Edited after the last commit: refunds.py",
    ]


def test_scratch_files_are_left_out_even_of_a_project_among_them():
    paths = ["/tmp/probe.py", "/home/a/.claude/plans/x.md", "/tmp/billing/retry.py"]

    assert artefacts(*map(edit, paths), folder="/tmp/billing") == ["retry.py"]


def test_windows_paths_are_named_from_the_project():
    assert artefacts(edit("C:\\billing\\app\\a.py"), folder="C:\\billing") == ["app/a.py"]


def test_an_amended_commit_is_listed_once():
    assert artefacts(commit(), commit(name="77d01aa")) == ['Commit 77d01aa "Dedupe charges"']
