"""What a distance means: probabilities and thresholds."""
