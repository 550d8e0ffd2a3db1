"""Run a coding client as a model."""

from backstory.llm.choice import Choice
from backstory.llm.exchange import Failure, Request, Response


def send(choice: Choice, request: Request) -> Response:
    raise Failure("final", "is not available")
