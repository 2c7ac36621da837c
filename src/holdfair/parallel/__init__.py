"""Several processes: a `team` in holdfair's own loop, and `peers` in a user's DDP loop."""
