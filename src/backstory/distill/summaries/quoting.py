"""A summary's text, made of its gists' own words."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from backstory.core.ids import bullet_id
from backstory.core.records import split_citation
from backstory.core.strings import count, one_line
from backstory.distill.summaries.likeness import Space, dot, salient
from backstory.distill.summaries.naming import as_heading, day
from backstory.distill.summaries.reading import Reading, words_of
from backstory.gist.artefacts import is_supporting
from backstory.gist.lines import OVERTAKEN
from backstory.gist.weights import weigh
from backstory.text.sentences import sentences
from backstory.text.topics import overlap

_WORK_CHARS, _DECISION_CHARS, _ARTEFACT_CHARS = 480, 1050, 160
_PASSING = re.compile(r"\b(?:tests?|lint\w*|failing|lines? \d+)\b")
_SAME = 0.6  # the overlap from which a line repeats another


def body(title: str, members: Sequence[Reading], work: list[str], decisions: list[str]) -> str:
    parts = {
        "What was worked on": work,
        "Decisions and discoveries": decisions,
        "Artefacts": _artefacts(members),
    }
    written = ["\n- ".join([f"## {heading}", *lines]) for heading, lines in parts.items() if lines]
    return "\n\n".join([f"# {title}", *written])


def work(members: Sequence[Reading], space: Space) -> list[str]:
    """The titles of the sessions that are most on the topic, and did most."""
    centre = space.centre(members)

    def worth(member: Reading) -> float:
        typical = dot(space.vector(member), centre) ** 0.5
        return float((1 + member.effort) * typical * as_heading(member.gist.title))

    lines = [
        (member, title, f"{day(member.at)}: {title} [{member.id}]")
        for member in sorted(members, key=worth, reverse=True)
        if (title := one_line(member.gist.title, 80))
    ]
    chosen = _chosen(lines, _WORK_CHARS)
    rest = len(members) - len(chosen)
    return chosen + [f"And {count(rest, 'more session')}"] * bool(rest)


def decisions(members: Sequence[Reading], space: Space) -> list[str]:
    """The weightiest that are on the topic, from as many sessions as there is room for."""
    centre = space.centre(members)
    scored = []
    for member in members:
        best = [line for line in member.decisions if bullet_id(line) in member.gist.highlights]
        lines = [(_weight(line, centre), line) for line in best or member.decisions[-2:]]
        for place, (weight, line) in enumerate(sorted(lines, reverse=True)):
            text, id = cited(member, line)
            entry = (member, words_of(line), f"{day(member.at)}, {text} [{id}]")
            scored.append((weight - 1.5 * place, entry))
    scored.sort(key=lambda pair: -pair[0])
    return _chosen([entry for _, entry in scored], _DECISION_CHARS)


def cited(member: Reading, line: str) -> tuple[str, str]:
    """A gist's line, and an id for it that holds outside the gist."""
    text, turn = split_citation(line)
    return text, f"{member.id}:t{turn}" if turn else member.id


def fitting(lines: Iterable[str], room: int) -> list[str]:
    return [line for line in lines if (room := room - len(line) - 2) >= 0]


def _weight(line: str, centre: dict[str, float]) -> float:
    words = words_of(line)
    weight = max(map(weigh, sentences(words.strip('"'))), default=0)
    on_topic = sum(centre.get(term, 0) for term in sorted(salient(words)))
    # Months later, how things were left matters more than a fault that was mended.
    outdated = f", {OVERTAKEN}:" in line[:60] or bool(_PASSING.search(words))
    listing = min(words.count("; "), 3) * 0.5 + min(words.count("`"), 8) * 0.1
    return min(weight, 5) + 4 * min(on_topic, 0.6) - 1.5 * outdated - listing - len(words) / 300


def _chosen(ranked: list[tuple[Reading, str, str]], room: int) -> list[str]:
    """Of (session, words, line), the first lines that fit and repeat no other, oldest first."""
    kept: list[tuple[Reading, str, str]] = []
    for member, words, line in ranked:
        repeats = (words == other or overlap(words, other) >= _SAME for _, other, _ in kept)
        if len(line) <= room and not any(repeats):
            kept.append((member, words, line))
            room -= len(line) + 3
    return [line for _, _, line in sorted(kept, key=lambda entry: entry[0].at)]


def _artefacts(members: Sequence[Reading]) -> list[str]:
    files = Counter(path for member in members for path in member.files)
    branches = Counter(member.branch for member in members if member.branch)
    lists = {
        "Main files": sorted(files, key=lambda path: (is_supporting(path), -files[path]))[:5],
        "Branches": [name for name, _ in branches.most_common(3)],
        "PRs": list(dict.fromkeys(pr for member in members for pr in member.prs)),
    }
    return [
        f"{label}: {', '.join(shown)}"
        for label, names in lists.items()
        if (shown := fitting(names, _ARTEFACT_CHARS))
    ]
