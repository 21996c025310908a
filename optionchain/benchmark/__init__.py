"""The benchmark. It alone knows Breakout, and only to score what was learned."""
