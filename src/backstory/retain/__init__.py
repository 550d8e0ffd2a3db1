"""Take things in: notes, conversations, imported files, and the sessions that hooks report."""
