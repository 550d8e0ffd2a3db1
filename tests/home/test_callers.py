"""Every way in makes the same choice of bank, and meets the same policy."""

import pytest
from support import Session, ask, capture, configure, make_repo, recalled, run, serving, traces

from backstory import InvalidInput, Memory


async def test_a_scope_chooses_its_projects_bank_from_python_as_from_a_command():
    configure('[banks]\npayroll = "work"')
    capture("Salaries are paid on the 25th.", "--project", "payroll")
    [hit] = (await Memory().recall("salaries", scope="project:payroll")).hits
    assert (hit.bank_id, [hit.text]) == ("work", recalled("salaries", "--scope", "project:payroll"))


def test_an_agent_keeps_to_its_bank_whatever_scope_it_names(repo):
    configure('[banks]\npayroll = "work"')
    capture("Salaries are paid on the 25th.", "--project", "payroll")
    with serving(repo) as client:
        assert "25th" not in client.call("recall", query="salaries", scope="project:payroll")


def test_an_export_is_restored_to_the_bank_that_it_would_be_made_from(repo, tmp_path):
    capture("The merger is in May.", "--bank", "old", "--global")
    run("export", path := tmp_path / "old.zip", "--bank", "old")
    configure('[banks]\nshop = "work"')
    run("import", path, cwd=repo)
    assert recalled("merger", cwd=repo) == ["The merger is in May."]
    assert recalled("merger", "--bank", "default") == []


def test_an_agent_stores_no_reason_during_a_pause(repo):
    with serving(repo) as client:
        notes = [client.call("capture", text=f"The queue is {it}.") for it in ("Redis", "SQS")]
        old, new = (said.split()[2].rstrip(",") for said in notes)
        run("pause")
        assert "paused" in client.call("supersede", id=old, by=new, reason="quillwort", fails=True)
    assert not traces("quillwort")


def test_an_agent_in_an_excluded_folder_keeps_no_global_note(tmp_path):
    configure('exclude = ["payroll"]')
    with serving(make_repo(tmp_path / "payroll")) as client:
        assert "exclude" in client.call("capture", text="quillwort", scope="global", fails=True)
    assert not traces("quillwort")


async def test_a_plan_that_is_out_of_date_destroys_nothing(repo):
    session, memory = Session(repo).turn("Try something.", "Tried it.").imported(), Memory()
    listed = await memory.forget("s1", dry_run=True)
    session.turn("Now the real work.", "The quillwort gateway drops connections.").imported()

    with pytest.raises(InvalidInput, match="changed"):
        await memory.forget("s1", plan=listed.plan)
    assert ask("status")["turns"] == 4
    listed = await memory.forget("s1", dry_run=True)
    assert (await memory.forget("s1", plan=listed.plan)).destroyed == listed.destroyed
    assert ask("status")["turns"] == 0
