"""What runs and studies store, and the statistics drawn from it."""
