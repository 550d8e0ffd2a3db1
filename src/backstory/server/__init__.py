"""`backstory serve`: banks over HTTP. No process of it keeps state, so any number may run."""
