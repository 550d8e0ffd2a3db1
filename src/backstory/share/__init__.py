"""Put what one person's agent has learned in the repository, for the whole team's."""
