"""What reflect returns."""

from dataclasses import dataclass, field

from backstory.core.results.memories import MemoryHit
from backstory.core.time import local


@dataclass(frozen=True, slots=True, kw_only=True)
class Citation:
    """Words that were checked to stand in a memory."""

    memory_id: str
    quote: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ReflectResult:
    """A finished answer, to be passed on as it stands."""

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
