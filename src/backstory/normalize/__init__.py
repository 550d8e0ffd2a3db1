"""The only writer: events and transcripts go in; archive, records and fragments come out."""
