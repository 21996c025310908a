"""Bounce edges: the head turns back at the tail."""
