"""UserPromptSubmit: add what memory surely has on the prompt, if the user has asked for that."""

import json
import subprocess
import sys

from backstory.hook.visit import Visit
from backstory.lean.config import PROMPT_SECONDS
from backstory.lean.files import read_file


def remind(visit: Visit) -> None:
    if visit.likely:  # in doubt about the project, say nothing
        return
    request = {
        "home": visit.home,
        "bank": visit.bank,
        "project": visit.project,
        "session_id": visit.session_id,
        "prompt": visit.text("prompt"),
        "given": (read_file(visit.layout.given(visit.session_id)) or b"").decode().split(),
    }
    # In a process of its own, which can be ended at the deadline wherever it is.
    try:
        search = subprocess.run(
            [sys.executable, "-P", "-m", "backstory.reminder"],
            input=json.dumps(request).encode(),
            capture_output=True,
            timeout=visit.config.get("recall_on_prompt_seconds", PROMPT_SECONDS),
        )
    except subprocess.TimeoutExpired:
        return
    found = json.loads(search.stdout or b"{}")
    if found.get("text"):
        visit.give(found["text"])
        visit.record_given(found["ids"])
