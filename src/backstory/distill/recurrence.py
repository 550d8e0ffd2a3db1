"""Gathers the statements of many sessions into groups that say the same."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from backstory.distill.claims import agrees, contradicts
from backstory.distill.session_facts import SessionFacts, Statement

# A statement is compared with the latest groups that have its rarest words, and not with them all.
_RAREST, _LATEST = 3, 20
_WORDINGS = 4


@dataclass(eq=False, slots=True)
class Group:
    said: dict[str, Statement] = field(default_factory=dict)  # one for each session, oldest first
    wordings: list[Statement] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)
    originals: set[str] = field(default_factory=set)
    successor: "Group | None" = None  # the one that contradicts it

    def add(self, session: str, statement: Statement) -> None:
        self.marks.append(statement.mark)
        if statement.original in self.originals:
            return
        self.originals.add(statement.original)
        if session not in self.said or statement.person > self.said[session].person:
            self.said[session] = statement
        if len(self.wordings) < _WORDINGS and all(
            s.claim != statement.claim for s in self.wordings
        ):
            self.wordings.append(statement)

    def takes(self, new: Statement) -> bool:
        return any(
            agrees(new.claim, old.claim, loosely=_is_wish(new) or _is_wish(old))
            for old in self.wordings
        )

    def yields_to(self, new: Statement) -> bool:
        """The agent can correct a fact, but not what the person wants."""
        allowed = new.person or not any(map(_is_wish, self.wordings))
        return allowed and any(contradicts(new.claim, old.claim) for old in self.wordings)


def groups(session_facts: Sequence[SessionFacts]) -> list[Group]:
    """In the order in which they were first said."""
    said = [(g.id, s) for g in session_facts for s in g.statements]
    said.sort(key=lambda pair: (pair[1].at, pair[0], pair[1].turn))
    counts = Counter(word.lstrip("-") for _, s in said for word in s.claim.words)
    holding: defaultdict[str, list[Group]] = defaultdict(list)
    found: list[Group] = []
    for session, statement in said:
        words = [bare for word in statement.claim.words if counts[bare := word.lstrip("-")] > 1]
        hits = Counter(
            group
            for word in sorted(words, key=counts.__getitem__)[:_RAREST]
            for group in holding[word][-_LATEST:]
        )
        least = 1 + (len(statement.claim.words) > 4 and len(words) > 1)
        near = [group for group, n in hits.most_common() if n >= least and not group.successor]
        outdated = [group for group in near if group.yields_to(statement)]
        home = next((g for g in near if g not in outdated and g.takes(statement)), None)
        if home is None:
            found.append(home := Group())
        known = {word.lstrip("-") for s in home.wordings for word in s.claim.words}
        home.add(session, statement)
        if home.wordings[-1] is statement:
            for word in set(words) - known:
                holding[word].append(home)
        for group in outdated:
            group.successor = home
    return found


def _is_wish(statement: Statement) -> bool:
    return statement.person and statement.kind != "fact"
