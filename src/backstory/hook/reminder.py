"""What the prompt hook runs: a request as JSON on stdin, the reminder as JSON on stdout."""

import json
import sys

from backstory.brief.operations import remind
from backstory.home import Home
from backstory.local.problems import log_problem
from backstory.privacy.redact import redact


def main() -> None:
    request = json.load(sys.stdin)
    home = request.pop("home")
    try:
        text, ids = remind(Home(home, run_git=False), **request)
    except Exception as error:
        log_problem(home, redact(f"recall on prompt: {type(error).__name__}: {error}"))
    else:
        json.dump({"text": text, "ids": ids}, sys.stdout)


if __name__ == "__main__":
    main()
