"""Train under a holdout's guidance, and see what its make-up does to each group."""
