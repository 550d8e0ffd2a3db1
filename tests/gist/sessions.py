"""Small invented sessions, and their gists."""

from msgspec.structs import replace

from backstory.core.sessions import Artefact, Call, Origin, Turn
from backstory.gist.draft import Draft, advance, compose

ORIGIN = Origin(session_id="s1", client="claude-code", folder="/srv/billing")
OPENING = "Customers get charged twice when the webhook retries."
CAUSE = "The root cause is that the handler commits after replying, so a retry finds no row."
LOCK = "I added a Redis lock around the handler so that retries wait their turn."
FOLLOW_UP = "Follow-up: add a circuit breaker around the refund endpoint."
PLAN = "# Plan: Dedupe webhook charges\n\nThe fix is a unique index on the charges table."


def you(text, via=None, speaker=None):
    return Turn(role="user", text=text, via=via, speaker=speaker)


def agent(text, via=None):
    return Turn(role="assistant", text=text, via=via)


def tool(text, *made, action="run", outcome="ok", error="", name="Tool"):
    artefacts = tuple(Artefact(*fields) for fields in made)
    call = Call(name=name, action=action, outcome=outcome, error=error, artefacts=artefacts)
    return Turn(role="tool", text=text, call=call)


def edit(path="billing/webhooks.py"):
    return tool(path, ("file", path), action="edit")


def commit(subject="Dedupe charges", name="4be91c0"):
    return tool("git commit", ("commit", name, subject))


def failure(command="make test-billing 2>&1 | tail -20"):
    return tool(command, outcome="failed", error="FAILED test_refund_retry\n1 failed")


def numbered(turns):
    return [replace(turn, number=number) for number, turn in enumerate(turns, 1)]


def gist(*turns, **origin):
    return compose(advance(Draft(), numbered(turns)), replace(ORIGIN, **origin))


def decisions(*turns):
    return [line.text for line in gist(you(OPENING), *turns).decisions]


def threads(*turns):
    return [line.text for line in gist(you(OPENING), *turns).threads]


def artefacts(*turns, **origin):
    return [line.text for line in gist(you(OPENING), *turns, **origin).artefacts]


def stopped(*turns):
    return [line.text for line in gist(you(OPENING), *turns).stopped]
