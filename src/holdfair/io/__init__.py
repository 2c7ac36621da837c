"""Readers: from the files and frames that users hold to `Rows`."""
