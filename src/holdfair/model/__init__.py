"""The fitted model: its encoding, its learner and its thresholds."""
