"""What a learner is given, and what measures its result."""
