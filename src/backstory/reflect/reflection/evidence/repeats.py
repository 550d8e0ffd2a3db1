"""Evidence of what happens again and again, and of steps that a tool could take over."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from backstory.core.strings import count
from backstory.reflect.reflection.episodes import Episode
from backstory.reflect.reflection.evidence.commands import complaint, errors, runs
from backstory.reflect.reflection.evidence.findings import (
    Finding,
    across,
    asked,
    code,
    exchanges,
    quote,
    sessions,
    times,
)
from backstory.reflect.reflection.inputs import InputSet
from backstory.text.commands import bare
from backstory.text.topics import overlap, topic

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
