"""Models that learn from the holdout and the corpus, and say which of the two a text is like."""
