import json
import re

import gymnasium as gym
import numpy as np
import pytest
import toy
from conftest import ENV, ROOT, command
from test_version_1 import STORED_RUN, stored_run

from options import OptionChain
from rollouts import UsageError, open_rollouts
from rollouts.envs.environments import EnvSettings, Spaces, make_env
from rollouts.envs.pictures import MAX_FRAME_SIDE, as_frame


class Blind(toy.Rendered):
    metadata = {"render_modes": []}  # noqa: RUF012


class NoScreen(toy.Rendered):
    def render(self):
        raise gym.error.DependencyNotInstalled("pygame is not installed")


gym.register("Blind-v0", Blind)
gym.register("NoScreen-v0", NoScreen)


@pytest.mark.slow
def test_the_example_in_the_docs_learns_from_rendered_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = (ROOT / "docs" / "environments.md").read_text(encoding="utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert abs(names["left"] + 2 - 30) <= 1


@pytest.mark.parametrize(("name", "first"), [("ChannelsFirst", -1), ("Rendered", 0)])
def test_the_same_game_in_another_form_plays_the_same(tmp_path, name, first):
    run, env_id = stored_run(tmp_path), f"toy:Rally{name}-v0"
    content = json.loads((run / "run.json").read_text())
    content["env"]["env_id"], content["spaces"]["first_action"] = env_id, first
    (run / "run.json").write_text(json.dumps(content))

    def play(folder):
        out = tmp_path / f"played by {folder.name}"
        flags = "--run-dir", folder, "--train-edge", "Ball->Reward", "--max-steps", 80
        assert command("record-rollouts", *flags, "--out", out).status == 0
        return open_rollouts(out).fingerprint()

    assert play(run) == play(STORED_RUN)
    flags = "--episodes", 1, "--max-steps", 80, "--json"
    assert command("evaluate", "--run-dir", run, *flags).json["mean"] == 2


def test_a_policy_takes_channels_first():
    env, chain = gym.make(ENV), OptionChain.load(STORED_RUN)
    usual, turned = chain.policy(), chain.policy()
    frame, _ = env.reset(seed=0)
    for _ in range(40):
        action = usual.act(frame)
        assert turned.act(frame.transpose(2, 0, 1).copy()) == action
        frame, *_ = env.step(action)


@pytest.mark.parametrize(
    ("shape", "seen"),
    [
        ((9, 301), (9, 301, 1)),
        ((9, 301, 1), (9, 301, 1)),
        ((1, 9, 301), (9, 301, 1)),
        ((3, 1080, 1920), (1080, 1920, 3)),
    ],
)
def test_layouts_and_sizes(shape, seen):
    env = toy.Rally()
    env.observation_space = gym.spaces.Box(0, 255, shape, np.uint8)
    assert Spaces.of(env).frame_shape == seen


def test_a_frame_over_the_limit():
    with pytest.raises(UsageError, match="8x4097 pixels is over the limit, 4096"):
        as_frame(np.zeros((8, MAX_FRAME_SIDE + 1), np.uint8))


@pytest.mark.parametrize(
    ("env_id", "cause"),
    [
        ("Pendulum-v1", "continuous actions .* only discrete"),
        ("Blind-v0", 'image observations.*render mode "rgb_array"'),
        ("NoScreen-v0", "image observations.*pygame is not installed"),
    ],
)
def test_what_cannot_work_is_refused_with_the_cause(env_id, cause):
    with pytest.raises(UsageError, match=f"{env_id}.*{cause}"):
        make_env(EnvSettings(env_id))
