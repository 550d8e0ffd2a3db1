"""Evidence for a status update: what was done, decided, left open and put up for review."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from backstory.core.records import ARTEFACTS, DECISIONS, THREADS
from backstory.core.strings import count, one_line
from backstory.gist.lines import OVERTAKEN, UNSTARTED, quoted_in
from backstory.reflect.reflection.episodes import Episode
from backstory.reflect.reflection.evidence.findings import (
    Finding,
    code,
    distinct,
    is_statement,
    quote,
)
from backstory.reflect.reflection.inputs import InputSet
from backstory.text.cues import cues_of
from backstory.text.exchanges import is_edit
from backstory.text.sentences import sentences
from backstory.text.topics import overlap, topic

_TITLE = re.compile(r"""(?:--title|-t)[ =](["'])((?:\\.|[^\\\n])+?)\1""")
# One identifier in place of another is an edit, which the team need not hear of.
_OF_CODE = re.compile(
    r"^(?:The )?`|^The fix|\b[Uu]pdated\b|`.+`.+`|(?:instead of|rather than) (?:\w+ )?`"
)
_SUBJECTS = 3


def done(inputs: InputSet) -> Iterator[Finding]:
    for group in _pieces(inputs):
        made = [(e.cite(turn), a) for e in group for turn, call in e.calls for a in call.artefacts]
        files = {a.name for _, a in made if is_edit(a)}
        commits = {a.note or a.name: id for id, a in made if a.kind == "commit"}
        prs = sorted({f"PR #{a.name}" for _, a in made if a.kind == "pr"})
        facts = [f"{count(len(files), 'file')} edited"] * bool(files)
        facts += [count(len(commits), "commit")] * bool(commits) + prs
        # A title may only name the question; a commit says what came of it.
        told = {a.note: id for id, a in made if a.kind == "commit" and a.note}
        busiest = sorted(group, key=lambda e: -sum(len(call.artefacts) for _, call in e.calls))
        if told := told or dict(filter(None, map(_outcome, busiest))):
            shown = list(told)[: _SUBJECTS if commits else 2]
            facts = [code(group[0].branch), *facts] if group[0].branch else facts
            text = "; ".join(shown) + f" ({', '.join(facts)})" * bool(facts)
            weight = len(files) ** 0.5 + 2 * len(commits) ** 0.5 + 3 * len(prs)
            yield Finding(text, [told[words] for words in shown], weight)


def _outcome(episode: Episode) -> tuple[str, str] | None:
    """What a session without a commit's subject achieved, and its id; None if it did nothing."""
    if not episode.turns:
        return (episode.title, episode.id) if episode.bullets(ARTEFACTS) else None
    worked = [x for x in episode.exchanges if any(a.kind != "branch" for a in x.made)]
    if worked and worked[0] is episode.exchanges[0] and worked[0].manner == "plan":
        return episode.title, episode.id
    # A client may report no calls at all, and then only the agent's word is left.
    for exchange in (
        sorted(worked, key=lambda x: -len(x.made)) if episode.calls else episode.exchanges
    ):
        for said in sentences(exchange.answer.text)[:8] if exchange.answer else ():
            reports = "change" in said.cues or (worked and "state" in said.cues)
            if reports and is_statement(said) and len(topic(said.text)) >= 4:
                return quote(said.text), episode.cite(exchange.answer)
    planned = any(
        text.startswith(UNSTARTED) and overlap(text.partition('"')[2], episode.title) > 0.7
        for text, _ in episode.bullets(THREADS)
    )
    asks = bool(episode.exchanges) and episode.exchanges[0].manner == "question"
    if worked and (planned or asks):
        files = dict.fromkeys(PurePath(a.name).name for x in worked for a in x.made if is_edit(a))
        return (f"Edited {', '.join(map(code, list(files)[:3]))}", episode.id) if files else None
    return (episode.title, episode.id) if worked else None


def decided(inputs: InputSet) -> list[Finding]:
    found = []
    for episode in inputs.episodes:
        for text, id in episode.bullets(DECISIONS):
            label, _, words = text.partition(': "')
            cues = cues_of(words[:-1])
            by_person = label in ("You", "Agreed") or label.startswith("Asked")
            chose = (
                "choice" in cues and not cues & {"tests", "chore"} and not _OF_CODE.search(words)
            )
            if (by_person or chose) and OVERTAKEN not in label:
                weight = 2 * by_person + 1.5 * ("choice" in cues) + ("reason" in cues)
                weight += min(len(topic(words)), 10) / 5 - 2 * len(cues & {"change", "errand"})
                found.append(Finding(_about(text, episode, inputs), [id], weight))
    return distinct(found)


def left_open(inputs: InputSet) -> Iterator[Finding]:
    """A later session on the branch has probably seen to an earlier one's threads."""
    for group in _pieces(inputs):
        for episode in group:
            for text, id in episode.bullets(THREADS):
                put_off = "postponed" in cues_of(quoted_in(text))
                if (put_off or episode is group[-1]) and not _taken_up(text, episode, inputs):
                    days = (inputs.episodes[-1].at - episode.at).days
                    yield Finding(_about(text, episode, inputs), [id], 4 * put_off - days)


def _taken_up(thread: str, episode: Episode, inputs: InputSet) -> bool:
    """A plan is often carried out in a fresh session, which is then named after it."""
    return thread.startswith(UNSTARTED) and any(
        later.project == episode.project
        and later.at > episode.at
        and overlap(thread.partition('"')[2], later.title) > 0.7
        and _outcome(later)
        for later in inputs.episodes
    )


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
