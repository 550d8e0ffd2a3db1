"""The part of the index that both back ends share.

Its SQL is what SQLite and PostgreSQL have in common, with `?` for a value. It names no bank: a
connection shows one bank's rows and no others.
"""
