"""Parallel environments: the joint game, the Atari protocol, MiniDoubles and recording."""

from dataclasses import replace
from pathlib import Path

import ale_py
import numpy as np
import pettingzoo
import pytest
from conftest import command
from multi_agent_ale_py import ALEInterface
from pettingzoo.test import parallel_api_test
from pettingzoo.utils.wrappers import FrameStackV3
from toy_agents import Tug

import optionchain
from rollouts import UsageError, open_rollouts
from rollouts.envs.collector import collect
from rollouts.envs.domains import MINI_DOUBLES
from rollouts.envs.environments import EnvSettings, agents_of, make_env, make_parallel_env
from rollouts.envs.game import Game
from rollouts.envs.joint import JointGame
from rollouts.storage.ledger import StepLedger

TUG, SECOND = "toy_agents:Tug", "b/../c"


def joint_game(leader):
    settings = EnvSettings(TUG, agent=leader)
    return JointGame.around(Game(make_env(settings), 0), settings)


def test_a_joint_step_is_charged_once_and_goes_on_after_one_has_left(tmp_path):
    joint, ledger, steps = joint_game("0"), StepLedger(tmp_path / "ledger.json"), {}
    ledger.cap, before = 100, Tug.steps_taken
    for name, game in joint.games.items():
        game.ledger = ledger
        game.listeners.append(steps.setdefault(name, []).append)
    played = list(collect(joint, lambda frames: {n: 2 * (n == "0") for n in frames}, 100))
    assert ledger.spent == Tug.steps_taken - before == 100
    assert [t for t, step in enumerate(played) if step.done] == [49, 99]
    assert (len(steps["0"]), len(steps[SECOND])) == (100, 80)
    assert [t for t, step in enumerate(steps[SECOND]) if step.terminated] == [39, 79]
    assert [t for t, step in enumerate(steps[SECOND]) if step.start] == [0, 40]
    assert (steps["0"][39].reward, steps[SECOND][39].reward) == (1, -1)


def test_one_agent_plays_as_if_alone_and_its_reset_is_everyones():
    joint, seen = joint_game(SECOND), []
    joint.set_actor("0", lambda frame: 2)
    joint.games["0"].listeners.append(seen.append)
    assert sum(step.done for step in collect(joint.games[SECOND], lambda frame: 1, 100)) == 2
    assert [t for t, step in enumerate(seen) if step.start] == [0, 40, 80]
    assert {step.action for step in seen} == {2}
    assert not any(step.terminated for step in seen)


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ("toy_agents:latecomer", "all must be there at its start"),
        ("toy_agents:twins", "letter case"),
        ("toy_agents:by_turns", "as parallel_env does"),
        ("PettingZoo/pong_v2", 'Did you mean "PettingZoo/pong_v3"'),
    ],
)
def test_a_game_that_cannot_be_played_is_refused_and_leaves_nothing(tmp_path, env, cause):
    outcome = command("discover-chain", "--env", env, "--run-dir", tmp_path / "run")
    assert outcome.status == 2 and cause in outcome.err
    assert not (tmp_path / "run").exists()


def test_atari_games_follow_the_protocol():
    settings = EnvSettings("PettingZoo/pong_v3", max_pool=True)
    assert agents_of(settings) == ("first_0", "second_0")
    pooled, plain = map(make_parallel_env, (settings, replace(settings, max_pool=False)))
    starts = set()
    for seed in range(4):
        pooled.reset(seed=seed)
        starts.add(pooled.unwrapped.frame)
    assert len(starts) > 1 and starts <= set(range(1, 31))
    plain.reset(seed=3)
    first, actions, differs = pooled.unwrapped.frame, {"first_0": 1, "second_0": 4}, False
    for _ in range(60):
        most, last = (env.step(actions)[0]["first_0"] for env in (pooled, plain))
        assert most.shape == (210, 160, 3) and (most >= last).all()
        differs |= (most != last).any()
    assert differs and pooled.unwrapped.frame == first + 240
    with pytest.raises(UsageError, match="cannot set obs_type"):
        replace(settings, kwargs='{"obs_type": "ram"}')


