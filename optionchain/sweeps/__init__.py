"""Training and evaluating many pairs of an environment and a seed, into one table."""
