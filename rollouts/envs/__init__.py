"""Making and playing environments."""
