"""Find memories: a query to ranked hits, and an id to what it names."""
