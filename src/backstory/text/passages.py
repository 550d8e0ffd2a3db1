"""Cut records and turns into passages."""

import hashlib
import re
from collections.abc import Iterator

from msgspec.structs import replace

from backstory.core.passages import ASIDE, TALK, Passage
from backstory.core.records import Record, sections, title_of
from backstory.core.sessions import Turn

PASSAGE_CHARS = 600

# Not `split`: every index and its vectors depend on exactly where passages end.
_BREAKS = [re.compile(p) for p in (r"\n\s*\n", r"\n", r"(?<=[.!?])\s+|(?<=[。！？])", r"\s+")]

# An assistant's one line about its next step. There are many, and they answer no question.
_NEXT_STEP = re.compile(
    r"(?:.{0,50}\b[Ll]et me (?!know)|Now,? (?!you|we |it|the )|I need to ).{0,140}|.{0,160}:"
)
_LET_ME = re.compile(r"\b(?:Now,? let|Let) me (?:check|read|look|see|run|verify)\b[^.:\n]*")
_CODE = re.compile(r"^```\w.*?(?:^```|\Z)|^```\n(?:(?!\n\n).)*?^```", re.DOTALL | re.MULTILINE)
_OPAQUE = re.compile(r"https?://\S+|\b(?=[a-f-]*\d)[0-9a-f-]{7,}\b|(?<!\S)`?(?:[\w.@~-]*/){2,}")
_FILLER = re.compile(
    r'[][\\!"#&()*+/:;<=>@^_`{|}~\u2190-\u27bf—-]+|,(?!\d)|\.(?![\s\d])|\b(?:[Tt]he|an?) |\bt\d+\b'
    r"|(?<=[a-z])(?=[A-Z][a-z])"
)
_PROSE_CHARS = 60


def turn_lane(turn: Turn) -> int:
    return ASIDE if turn.call or turn.via in ("subagent", "context") else TALK


def turn_passages(turn: Turn) -> list[Passage]:
    assert turn.at is not None
    texts: list[str] = []
    if turn.call is None:
        texts = list(cut(turn.text))
    elif turn.call.action == "run":
        command = f"$ {turn.text[:PASSAGE_CHARS]}"
        texts = [f"{command}\n{turn.call.error}" if turn.call.error else command]
    at = turn.at.timestamp()
    failed = turn.call and turn.call.outcome == "failed"
    passages = [
        Passage(
            type="turn",
            text=text,
            at=at,
            turn=turn.number,
            role=turn.role,
            via="rewound" if turn.rewound else "failed" if failed else turn.via,
            speaker=turn.speaker,
            context=turn.speaker or "",
        )
        for text in texts
    ]
    if turn_lane(turn) == ASIDE or (turn.role == "assistant" and _NEXT_STEP.fullmatch(turn.text)):
        return passages
    return list(map(_embedded, passages))


def record_passages(record: Record) -> list[Passage]:
    at = (record.occurred_at if record.type == "gist" else record.latest_at).timestamp()
    parts = sections(record.body)
    title = "" if record.type != "gist" and record.title == title_of(record.body) else record.title
    pieces = [
        (text, section)
        for section in parts.values()
        if section.text != f"# {record.title}" or len(parts) == 1
        for text in cut(section.text or section.heading)
    ]
    passages = [
        Passage(
            type=record.type,
            text=text,
            at=at,
            role="assistant" if record.type == "note" and record.written_by == "agent" else None,
            section=section.slug or None,
            # Every gist has the same headings, so they tell nothing.
            context=" ".join(
                [title * (number == 0), section.heading * (record.type != "gist")]
            ).strip(),
        )
        for number, (text, section) in enumerate(pieces)
    ]
    return list(map(_embedded, passages))


def _embedded(passage: Passage) -> Passage:
    text = passage.whole.encode(errors="replace")
    digest = hashlib.blake2b(text, digest_size=7, salt=b"2").digest()  # changes with `prose_of`
    return replace(passage, digest=int.from_bytes(digest))


def prose_of(text: str) -> str:
    """What is embedded. Code, markup, hashes and folders would double the work, and blur it."""
    prose = _LET_ME.sub(" ", _CODE.sub(" ", text))
    prose = prose if len(prose.strip()) >= min(_PROSE_CHARS, len(text) // 3) else text
    return " ".join(_FILLER.sub(" ", _OPAQUE.sub(" ", prose)).split()) or text


def cut(text: str) -> Iterator[str]:
    """Pieces of about PASSAGE_CHARS, each ended at the largest break that there is."""
    start, text = 0, text.strip()
    while len(text) - start > PASSAGE_CHARS * 4 // 3:
        low, high = start + PASSAGE_CHARS // 2, start + PASSAGE_CHARS * 4 // 3
        end = start + PASSAGE_CHARS
        for pattern in _BREAKS:
            breaks = [
                found.end()
                for found in pattern.finditer(text, low, high)
                if not _introduces(text, found.start())
            ]
            if breaks:
                end = min(breaks, key=lambda at: abs(at - start - PASSAGE_CHARS))
                break
        if piece := text[start:end].strip():
            yield piece
        start = end
    if piece := text[start:].strip():
        yield piece


def _introduces(text: str, end: int) -> bool:
    """A heading or a lead-in stays with what follows it."""
    line = text[max(text.rfind("\n", max(end - 120, 0), end) + 1, end - 120, 0) : end]
    return text[end : end + 1] == "\n" and (line.startswith("#") or line.endswith((":", ":**")))
