"""What the hooks of a session cost in a large store, and how often a first prompt gets a passage.

python benchmarks/delivery.py        CPU time, on generated sessions and observations
python benchmarks/delivery.py SET    SET holds Claude Code transcripts and questions.jsonl
"""

import json
import os
import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

from large import WORDS, prose, rng
from measure import BACKSTORY, BARE, HOOK, cost, report, scratch_home, unpack

from backstory.brief.compose import cited_ids
from backstory.core.ids import Address, gist_id

SESSIONS, OBSERVATIONS, RUNS = 3000, 1000, 41
UNRELATED = """\
What is a good recipe for sourdough bread with a crisp crust?
Plan a three-day trip to Lisbon for two people on a small budget.
Write a short poem about autumn rain for my grandmother's birthday.
Explain the difference between a Roth IRA and a traditional one.
My knee hurts after running downhill. Which stretches might help?
Summarise the causes of the First World War in five points.
How often should I water a fiddle-leaf fig in winter?
Translate this into French: the train leaves at nine, so please do not be late.
Train a convolutional network on satellite images to count swimming pools.
The shader flickers on Android when the camera moves behind the water plane.
Write a spreadsheet formula for the monthly payment on a fixed-rate mortgage.
Why does my Arduino servo jitter when the motor driver is switched on?
I have been asked to give a speech at my brother's wedding next month and I have no idea where to \
start. He is older than me, we shared a room until I was twelve, and he once drove four hours to \
fetch me when my car broke down. His partner is a vet. I want it to be warm and a little funny, \
no longer than three minutes, and it must not mention his first marriage. Can you draft it?
Our dishwasher stops halfway through the cycle and shows a blinking light. I cleaned the filter, \
checked the drain hose and ran it empty with vinegar, but the problem came back after two days. \
There is some water left at the bottom and it makes a humming noise before it gives up. It is \
six years old. Is it worth repairing, and what should I try before I call someone out?
""".splitlines()


def write_sessions(folder: Path) -> list[str]:
    """Returns each one's last answer."""
    folder.mkdir()
    answers = []
    for number in range(SESSIONS):
        at, entries = datetime.now(UTC) - timedelta(hours=3 * number + 1), []
        for role, sentences in [("user", 4), ("assistant", 30)] * 6:
            message = {"content": (text := prose(sentences))}
            about = {"sessionId": f"s{number}", "timestamp": at.isoformat()}
            entries.append(json.dumps({"type": role, "message": message} | about))
        (folder / f"s{number}.jsonl").write_text("\n".join(entries) + "\n")
        answers.append(text)
    return answers


def write_observations(folder: Path) -> list[str]:
    """Returns a trigger of each."""
    found = []
    for number in range(OBSERVATIONS):
        triggers = [" ".join(rng.sample(WORDS[100:], 2)) for _ in range(3)]
        fields = {"id": f"o{number}", "type": "observation", "written_by": "a-model"}
        fields |= {"kind": ("rule", "pitfall", "fact")[number % 3], "triggers": triggers}
        statement = f"{prose(1).strip()} {prose(1).strip()}"
        (folder / f"o{number}.md").write_text(f"---\n{json.dumps(fields)}\n---\n{statement}\n")
        found.append(triggers[0])
    return found


def payload(event: str, repo: Path, **fields: object) -> dict:
    return {"hook_event_name": event, "session_id": str(uuid.uuid4()), "cwd": str(repo)} | fields


def told(sent: dict) -> str:
    out = subprocess.check_output([HOOK, "claude-code"], input=json.dumps(sent).encode())
    return json.loads(out)["hookSpecificOutput"]["additionalContext"] if out else ""


def time_hooks(scratch: Path, repo: Path) -> None:
    answers = write_sessions(scratch / "sessions")
    cost([BACKSTORY, "import", scratch / "sessions", "--project", "repo"])
    triggers = write_observations(scratch / "store/projects/repo")
    cost([BACKSTORY, "capture", "A note, so that the project is known."], cwd=repo)
    cost([BACKSTORY, "normalize"])
    (repo / "CLAUDE.md").write_text("".join(f"- {prose(2)}\n" for _ in range(200))[:20_000])

    def command(event: str, text: str, **more: str) -> dict:
        return payload(event, repo, tool_name="Bash", tool_input={"command": text}, **more)

    def prompt(text: str) -> dict:
        return payload("UserPromptSubmit", repo, prompt=text)

    told(asked := prompt(answers[0]))
    cases = {
        "before a command, silent": lambda: command("PreToolUse", f"make {prose(1)}"),
        "before a command": lambda: command("PreToolUse", f"make {rng.choice(triggers)}"),
        "after a failure": lambda: command(
            "PostToolUseFailure", "make", error=prose(10) + rng.choice(triggers)
        ),
        "a first prompt": lambda: prompt(rng.choice(answers)[:100] + prose(1)),
        "a first prompt of 2,000 characters": lambda: prompt(
            (rng.choice(answers)[:300] + "".join(prose(4) for _ in range(30)))[:2000]
        ),
        "a later prompt": lambda: asked | {"prompt": prose(3)},
        "a session's start": lambda: payload("SessionStart", repo),
    }
    for name, make in cases.items():
        fired = sum(bool(told(make())) for _ in range(5))
        runs = [(cost([HOOK, "claude-code"], make()).cpu, cost(BARE).cpu) for _ in range(RUNS)]
        report(f"{name} (gives something {fired} in 5)", *map(median, zip(*runs, strict=True)))


def count_passages(folder: Path, repo: Path) -> None:
    cost([BACKSTORY, "import", folder / "corpus", "--project", "repo"])

    def sources(prompt: str) -> set[str]:
        ids = cited_ids(told(payload("UserPromptSubmit", repo, prompt=prompt)))
        return {Address.parse(id).base for id in ids}

    questions = map(json.loads, (folder / "questions.jsonl").read_bytes().splitlines())
    results = [(set(map(gist_id, q["sessions"])), sources(q["query"])) for q in questions]
    fired = [bool(right & found) for right, found in results if right and found]
    absent = [bool(found) for right, found in results if not right]
    print(f"questions: {len(fired)} of {len(results) - len(absent)}, {sum(fired)} rightly")
    print(f"questions with no answer: {sum(absent)} of {len(absent)}")
    print(f"other subjects: {sum(bool(sources(text)) for text in UNRELATED)} of {len(UNRELATED)}")


def main(data: Path | None) -> None:
    os.environ["BACKSTORY_EMBEDDINGS"] = "off"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with scratch_home() as scratch:
        subprocess.run(["git", "init", "-q", repo := scratch / "repo"], check=True)
        if data:
            count_passages(unpack(data, scratch), repo)
        else:
            time_hooks(scratch, repo)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute() if sys.argv[1:] else None)
