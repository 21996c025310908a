"""The agent that maximises the game's score: its objective, the value net, and the race."""
