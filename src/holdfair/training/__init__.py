"""The training loop, and everything that is fitted with it."""
