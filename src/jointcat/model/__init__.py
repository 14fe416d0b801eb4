"""Parameters to probabilities."""
