"""The vocabulary that every layer shares: frozen types, ids, time, text and errors."""
