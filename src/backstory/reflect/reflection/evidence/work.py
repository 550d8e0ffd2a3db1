"""Evidence from what was done: work finished and left open, time lost, and steps that recur."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from math import log2

from backstory.core.bullets import OVERTAKEN, UNSTARTED, Bullet
from backstory.core.records import ARTEFACTS, DECISIONS, THREADS
from backstory.core.sessions import Turn
from backstory.core.strings import count
from backstory.reflect.reflection.evidence.findings import (
    Finding,
    across,
    asked,
    code,
    complaint,
    distinct,
    errors,
    exchanges,
    quote,
    reply,
    runs,
    sessions,
    times,
)
from backstory.reflect.reflection.inputs import Episode, InputSet
from backstory.text.commands import bare
from backstory.text.cues import cues_of
from backstory.text.exchanges import is_edit, is_stop
from backstory.text.topics import overlap, topic

_TITLE = re.compile(r"""(?:--title|-t)[ =](["'])((?:\\.|[^\\\n])+?)\1""")
_SUBJECTS = 2
_OFTEN = 3
_MISSING = re.compile(r"command not found|: not found|not recognized as|No module named")


def done(inputs: InputSet) -> list[Finding]:
    found = []
    for group in _pieces(inputs):
        made = [(e.cite(turn), a) for e in group for turn, call in e.calls for a in call.artefacts]
        files = {a.name for _, a in made if is_edit(a)}
        commits = {a.note: id for id, a in made if a.kind == "commit" and a.note}
        prs = sorted({f"PR #{a.name}" for _, a in made if a.kind == "pr"})
        busiest = sorted(group, key=lambda e: -sum(len(call.artefacts) for _, call in e.calls))
        outcomes = dict(filter(None, map(_outcome, busiest)))
        # A title by rules may only name the question; a commit says what came of it.
        told = (busiest[0].by_model and outcomes) or commits or outcomes
        if shown := list(told)[: _SUBJECTS if told is commits else 1]:
            text = "; ".join(shown) + f" ({', '.join(prs)})" * bool(prs)
            weight = len(files) ** 0.5 + 4 * len(commits) ** 0.5 + 5 * len(prs)
            found.append(Finding(text, [told[words] for words in shown], weight))
    return distinct(found, len(found))


def _outcome(episode: Episode) -> tuple[str, str] | None:
    """What a session achieved, and its id; None if it changed nothing."""
    worked = [x for x in episode.exchanges if any(map(is_edit, x.made))]
    if not episode.turns:  # they were not read
        made = any(not line.line.startswith("Branch ") for line in episode.bullets(ARTEFACTS))
        return (episode.title, episode.id) if made else None
    if not episode.calls:  # a client may report none, and then only the agent's word is left
        replies = filter(None, map(reply, episode.exchanges))
        return next((told for told in replies if "change" in cues_of(told[0])), None)
    if not worked:
        return None
    planned = any(thread.label == UNSTARTED for thread in episode.bullets(THREADS))
    if not episode.by_model:
        asks = any(sentence.question for sentence in episode.exchanges[0].said)
        if asks or planned:
            return reply(max(worked, key=lambda exchange: len(exchange.made)))
    return episode.title, episode.id


def decided(inputs: InputSet) -> list[Finding]:
    found = []
    for episode in inputs.episodes:
        best = episode.gist.highlights if episode.gist else ()
        for bullet in episode.bullets(DECISIONS):
            label, words = bullet.label, bullet.words
            by_person = label in ("You", "Agreed") or label.startswith("Asked")
            # One identifier in place of another is an edit, which the team need not hear of.
            chose = "choice" in cues_of(words) and words.count("`") < 4
            if (episode.by_model or by_person or chose) and OVERTAKEN not in label:
                weight = 2 * episode.by_model + by_person + chose + (bullet.id in best)
                weight_of_words = min(len(topic(words)), 10) / 5
                found.append(Finding(words, [str(bullet.source)], weight + weight_of_words))
    return distinct(found)


def left_open(inputs: InputSet) -> list[Finding]:
    """A later session on the branch has probably seen to an earlier one's threads."""
    found = []
    for group in _pieces(inputs):
        for episode in group:
            for place, bullet in enumerate(episode.bullets(THREADS)):
                if bullet.label.endswith("unanswered"):  # more often, its transcript ends early
                    continue
                lasts = episode.by_model or "postponed" in cues_of(bullet.words)
                if (lasts or episode is group[-1]) and not _taken_up(bullet, episode, inputs):
                    says_who = bullet.label in ("", "You", "Agent")
                    text = bullet.words if says_who else f"{bullet.label}: {bullet.words}"
                    days = (inputs.episodes[-1].at - episode.at).days
                    found.append(Finding(text, [str(bullet.source)], 4 * lasts - days - 2 * place))
    return distinct(found)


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


def corrections(inputs: InputSet) -> Iterator[Finding]:
    for exchange in exchanges(inputs):
        if exchange.manner == "correction" and not exchange.after_stop:  # or it is told with that
            weight = 4 + min(len(exchange.prompt.text), 100) / 50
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
        if len(ids) + len(others) < 2 or not (inputs.single or across(ids)):
            continue
        call = group[0][2]
        tool = "A command" if call.action == "run" else call.name
        what = f"{tool} failed with {quote(complaint(call.error), 120)}"
        text = f"{what} {times(len(ids))}{across(ids)}{_earlier(others)}"
        # A slip with the client's own tools costs one call; a command's error costs more.
        weight = (len(ids) + len(others)) ** 0.7 * (2 if call.action == "run" else 1)
        if call.action == "run" or len(ids) > 1:
            yield Finding(text, [*ids, *others[:1]], weight)


def tooling(inputs: InputSet) -> Iterator[Finding]:
    before = _routines(inputs.earlier)
    for routine, ids in _routines(inputs.episodes).items():
        if len(ids) >= _OFTEN or len(before[routine]) >= _OFTEN:
            text = f"You {routine} {times(len(ids))}{across(ids)}{_earlier(before[routine])}"
            yield Finding(text, [*ids, *before[routine][:1]], 4 + len(ids))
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


def _routines(episodes: Iterable[Episode]) -> dict[str, list[str]]:
    """Requests that came in the very same words, or that led to nothing but version control."""
    found: dict[str, list[str]] = defaultdict(list)
    for exchange in (e for episode in episodes for e in episode.exchanges):
        kinds, text = {artefact.kind for artefact in exchange.made}, exchange.prompt.text
        if exchange.manner in ("plan", "command"):
            continue
        if kinds & {"commit", "push", "pr"} and "file" not in kinds:
            found["sent a prompt that led only to a commit, a push or a PR"].append(exchange.id)
        elif exchange.manner == "instruction" and len(text) <= 180 and len(topic(text)) > 1:
            found[f"typed {quote(text)}"].append(exchange.id)
    return found


def _earlier(ids: list[str]) -> str:
    return f", and also in {count(sessions(ids), 'earlier session')}" if ids else ""
