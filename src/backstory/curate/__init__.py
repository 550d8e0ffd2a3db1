"""What a person decides about memories: supersession, threads, rules and mental models."""
