"""Push edges: the head rests until the tail moves it."""
