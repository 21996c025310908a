"""The edges that discovery keeps: against Arcade's true graph, and by their options' own play."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.measuring import Row, table_row, timed_training
from options import OptionChain
from options.edge import Agent, Edge
from options.play.policy import acting_in
from rollouts.envs.collector import collect, random_policy
from rollouts.envs.domains import ARCADE
from rollouts.envs.domains.arcade import APPEARANCES
from rollouts.envs.game import Game
from rollouts.tracks import Tracks

ARCADE_GRAPH = {
    ("changepoint", "Player"),
    ("touch", "Coin"),
    ("avoid", "Hazard"),
    ("spawn", "Shot"),
    ("hit", "Target"),
    ("ride", "Platform"),
}
"""The form and the head of each true edge."""
ARCADE_STEPS = 50_000
PLAYED_STEPS = 2000
"""Steps played by each option, by random play and by each constant action."""
FACTOR, MIN_EVENTS = 2, 5
"""An option is skilled if it changes the number of events by `FACTOR`, against the best baseline,
and the larger of the two numbers is at least `MIN_EVENTS`.
"""

Behaviour = Callable[[Game], Callable[[np.ndarray], int]]


def arcade_graph(chain: OptionChain) -> list[tuple[str, str]]:
    """The form of each edge below `Reward`, and what its head truly is, known by its grey."""
    assert chain.objects.catalogue
    names = {level: name for name, (level, _, _) in APPEARANCES.items()}
    true = {
        name: names.get(c.colour[0], name) for name, c in chain.objects.catalogue.classes.items()
    }
    edges = (chain.edge(name) for name in chain.edges)
    return [
        (edge.kind.form, true.get(edge.head, edge.head))
        for edge in edges
        if not isinstance(edge, Agent)
    ]


def measure_arcade(seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    timed_training("discover-chain", ARCADE, seed, steps, run_dir)
    found = arcade_graph(OptionChain.load(run_dir))
    true = len(ARCADE_GRAPH & set(found))
    return {"seed": seed, "graph": found, "true": true, "false": len(found) - true}


def arcade_rows(runs: list[Row]) -> list[Row]:
    return [
        table_row("Arcade: true edges kept", (run["true"] for run in runs), "d", len(ARCADE_GRAPH)),
        table_row("Arcade: false edges in all", [sum(run["false"] for run in runs)], "d", most=1),
    ]


def measure_skills(run: Path, name: str, seed: int, scratch: Path) -> Row:
    """Count each option's events in a trained run of the Atari game `name`, beside baselines."""
    chain = OptionChain.load(run)
    edges = [chain.edge(edge) for edge in chain.edges]
    graph = [
        {"edge": e.name, "words": e.rewards[0].describe()}
        for e in edges
        if not isinstance(e, Agent)
    ]
    tested = [e for e in edges if e.kind.form not in ("changepoint", "hop", "spawn", "score")]
    count, rng = chain.folder.spaces.num_actions, np.random.default_rng(seed)
    behaviours = [_plain(random_policy(count, rng)), *map(_constant, range(count))]
    baselines = [_play(chain, tested, behaviour, seed) for behaviour in behaviours if tested]
    options = [
        _option_row(edge, _play(chain, [edge], _option(chain, edge, seed), seed), baselines)
        for edge in tested
    ]
    return {"game": name, "graph": graph, "options": options}


def skill_rows(runs: list[Row]) -> list[Row]:
    skilled = sum(any(option["counts"] for option in run["options"]) for run in runs)
    rows = [table_row("Games with a skilled option", [skilled], "d", 20 * len(runs) // 26)]
    for run in runs:
        for option in run["options"]:
            what = (
                f"{run['game']}, {option['edge']}: events of the option, and of the best baseline"
            )
            rows.append(table_row(what, (option["events"], option["baseline"]), "d"))
    return rows


def _option_row(edge: Edge, played: Tracks, baselines: list[Tracks]) -> Row:
    reward = edge.rewards[0]
    events, *others = (
        int((reward.changes_in(tracks) >= 0).sum()) for tracks in (played, *baselines)
    )
    baseline = max(others) if reward.sign > 0 else min(others)
    more, fewer = (events, baseline) if reward.sign > 0 else (baseline, events)
    counts = more >= max(FACTOR * fewer, MIN_EVENTS)
    return {"edge": edge.name, "events": events, "baseline": baseline, "counts": counts}


def _plain(act: Callable[[np.ndarray], int]) -> Behaviour:
    return lambda game: act


def _constant(action: int) -> Behaviour:
    return _plain(lambda frame: action)


def _option(chain: OptionChain, edge: Edge, seed: int) -> Behaviour:
    return lambda game: acting_in(game, chain.policy(edge.name, seed=seed))


def _play(chain: OptionChain, edges: list[Edge], behaviour: Behaviour, seed: int) -> Tracks:
    """Play the behaviour, and track every object that the edges' rewards read."""
    tracker = chain.objects.tracker([name for edge in edges for name in edge.objects], scenes=True)
    seen, starts = [], []
    with chain.make_env() as env:
        game = Game(env, seed)
        choose = behaviour(game)

        def act(frame: np.ndarray) -> int:
            starts.append(not game.steps)
            seen.append(tracker.sight(frame, starts[-1], action=game.last_action))
            return choose(frame)

        actions = [step.action for step in collect(game, act, PLAYED_STEPS)]
    return tracker.joined(seen, np.array(actions), np.array(starts))
