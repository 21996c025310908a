"""Running trained options in a game."""
