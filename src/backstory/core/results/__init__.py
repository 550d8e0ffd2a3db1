"""What the operations return, by subject. The commands' JSON and the HTTP API mirror these."""
