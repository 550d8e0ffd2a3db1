"""Bring a project's summaries up to date, writing only those whose gists have changed."""

from collections.abc import Collection, Sequence
from itertools import count

from msgspec.structs import replace

from backstory.core.ids import digest
from backstory.core.records import Record, Seal
from backstory.distill.summaries import prose, quoting
from backstory.distill.summaries.grouping import LEAST, Group, Reading, Space, nearest, place
from backstory.llm import BadReply, Model, ModelUnavailable

_ASKED = "+"  # ends a seal's digest once a model has answered, however poorly: it is asked once
_FEWEST = 2  # a summary left with fewer gists is absorbed


def summarize(
    project: str, gists: Sequence[Record], existing: Sequence[Record], model: Model | None
) -> list[Record]:
    """The summaries that are new or changed, given all of a project's gists and summaries."""
    readings = {g.id: Reading(g) for g in sorted(gists, key=lambda g: (g.occurred_at, g.id))}
    space = Space(list(readings.values()))
    olds = {summary.id: summary for summary in sorted(existing, key=lambda summary: summary.id)}
    ours = {
        old.id: Group([readings[id] for id in old.sources if id in readings], old.id)
        for old in olds.values()
        if old.seal and not old.is_edited
    }
    groups = [g for id, g in ours.items() if g.members and not olds[id].superseded_by]
    idle = [group for group in ours.values() if group not in groups]  # kept true, but not grown

    covered = {id for old in olds.values() for id in old.sources}
    loose = [reading for id, reading in readings.items() if id not in covered]
    place(loose, groups, space, most=len(readings) // LEAST - (len(olds) - len(groups)))
    for group in groups:
        group.id = group.id or _new_id(project, group, olds)
    heirs = {}
    for group in list(groups):
        if len(group.members) < _FEWEST and len(groups) > 1:
            groups.remove(group)
            heir = nearest(group.members, groups, space)
            heir.add(group.members)
            heirs[group.id], group.members = heir.id, []
            idle.append(group)

    changed = []
    # The newest first, in case the model's daily cap runs out.
    for group in sorted(groups, key=lambda group: group.members[-1].at, reverse=True) + idle:
        old = olds.get(group.id)
        made_of = _digest(group.members)
        sealed = old.seal.of if old and old.seal else None
        written = prose.Prose()
        if model and group not in idle and sealed != made_of + _ASKED:
            try:
                written = prose.ask(group.members, model)
                made_of += _ASKED
            except BadReply:
                made_of += _ASKED
            except ModelUnavailable:
                model = None
        if sealed in (made_of, made_of + _ASKED):
            continue
        record = _written(old or _blank(project, group), group.members, written, space)
        changed.append(
            replace(
                record,
                written_by=model.name if model and written != prose.Prose() else "rules",
                superseded_by=heirs.get(record.id) or record.superseded_by,
                seal=Seal(hash=digest(record.title, record.body), of=made_of),
            )
        )
    return changed


def _digest(members: Sequence[Reading]) -> str:
    return digest(
        *(
            part
            for gist in (member.gist for member in members)
            for part in (gist.id, gist.title, gist.body, str(gist.latest_at.timestamp()))
        )
    )


def _new_id(project: str, group: Group, taken: Collection[str]) -> str:
    # A gist that has left a miscellany may found a second summary.
    ids = ("s" + digest(project, group.members[0].id, str(n), length=9) for n in count())
    return next(id for id in ids if id not in taken)


def _blank(project: str, group: Group) -> Record:
    return Record(
        id=group.id,
        type="summary",
        title="",
        project=project,
        occurred_at=group.members[0].at,
        written_by="rules",
        body="",
    )


def _written(old: Record, members: list[Reading], written: prose.Prose, space: Space) -> Record:
    if not members:  # not a word of what was forgotten or superseded may stay
        title = f"Emptied summary ({quoting.period_of(old.occurred_at, old.latest_at)})"
        return replace(old, title=title, sources=(), body=f"# {title}")
    first, last = members[0].at, max(member.gist.latest_at for member in members)
    title = (
        f"{written.topic or quoting.topic_of(members, space)} ({quoting.period_of(first, last)})"
    )
    work = written.work or quoting.work(members, space)
    decisions = written.decisions or quoting.decisions(members, space)
    return replace(
        old,
        title=title,
        occurred_at=first,
        updated_at=last,
        sources=tuple(member.id for member in members),
        body=quoting.body(title, members, work, decisions),
    )
