"""The focus models, and their training."""
