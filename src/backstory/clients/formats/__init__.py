"""A reader for each format. A new one goes here, with a row in `clients/table.py`."""
