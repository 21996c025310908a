"""A quick game that supplies its objects: `--env coins:CoinBoard-v0 --objects info`."""

import gymnasium as gym
import numpy as np

SIDE, STRIDE, GAME_STEPS = 14, 3, 150
MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])


class Coins(gym.Env):
    """A hero walks a board to two coins, each of which comes back elsewhere after a while.

    Random play takes about one coin in a game, and good play about fourteen.
    """

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(5)
    steps_taken = coins_taken = 0
    """In all games of this process."""
    interrupt_at = None
    """The count of `steps_taken` at which Ctrl-C comes."""

    def __init__(self, prize=1.0, per_move=0.0, per_step=0.0, crumbs=0.0, wind=0, swapped=False):
        self.prize, self.per_move, self.per_step, self.crumbs = prize, per_move, per_step, crumbs
        self.wind, self.direction = wind, -1 if swapped else 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hero, self.time = self.somewhere(), 0
        self.coins = [self.somewhere(), self.somewhere()]
        return 0, self.info()

    def step(self, action):
        Coins.steps_taken += 1
        if Coins.steps_taken == Coins.interrupt_at:
            raise KeyboardInterrupt
        self.time += 1
        gust = self.wind * (-1) ** self.time
        move = self.direction * STRIDE * MOVES[action]
        self.hero = np.clip(self.hero + gust + move, STRIDE, STRIDE * SIDE)
        reward = self.per_step + self.per_move * (action != 0)
        reward += self.crumbs * (self.np_random.random() < 0.2)
        for number, coin in enumerate(self.coins):
            if coin is None and self.np_random.random() < 0.1:
                self.coins[number] = self.somewhere()
            elif coin is not None and np.abs(coin - self.hero).max() <= STRIDE:
                self.coins[number] = None
                reward += self.prize
                Coins.coins_taken += 1
        return 0, reward, False, self.time == GAME_STEPS, self.info()

    def somewhere(self):
        return STRIDE * self.np_random.integers(1, SIDE + 1, 2)

    def info(self):
        things = {"Hero": self.hero} | {f"Coin{n}": coin for n, coin in enumerate(self.coins)}
        return {"objects": {n: (*at, 1, 4, 4) for n, at in things.items() if at is not None}}


class Hungry(Coins):
    """The game has no end until the hero starves, which costs 1."""

    def reset(self, *, seed=None, options=None):
        self.hunger = 0
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, _, _, info = super().step(action)
        self.hunger = 0 if reward else self.hunger + 1
        starves = self.hunger == 60
        return observation, reward - starves, starves, False, info


gym.register("CoinBoard-v0", Coins)
