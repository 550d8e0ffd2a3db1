"""The tokens and the chores of a home, on whichever back end it has."""

from backstory.distill import schedule
from backstory.home import Home
from backstory.store.serving import Chores, FolderChores, FolderTokens, Tokens


def tokens_of(home: Home) -> Tokens:
    return FolderTokens(home.path)


def chores_of(home: Home) -> Chores:
    return FolderChores(home.path, lambda: [bank.name for bank in home.banks()], schedule.SECONDS)
