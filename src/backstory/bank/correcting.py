"""Supersede a memory by a note that is written for the purpose."""

from backstory.bank.browsing import Browser
from backstory.bank.operations import Bank
from backstory.core.errors import InvalidInput
from backstory.core.results.curation import Superseded


def correct(bank: Bank, id: str, text: str, reason: str) -> Superseded:
    old = Browser(bank).expand(id)
    # Checked before the note is kept, so that a refusal leaves none behind.
    if old.type == "turn" or "#" in old.id:
        raise InvalidInput("Only a record or a bullet can be superseded.")
    if not reason.strip():
        raise InvalidInput("Give a reason, so that no one tries the old way again.")
    return bank.curator().supersede(old.id, bank.retain(text, project=old.project).id, reason)
