"""Rewards of any shape: costs, bonuses and mixtures of scales."""

import numpy as np
import pytest
from coins import Coins
from test_values import in_cells

import optionchain
from options.agent.settings import ValueSettings
from options.agent.values.replay import STEP, Replay
from rewards.scale import RewardScale, gains

STEPS = 5000
ACTIONS = np.arange(STEPS) % 5
PRIZES = 1.0 * (np.arange(STEPS) % 97 == 0)
SOMETIMES = 1.0 * (np.arange(STEPS) % 7 == 3)


@pytest.mark.parametrize(
    ("background", "baseline"),
    [
        (0 * PRIZES, 0),
        (-0.01 * (ACTIONS > 0), 0),  # a cost of moving
        (0.02 * (ACTIONS == 0), 0),  # a bonus for one action
        (np.full(STEPS, -3.0), -3),
        (np.full(STEPS, 0.5), 0.5),
        (-0.05 * SOMETIMES, 0),
        (0.01 * SOMETIMES, 0),
        (np.random.default_rng(0).normal(0, 0.005, STEPS), 0),
    ],
)
@pytest.mark.parametrize("size", [1e-4, 1, 200])
def test_the_unit_is_the_prize_whatever_the_background(background, baseline, size):
    rewards = size * (PRIZES + background)
    scale = RewardScale.of(rewards, ACTIONS)
    assert scale.unit == pytest.approx(size, rel=0.01)
    assert scale.baseline == pytest.approx(size * baseline, abs=size / 1000)
    assert gains(rewards, ACTIONS).tolist() == (PRIZES > 0).tolist()


def test_a_cost_of_moving_stays_small_where_crumbs_make_much_of_the_score():
    rewards = PRIZES + 0.05 * SOMETIMES - 0.03 * (ACTIONS > 0)
    assert RewardScale.of(rewards, ACTIONS).unit == pytest.approx(30 * 0.03)


def test_a_step_without_the_usual_cost_is_no_prize():
    rewards = -PRIZES - 0.001 * (1 - SOMETIMES)
    assert RewardScale.of(rewards, ACTIONS).unit == pytest.approx(30 * 0.001)


def test_a_rare_jackpot_does_not_drown_the_prizes_but_a_common_one_sets_the_unit():
    rewards = PRIZES.copy()
    rewards[1:6] = 1000
    assert RewardScale.of(rewards, ACTIONS).unit == 1
    rewards[1:40] = 1000
    assert RewardScale.of(rewards, ACTIONS).unit == 1000


def test_small_rewards_that_make_much_of_the_score_set_the_unit():
    assert RewardScale.of(10 * SOMETIMES + 200 * PRIZES, ACTIONS).unit == 10


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [(-4 * PRIZES, (4, 0)), (0 * PRIZES, (1, 0)), (np.full(STEPS, -2.0), (2, -2))],
)
def test_a_game_without_gains_has_a_scale_too(rewards, expected):
    assert RewardScale.of(rewards, ACTIONS) == RewardScale(*expected)


@pytest.mark.parametrize("per_step", [1, -1])
def test_what_every_step_earns_is_counted_where_the_game_ends(per_step, monkeypatch):
    """A discount of 2/3 looks three steps ahead, and log2(1 + 3) is 2."""
    monkeypatch.setattr("options.agent.values.replay.SHORT_DISCOUNT", 2 / 3)
    steps, replay = np.zeros(10, STEP), Replay(100, 1, ValueSettings())
    steps["reward"], steps["ends_game"][-1] = per_step, True
    replay.add(in_cells([0] * 10), steps)
    assert replay.signals(0).rewards.tolist() == pytest.approx([0] * 9 + [-2 * per_step])


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape",
    [
        {"per_move": -0.01},
        {"per_move": -0.03, "crumbs": 0.02},
        {"per_step": 1},
        {"prize": 500, "crumbs": 2, "per_step": -20},
    ],
    ids=str,
)
def test_the_agent_takes_the_coins_whatever_else_is_paid(shape, tmp_path):
    game = {"env": "coins:CoinBoard-v0", "env_kwargs": shape, "objects": "info"}
    optionchain.discover_chain(**game, run_dir=tmp_path, max_steps=4000)
    Coins.coins_taken = 0
    optionchain.evaluate(run_dir=tmp_path, episodes=5)
    assert Coins.coins_taken / 5 > 9
