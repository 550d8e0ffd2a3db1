"""Evidence from what was done: work finished and left open, time lost, and steps that recur."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from math import log2
from pathlib import PurePath

from backstory.core.bullets import OVERTAKEN, UNSTARTED, Bullet
from backstory.core.records import ARTEFACTS, DECISIONS, THREADS
from backstory.core.sessions import Turn
from backstory.core.strings import count, one_line
from backstory.reflect.reflection.episodes import Episode
from backstory.reflect.reflection.evidence.findings import (
    Finding,
    across,
    asked,
    code,
    complaint,
    distinct,
    errors,
    exchanges,
    is_statement,
    quote,
    runs,
    sessions,
    times,
)
from backstory.reflect.reflection.inputs import InputSet
from backstory.text.commands import bare
from backstory.text.cues import cues_of
from backstory.text.exchanges import is_edit, is_stop
from backstory.text.sentences import sentences
from backstory.text.topics import overlap, topic

_TITLE = re.compile(r"""(?:--title|-t)[ =](["'])((?:\\.|[^\\\n])+?)\1""")
# One identifier in place of another is an edit, which the team need not hear of.
_OF_CODE = re.compile(
    r"^(?:The )?`|^The fix|\b[Uu]pdated\b|`.+`.+`|(?:instead of|rather than) (?:\w+ )?`"
)
_SUBJECTS = 3

_OFTEN = 3
_COMPARED = 300  # corrections, each with every other
_MISSING = re.compile(
    r"command not found|: not found|not recognized as|No module named|not installed"
)
# What a person carries to the agent, or asks of it, that needs no judgement.
_CHORES = {
    "asked for a commit, a push or a PR": re.compile(
        r"(?i)^(?:\S+ ){0,3}?(?:commit|push|(?:open|create|raise) (?:a |the )?(?:draft )?pr)\b"
        r"(?: (?:this|it|that|and|then|please|the changes)\b[^?]{0,50}|[,.!].{0,50}|)\??$"
    ),
    "asked for the tests or the linter to be run": re.compile(
        r"(?i)^(?:\S+ ){0,3}?(?:(?:re-?)?run|fix) (?:the |all )?(?:tests|lint\w*)\b.{0,40}$"
    ),
    "pasted review feedback": re.compile(
        r"(?i)\b(?:low|medium|high) severity\b|\b(?:got|more|another|this) (?:pr |review )?feedback"
    ),
    "pasted the output of a failure": re.compile(
        r"--- FAIL|^FAILED |Traceback \(most|^panic: |\.\w{1,4}:\d+:\d+: |npm ERR", re.M
    ),
}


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
        thread.label == UNSTARTED and overlap(thread.words, episode.title) > 0.7
        for thread in episode.bullets(THREADS)
    )
    asks = bool(episode.exchanges) and episode.exchanges[0].manner == "question"
    if worked and (planned or asks):
        files = dict.fromkeys(PurePath(a.name).name for x in worked for a in x.made if is_edit(a))
        return (f"Edited {', '.join(map(code, list(files)[:3]))}", episode.id) if files else None
    return (episode.title, episode.id) if worked else None


def decided(inputs: InputSet) -> list[Finding]:
    found = []
    for episode in inputs.episodes:
        for bullet in episode.bullets(DECISIONS):
            label, words = bullet.label, bullet.quoted
            cues = cues_of(words)
            by_person = label in ("You", "Agreed") or label.startswith("Asked")
            chose = (
                "choice" in cues and not cues & {"tests", "chore"} and not _OF_CODE.search(words)
            )
            if (by_person or chose) and OVERTAKEN not in label:
                weight = 2 * by_person + 1.5 * ("choice" in cues) + ("reason" in cues)
                weight += min(len(topic(words)), 10) / 5 - 2 * len(cues & {"change", "errand"})
                found.append(_about(bullet, episode, inputs, weight))
    return distinct(found)


def left_open(inputs: InputSet) -> Iterator[Finding]:
    """A later session on the branch has probably seen to an earlier one's threads."""
    for group in _pieces(inputs):
        for episode in group:
            for bullet in episode.bullets(THREADS):
                put_off = "postponed" in cues_of(bullet.quoted)
                if (put_off or episode is group[-1]) and not _taken_up(bullet, episode, inputs):
                    days = (inputs.episodes[-1].at - episode.at).days
                    yield _about(bullet, episode, inputs, 4 * put_off - days)


