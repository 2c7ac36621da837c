"""Training that a holdout steers: RHO-Loss and the other guides, their repairs, and the loop."""
