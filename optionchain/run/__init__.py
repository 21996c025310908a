"""A run folder that is open for training."""
