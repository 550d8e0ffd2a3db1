"""How often recall on a prompt fires.

python benchmarks/reminders.py SET    SET holds Claude Code transcripts and questions.jsonl
"""

import json
import os
import random
import sys
from pathlib import Path

from measure import scratch_home, unpack

from backstory.brief.operations import remind
from backstory.clients import read_transcript
from backstory.home import Home
from backstory.recall.operations import expand
from backstory.retain.operations import import_


def main(data: Path) -> None:
    os.environ["BACKSTORY_EMBEDDINGS"] = "off"
    with scratch_home() as scratch:
        folder, home = unpack(data, scratch), Home()
        import_(home, folder / "corpus", project="bench")

        def reminded(prompt: str, session_id: str = "new") -> list[str]:
            ids = remind(
                home, prompt, bank_id="default", project="bench", session_id=session_id, given=()
            )[1]
            return [expand(home, id).session_id for id in ids]

        lines = (folder / "questions.jsonl").read_text("utf-8").splitlines()
        results = [(q["sessions"], reminded(q["query"])) for q in map(json.loads, lines)]
        fired = [bool(set(right) & set(found)) for right, found in results if right and found]
        answerable = sum(bool(right) for right, _ in results)
        absent = [bool(found) for right, found in results if not right]
        print(
            f"questions: fires on {len(fired)} of {answerable}, {sum(fired)} with a right session"
        )
        print(f"absent questions: fires on {sum(absent)} of {len(absent)}")

        prompts = [
            (turn.text, batch.origin.session_id)
            for path in sorted((folder / "corpus").rglob("*.jsonl"))
            for batch in read_transcript(path)
            for turn in batch.turns
            if turn.role == "user" and turn.via is None
        ]
        sample = random.Random(0).sample(prompts, min(len(prompts), 300))
        count = sum(bool(reminded(*prompt)) for prompt in sample)
        print(f"the sessions' own prompts: fires on {count} of {len(sample)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute()) if sys.argv[1:] else sys.exit(__doc__)
