"""The experiments behind docs/benchmarks.md. Run them with `python scripts/benchmark.py`.

They are not installed with the package. Unlike the package, they know each game's true state, which
they use only to score what was learned.
"""
