"""Evidence for a status update: what was done, decided, left open and put up for review."""

import re
from collections import defaultdict
from collections.abc import Iterator

from backstory.core.records import ARTEFACTS, DECISIONS, THREADS
from backstory.core.text import count, one_line
from backstory.gist import cues_of, is_edit, overlap, topic
from backstory.reflect.reflection.episodes import Episode
from backstory.reflect.reflection.evidence.findings import Finding, code, distinct, quote
from backstory.reflect.reflection.inputs import InputSet

_TITLE = re.compile(r"""(?:--title|-t)[ =](["'])((?:\\.|[^\\\n])+?)\1""")


def done(inputs: InputSet) -> Iterator[Finding]:
    for group in _pieces(inputs):
        made = [a for e in group for _, call in e.calls for a in call.artefacts]
        files = {artefact.name for artefact in made if is_edit(artefact)}
        commits = list(dict.fromkeys(a.note or a.name for a in made if a.kind == "commit"))
        prs = sorted({f"PR #{a.name}" for a in made if a.kind == "pr"})
        facts = [f"{count(len(files), 'file')} edited"] * bool(files)
        facts += [count(len(commits), "commit")] * bool(commits) + prs
        # Without tools, or without its turns, a session has only its gist to show.
        told = any(e.bullets(DECISIONS) or e.bullets(ARTEFACTS) for e in group if not e.calls)
        longest = sorted(group, key=lambda e: -sum(len(call.artefacts) for _, call in e.calls))[:3]
        text = "; ".join(dict.fromkeys(e.title for e in group if any(e is x for x in longest)))
        # A title may only name the question; a commit says what came of it.
        if commits and len(group) == 1 and overlap(text, commits[0]) < 0.5:
            text += f": {quote(commits[0], 80)}"
        facts = [code(group[0].branch)] * bool(facts) + facts if group[0].branch else facts
        if facts or told or len(inputs.episodes) < 10:
            text += f" ({', '.join(facts) or 'no files changed'})"
            weight = len(files) ** 0.5 + 2 * len(commits) ** 0.5 + 3 * len(prs)
            yield Finding(text, [e.id for e in longest], weight)


def decided(inputs: InputSet) -> list[Finding]:
    found = []
    for episode in inputs.episodes:
        for text, id in episode.bullets(DECISIONS):
            label, _, words = text.partition(': "')
            cues = cues_of(words[:-1])
            by_person = label in ("You", "Agreed") or label.startswith("Asked")
            chose = "choice" in cues and not cues & {"tests", "chore"}
            if (by_person or chose) and "before the change" not in label:
                weight = 2 * by_person + 1.5 * ("choice" in cues) + ("reason" in cues)
                weight += min(len(topic(words)), 10) / 5 - 2 * len(cues & {"change", "errand"})
                found.append(Finding(_about(text, episode, inputs), [id], weight))
    return distinct(found)


def left_open(inputs: InputSet) -> Iterator[Finding]:
    """A later session on the branch has probably seen to an earlier one's threads."""
    for group in _pieces(inputs):
        for episode in group:
            for text, id in episode.bullets(THREADS):
                put_off = "postponed" in cues_of(text.partition('"')[2][:-1])
                if put_off or episode is group[-1]:
                    days = (inputs.episodes[-1].at - episode.at).days
                    yield Finding(_about(text, episode, inputs), [id], 4 * put_off - days)


def prs(inputs: InputSet) -> Iterator[Finding]:
    found: dict[tuple[str, str], Finding] = {}
    for episode in inputs.episodes:
        for turn, call in episode.calls:
            for made in (artefact for artefact in call.artefacts if artefact.kind == "pr"):
                title = _TITLE.search(turn.text[:2000])
                about = quote(title[2].replace("\\", "")) if title else f"({episode.title})"
                text = f"PR #{made.name} {about}"
                # A client may report the link apart from the command that holds the title.
                if title or (episode.project, made.name) not in found:
                    finding = Finding(f"{text} {made.note}", [episode.cite(turn)])
                    found[episode.project, made.name] = finding
    yield from found.values()


def _pieces(inputs: InputSet) -> list[list[Episode]]:
    """The sessions of one branch are one piece of work."""
    groups: dict[tuple[str, str], list[Episode]] = defaultdict(list)
    for episode in inputs.episodes:
        groups[episode.project, episode.branch or episode.id].append(episode)
    return list(groups.values())


def _about(text: str, episode: Episode, inputs: InputSet) -> str:
    return text if inputs.single else f"{one_line(episode.title, 60)} — {text}"
