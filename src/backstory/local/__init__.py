"""What the hook shares with the library.

A client waits for the hook after every turn, and importing pathlib, typing or dataclasses alone
would double its time. So these modules use plain strings, dicts and `os.path`.
"""
