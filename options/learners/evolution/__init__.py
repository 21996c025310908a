"""The learners that keep a population."""
