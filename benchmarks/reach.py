"""The option "reach" on Atari games: how often it gets to a place where the player has been."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from scipy.ndimage import maximum_filter1d

from benchmarks.measuring import Row, table_row
from object_recognition.tracker import Tracker
from options import OptionChain
from options.world.model import LATEST_STEPS
from rewards.event_evidence import lost_lives
from rollouts import open_rollouts
from rollouts.edges import ACTION, edge_name
from rollouts.envs.collector import random_policy

TARGETS = {"Alien": 0.9, "MsPacman": 0.9, "Kangaroo": 0.7, "Qbert": 0.7}
"""The share of the goals that should be reached."""
GOALS, MAX_STEPS = 30, 400
"""The goals that are tried, each in a game of its own; and the steps that each may take."""
TOLERANCE = 4
"""Pixels along each axis within which a goal is reached."""
MIN_VISITS = 3
DYING_STEPS = 40
"""The steps before a lost life, in which the player may be falling. They give no goal."""


def visited_places(chain: OptionChain) -> np.ndarray:
    """The (n, 2) places of the player in the run's latest steps, one in each square whose side is
    `TOLERANCE`."""
    rollouts, player = open_rollouts(chain.folder.rollouts), str(chain.objects.player)
    first = max(len(rollouts) - LATEST_STEPS, 0)
    tracks = chain.objects.tracker([player]).follow(rollouts, first, rollouts.frames(first))
    is_end = (lost_lives(rollouts.lives, rollouts.starts) | rollouts.terminated)[first:]
    is_dying = maximum_filter1d(is_end, DYING_STEPS, origin=-DYING_STEPS // 2)
    places = tracks.position(player)[(tracks.attribute(player) != 0) & ~is_dying]
    _, firsts, visits = np.unique(places // TOLERANCE, True, return_counts=True, axis=0)
    return places[firsts[visits >= MIN_VISITS]]


class Attempt(NamedTuple):
    """What came of one goal."""

    has_arrived: bool
    """Whether the player got to the goal with all its lives."""
    has_survived: bool
    """Whether it also had them `DYING_STEPS` later, since the count of lives lags."""
    acting_seconds: float
    emulation_seconds: float


def attempt(
    env: gym.Env, seed: int, act: Callable[[np.ndarray], int], tracker: Tracker, goal: np.ndarray
) -> Attempt | None:
    """Play a new game until `DYING_STEPS` after the player, as the run's own `tracker` sees it, has
    passed a (2,) goal. None if the player begins there."""
    (frame, info), action, arrival, has_shown = env.reset(seed=seed), None, None, False
    lives, acting, emulation = info["lives"], 0.0, 0.0
    tracker.reset()
    for step in range(MAX_STEPS + DYING_STEPS):
        place = tracker.see(frame, action=action)[0]
        if arrival is None and (np.abs(place - goal) <= TOLERANCE).all():
            if not has_shown:
                return None
            arrival = step
        has_shown |= not np.isnan(place[0])
        if step == (MAX_STEPS if arrival is None else arrival + DYING_STEPS):
            break
        began = time.process_time()
        action = act(frame)
        acted = time.process_time()
        frame, _, terminated, truncated, info = env.step(action)
        acting, emulation = acting + acted - began, emulation + time.process_time() - acted
        if terminated or truncated or info["lives"] < lives:
            return Attempt(arrival is not None, False, acting, emulation)
    return Attempt(arrival is not None, arrival is not None, acting, emulation)


def measure_reach(run: Path, name: str, seed: int, scratch: Path) -> Row:
    """Try goals that are drawn from the `visited_places`, by "reach" and by random play. The world
    model is fitted to the steps that show those places."""
    chain, rng = OptionChain.load(run), np.random.default_rng(seed)
    player = str(chain.objects.player)
    if (edge := edge_name(player, [ACTION])) not in chain.edges:
        return {"game": name}
    planner = "the world model" if chain.world else "open space"
    at_random = random_policy(chain.folder.spaces.num_actions, rng)
    tracker, planned, controls = chain.objects.tracker([player]), [], []
    with chain.make_env() as env:
        for game, goal in enumerate(rng.choice(visited_places(chain), GOALS), seed):
            if one := attempt(env, game, chain.policy(edge, parameter=goal).act, tracker, goal):
                planned.append(one)
                controls.append(attempt(env, game, at_random, tracker, goal))
    arrived, survived, acting, emulation = np.transpose(planned)
    return {
        "game": name,
        "planner": planner,
        "arrived": float(arrived.mean()),
        "survived": float(survived.mean()),
        "by_chance": float(np.mean([bool(one and one.has_arrived) for one in controls])),
        "cost": float(acting[1:].sum() / emulation[1:].sum()),  # The first goal compiles code.
    }


def reach_rows(runs: list[Row]) -> list[Row]:
    rows = []
    for run in (run for run in runs if "planner" in run):
        game = run["game"]
        what = f"{game}: goals reached through {run['planner']}"
        rows += [
            table_row(what, [run["arrived"]], ".0%", TARGETS.get(game)),
            table_row(f"{game}: reached, and alive soon after", [run["survived"]], ".0%"),
            table_row(f"{game}: reached by random play", [run["by_chance"]], ".0%"),
            table_row(f"{game}: CPU time of a step, in steps of emulation", [run["cost"]], ".1f"),
        ]
    return rows
