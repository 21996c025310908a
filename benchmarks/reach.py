"""The option "reach" on Atari games: how often it gets to a place where the player has been."""

import time
from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter1d

from benchmarks.measuring import Row, table_row
from options import OptionChain
from options.world.model import LATEST_STEPS
from rewards.event_evidence import lost_lives
from rollouts import open_rollouts
from rollouts.edges import ACTION, edge_name

TARGETS = {"Alien": 0.9, "MsPacman": 0.9, "Kangaroo": 0.7, "Qbert": 0.7}
"""The share of the goals that should be reached."""
GOALS, MAX_STEPS = 40, 400
"""The goals that are tried, each in a game of its own; and the steps that each may take."""
TOLERANCE = 4
"""Pixels along each axis within which a goal is reached. Goals are this far apart too."""
MIN_VISITS = 3
DYING_STEPS = 40
"""The steps before a lost life, in which the player may be falling. They give no goal."""


def visited_places(chain: OptionChain) -> np.ndarray:
    """The (n, 2) places of the player in the run's latest steps, one in each square of pixels."""
    rollouts, player = open_rollouts(chain.folder.rollouts), str(chain.objects.player)
    first = max(len(rollouts) - LATEST_STEPS, 0)
    tracks = chain.objects.tracker([player]).follow(rollouts, first, rollouts.frames(first))
    is_end = (lost_lives(rollouts.lives, rollouts.starts) | rollouts.terminated)[first:]
    is_dying = maximum_filter1d(is_end, DYING_STEPS, origin=-DYING_STEPS // 2)
    places = tracks.position(player)[(tracks.attribute(player) != 0) & ~is_dying]
    _, firsts, visits = np.unique(places // TOLERANCE, True, return_counts=True, axis=0)
    return places[firsts[visits >= MIN_VISITS]]


def measure_reach(run: Path, name: str, seed: int, scratch: Path) -> Row:
    """Try goals from the start of a game. A lost life is a failure."""
    chain, rng = OptionChain.load(run), np.random.default_rng(seed)
    player = str(chain.objects.player)
    edge = edge_name(player, [ACTION])
    if edge not in chain.edges:
        return {"game": name, "reached": 0.0, "lost": 0.0, "cost": np.nan}
    goals, tracker = rng.choice(visited_places(chain), GOALS), chain.objects.tracker([player])
    reached = lost = 0
    planning = emulation = 0.0
    with chain.make_env() as env:
        for game, goal in enumerate(goals):
            policy, (frame, info) = chain.policy(edge, parameter=goal), env.reset(seed=seed + game)
            lives, action = info["lives"], None
            tracker.reset()
            for _ in range(MAX_STEPS):
                if (np.abs(tracker.see(frame, action=action)[0] - goal) <= TOLERANCE).all():
                    reached += 1
                    break
                began = time.process_time()
                action = policy.act(frame)
                acted = time.process_time()
                frame, _, terminated, _, info = env.step(action)
                planning += acted - began
                emulation += time.process_time() - acted
                if terminated or info["lives"] < lives:
                    lost += 1
                    break
    shares = {"reached": reached / GOALS, "lost": lost / GOALS}
    return {"game": name, **shares, "cost": planning / emulation}


def reach_rows(runs: list[Row]) -> list[Row]:
    rows = []
    for run in runs:
        game = run["game"]
        rows += [
            table_row(f"{game}: goals reached", [run["reached"]], ".0%", TARGETS.get(game)),
            table_row(f"{game}: goals that cost a life", [run["lost"]], ".0%"),
            table_row(f"{game}: CPU time of a step, in steps of emulation", [run["cost"]], ".1f"),
        ]
    return rows
