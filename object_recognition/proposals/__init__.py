"""Finding candidate objects in rollouts, with no labels."""
