"""What redaction leaves of made-up secrets, what it changes in real sessions, and what it costs.

    python benchmarks/redaction.py [projects.tar.xz] [--show] [--seed N]

The set's publishers replaced its secrets with a mark, so any other change is a false positive, or
a made-up secret in a test. It looks at all the text of the transcripts, with the tool output and
file contents that the archive leaves out, and then at the part that an import stores.
"""

import argparse
import json
import random
import re
import string
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from measure import report, scratch_home, unpack

from backstory.clients.transcript import read_transcript
from backstory.core.errors import UnreadableFile
from backstory.privacy.redact import REDACTED, redact
from backstory.privacy.secrets import find_secrets

SCRUBBED = re.compile("SCRUBBED|REDACTED")
# Repeated, each would make a careless pattern take quadratic time.
AWKWARD = (
    *("a", "eyJ", "eyJaaaaaaaaa.", "sk-", "password=", 'token="', "token=a(", "://a:", "://a:b@"),
    *("cookie: a=", "curl ", "<private>", "-----BEGIN PRIVATE KEY-----", "bearer a", "key "),
    *("authorization:", "machine ", "token for a", "password=$", "?key=", "private-lines: 1 a"),
    *("password ", "password,a\n", "a,key\n", "密码是", "pw:'", "echo ", " -u a "),
    *("password,a\nb,c\n", "|password|\n|--|\n", "password,a\nAb3$efg1,c\n"),
)
FORMS = Path(__file__).with_name("secret_forms.txt")
DRAWS = 1000
ALPHANUMERIC = string.ascii_letters + string.digits
WORDS = (
    "summer",
    "rain",
    "tiger",
    "blue",
    "coffee",
    "berlin",
    "dragon",
    "maple",
    "rocket",
    "admin",
)
LOOKALIKES = {
    "hashes": re.compile(r"\b[0-9a-f]{12,64}\b"),
    "UUIDs": re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"),
}


def random_password(draw: random.Random) -> str:
    return "".join(draw.choices(ALPHANUMERIC + string.punctuation, k=draw.randint(10, 24)))


def human_password(draw: random.Random) -> str:
    """Such as Summer.Rain24 or t1ger2019!"""
    words = map(draw.choice((str.title, str.title, str)), draw.sample(WORDS, draw.randint(1, 3)))
    stem = draw.choice(("", "", ".", "-", "_", "@", "&")).join(words)
    if draw.random() < 0.2:
        stem = stem.translate(str.maketrans("io", "10"))
    number = draw.choice((draw.randint(10, 999), draw.randint(1970, 2030)))
    return f"{stem}{number}{draw.choice(('', '', '!', '#', '$', '?', '*'))}"


def random_key(draw: random.Random) -> str:
    alphabet = draw.choice(
        ("0123456789abcdef", ALPHANUMERIC, *(ALPHANUMERIC + x for x in ("+/", "-_")))
    )
    return "".join(draw.choices(alphabet, k=draw.choice((24, 32, 40, 64))))


def is_left(form: str, secret: str) -> bool:
    """Whether more of it stays than one mark at its edge, which may as well be the sentence's."""
    text, start = form.replace("§", secret), form.index("§")
    left = set(range(start, start + len(secret)))
    for span in find_secrets(text):
        left -= set(range(*span))
    return len(left) > 1 or any(text[at].isalnum() for at in left)


def measure_misses(seed: int, show: bool) -> None:
    lines = FORMS.read_text(encoding="utf-8").translate(str.maketrans("⇥", "\t")).splitlines()[1:]
    forms = [line.replace("⏎", "\n") for line in lines]
    split = forms.index("[keys]")
    for make, chosen in (
        (random_password, forms[:split]),
        (human_password, forms[:split]),
        (random_key, forms[split + 1 :]),
    ):
        draw = random.Random(seed)
        secrets = [make(draw) for _ in range(DRAWS)]
        left = {form: [secret for secret in secrets if is_left(form, secret)] for form in chosen}
        shares = [len(each) / DRAWS for each in left.values()]
        print(
            f"{make.__name__}: {sum(share < 0.005 for share in shares)} of {len(chosen)} forms"
            f" leave under 0.5%; mean {sum(shares) / len(shares):.2%}, worst {max(shares):.1%}"
        )
        for form, each in left.items():
            if show and len(each) / DRAWS >= 0.005:
                print(f"  {len(each) / DRAWS:.1%} {redact(form.replace('§', each[0]))!r}")


def strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def distinct_texts(files: list[Path]) -> list[str]:
    texts: dict[str, None] = {}
    for path in files:
        for line in path.read_bytes().splitlines():
            try:
                texts.update(dict.fromkeys(strings(json.loads(line).get("message"))))
            except (ValueError, AttributeError):
                continue
    return list(texts)


def stored_texts(files: list[Path]) -> Iterator[str]:
    for path in files:
        with suppress(UnreadableFile):
            for turn in (turn for batch in read_transcript(path) for turn in batch.turns):
                yield turn.text + (turn.call.error if turn.call else "")


def cost(text: str) -> float:
    started = time.process_time()
    find_secrets(text)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("set", type=Path, nargs="?")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each change in its context")
    args = parser.parse_args()

    measure_misses(args.seed, args.show)
    if args.set is None:
        return
    with scratch_home() as scratch:
        files = sorted(unpack(args.set, scratch).glob("**/corpus/**/*.jsonl"))
        texts = distinct_texts(files)
        stored = list(stored_texts(files))

    started = time.process_time()
    found = [(text, start, end) for text in texts for start, end in find_secrets(text)]
    ours, started = time.process_time() - started, time.process_time()
    lookalikes = {name: sum(len(x.findall(t)) for t in texts) for name, x in LOOKALIKES.items()}
    scans = (time.process_time() - started) / len(LOOKALIKES)

    changes = {
        text[start:end]: text[max(start - 50, 0) : start]
        for text, start, end in found
        if not SCRUBBED.search(text, start, end)
    }
    print(f"All text: {sum(map(len, texts)) / 1e6:.1f} MB, {len(changes)} distinct values changed")
    for name, pattern in LOOKALIKES.items():
        lost = sum(bool(pattern.fullmatch(text, start, end)) for text, start, end in found)
        print(f"  {name}: {lost} changed of {lookalikes[name]:,}")
    marks = [
        text[: m.start()][-50:] for text in stored for m in re.finditer(re.escape(REDACTED), text)
    ]
    print(f"Stored text: {sum(map(len, stored)) / 1e6:.1f} MB, {len(marks)} places changed")
    report("finding secrets, to one scan by a regular expression", ours, scans)
    pairs = [[cost(x * (size // len(x)) + "@") for size in (1_000_000, 100_000)] for x in AWKWARD]
    report("the most awkward megabyte, to a tenth of it", *max(pairs))
    if args.show:
        for value, before in changes.items():
            print(f"all     {before!r} → {value[:80]!r}")
        for before in marks:
            print(f"stored  {before!r}")


if __name__ == "__main__":
    main()
