"""Edges of events between the player and classes: touch, avoid, ride, spawn and hit."""
