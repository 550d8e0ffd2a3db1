"""The exports of chat apps: many conversations in one file, which may still be zipped."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import PurePath, PurePosixPath
from typing import IO, Any

from backstory.clients.json_entries import CUT_SHORT, Item, elements, moment, string
from backstory.clients.message_text import prose, title_of
from backstory.clients.reader import BATCH_TURNS, Chat
from backstory.clients.table import APPS
from backstory.core.errors import UnreadableFile
from backstory.core.ids import digest
from backstory.core.sessions import Batch, Origin, Turn, context_turn
from backstory.core.strings import count, encodable, printable

MAX_UNPACKED = 20 << 30  # bytes, of the files that are read in one zip

# A large export is split into conversations-000.json and so on.
_CONVERSATIONS = re.compile(r"conversations(?:[-_ ].*)?\.jsonl?", re.IGNORECASE)
# OpenAI's privacy portal puts the export in a zip of its own, beside those of uploads and bills.
_INNER_ZIP = re.compile(r"conversations.*\.zip", re.IGNORECASE)
_BAD_ZIP = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    ValueError,
    OverflowError,
)


def app_of(entry: dict[str, Any]) -> str | None:
    return next((name for name, app in APPS.items() if app.recognises(entry)), None)


def holds_conversations(path: PurePath) -> bool:
    """Whether it has the name that the apps give to the files of their exports that matter."""
    return bool(_CONVERSATIONS.fullmatch(path.name))


def read_export(items: Iterable[Item], where: str) -> Iterator[Batch]:
    """A session for each conversation in which the person sent something."""
    origin, skipped, remark = None, 0, ""
    for number, (found, fault, *_) in enumerate(items, 1):
        if fault == CUT_SHORT:
            raise UnreadableFile(
                f"Cannot read all of {where}: it is cut short or damaged after "
                f"{count(number - 1, 'conversation')}. Download it again and import that."
            )
        for entry in found:
            if not (name := app_of(entry)):
                fault = fault or "it has no messages in a known form"
                continue
            chat = APPS[name].read(entry)
            if chat.strangers:
                fault = fault or f"the sender of {count(chat.strangers, 'message')} is unknown"
            for batch in _batches(chat, name):
                origin = batch.origin if batch.turns else origin
                yield batch
        if fault:
            skipped += 1
            remark = remark or f"Conversation {number} is the first that is damaged: {fault}."
    if skipped and origin:
        remark = encodable(f"{where}: {remark} What could not be read was skipped.")
        yield Batch(origin=origin, turns=[], from_start=False, skipped=skipped, remark=remark)
    elif skipped:
        raise UnreadableFile(f"Cannot read anything in {where}. {remark} Download it again.")


def _batches(chat: Chat, client: str) -> Iterator[Batch]:
    turns: list[Turn] = []
    at = moment(chat.started)
    for role, text, stamp, pasted in chat.messages:
        # An answer is often stamped a moment before its question.
        at = max(filter(None, (at if turns else None, moment(stamp))), default=at)
        text, pasted = prose(text), prose(pasted)
        if text or pasted:
            turns.append(Turn(role=role, text=text or pasted, at=at))
        if text and pasted:
            turns.append(context_turn(pasted, at))
    # A prompt may be only a picture, and the answer is still worth keeping.
    opening = next((turn for turn in turns if turn.role == "user"), turns[0] if turns else None)
    if opening is None or all(said.role != "user" for said in chat.messages):
        yield Batch(origin=Origin(session_id="", is_chat=True), turns=[], from_start=True)
        return
    origin = Origin(
        session_id=string(chat.id).strip() or f"{client}-{digest(opening.text, str(opening.at))}",
        client=client,
        is_chat=True,
        title=title_of(chat.title),
    )
    for start in range(0, len(turns), BATCH_TURNS):
        yield Batch(
            origin=origin,
            turns=turns[start : start + BATCH_TURNS],
            from_start=not start,
            lacks_rewound=True,
        )


def read_zip(file: IO[bytes], where: str) -> Iterator[Batch]:
    """The conversations of an export as it was downloaded. Nothing is unpacked to disk."""
    is_export, failure = False, None
    try:
        for name, member in _members(file, where):
            items = elements(member)
            if not (first := next(items, None)):
                member.seek(0)  # of an account with no conversations?
                is_export |= holds_conversations(name) and member.read(64).strip() == b"[]"
            elif holds_conversations(name) or any(map(app_of, first.entries)):
                is_export = True
                try:
                    yield from read_export(chain([first], items), _in(name, where))
                except UnreadableFile as error:  # the other parts may be sound
                    failure = failure or error
    except _BAD_ZIP as error:
        raise UnreadableFile(
            f"Cannot read {where}: the zip is cut short or damaged ({printable(str(error))}). "
            "Download it again and import that."
        ) from None
    if failure:
        raise failure
    if not is_export:
        raise UnreadableFile(
            f"Cannot read {where}: it has no conversations.json, so it is no export of ChatGPT or "
            "Claude.ai. If it holds transcripts, unzip it and import the folder."
        )


def _members(
    file: IO[bytes], where: str, *, is_inner: bool = False
) -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
    with zipfile.ZipFile(file) as archive:
        paths = {info: PurePosixPath(info.filename.replace("\\", "/")) for info in archive.filelist}
        inner = [i for i, path in paths.items() if not is_inner and _INNER_ZIP.fullmatch(path.name)]
        # Browser extensions name each conversation's file after its title.
        wanted = [i for i, path in paths.items() if holds_conversations(path)] + inner or [
            i for i, path in paths.items() if path.suffix == ".json" and path.name[0] != "."
        ]
        if fault := _obstacle(wanted):
            raise UnreadableFile(f"Cannot read {where}: {fault}. Unzip it and import the folder.")
        for info in wanted:
            with archive.open(info) as member:
                if info in inner:
                    yield from _members(member, where, is_inner=True)
                else:
                    yield paths[info], member


def _obstacle(members: list[zipfile.ZipInfo]) -> str | None:
    if sum(info.file_size for info in members) > MAX_UNPACKED:
        return f"it unpacks to more than {MAX_UNPACKED >> 30} GB"
    if any(info.flag_bits & 1 for info in members):
        return "it has a password"
    # zipfile puts no bound on the memory that the other methods take.
    if any(i.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for i in members):
        return "it is compressed by another method than the usual deflate"
    return None


def _in(name: PurePosixPath, where: str) -> str:
    return f"{printable(str(name))} in {where}"
