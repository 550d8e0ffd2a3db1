"""Results as a person reads them in a terminal."""

from __future__ import annotations

import shutil
import textwrap
from typing import TYPE_CHECKING

import click

from backstory.core.records import type_in_words
from backstory.core.strings import CHARS_PER_TOKEN, count, one_line, printable, shorten
from backstory.core.time import local

if TYPE_CHECKING:
    from backstory.core.results import (
        Delivered,
        Expansion,
        ImportResult,
        MemoryHit,
        Spending,
        Status,
    )
    from backstory.core.sessions import Delivery
    from backstory.store.folder.sync_state import Link

_HIT_CHARS = 1700
_REMARKS = 10
_UNLEARNED = "{}, tried again after a later session; `backstory distill` tries now"


def hit(hit: MemoryHit, *, with_project: bool, query: str = "") -> str:
    kind = hit.speaker if hit.type == "turn" or hit.speaker == "the team" else hit.type
    kind = "agent's note" if kind == "note" and hit.speaker else kind
    facts = (hit.project * with_project, hit.client, hit.branch, kind)
    head = f"{local(hit.occurred_at):%Y-%m-%d} " + one_line(" · ".join(filter(None, facts)), 120)
    lines = [f"{_id(hit)}  {click.style(head, dim=True)}"]
    text = printable(hit.text).removeprefix(f"# {hit.title}\n")
    if hit.title and not text.startswith(hit.title.rstrip("…")):
        lines.append(click.style(one_line(hit.title, 100), bold=True))
    width = min(shutil.get_terminal_size().columns, 110)
    body = []
    for line in filter(str.strip, shorten(text, _HIT_CHARS).split("\n")):
        body += textwrap.wrap(
            line,
            width,
            initial_indent="  ",
            subsequent_indent="    " if line.lstrip().startswith(("- ", "* ")) else "  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
    lines += [_highlighted(line, query) for line in body]
    lines += [click.style(f"  ! {printable(remark)}", fg="magenta") for remark in hit.remarks]
    if hit.features:
        parts = " ".join(f"{name} {value:+.1f}" for name, value in hit.features.items())
        why = textwrap.fill(f"score {hit.score:.2f}: {parts}", width, subsequent_indent="  ")
        lines.append(click.style(textwrap.indent(why, "  "), dim=True))
    return "\n".join(lines)


def _id(hit: MemoryHit) -> str:
    return click.style(printable(hit.id), fg="cyan")


def _highlighted(line: str, query: str) -> str:
    from backstory.recall.query import matching_spans

    for start, end in reversed(matching_spans(query, line)):
        line = line[:start] + click.style(line[start:end], fg="yellow", bold=True) + line[end:]
    return line


def headline(hit: MemoryHit) -> str:
    when = f"{local(hit.occurred_at):%Y-%m-%d %a}"
    return f"{_id(hit)}  {when}  {one_line(hit.title or hit.text, 90)}"


def elsewhere(projects: list[str]) -> str:
    told = f"There are matches in {', '.join(projects)}. Add --scope all to see them."
    return told * bool(projects)


def expansion(found: Expansion, files: list[str]) -> str:
    when = f"{local(found.occurred_at):%Y-%m-%d %H:%M}"
    facts = (found.id, found.type, when, found.project, found.client, found.branch)
    parts = [" · ".join(filter(None, facts)), found.text]
    if found.type == "turn" and found.title:
        parts[0] += f"\nIn the session: {found.title}"
    if found.type == "gist" and len(found.bullets) > 1:
        ids = [f"{id}  {one_line(text, 60)}" for id, text in found.bullets.items()]
        parts.append("\n  ".join(["Bullets, for `supersede`:", *ids]))
    parts += [f"! {remark}" for remark in found.remarks]
    parts += [f"File: {file}" for file in files]
    if found.resume_command:
        parts.append(f"Reopen the session: {found.resume_command}")
    return "\n\n".join(parts)


def import_remarks(result: ImportResult) -> list[str]:
    return [*result.unreadable.values(), *result.remarks[:_REMARKS]]


def imported(result: ImportResult) -> str:
    files = count(result.files, "file")
    lines = [f"Nothing new in {files}."]
    if result.sessions or result.records:
        projects = ", ".join(result.projects)
        if len(result.projects) > 4:
            projects = count(len(result.projects), "project")
        sessions, turns = count(result.sessions, "session"), count(result.turns, "turn")
        records = f" and {count(result.records, 'record')}" if result.records else ""
        lines = [f"Imported {sessions} ({turns}){records} from {files} into {projects}."]
    if result.memories:
        lines = lines if result.sessions or result.records else []
        lines.append(f"Imported {result.memories:,} of the clients' own memories.")
    if result.moved_sessions:
        lines.append(f"Moved {count(result.moved_sessions, 'session')} from another project.")
    if result.skipped_lines:
        lines.append(f"Skipped {count(result.skipped_lines, 'line')}: damaged or unknown.")
    if result.excluded_sessions:
        sessions = count(result.excluded_sessions, "session")
        lines.append(f"Left out {sessions}: forgotten, or excluded by the config.")
    if result.subagent_sessions:
        lines.append(
            f"Left out {count(result.subagent_sessions, 'session')} of subagents: their reports, "
            "edits and commands are imported with the session that started them."
        )
    if result.empty_sessions:
        lines.append(f"Left out {count(result.empty_sessions, 'session')}: nothing was said.")
    if result.paused_turns:
        lines.append(f"Left out {count(result.paused_turns, 'turn')}: capture was paused.")
    return "\n".join(lines)


def _delivered(week: Delivered) -> str:
    if not week.sessions:
        return ""
    each = week.chars // week.sessions
    return (
        f"{count(each, 'character')} a session (about {count(each // CHARS_PER_TOKEN, 'token')}) "
        f"to {count(week.sessions, 'session')} in 7 days, with {count(week.reminders, 'reminder')}"
    )


def deliveries(given: list[Delivery]) -> str:
    return "\n\n".join(f"{local(d.at):%Y-%m-%d %H:%M:%S}, {d.why}\n{d.text}" for d in given)


def _spending(spent: Spending) -> str:
    text = spent.model or "none, so reflect quotes; `llm` in config.toml names one"
    if spent.model or spent.calls:
        text += (
            f"; today {count(spent.calls_today, 'call')} and {spent.tokens_today:,} of "
            f"{spent.daily_cap:,} tokens; in all {spent.calls:,} and {spent.tokens:,}"
        )
    if spent.last_failure_at:
        text += f"\n{'':9} last failed {spent.last_failure_at:%Y-%m-%d %H:%M}: {spent.last_failure}"
    return text


def status(status: Status, project: str | None, link: Link | None, *, excluded: bool) -> str:
    records = ", ".join(count(n, type_in_words(kind)) for kind, n in status.records.items())
    latest = status.latest_gist_at
    since = status.paused_since and local(status.paused_since)
    missing = f"; {count(status.vectors_missing, 'passage')} still to embed"
    here = f"project {project}" + ", which `exclude` keeps from being captured" * excluded
    rows = {
        "Store": f"{status.home} (bank {status.bank_id})",
        "Capture": since and f"paused since {since:%Y-%m-%d %H:%M}, until `backstory resume`",
        "Here": here if project else "no project, so commands read all of them",
        "Projects": one_line(", ".join(status.projects), 300) or "none",
        "Sessions": f"{status.sessions:,}, with {count(status.turns, 'turn')}",
        "Records": records or "none; `backstory setup` wires your clients and imports history",
        "Latest": latest and f"{local(latest):%Y-%m-%d %H:%M}",
        "Recall": status.recall + missing * bool(status.vectors_missing),
        "Model": _spending(status.spending),
        "To learn": status.unlearned and _UNLEARNED.format(count(status.unlearned, "session")),
        "Given": _delivered(status.delivered),
        "Sync": link and f"{link.shown}, {'after each capture' if link.auto else 'on request'}",
        "Inbox": f"{status.pending} pending, {status.failed} failed",
    }
    lines = [f"{name:9} {value}" for name, value in rows.items() if value]
    return "\n".join(lines + [f"{'Problem':9} {problem}" for problem in status.problems])
