"""The pages of `backstory ui`. They parse, call an operation and render."""