def test_a_game_that_draws_only_with_a_render_mode_is_given_one(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    settings = EnvSettings("pettingzoo.butterfly.cooperative_pong_v6:parallel_env")
    frame, _ = make_env(replace(settings, agent="paddle_0")).reset(seed=0)
    assert frame[135:145, 235:245].min() == 255  # the ball
    assert make_parallel_env(replace(settings, kwargs='{"render_mode": null}')).render_mode is None


def test_a_function_that_takes_no_render_mode_gives_its_game_as_it_comes(monkeypatch):
    monkeypatch.setattr(Tug, "metadata", {"render_modes": ["rgb_array"]}, raising=False)
    monkeypatch.setattr("toy_agents.plain", lambda: Tug(), raising=False)
    assert isinstance(make_parallel_env(EnvSettings("toy_agents:plain")), Tug)


def test_mini_doubles_takes_two():
    env = make_parallel_env(EnvSettings(MINI_DOUBLES))
    parallel_api_test(env, 400)

    def score(acting, seed):
        env.reset(seed=seed)
        total = 0
        while env.agents:
            total += env.step({a: env.scripted_action(a) * (a in acting) for a in env.agents})[1][
                "left"
            ]
        return total

    for seed in range(5):
        assert score(["left", "right"], seed) == 19  # returns at steps 12, 27, ..., 297
        assert score(["left"], seed) == score(["right"], seed) == 0


@pytest.mark.parametrize("form", ["optionchain", "hype"])
def test_a_recording_has_every_agents_part_of_the_same_games(tmp_path, form):
    result = optionchain.record_rollouts(env=TUG, out=tmp_path, max_steps=100, format=form)
    first, second = (open_rollouts(own.out) for own in result.agents.values())
    assert [own.steps for own in result.agents.values()] == [100, 80]
    assert len(list(tmp_path.iterdir())) == 2
    shared = np.r_[0:40, 50:90]
    assert np.array_equal(first.rewards[shared], -second.rewards) and second.rewards.any()
    assert np.array_equal(np.array(list(first.frames()))[shared], list(second.frames()))
    assert not np.array_equal(first.actions[shared], second.actions)


@pytest.mark.parametrize("env", ["PettingZoo/maze_craze_v3", f"{__name__}:own_maze"])
def test_no_seed_tells_the_emulator_to_read_the_clock(env, monkeypatch):
    made, given, set_int = make_parallel_env(EnvSettings(env)), [], ALEInterface.setInt

    def watched(emulator, name, value):
        given.append(value)
        set_int(emulator, name, value)

    monkeypatch.setattr(ALEInterface, "setInt", watched)
    for seed in 7, 0, 2**32:
        made.reset(seed=seed)
    assert given == [7, 2**31 - 1, 2]


def own_maze():
    roms = str(Path(ale_py.__file__).parent)
    return FrameStackV3(
        pettingzoo.make("parallel", "atari/maze_craze-v3", auto_rom_install_path=roms)
    )


@pytest.mark.parametrize("game", ["wizard_of_wor_v3", "video_checkers_v4"])
def test_idle_frames_press_nothing_where_no_action_is_idle(game, monkeypatch):
    env = make_parallel_env(EnvSettings(f"PettingZoo/{game}", sticky=0.999))
    pressed, act = set(), ALEInterface.act

    def watched(emulator, actions):
        pressed.update(actions.tolist())
        return act(emulator, actions)

    monkeypatch.setattr(ALEInterface, "act", watched)
    env.reset(seed=1)
    env.step(dict.fromkeys(env.agents, 0))  # the idle action sticks
    assert pressed == {0}
    assert env.action_space("first_0").n == len(env.unwrapped.ale.getMinimalActionSet())


@pytest.mark.parametrize(
    ("env", "keyword"),
    [
        *(("ALE/Pong-v5", name) for name in ("max_num_frames_per_episode", "game", "sound_obs")),
        *(("PettingZoo/pong_v3", name) for name in ("max_cycles", "seed")),
    ],
)
def test_a_keyword_cannot_change_the_protocol_but_a_run_that_has_one_opens(env, keyword):
    stored = EnvSettings.from_json({"env_id": env, "kwargs": f'{{"{keyword}": 1}}'})
    assert replace(stored, sticky=0.25).keywords == {keyword: 1}
    with pytest.raises(UsageError, match=f"cannot set {keyword}"):
        replace(stored, kwargs=f'{{"{keyword}": 2}}')
