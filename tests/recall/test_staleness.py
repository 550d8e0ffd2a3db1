import pytest
from support import Session, capture, git, recall, write

from backstory import Memory

pytestmark = pytest.mark.on_postgres_if_asked


@pytest.fixture
def committed(repo):
    for name in ("src/tax.py", "src/cart.py", "src/kept.py"):
        write(repo / name, f"# {name}\n" * 20)
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Add the modules")


def test_a_hit_says_that_its_file_was_deleted_or_renamed(repo, committed):
    capture("Rounding is in src/tax.py, called from cart.py and kept.py; see node.js.", cwd=repo)
    assert recall("rounding", cwd=repo)[0]["remarks"] == []
    git(repo, "mv", "src/tax.py", "src/vat.py")
    git(repo, "rm", "src/cart.py")
    git(repo, "commit", "-m", "Tidy up")
    assert recall("rounding", cwd=repo)[0]["remarks"] == [
        "Stale: src/tax.py has since been renamed to src/vat.py.",
        "Stale: src/cart.py has since been deleted.",
    ]


async def test_without_git_a_file_that_a_session_changed_is_known_to_be_gone(repo, committed):
    session = Session(repo).user("Mend the sums").call("Edit", {"file_path": f"{repo}/src/tax.py"})
    session.assistant("The rounding in tax.py is now half to even.").imported()
    (repo / "src/tax.py").unlink()
    [hit, *_] = (await Memory().recall("rounding")).hits
    assert "src/tax.py is no longer in the working tree" in hit.remarks[0]


def test_the_files_of_another_branch_share_one_remark(repo, committed):
    session = Session(repo).user("Add the coupons")
    for name in ("coupon", "voucher", "gift"):
        session.call("Edit", {"file_path": f"{repo}/src/{name}.py"})
    session.assistant("Discounts are in coupon.py, voucher.py and gift.py.").imported()
    [remark] = recall("discounts", cwd=repo)[0]["remarks"]
    assert "src/coupon.py and 2 other files are no longer" in remark
