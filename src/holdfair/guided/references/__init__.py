"""What a holdout says about each training row, as published or repaired."""