def _taken_up(thread: Bullet, episode: Episode, inputs: InputSet) -> bool:
    """A plan is often carried out in a fresh session, which is then named after it."""
    return thread.label == UNSTARTED and any(
        later.project == episode.project
        and later.at > episode.at
        and overlap(thread.words, later.title) > 0.7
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


def _about(bullet: Bullet, episode: Episode, inputs: InputSet, weight: float) -> Finding:
    text = bullet.text if inputs.single else f"{one_line(episode.title, 60)} — {bullet.text}"
    return Finding(text, [str(bullet.source)], weight)


def corrections(inputs: InputSet) -> Iterator[Finding]:
    for before, exchange in pairwise(exchanges(inputs)):
        # After a stop, it is told with the stop.
        if exchange.manner == "correction" and not before.stopped:
            answers = before.answer and before.answer.text.rstrip().endswith("?")
            if not answers or len(exchange.prompt.text) > 30:  # a bare no to an offer is none
                weight = 4 + min(len(exchange.prompt.text), 100) / 50 - bool(answers)
                yield Finding(f"You corrected: {asked(exchange, 220)}", [exchange.id], weight)


def interruptions(inputs: InputSet) -> Iterator[Finding]:
    for episode in inputs.episodes:
        found = episode.exchanges
        for exchange, following in zip(found, [*found[1:], None], strict=False):
            stop = next(filter(is_stop, exchange.turns), None)
            # Stopped before anything happened, it was only a prompt sent too soon.
            if stop is None or (stop is exchange.turns[0] and not stop.call):
                continue
            done = [turn for turn in exchange.turns if turn.call and turn.number < stop.number]
            if stop.call:
                text = f"You rejected {_action(stop)}"
            else:
                text = "You interrupted" + (f" after {_action(done[-1])}" if done else "")
            ids, weight = [episode.cite(stop)], 2.5
            if following and exchange.stopped:
                text += f", and said {asked(following)}"
                ids.append(following.id)
                weight += min(len(following.prompt.text), 100) / 40
                weight += following.manner == "correction"
            yield Finding(text, ids, weight)


def failures(inputs: InputSet) -> Iterator[Finding]:
    for name, group in runs(inputs.episodes).items():
        if not (failed := [run for run in group if run[2].outcome == "failed"]):
            continue
        ids = [id for id, _, _ in failed]
        unmended = inputs.single and group[-1] is failed[-1]
        forms = {bare(turn.text) for _, turn, _ in group}
        form = min(forms) if len(forms) == 1 and len(min(forms)) < 90 else name
        text = f"{code(form)} failed {times(len(failed))}"
        text += f" in {len(group)} runs" * (len(group) > len(failed)) + across(ids)
        text += ", the last run too" * (unmended and len(group) > len(failed))
        if told := [(id, line) for id, _, call in failed if (line := complaint(call.error))]:
            text += f"{', lately with' if len(told) > 1 else ':'} {quote(told[-1][1], 160)}"
            ids = [*(id for id in ids if id != told[-1][0]), told[-1][0]]
        yield Finding(text, ids, 2.5 + log2(len(failed)) * 0.8 + unmended)


def friction(inputs: InputSet) -> Iterator[Finding]:
    for find in (corrections, interruptions, failures):
        yield from find(inputs)


def _action(turn: Turn) -> str:
    assert turn.call
    if turn.call.name == "ExitPlanMode":
        return "the plan"
    what = {"run": "", "edit": "an edit of ", "read": "a look at "}.get(turn.call.action)
    return (
        f"{what}{code(bare(turn.text), 70)}" if what is not None and turn.text else turn.call.name
    )


def patterns(inputs: InputSet) -> Iterator[Finding]:
    yield from _errors(inputs)
    yield from _corrections(inputs)
    yield from rework(inputs)


def rework(inputs: InputSet) -> Iterator[Finding]:
    """Files that the work kept coming back to. Many edits for one request are just work."""
    rounds: dict[str, list[str]] = defaultdict(list)
    edits: dict[str, int] = defaultdict(int)
    for exchange in exchanges(inputs):
        for name in (artefact.name for artefact in exchange.made if artefact.kind == "file"):
            edits[name] += 1
            rounds[name] += [exchange.id] * (exchange.id not in rounds[name][-1:])
    for name in sorted(rounds, key=lambda name: (-len(rounds[name]), -edits[name]))[:3]:
        if len(ids := rounds[name]) >= _OFTEN or edits[name] >= 4 * _OFTEN:
            text = f"{code(name)} was edited {times(edits[name])}, for {count(len(ids), 'request')}"
            yield Finding(text + across(ids), ids, len(ids) / 2)


def _errors(inputs: InputSet) -> Iterator[Finding]:
    before = errors(inputs.earlier)
    for key, group in errors(inputs.episodes).items():
        ids, others = [run[0] for run in group], [run[0] for run in before.get(key, [])]
        # A linter's rule covers many different slips, so it takes more to make a pattern.
        if len(ids) + len(others) < 2 + key.startswith("(") or not (inputs.single or across(ids)):
            continue
        call = group[0][2]
        tool = "A command" if call.action == "run" else call.name
        what = f"{tool} failed with {quote(complaint(call.error), 120)}"
        what = f"The lint rule {code(key[1:-1])} failed" if key.startswith("(") else what
        text = f"{what} {times(len(ids))}{across(ids)}{_earlier(others)}"
        # A slip with the client's own tools costs one call; a command's error costs more.
        weight = (len(ids) + len(others)) ** 0.7 * (2 if call.action == "run" else 1)
        if call.action == "run" or len(ids) > 1:
            yield Finding(text, [*ids, *others[:1]], weight)


def _corrections(inputs: InputSet) -> Iterator[Finding]:
    own, others = (
        [e for episode in group for e in episode.exchanges if e.manner == "correction"]
        for group in (inputs.episodes, inputs.earlier)
    )
    left = [e for e in [*own[-_COMPARED:], *others] if len(topic(e.prompt.text[:300])) > 1]
    while left and any(left[0] is exchange for exchange in own):
        first, *left = left
        same = [e for e in left if overlap(first.prompt.text[:300], e.prompt.text[:300]) >= 0.6]
        if same:
            left = [e for e in left if all(e is not other for other in same)]
            ids = [first.id, *(exchange.id for exchange in same)]
            text = f"You corrected one subject {times(len(ids))}{across(ids)}"
            yield Finding(f"{text}: {asked(first)} and {asked(same[-1])}", ids, 6 + len(ids))


def tooling(inputs: InputSet) -> Iterator[Finding]:
    before = _chores(inputs.earlier)
    for chore, ids in _chores(inputs.episodes).items():
        if len(ids) > 1 or len(before[chore]) >= _OFTEN:
            text = f"You {chore} {times(len(ids))}{across(ids)}{_earlier(before[chore])}"
            yield Finding(text, [*ids, *before[chore][:1]], 4 + len(ids))
    for group in errors(inputs.episodes).values():
        if _MISSING.search(line := complaint(group[0][2].error)):
            yield Finding(f"A tool was missing: {quote(line)}", [run[0] for run in group], 8)
    yield from _commands(inputs)


def _commands(inputs: InputSet) -> Iterator[Finding]:
    """The very same command, or one typed afresh very often. A few varied runs are just work."""
    for name, group in runs(inputs.episodes).items():
        forms = Counter(bare(turn.text) for _, turn, _ in group)
        [(form, repeats)] = forms.most_common(1)
        if name.startswith(("git add", "git commit", "git push")):
            continue
        if len(forms) >= 4 * _OFTEN:
            ids = [id for id, _, _ in group]
            text = f"{code(name)} was written out in {len(forms)} different ways{across(ids)}"
            yield Finding(text, ids, len(forms) ** 0.5)
        elif repeats >= _OFTEN:
            ids = [id for id, turn, _ in group if bare(turn.text) == form]
            text = f"{code(form, 140)} ran {times(repeats)}{across(ids)}"
            yield Finding(text, ids, repeats**0.5 + len(form) / 40)


def _chores(episodes: Iterable[Episode]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = defaultdict(list)
    for exchange in (e for episode in episodes for e in episode.exchanges if e.manner != "plan"):
        for chore, pattern in _CHORES.items():
            if pattern.search(exchange.prompt.text[:2000].strip()):
                found[chore].append(exchange.id)
                break
    return found


def _earlier(ids: list[str]) -> str:
    return f", and also in {count(sessions(ids), 'earlier session')}" if ids else ""
