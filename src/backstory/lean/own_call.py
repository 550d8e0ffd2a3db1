"""The two marks on a coding client that backstory itself runs as its model."""

VARIABLE = "BACKSTORY_OWN_CALL"  # for the hook, which inherits it from the client
MARKER = "[Sent by backstory itself; not a session to remember.]"  # opens the prompt, for `import`
