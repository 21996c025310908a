"""Sprites: the things in front of a map, each followed as one object from frame to frame."""
