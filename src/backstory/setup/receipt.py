"""What the user had that uninstall could otherwise take for ours."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from backstory.local.files import read_file, remove, write_file
from backstory.local.layout import kept

_NAME = "setup.json"


@dataclass(slots=True)
class Found:
    """What setup found in one file. It holds none of the user's settings."""

    blank: str | None = None  # the whole text, if it set nothing
    hollows: dict[str, str] = field(default_factory=dict)  # see JsonDocument
    allow_rule: bool = False
    version: bool = False


@dataclass(slots=True)
class Site:
    """One configuration of a client. A variable such as CODEX_HOME can give it several."""

    client: str
    hooks_file: str
    servers_file: str
    made_folders: list[str] = field(default_factory=list)  # innermost first
    found: dict[str, Found] = field(default_factory=dict)  # by file
    wiring: int = 1  # so that a brief can tell of wiring that is out of date


def read_receipt(home: Path) -> dict[str, Site]:
    """The sites that setup wired, by hooks file. A lost or damaged receipt lists none."""
    try:
        return msgspec.json.decode(read_file(kept(str(home), _NAME)) or b"{}", type=dict[str, Site])
    except (OSError, ValueError):
        return {}


def remember(home: Path, site: Site) -> None:
    _write(home, read_receipt(home) | {site.hooks_file: site})


def discard(home: Path, site: Site) -> None:
    sites = read_receipt(home)
    if sites.pop(site.hooks_file, None):
        _write(home, sites)


def _write(home: Path, sites: dict[str, Site]) -> None:
    path = kept(str(home), _NAME)
    if sites:
        write_file(path, msgspec.json.encode(sites), durable=True)
    else:
        remove(path)
