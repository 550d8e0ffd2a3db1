"""All that knows a human language or a shell: terms, sentences, dates and commands."""
