"""Readers, encodings and draws: from a file to a `Split`."""
