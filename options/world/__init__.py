"""What a run's steps show of its game: the rules, a world model, and the search through that."""
