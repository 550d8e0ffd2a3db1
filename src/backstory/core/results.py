"""What the operations return. The commands' JSON and the HTTP API mirror these."""

from dataclasses import dataclass, field
from datetime import datetime

from backstory.core.recall_results import Expansion, MemoryHit, Page, RecallResult
from backstory.core.status_results import Delivered, Spending, Status
from backstory.core.time import local

# These are public, as names of the package itself.
__all__ = [
    "Citation",
    "Delivered",
    "Distilled",
    "Expansion",
    "Exported",
    "Forgotten",
    "ImportResult",
    "Loss",
    "MemoryHit",
    "MentalModel",
    "Observation",
    "Page",
    "RecallResult",
    "ReflectResult",
    "Reflection",
    "Retained",
    "Spending",
    "Status",
    "Superseded",
    "Thread",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Retained:
    id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Citation:
    """Words that were checked to stand in a memory."""

    memory_id: str
    quote: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ReflectResult:
    """A model's answer, to be passed on as it stands, or else quotations to weigh."""

    answer: str
    answered: bool  # False where memory holds no answer
    sources: list[MemoryHit]  # those that the citations name
    citations: list[Citation]
    supported: bool  # False for an answer none of whose citations held
    made_by: str  # "quotation", "model" or "agentic"
    why: str | None = None  # why it was not made in the way that the config asks
    other_projects: list[str] = field(default_factory=list)  # with matches, if it has no answer
    trace: list[str] = field(default_factory=list)  # each step, if that was asked for

    @property
    def with_citations(self) -> str:
        dates = {hit.id: f"{local(hit.occurred_at):%Y-%m-%d}" for hit in self.sources}
        cited = [f'[{c.memory_id}] {dates.get(c.memory_id)}: "{c.quote}"' for c in self.citations]
        cited = [] if self.made_by == "quotation" else cited  # that answer is its own citations
        remarks = dict.fromkeys(f"[{hit.id}] {r}" for hit in self.sources for r in hit.remarks)
        return "\n".join([self.answer, "", *cited, *remarks]).strip()


@dataclass(frozen=True, slots=True, kw_only=True)
class Reflection:
    sections: dict[str, str]  # by slug, in the template's order
    sources: list[str]  # the ids of its input set
    id: str | None  # if it was saved
    title: str
    text: str  # all of it, as markdown
    made_by: str  # "quotation" or "model"
    why: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Superseded:
    id: str
    superseded_by: str | None  # None once it is undone
    reason: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Thread:
    id: str
    text: str
    project: str
    branch: str | None
    occurred_at: datetime
    closed_by: str | None  # the id of the turn that finished it, or "hand"


@dataclass(frozen=True, slots=True, kw_only=True)
class Observation:
    id: str
    kind: str  # rule, pitfall, fact or command
    text: str
    project: str
    sessions: int
    triggers: list[str]
    quotes: list[str]
    accepted_in: str | None  # a project, or "global"; None unless a person has accepted it
    declined: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class MentalModel:
    id: str
    name: str
    query: str
    project: str
    text: str
    sources: list[str]
    refreshed_at: datetime
    outdated_by: str | None  # the id of newer evidence, or of a source that no longer holds
    why: str | None = None  # why the language model did not answer, when it was just asked


@dataclass(slots=True, kw_only=True)
class Distilled:
    """How many of each were written or changed."""

    summaries: int = 0
    observations: int = 0
    closed_threads: int = 0
    mental_models: int = 0
    rewritten_gists: int = 0
    why: str | None = None  # why the model was not used for all of it


@dataclass(frozen=True, slots=True, kw_only=True)
class Loss:
    """A record or a session that `forget` takes, or takes from."""

    id: str
    type: str  # a record's type, or "session" for one with its gist and turns
    title: str | None
    project: str
    turns: int = 0  # how many go, or lose words
    words: list[str] = field(default_factory=list)  # those that go; of a whole session, a sample


@dataclass(frozen=True, slots=True, kw_only=True)
class Forgotten:
    """What `forget` did, or would do."""

    destroyed: list[Loss]
    trimmed: list[Loss]  # these stay, without what was forgotten
    out_of_reach: list[str]  # where else it may still be
    plan: str = ""  # stands for this listing: give it to `forget` to destroy no more than this


@dataclass(slots=True, kw_only=True)
class ImportResult:
    files: int = 0
    sessions: int = 0  # those that gained turns
    turns: int = 0
    records: int = 0  # those that an export added or changed
    memories: int = 0  # the clients' own, that were new or had changed
    skipped_lines: int = 0  # damaged, or of an unknown type
    excluded_sessions: int = 0  # by the config, or because they were forgotten
    subagent_sessions: int = 0  # whose work is kept with the session that started them
    empty_sessions: int = 0  # nothing was said in them
    paused_turns: int = 0  # said while capture was paused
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
    alike: set[str] = field(default_factory=set)  # files that differ only by our redaction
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
