"""Check the embedding model and the language model."""

import shutil
from collections.abc import Sequence
from functools import partial

from backstory.clients.table import CLIENTS
from backstory.core.errors import InvalidInput, StoreError
from backstory.core.filters import Filter
from backstory.core.strings import count
from backstory.core.time import local, now
from backstory.doctor.finding import Finding
from backstory.home import Home
from backstory.home.bank import Bank
from backstory.llm.embeddings import can_run
from backstory.llm.model import configured_model, model_name
from backstory.llm.usage import spending

_NEARLY_ALL = 0.95


def check_embeddings(usual: Bank, banks: list[Bank]) -> Finding:
    """`banks` are those whose index can be read."""
    embedder = usual.embedder
    if embedder.model is None:
        return Finding("embeddings", "ok", "Off, so recall goes by keywords.")
    if not can_run():
        return Finding(
            "embeddings", "note", f"Recall goes by keywords alone: {embedder.why_not()}."
        )
    note = partial(Finding, "embeddings", "note", fix=partial(_embed, banks or [usual]))
    if (encoder := embedder.encoder()) is None:
        return note(f"Recall goes by keywords alone: {embedder.why_not()}.", "Get the model.")
    missing = 0
    for bank in banks:
        with bank.open() as store:
            missing += len(store.vectors(encoder.key).missing(Filter()))
    if missing:
        return note(f"{count(missing, 'passage')} still to embed.", "Run `backstory reindex`.")
    return Finding("embeddings", "ok", f"{embedder.model} runs, and every passage has its vector.")


def _embed(banks: list[Bank]) -> str:
    for bank in banks:
        bank.embed(fetch=True)
        if why_not := bank.embedder.why_not():
            raise StoreError(why_not)
    return "Gave every passage its vector."


def check_language_model(home: Home, clients: Sequence[str]) -> Finding:
    """A call would cost the user something, so this goes by the settings and the usage file."""
    if (name := model_name(home.settings)) is None:
        return Finding("model", "ok", "None is named, so little is learned. `setup` offers one.")
    try:
        chosen = [configured_model(home.path, home.settings, each) for each in (None, *clients)]
    except InvalidInput as error:
        return Finding("model", "problem", str(error))
    if not any(chosen):
        text = f"{name}: none of your clients can be run as a model."
        return Finding("model", "note", text, "Name another model in `llm`.")
    for model in filter(None, chosen):
        if model.provider == "client" and not shutil.which(word := CLIENTS[model.model].command):
            text = f"{model.name} needs `{word}`, which is not on PATH."
            return Finding("model", "problem", text, "Install it, or name another model in `llm`.")
    spent = spending(home.path, home.settings, home.bank().name)
    if (at := spent.last_failure_at) and (now() - at).days < 1:
        text = f"At {local(at):%H:%M}, {spent.last_failure}."
        return Finding("model", "note", text, "Mend that, and try `backstory distill`.")
    used = f"{spent.tokens_today:,} of today's {spent.daily_cap:,} tokens are spent"
    if spent.tokens_today >= spent.daily_cap * _NEARLY_ALL:
        return Finding("model", "note", f"{name}: {used}.", "Raise `llm_daily_tokens`.")
    return Finding("model", "ok", f"{name}, which this check does not call; {used}.")
