"""What a client's settings say about backstory now."""

from dataclasses import dataclass
from pathlib import Path

from backstory.setup.entries import Entries
from backstory.setup.plan import site_of


@dataclass(frozen=True, slots=True, kw_only=True)
class Wired:
    """Our entries in one client. `plan_setup` with its name mends whatever is amiss."""

    client: str
    hooks_file: Path
    hooks: dict[str, list[str]]  # by event: the program that the client runs, and its arguments
    hooks_off_in: Path | None  # the file that turns all hooks off
    server: list[str]  # likewise; empty if there is none


def wired(client: str) -> Wired:
    """Raises UnreadableFile."""
    entries = Entries(site_of(client))
    return Wired(
        client=client,
        hooks_file=Path(entries.site.hooks_file),
        hooks=entries.hooks.commands,
        hooks_off_in=entries.hooks_off_in,
        server=entries.server.command,
    )
