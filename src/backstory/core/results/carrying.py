"""What importing, exporting and syncing return."""

from dataclasses import dataclass, field


@dataclass(slots=True, kw_only=True)
class ImportResult:
    files: int = 0
    sessions: int = 0  # those that gained turns
    turns: int = 0
    records: int = 0  # those that an export added or changed
    skipped_lines: int = 0  # damaged, or of an unknown type
    excluded_sessions: int = 0  # by the config, or because they were forgotten
    projects: list[str] = field(default_factory=list)  # those that gained turns, the latest last
    moved_sessions: int = 0  # from another project to the one that was named
    remarks: list[str] = field(default_factory=list)  # on how files were read
    unreadable: dict[str, str] = field(default_factory=dict)  # path -> cause and cure


@dataclass(frozen=True, slots=True, kw_only=True)
class Exported:
    path: str
    sessions: int
    turns: int
    records: int
    problems: list[str]  # what had to be left out, each with its cause and its cure


@dataclass(slots=True, kw_only=True)
class Merged:
    """What another store's bundle changed here."""

    sessions: int = 0
    turns: int = 0
    records: int = 0
    marks: int = 0
    tombstones: int = 0
    forgotten: int = 0  # the sessions and records that its tombstones took, or took from
    left_out: int = 0  # its sessions that are forgotten here, or excluded by the config
    projects: set[str] = field(default_factory=set)
    conflicts: list[str] = field(default_factory=list)  # records that now hold both versions
    refused: set[str] = field(default_factory=set)  # its files that hold only what is forgotten
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True, kw_only=True)
class Traffic:
    """How much went one way."""

    sessions: int = 0
    records: int = 0
    marks: int = 0
    tombstones: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Synced:
    remote: str  # without credentials
    branch: str
    received: Traffic
    sent: Traffic
    conflicts: list[str]  # the ids of the records that now hold both versions
    problems: list[str]
    purged: bool
    auto: bool


def conflict_remark(id: str) -> str:
    return (
        f'{id} was edited on both sides. It now holds both: see "Another version" in '
        f"`backstory show {id}`, and keep one by editing the file that it names."
    )
