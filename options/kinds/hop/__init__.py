"""Hop edges: the action moves the player, but late, seldom or over several steps."""
