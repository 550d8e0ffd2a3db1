"""The tokens and the chores of a home, on whichever back end it has."""

from backstory.distill import schedule
from backstory.home import Home
from backstory.store.folder.serving import FolderChores, FolderTokens
from backstory.store.serving import Chores, Tokens


def tokens_of(home: Home) -> Tokens:
    if home.database is None:
        return FolderTokens(home.path)
    from backstory.store.postgres.serving import PostgresTokens

    return PostgresTokens(home.database)


def chores_of(home: Home) -> Chores:
    if home.database is None:
        return FolderChores(home.path, lambda: [it.name for it in home.banks()], schedule.SECONDS)
    from backstory.store.postgres.serving import PostgresChores

    return PostgresChores(home.database, schedule.SECONDS)
