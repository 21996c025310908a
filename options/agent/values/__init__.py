"""Value learning for an edge into `Reward`, and for the options of events."""
