"""MiniBreakout and Pushing, which are HyPE's two domains; Arcade; Maze; and MiniDoubles.
Importing `rollouts` registers those of one player with Gymnasium."""

import gymnasium as gym

ARCADE = "OptionChain/Arcade-v0"
MAZE = "OptionChain/Maze-v0"
MINI_BREAKOUT = "OptionChain/MiniBreakout-v0"
PUSHING = "OptionChain/Pushing-v0"
MINI_DOUBLES = "OptionChain/MiniDoubles-v0"
PARALLEL_DOMAINS = {MINI_DOUBLES: f"{__name__}.mini_doubles:MiniDoubles"}


def register_domains() -> None:
    gym.register(ARCADE, f"{__name__}.arcade:Arcade", max_episode_steps=1000)
    gym.register(MAZE, f"{__name__}.maze:Maze", max_episode_steps=1000)
    gym.register(MINI_BREAKOUT, f"{__name__}.mini_breakout:MiniBreakout", max_episode_steps=27_000)
    gym.register(PUSHING, f"{__name__}.pushing:Pushing", max_episode_steps=300)
