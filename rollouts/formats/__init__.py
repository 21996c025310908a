"""Reading and writing rollouts, dumps and tables."""
