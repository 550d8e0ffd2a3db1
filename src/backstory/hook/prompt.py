"""On a prompt: add what memory surely has on it."""

import os

from backstory.brief.reminders import Reminder
from backstory.hook.call import HookCall
from backstory.hook.tools import observations
from backstory.local.config import PROMPT_SECONDS
from backstory.local.given import ASKED
from backstory.local.layout import GLOBAL

_DEAF = ("cursor", "copilot")  # they drop what this hook prints


def remind_of_prompt(call: HookCall) -> None:
    if call.config.get("recall_on_prompt") is False or call.client in _DEAF:
        return
    if not os.path.exists(call.layout.index):
        return
    from backstory.brief.index import Index, Unavailable
    from backstory.brief.prompts import Prompt

    seconds = call.config.get("recall_on_prompt_seconds", PROMPT_SECONDS)
    known = observations(call)
    try:
        with Index(call.layout.index, seconds) as index, call.given() as given:
            prompt = Prompt(call.text("prompt"), index)
            is_first = prompt.is_real and not given.has_asked
            reminder = Reminder(given, call.checkout.folder, call.instructions())
            if is_first:
                given.add(ASKED)
                prompt.offer_passages(reminder, known, (call.project, GLOBAL), call.session_id)
            prompt.offer_observations(reminder, known, call.session_id)
            text = reminder.record("on the first prompt" if is_first else "on a prompt")
    except Unavailable:
        return
    call.give(text)
