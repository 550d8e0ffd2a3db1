"""Banks in a folder: markdown records, an archive and logs, with an index of them in SQLite."""
