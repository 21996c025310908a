"""Timing the functions and methods of docs/python.md that are not commands."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

import optionchain
from benchmarks.measuring import ROOT, Row
from benchmarks.planted import planted_path
from benchmarks.timing.inputs import (
    EDGE,
    EMULATION,
    FACTOR,
    READING,
    RECORDED_STEPS,
    Inputs,
    cpu_seconds,
)
from changepoint import CHAMP, ModeClustering
from object_recognition import ModelCollectionDAG, ModelFocusCNN, remove_mean
from options import OptionChain, behavior_policies, generate_soft_dataset, smooth_weight
from rewards import DrilReward, GailReward
from rollouts import GetState, compute_minmax, get_edge, load_states, open_rollouts

ARRAY_STEPS = (10_000, 10_000 * FACTOR)
"""Rows given to the functions of arrays, which are quick."""
HELD_FRAMES = (100, 100 * FACTOR)
"""Frames given to the focus models, which take them all in one array."""
ENOUGH_SECONDS = 0.1
"""A quick call is repeated for this long, and its least time is kept."""
STORED_RUNS = ("v4/events", "v4/supplied", "grid-v1", "pushing-v1")
"""Runs in tests/data. Between them they have every class of reward that Breakout's run lacks."""

Calls = dict[str, Callable[[], object]]
"""Calls whose input is ready, by the name that the table gives them."""


def time_functions(inputs: Inputs) -> Iterator[Row]:
    for name, call in unsized_calls(inputs).items():
        yield inputs.timing(name, (), [least_seconds(call)], None)
    for calls_of_size, sizes, baseline in GROUPS:
        small, large = (calls_of_size(inputs, size) for size in sizes)
        for name in small:
            small[name]()  # the first call loads compiled code, and fills caches
            seconds = [least_seconds(small[name]), least_seconds(large[name])]
            yield inputs.timing(name, sizes, seconds, baseline)


def least_seconds(call: Callable[[], object]) -> float:
    times = [cpu_seconds(call)]
    while sum(times) < ENOUGH_SECONDS and len(times) < 10:
        times.append(cpu_seconds(call))
    return min(times)


def unsized_calls(inputs: Inputs) -> Calls:
    chain = OptionChain.load(inputs.run)
    model = chain.focus_models["Ball"]
    frame = next(open_rollouts(inputs.recordings[RECORDED_STEPS[0]]).frames())
    layers = {"layers": [{"channels": 16, "kernel": 4, "stride": 4}, {"kernel": 3}]}
    return {
        "OptionChain.load, .edges": lambda: OptionChain.load(inputs.run).edges,
        "chain.policy": chain.policy,
        "chain.make_env": lambda: chain.make_env().close(),
        "chain.environment": lambda: chain.environment(EDGE).close(),
        "chain.rewards, .num_options, .multi_option": lambda: (
            [reward.describe() for reward in chain.rewards()],
            chain.num_options(),
            chain.multi_option(),
        ),
        "ModelFocusCNN": lambda: ModelFocusCNN(frame.shape, layers),
        "model.get_parameters, .set_parameters": lambda: model.set_parameters(
            model.get_parameters()
        ),
        "ModelCollectionDAG.add_model": lambda: ModelCollectionDAG().add_model("Ball", model, []),
        "get_edge": partial(get_edge, EDGE),
        "trust": partial(optionchain.trust, "benchmarks.variants:make_variant"),
    }


def playing_calls(inputs: Inputs, steps: int) -> Calls:
    env = OptionChain.load(inputs.run).environment(EDGE)

    def play() -> None:
        env.reset(seed=0)
        for _ in range(steps):
            _, _, terminated, truncated, _ = env.step(0)
            if terminated or truncated:
                env.reset()

    return {"environment.step": play}


