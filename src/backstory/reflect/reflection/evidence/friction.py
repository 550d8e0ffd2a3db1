"""Evidence of lost time: the person stepping in, and commands that failed."""

from collections.abc import Iterator
from itertools import pairwise
from math import log2

from backstory.core.sessions import Turn
from backstory.reflect.reflection.evidence.commands import complaint, runs
from backstory.reflect.reflection.evidence.findings import (
    Finding,
    across,
    asked,
    code,
    exchanges,
    quote,
    times,
)
from backstory.reflect.reflection.inputs import InputSet
from backstory.text.commands import bare
from backstory.text.exchanges import is_stop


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
