"""The agent that maximises the game's score: what it sees, the value net, and the race."""
