"""A reflection: how a session or a period went, in the sections of a template."""
