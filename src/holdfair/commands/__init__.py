"""The Python call behind each command: from the data that a user names to its result."""
