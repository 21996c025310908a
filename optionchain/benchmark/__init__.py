"""The benchmark. It alone knows the games, and only to score what was learned."""
