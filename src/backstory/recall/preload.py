"""A head start for the embedding model. It imports little, so that it can come first."""

from backstory.core import time
from backstory.core.filters import check_query
from backstory.core.settings import load_settings
from backstory.llm.embeddings import Embedder
from backstory.local.layout import find_home
from backstory.recall.query import parse_query


def preload_model(text: str) -> None:
    """For a process that is about to search the usual home once."""
    query, home = parse_query(check_query(text), time.now()), find_home()
    if query.weights and not query.only_period:
        Embedder(home, load_settings(home, {}).embeddings).preload()
