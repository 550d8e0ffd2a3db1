"""Banks in PostgreSQL with pgvector. It needs the extra `server`, so import it only for a URL."""
