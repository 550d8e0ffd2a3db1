"""Decide which bank and project an imported session goes to."""

from backstory.bank import Bank
from backstory.core.turns import Origin
from backstory.home import Home
from backstory.lean.checkout import Checkout, canonical_remote, read_checkout
from backstory.lean.config import first_match

UNSORTED = "unsorted"  # the project of a client's sessions that do not say where they ran


def route(
    home: Home,
    origin: Origin,
    *,
    create: bool,
    bank: str | None = None,
    project: str | None = None,
    fallback: Checkout | None = None,
) -> tuple[Bank, str] | None:
    """None if it is excluded. Without `create`, a project that is new stays unknown."""
    checkout = read_checkout(origin.folder) if origin.folder else fallback or Checkout()
    if origin.remote and not checkout.birthmark:
        checkout.remote = canonical_remote(origin.remote)
    if not (project or origin.client is None or origin.folder or checkout.main):
        project = UNSORTED
    names = [project] if project else []
    if origin.folder or not project:  # naming another project does not lift its own's exclusion
        names.append(home.projects(bank).identify(checkout, create=False))
    if any(first_match(home.settings.exclude, name, checkout) for name in names):
        return None
    if project:
        return home.bank(bank, project, checkout), project
    return home.identify(bank, checkout, create=create)
