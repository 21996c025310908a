"""What an environment gives: ordinary forms just work, and faults are refused with their cause."""

import json
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import cv2
import gymnasium as gym
import numpy as np
import pytest
from conftest import ROOT, command
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.wrappers import FrameStackObservation, TransformObservation, TransformReward
from test_version_1 import stored_run
from toy import HEIGHT, WIDTH, ChannelsFirst, Rally
from truth import start_run, true_positions

import optionchain
from options import OptionChain
from options.play.policy import Policy
from rewards import BounceReward
from rollouts import open_rollouts
from rollouts.envs.environments import Spaces
from rollouts.envs.game import Game
from rollouts.errors import UsageError

SHAPE = (HEIGHT, WIDTH, 3)


def registered(name, make):
    gym.registry.pop(f"{name}-v0", None)
    gym.register(f"{name}-v0", lambda: make(), max_episode_steps=600)
    return f"{name}-v0"


def shown(change, space=None):
    return TransformObservation(Rally(), change, space)


def grey():
    return shown(lambda frame: frame[:, :, 1], Box(0, 255, SHAPE[:2], np.uint8))


def floats():
    return shown(lambda frame: frame / np.float32(255), Box(0, 1, SHAPE))


def planes_moved(env, source, to):
    space = Box(0, 255, np.moveaxis(env.observation_space.low, source, to).shape, np.uint8)
    return TransformObservation(env, lambda planes: np.moveaxis(planes, source, to), space)


def in_dict(names=("view",)):
    space = Dict({"fuel": Discrete(3)} | dict.fromkeys(names, Box(0, 255, SHAPE, np.uint8)))
    return shown(lambda frame: {"fuel": 1} | dict.fromkeys(names, frame), space)


class Giving(Rally):
    """From its twentieth step on, `change` alters what a step gives."""

    def __init__(self, change):
        super().__init__()
        self.change, self.steps = change, 0

    def step(self, action):
        self.steps += 1
        given = super().step(action)
        return self.change(*given) if self.steps >= 20 else given


def giving(**changes):
    names = "frame", "reward", "over", "cut", "info"
    return Giving(lambda *given: tuple((dict(zip(names, given, strict=True)) | changes).values()))


class Uninformative(Rally):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0]


class Chatty(Rally):
    def reset(self, *, seed=None, options=None):
        print("A new game!")
        return super().reset(seed=seed)


FORMS = {
    "floats": (floats, Rally),
    "RGBA": (
        lambda: shown(
            partial(cv2.cvtColor, code=cv2.COLOR_RGB2RGBA), Box(0, 255, (*SHAPE[:2], 4), np.uint8)
        ),
        Rally,
    ),
    "a dict": (in_dict, Rally),
    "a stack": (lambda: FrameStackObservation(Rally(), 4), Rally),
    "a stack of floats": (lambda: FrameStackObservation(floats(), 3), Rally),
    "four grey frames": (lambda: FrameStackObservation(grey(), 4), grey),
    "three grey frames": (lambda: FrameStackObservation(grey(), 3), grey),
    "a stack with its channels first": (lambda: FrameStackObservation(ChannelsFirst(), 2), Rally),
    "RGBA with its channels first": (lambda: planes_moved(FORMS["RGBA"][0](), -1, 0), Rally),
    "a stack on the last axis": (
        lambda: planes_moved(FORMS["four grey frames"][0](), 0, -1),
        grey,
    ),
    "an array of one": (lambda: TransformReward(Rally(), lambda r: np.array([r])), Rally),
    "no lives": (lambda: giving(info={"lives": None}), Rally),
}


def recorded(make, folder, steps=150):
    optionchain.record_rollouts(env=registered("Door", make), out=folder, max_steps=steps)
    return open_rollouts(folder)


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_form_gives_what_the_plain_game_does(tmp_path, form):
    odd, plain = (recorded(make, tmp_path / str(n)) for n, make in enumerate(FORMS[form]))
    assert odd.fingerprint() == plain.fingerprint()
    assert odd.rewards.tolist() == plain.rewards.tolist() != [0] * 150


@pytest.mark.parametrize("form", ["floats", "RGBA", "a dict", "a stack"])
def test_a_policy_takes_the_environments_own_observations(tmp_path, form):
    def actions(env):
        policy, (observation, _) = chain.policy(seed=0), env.reset(seed=0)
        for _ in range(40):
            yield (action := policy.act(observation))
            observation, *_ = env.step(action)

    chain = OptionChain.load(stored_run(tmp_path))
    assert list(actions(FORMS[form][0]())) == list(actions(Rally()))


def test_a_grey_run_does_not_take_a_colour_frame_for_a_stack():
    shown = []
    executor = SimpleNamespace(
        observe=lambda frame, supplied: shown.append(frame),
        carry_out=lambda command: 0,
        history=SimpleNamespace(tracker=SimpleNamespace(objects=SimpleNamespace(supply=None))),
    )
    policy = Policy(executor, Spaces((48, 64, 1), 3), None)
    policy._runner = lambda: None
    for shape in (48, 64, 3), (3, 48, 64), (48, 64, 4):
        policy.act(np.zeros(shape, np.uint8))
    assert [frame.shape[2] for frame in shown] == [3, 1, 1]


def test_one_that_can_render_is_still_observed_through_that(tmp_path):
    class Both(gym.ObservationWrapper):
        metadata, render_mode = {"render_modes": ["rgb_array"], "render_fps": 30}, "rgb_array"

        def observation(self, frame):
            return frame

        def render(self):
            return np.full((20, 30, 3), 7, np.uint8)

    assert recorded(lambda: Both(floats()), tmp_path).spaces.frame_shape == (20, 30, 3)


