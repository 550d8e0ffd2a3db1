from datetime import UTC, datetime

import pytest

from backstory.core.bullets import FAILED, Bullet
from backstory.core.ids import Address
from backstory.core.records import DECISIONS, Record

GIST = "g7k2qx9m4c"


@pytest.mark.parametrize(
    ("line", "label", "words", "quotations"),
    [
        ('Agent: "No lock." [t4]', "Agent", "No lock.", ("No lock.",)),
        ('Ana-Li: "Say: "hi" [t9]" [t4]', "Ana-Li", 'Say: "hi" [t9]', ('Say: "hi" [t9]',)),
        ('You, to "Cap it?": "Later." [t4]', 'You, to "Cap it?"', "Later.", ("Cap it?", "Later.")),
        (
            '"/review", then "The lock" [t1]',
            "",
            '/review", then "The lock',
            ("/review", "The lock"),
        ),
        ('It went. (Agent: "No lock") [t4]', "Agent", "It went.", ("No lock",)),
        ('Set ("a"). (You: "f (x: "a")") [t4]', "You", 'Set ("a").', ('f (x: "a")',)),
        ('She moved. (Ana: "in Lisbon") [t4]', "Ana", "She moved.", ("in Lisbon",)),
        (f'It went. ("No lock") [{GIST}:t4] [{GIST}]', "", "It went.", ("No lock",)),
        (f'It went. ("A") [{GIST}:t4] ("B") [{GIST}:t6]', "", "It went.", ("A", "B")),
        (f'{FAILED}: `make` (Error: "x") [t4]', FAILED, '`make` (Error: "x")', ()),
        ('Commit 4be91c0 "Dedupe"', "", 'Commit 4be91c0 "Dedupe"', ()),
        ("Returns list [int]", "", "Returns list [int]", ()),
    ],
)
def test_a_bullet_gives_its_parts_whoever_wrote_it(line, label, words, quotations):
    bullet = Bullet(line)

    assert (bullet.label, bullet.words, bullet.quotations) == (label, words, quotations)


def test_a_bullet_is_written_as_it_is_read():
    assert str(Bullet.quoting("You", "No lock.", 4)) == 'You: "No lock." [t4]'
    assert str(Bullet.quoting("", "/review", 1).then("Go", 4)) == '"/review", then "Go" [t1] [t4]'
    assert str(Bullet.stating("It went.", "You", "No lock", 4)) == 'It went. (You: "No lock") [t4]'
    assert Bullet.citing("A title", Address(GIST, 4)).cites == [Address(GIST, 4)]


def test_a_bullets_id_is_the_one_on_disk_whatever_its_label():
    lines = ['Agent: "No lock." [t4]', 'Agent, before the change: "No lock." [t4]']

    assert {Bullet(line).id for line in lines} == {"bte6t"}


def test_a_record_gives_its_bullets_with_their_addresses():
    gist = Record(
        id=GIST,
        type="gist",
        title="Locks",
        project="shop",
        occurred_at=datetime(2026, 3, 1, tzinfo=UTC),
        written_by="rules",
        body='## Opening request\n"Drop it" [t1]\n\n'
        '## Decisions and discoveries\n* Agent: "No\n  lock." [t4]\n\n## Artefacts\n- a.py',
    )
    [decision] = gist.bullets(DECISIONS)

    assert gist.opening.quotations == ("Drop it",)
    assert (str(decision.address), decision.cites) == (f"{GIST}:bte6t", [Address(GIST, 4)])
    assert [bullet.words for bullet in gist.bullets()] == ["No lock.", "a.py"]


@pytest.mark.parametrize("id", [GIST, f"{GIST}:t4", f"{GIST}:b7k2q", f"{GIST}#open-threads"])
def test_an_address_is_written_as_it_is_read(id):
    address = Address.parse(f" [{id}] ")

    assert (address.base, str(address)) == (GIST, id)
