"""Edges into `Reward`: the one option plays for the game's score."""
