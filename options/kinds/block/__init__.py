"""Block edges: a bounced object removes one of many."""