def reading_calls(inputs: Inputs, steps: int) -> Calls:
    chain, folder = OptionChain.load(inputs.run), inputs.recordings[steps]
    state = GetState("Ball", [("Paddle", "prox"), ("Ball", "vel")])
    return {
        "open_rollouts, .frames": lambda: _call_on_each(len, open_rollouts(folder).frames()),
        "policy.act": lambda: _call_on_each(chain.policy().act, open_rollouts(folder).frames()),
        "chain.tracks": partial(chain.tracks, folder),
        "chain.states": partial(chain.states, EDGE, folder),
        "options.generate_soft_dataset, .save": lambda: generate_soft_dataset(
            chain, EDGE, folder
        ).save(inputs.folder / "soft.npz"),
        "load_states": partial(load_states, state, folder),
        "compute_minmax": partial(compute_minmax, state, folder),
        "reward.get_trajectories": partial(chain.rewards()[0].get_trajectories, folder),
    }


def state_calls(inputs: Inputs, steps: int) -> Calls:
    chain, folder = OptionChain.load(inputs.run), inputs.recordings[steps]
    tracks, options = chain.tracks(folder), chain.multi_option()
    states, resps = chain.states(EDGE, folder)
    choice, rng = options.determine_action(states, resps), np.random.default_rng(0)
    state = GetState("Ball", [("Paddle", "prox"), ("Ball", "vel")])
    objects = [{"Paddle": (190, 40, 1), "Ball": (150, 52, 1)}] * steps
    scaled, actions = states / np.abs(states).max(), choice.actions[0]
    expert = scaled, actions, choice.probs.shape[-1]

    def gail() -> np.ndarray:
        reward = GailReward(*expert)
        reward.update(scaled, actions)
        return reward.compute_reward(scaled, actions)

    return {
        "determine_action": partial(options.determine_action, states, resps),
        "behavior_policies": lambda: [act(choice, rng, 0.1) for act in behavior_policies.values()],
        "smooth_weight": partial(smooth_weight, choice.probs, 0.1),
        "GetState.get_state": partial(_call_on_each, state.get_state, objects),
        "GetState.get_states, set": partial(
            GetState("Paddle", [("Paddle", "set")]).get_states, tracks
        ),
        "GailReward": gail,
        "DrilReward": lambda: DrilReward(*expert).compute_reward(scaled, actions),
    }


def frame_calls(inputs: Inputs, count: int) -> Calls:
    models = OptionChain.load(inputs.run).focus_models
    recording = open_rollouts(inputs.recordings[RECORDED_STEPS[-1]])
    frames = np.array(list(islice(recording.frames(), count)))
    return {
        "focus_models.forward": partial(models.forward, frames),
        "one focus model": partial(models["Ball"], frames),
        "remove_mean": partial(remove_mean, frames, models["Paddle"](frames).positions),
    }


def array_calls(inputs: Inputs, steps: int) -> Calls:
    """A reward's trajectories are those of its run's stored play, repeated to that length."""
    path, _ = planted_path(steps, 0.5, np.random.default_rng(0))
    velocities = np.diff(path, axis=0)
    calls: Calls = {
        "CHAMP.fit_predict": lambda: CHAMP().fit_predict(path),
        "ModeClustering.fit": lambda: ModeClustering().fit(velocities),
    }
    for run in inputs.run, *(ROOT / "tests" / "data" / name for name in STORED_RUNS):
        chain = OptionChain.load(run)
        tracks = chain.tracks()
        rows = np.arange(steps) % len(tracks)
        for edge in chain.edges:
            reward = chain.rewards(edge)[0]
            name = f"{type(reward).__name__}.compute_reward, .determine_changed"
            if get_edge(edge)[0] != "Reward" and name not in calls:
                paths = reward.get_trajectories(tracks)[rows]
                calls[name] = partial(_rewards_and_modes, reward, paths, tracks.starts[rows])
    return calls


def _rewards_and_modes(reward: Any, paths: np.ndarray, starts: np.ndarray) -> None:
    reward.compute_reward(paths, starts)
    reward.determine_changed(paths, starts)


def _call_on_each(function: Callable[[Any], object], items: Iterable[Any]) -> None:
    for item in items:
        function(item)


GROUPS = (
    (playing_calls, RECORDED_STEPS, EMULATION),
    (reading_calls, RECORDED_STEPS, READING),
    (state_calls, RECORDED_STEPS, None),
    (frame_calls, HELD_FRAMES, READING),
    (array_calls, ARRAY_STEPS, None),
)
"""Each function that prepares calls, the two sizes that it is given, and the calls' baseline."""
