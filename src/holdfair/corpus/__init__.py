"""Choosing text for language models: a corpus and a holdout go in, and the kept rows come out."""
