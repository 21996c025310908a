"""Commands on a game of several agents. Each agent is an ordinary run, in a folder of its own."""
