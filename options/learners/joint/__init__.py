"""The learners that train every agent's edge into `Reward` at once."""
