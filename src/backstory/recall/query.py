"""A query, parsed once. It has no syntax: every character is either part of a word or ignored."""

from msgspec import Struct

from backstory.core.terms import query_terms, terms, words

MAX_TERMS = 64

_STOP_WORDS = """
a about after again all also am an and any are as at be because been before being both but by can
could did didn't do does doesn't doing don't for from had has have having he her here hers him his
how i i'd i'm i've if in into is isn't it it's its just me might my no nor not of on once only or
our ours she should so some such than that the their theirs them then there these they this those
to too us very was wasn't we we're were what when where which while who whom whose why will with
would you your yours
"""
STOP_TERMS = frozenset(terms(_STOP_WORDS))


class Query(Struct, frozen=True):
    text: str
    terms: list[str]


def parse_query(text: str) -> Query:
    every = list(dict.fromkeys(term for word in words(text) for term in query_terms(word)))
    telling = [term for term in every if term not in STOP_TERMS]
    return Query(text, (telling or every)[:MAX_TERMS])
