"""What a run has learned about its game: the rules."""