FAULTS = {
    "nan as its reward": lambda: giving(reward=np.nan),
    "inf as its reward": lambda: giving(reward=-np.inf),
    "None as its reward": lambda: giving(reward=None),
    "as its reward, which must be one": lambda: giving(reward=np.zeros(2)),
    'nan as its info["lives"]': lambda: giving(info={"lives": np.nan}),
    "None as its info": lambda: giving(info=None),
    "shape (20, 20, 3)": lambda: giving(frame=np.zeros((20, 20, 3), np.uint8)),
    "not float64": lambda: giving(frame=np.zeros(SHAPE)),
    "from 0 to 1": lambda: shown(lambda frame: frame.astype(np.float32), Box(0, 255, SHAPE)),
    "one picture, not 2 (left, right)": lambda: in_dict(("left", "right")),
    "must give 2 values": Uninformative,
    "mode": lambda: gym.make("ALE/Breakout-v5", mode=99),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_refused_with_its_cause(tmp_path, cause):
    env = registered("Door", FAULTS[cause])
    outcome = command("train-focus", "--env", env, "--run-dir", tmp_path / "run")
    assert outcome.status == 2
    assert cause in outcome.err


def test_a_step_of_the_old_gym_is_explained_with_or_without_a_wrapper():
    old = Giving(lambda *given: given[:4])
    old.steps = 20
    with pytest.raises(UsageError, match=r"must give 5 values.*old Gym"):
        Game(old, 0).step(0)
    with pytest.raises(ValueError, match="unpack") as caught:
        Game(gym.wrappers.TimeLimit(old, 10), 0).step(0)
    assert "old Gym" in caught.value.__notes__[0]


def test_what_is_too_large_to_train_on_is_refused_before_any_step(tmp_path):
    def many_actions():
        env = Rally()
        env.action_space = Discrete(1001)
        return env

    def large():
        shape = (1500, 1500)
        return shown(lambda _: np.zeros(shape, np.uint8), Box(0, 255, shape, np.uint8))

    for make in many_actions, large:
        outcome = command("train-focus", "--env", registered("Door", make), "--run-dir", tmp_path)
        assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
        assert "the limit for training" in outcome.err


def run_on(make, tmp_path):
    run = stored_run(tmp_path)
    for path in run / "run.json", run / "rollouts/rollouts.json":
        path.write_text(path.read_text().replace("toy:Rally-v0", registered("Door", make)))
    return run


def test_json_is_valid_whatever_the_game_prints_or_scores(tmp_path):
    run = run_on(lambda: TransformReward(Chatty(), lambda r: 1e308 * r), tmp_path)
    outcome = command("evaluate", "--run-dir", run, "--episodes", 1, "--max-steps", 300, "--json")
    assert json.loads(outcome.out, parse_constant=pytest.fail)["scores"] == [None]


def test_small_scores_keep_their_digits(tmp_path):
    run = run_on(lambda: TransformReward(Rally(), lambda r: 1e-5 * r), tmp_path)
    flags = "evaluate", "--run-dir", run, "--episodes", 1, "--max-steps", 300
    mean = command(*flags, "--json").json["mean"]
    assert mean > 0
    assert f"mean score {mean:.3g} " in command(*flags).out


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_rewards_are_learned_at_any_scale(tmp_path, scale):
    env = registered("Door", lambda: TransformReward(Rally(), lambda r: scale * r))
    with true_positions(env):
        optionchain.train_edge("Paddle->Reward", run_dir=start_run(tmp_path, env), max_steps=7000)
        assert optionchain.evaluate(run_dir=tmp_path, episodes=3).mean > 6 * scale


class Undefined(BounceReward):
    def compute_reward(self, trajectories, starts=None):
        return np.full(len(trajectories), np.nan)


def test_a_users_reward_of_nan_is_refused(tmp_path):
    flags = "--train-edge", "Paddle->Ball", "--reward-form", f"{__name__}:Undefined"
    flags += "--optimizer-form", "cmaes", "--set", "population.member_steps=10"
    outcome = command("train-edge", "--run-dir", stored_run(tmp_path), *flags, "--max-steps", 7300)
    assert outcome.status == 2
    assert "Undefined.compute_reward gave nan" in outcome.err


def test_an_old_atari_id_says_how_it_is_played(tmp_path):
    flags = "--env", "SpaceInvadersNoFrameskip-v4", "--out", tmp_path, "--max-steps", 5
    said = command("record-rollouts", *flags).err
    assert "frameskip 1, sticky actions 0.0" in said
    assert "ALE/SpaceInvaders-v5" in said


SCRIPT = """
import sys
import gymnasium as gym
import toy
from optionchain.cli import main

class Own(toy.Rally):
    def reset(self, **given):
        print("A new game!", flush=True)
        return super().reset(**given)

if __name__ == "__main__":
    gym.register("Base-v0", "__main__:Own", max_episode_steps=100)
    gym.register("Door-v0", lambda: gym.make("Base-v0"))
    for workers in "12":
        main(["evaluate", "--run-dir", sys.argv[1], "--episodes=2", "--json", "--workers", workers])
"""


@pytest.mark.slow
def test_workers_play_an_environment_that_only_the_script_knows(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    script = sys.executable, tmp_path / "script.py", run_on(Rally, tmp_path)
    one, two = map(json.loads, subprocess.check_output(script).splitlines())
    assert one["scores"] == two["scores"] != [0, 0]
