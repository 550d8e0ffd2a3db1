"""Banks in PostgreSQL with pgvector. It needs the extra `server`, so import it only for a URL."""

from backstory.store.postgres.database import Database, connect
from backstory.store.postgres.store import PostgresAliases, PostgresStore

__all__ = ["Database", "PostgresAliases", "PostgresStore", "connect"]
