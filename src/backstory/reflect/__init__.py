"""Reflect: a finished answer to a question, or a structured reflection on work done."""
