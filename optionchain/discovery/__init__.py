"""From objects to a chain: the one loop that finds and trains edges."""
