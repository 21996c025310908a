"""The learners from Stable-Baselines3."""
