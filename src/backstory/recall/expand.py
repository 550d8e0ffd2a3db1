"""From an id to the words that it names."""

from itertools import islice

from backstory.core.bullets import Bullet
from backstory.core.errors import InvalidInput, NotFound
from backstory.core.ids import Address, gist_id
from backstory.core.recall_results import Expansion
from backstory.core.records import Record, sections
from backstory.core.sessions import Session, Turn
from backstory.core.strings import one_line, shorten
from backstory.recall.superseded import remarks
from backstory.store import Reader

NEIGHBOURS = 2  # things said on each side of a turn; the tool calls between them come too
_REACH = 60
_NEIGHBOUR_CHARS = 700
_SHORTEST_PREFIX = 4
_END = ":end"


def resolve(store: Reader, id: str) -> Address:
    """The address with its base made whole. A client's session id, or a prefix, will do."""
    if not isinstance(id, str):
        raise InvalidInput(f"An id is text, not {type(id).__name__}. Give a hit's `id`.")
    id = id.removeprefix("session:")
    if store.session(whole := gist_id(id)):  # before parsing, as it may hold a colon or a #
        return Address(whole)
    address = Address.parse(id)
    found = store.search.ids_like(address.base) if address.base else []
    if len(address.base) < _SHORTEST_PREFIX and found != [address.base]:
        found = [short for short in found if short == gist_id(address.base)]
    if len(found) > 1:
        raise InvalidInput(f"{id!r} could be {' or '.join(found)}. Give more of the id.")
    if not found:
        if {address.base, gist_id(address.base)} & store.tombstones().keys():
            raise NotFound(f"{id} was forgotten.")
        raise NotFound(f"No memory in this bank has the id {id!r}. Recall gives the ids to use.")
    return Address(found[0], address.turn, address.bullet, address.section)


def expansion(store: Reader, id: str) -> Expansion:
    if isinstance(id, str) and id.endswith(_END):
        id = _last_said(store, resolve(store, id.removesuffix(_END)).base)
    address = resolve(store, id)
    record, session = store.record(address.base), store.session(address.base)
    if record and address.turn is None:
        return _of_record(store, record, session, address)
    if session is None:
        raise NotFound(f"{address.base} has no turns. Leave out the part after the colon.")
    number = 1 if address.turn is None else address.turn
    text, turn = _among_neighbours(store, session, number)
    whole = str(Address(address.base, number))
    return Expansion(
        id=whole,
        type="turn",
        title=record.title if record else None,
        text=text,
        project=record.project if record else session.project,
        occurred_at=turn.at or session.started_at,
        session_id=session.id,
        client=session.origin.client,
        branch=session.origin.branch,
        metadata=session.metadata,
        remarks=_remarks(store, whole, "turn", ""),
    )


def _last_said(store: Reader, id: str) -> str:
    session = store.session(id)
    turns = store.turns(id, max(session.turns - _REACH, 0)) if session else ()
    said = (turn.number for turn in turns if turn.text and not (turn.call or turn.rewound))
    return str(Address(id, max(said, default=session.turns if session else 1)))


def whole_record(store: Reader, record: Record) -> Expansion:
    session = store.session(record.id) if record.type == "gist" else None
    return _of_record(store, record, session, Address(record.id))


def _of_record(
    store: Reader, record: Record, session: Session | None, address: Address
) -> Expansion:
    id, text, parts = record.id, record.body, sections(record.body)
    if address.section:
        if address.section not in parts:
            known = ", ".join(filter(None, parts)) or "none"
            raise NotFound(f"{id} has no section {address.section!r}. Its sections: {known}.")
        part = parts[address.section]
        id, text = str(Address(id, section=part.slug)), f"## {part.heading}\n{part.text}"
    bullets = {
        str(bullet.address): bullet.line for bullet in record.bullets(address.section or None)
    }
    if address.bullet:
        if (id := str(address)) not in bullets:
            raise NotFound(f"{record.id} has no bullet {address.bullet}. It may have changed.")
        text, bullets = bullets[id], {id: bullets[id]}
        quoted = (each for b in record.bullets() if b.id == address.bullet for each in b.evidence)
        text += "".join(f"\n  - {quotation}" for quotation in quoted)
        if session and (cited := Bullet(bullets[id]).turn):
            text += f"\n\n{_among_neighbours(store, session, cited)[0]}"
    return Expansion(
        id=id,
        type=record.type,
        title=record.title,
        text=text,
        project=record.project,
        occurred_at=record.occurred_at,
        session_id=record.session_id,
        client=record.client,
        branch=record.branch,
        metadata=record.metadata,
        bullets=bullets,
        remarks=_remarks(store, id, record.type, text),
        resume_command=_resume_command(session) if session else None,
    )


def _remarks(store: Reader, id: str, type: str, text: str) -> list[str]:
    address = Address.parse(id)
    source = store.search.source(address.base)
    id = address.base if address.section else id
    return remarks(store.statuses(), id, type, text, source) if source else []


def _among_neighbours(store: Reader, session: Session, number: int) -> tuple[str, Turn]:
    id = gist_id(session.id)
    near = list(islice(store.turns(id, max(number - 1 - _REACH, 0)), 2 * _REACH + 1))
    turn = next((turn for turn in near if turn.number == number), None)
    if turn is None:
        raise NotFound(f"{id} has no turn {number}. Its turns are t1 to t{session.turns}.")
    said = [other.number for other in near if other.call is None]
    before, after = [n for n in said if n < number], [n for n in said if n > number]
    shown = {*before[-NEIGHBOURS:], *range(number - 3, number + 4), *after[:NEIGHBOURS]}
    return "\n\n".join(_told(t, whole=t is turn) for t in near if t.number in shown), turn


def _told(turn: Turn, *, whole: bool) -> str:
    text = turn.text if whole else shorten(turn.text, _NEIGHBOUR_CHARS)
    who = turn.speaker or turn.role
    if call := turn.call:
        who = call.name if call.outcome == "ok" else f"{call.name}, {call.outcome}"
        text = "\n".join(filter(None, (text if whole else one_line(text, 160), call.error)))
    elif turn.via == "forgotten":
        who = "(forgotten)"
    elif turn.via and turn.via != who:
        who += f" ({turn.via})"
    if turn.rewound:
        who += " (rewound)"
    return f"{'▶ ' * whole}[t{turn.number}] {who}: {text}".rstrip(": ")


def _resume_command(session: Session) -> str | None:
    from backstory.clients.table import CLIENTS
    from backstory.text.shell import in_folder

    if (client := CLIENTS.get(session.origin.client or "")) is None:
        return None
    command, folder = client.resume_command(session.id), session.origin.folder
    return in_folder(folder, command) if folder else command
