"""Value learning for an edge into `Reward`."""
