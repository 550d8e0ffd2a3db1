"""The installer: wires the coding clients to backstory, and takes that back."""
