"""UserPromptSubmit: add what memory surely has on the prompt, if the user has asked for that."""

import json
import subprocess
import sys

from backstory.hook.call import HookCall
from backstory.local.config import PROMPT_SECONDS
from backstory.local.files import read_file


def remind(call: HookCall) -> None:
    if call.likely:  # in doubt about the project, say nothing
        return
    request = {
        "home": call.home,
        "bank_id": call.bank,
        "project": call.project,
        "session_id": call.session_id,
        "prompt": call.text("prompt"),
        "given": (read_file(call.layout.given(call.session_id)) or b"").decode().split(),
    }
    # In a process of its own, which can be ended at the deadline wherever it is.
    try:
        search = subprocess.run(
            [sys.executable, "-P", "-m", "backstory.hook.reminder"],
            input=json.dumps(request).encode(),
            capture_output=True,
            timeout=call.config.get("recall_on_prompt_seconds", PROMPT_SECONDS),
        )
    except subprocess.TimeoutExpired:
        return
    found = json.loads(search.stdout or b"{}")
    if found.get("text"):
        call.give(found["text"])
        call.record_given(found["ids"])
