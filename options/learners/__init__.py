"""Learners: each takes an edge's task and a budget, and gives a `MultiOption`."""
