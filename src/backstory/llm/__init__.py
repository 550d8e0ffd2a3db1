"""The one wrapper around every call to a language model."""
