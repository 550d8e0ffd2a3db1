"""What a summary takes from one gist."""

import re
from functools import cached_property

from backstory.core.records import (
    ARTEFACTS,
    DECISIONS,
    OPENING,
    Record,
    Section,
    sections,
    split_citation,
)
from backstory.gist.artefacts import TRUNKS

_HISTORY = re.compile(r"Branch |Commit\b|PR #|\d+ earlier commit")
_PATHS = re.compile(r"([^\s,{}]*)\{([^{}]*)\}|([^\s,{}]*[./][^\s,{}]+)")
_PR = re.compile(r"\bPR (#\d+)")
_LABEL = re.compile(r'^[^:"]{1,50}: (?=")')


class Reading:
    """A gist, taken apart only as far as is asked: most runs look into few of them."""

    def __init__(self, gist: Record) -> None:
        self.gist, self.id, self.at = gist, gist.id, gist.occurred_at
        self.branch = "" if gist.branch in TRUNKS else gist.branch or ""

    @property
    def branch_words(self) -> str:
        """Without its owner's name, or its kind."""
        return re.sub(r"[-_]", " ", self.branch.rpartition("/")[2])

    @property
    def opening(self) -> str:
        return " ".join(self._section(OPENING).text.partition("\n# ")[0].split())

    @cached_property
    def decisions(self) -> list[str]:
        return self._section(DECISIONS).bullets

    @cached_property
    def files(self) -> list[str]:
        lines = self._section(ARTEFACTS).bullets
        listed = " ".join(line for line in lines if not _HISTORY.match(line))
        return [
            folder + name
            for folder, names, path in _PATHS.findall(listed)
            for name in (names or path).split(", ")
        ]

    @property
    def is_conversation(self) -> bool:
        return not self.gist.branch and not self.files

    @property
    def effort(self) -> int:
        """From 0 to 6: how much came of the session."""
        return min(len(self.decisions), 4) + 2 * bool(self.files)

    @property
    def prs(self) -> list[str]:
        return _PR.findall(self._section(ARTEFACTS).text)

    @cached_property
    def _sections(self) -> dict[str, Section]:
        return sections(self.gist.body)

    def _section(self, slug: str) -> Section:
        return self._sections.get(slug) or Section("", "")


def words_of(decision: str) -> str:
    """Without its speaker and its turn."""
    return _LABEL.sub("", split_citation(decision)[0])
