"""Find out whether sessions are being captured and can be recalled, and mend what is amiss."""

from collections.abc import Callable, Iterator

from backstory.core.errors import BackstoryError
from backstory.doctor import clients, missed, models, stores
from backstory.doctor.finding import Finding
from backstory.home import Home
from backstory.setup.plan import installed_clients


def examine(bank: str | None) -> list[Finding]:
    """With no bank, it looks at each one that hooks can write to. It calls no language model."""
    findings: list[Finding] = []
    try:
        findings.extend(_findings(Home(), bank))
    except (BackstoryError, OSError) as error:  # what follows depends on what failed
        findings.append(Finding("store", "problem", str(error), "Then run `backstory doctor`."))
    return findings


def mend(bank: str | None, tell: Callable[[str], None]) -> list[Finding]:
    """Apply each cure that needs no person, and return what is found afterwards."""
    tried: set[str] = set()
    while True:  # one fault can hide another
        findings = examine(bank)
        fixes = [(f.subject, f.fix) for f in findings if f.fix and f.subject not in tried]
        if not fixes:
            return findings
        for subject, fix in fixes:
            tried.add(subject)
            try:
                tell(fix())
            except (BackstoryError, OSError) as error:
                tell(f"Could not mend {subject}: {error}")


def _findings(home: Home, name: str | None) -> Iterator[Finding]:
    usual = home.bank(name)
    names = [usual.name] if name else [usual.name, *home.settings.banks.values()]
    if not name:
        names += home.backend.failing_banks()
    banks = [home.bank(each) for each in dict.fromkeys(names)]
    if not home.backend.takes_hooks:
        yield from stores.check_database(banks)
        yield models.check_embeddings(usual, banks)
        yield models.check_language_model(home, installed_clients())
        return
    yield (folder := stores.check_folder(usual))
    # These come before any hook is run, since its worker would change what they see.
    sound = []
    for bank in banks:
        found = [index := stores.check_index(bank), *stores.check_inbox(bank)]
        if index.state == "ok":
            sound.append(bank)
            found += stores.check_records(bank)
        yield from (finding.within(bank.name) if len(banks) > 1 else finding for finding in found)
    yield from stores.check_capture(banks)
    chosen = clients.expected(home)
    uncaptured = missed.check(home, chosen, banks)
    yield from clients.check(home, chosen, can_write=folder.state != "problem")
    yield from uncaptured
    yield models.check_embeddings(usual, sound)
    yield models.check_language_model(home, chosen)
