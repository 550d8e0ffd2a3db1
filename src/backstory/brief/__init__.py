"""What a session is told unasked: its brief at the start, and reminders beside a prompt."""
