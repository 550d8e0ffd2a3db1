"""What the hook prints, in the shape that the client wants."""

import json


def give(client: str, event: str, context: str, notice: str = "") -> None:
    """The context is for the model, and the notice for the person, where a client shows it."""
    reply: dict[str, object] = {"systemMessage": notice} if notice else {}
    if client == "cursor":
        reply = {"additional_context": context}
    elif context:
        reply["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": context}
    print(json.dumps(reply), flush=True)


def framed(alarm: str) -> str:
    """What stands in our frame never becomes a memory."""
    return alarm and f"<backstory>\nTell the user: {alarm}\n</backstory>\n"
