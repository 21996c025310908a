import gymnasium as gym
import numpy as np
import pytest
from conftest import script

from optionchain.benchmark.truth import f_score, true_positions
from optionchain.benchmark.variants import VARIANTS, variant_id
from rollouts.environments import EnvSettings, make_env
from rollouts.game import Game


def test_the_benchmark_on_real_breakout_with_a_small_budget(tmp_path):
    flags = "--only breakout champ --seeds 0 --episodes 1 --max-steps 4500 --json"
    result = script("benchmark", flags, tmp_path).json
    (run,) = result["breakout"]
    assert run["env_steps"] == 4500
    assert run["mean"] > 15  # random play scores under 2
    assert run["vision"]["ball, away from the bricks"] > 0.9
    assert min(run["paddle"].values()) > 0.9
    assert result["champ"]["f1"]["0.5"] > 0.95
    first = result["rows"][[row["what"] for row in result["rows"]].index("Breakout, mean score")]
    assert first["met"] == (run["mean"] >= 400)
    assert not list(tmp_path.iterdir())


def test_true_positions_are_where_the_pixels_are():
    game, balls = Game(make_env(EnvSettings()), seed=0), 0
    for action in [1, 2, 0, 3, 3, 0, 2, 0, 0, 0, 0, 0]:
        game.step(action)
        paddle, ball = true_positions(game)
        assert paddle[1] == np.flatnonzero(game.frame[190, 8:152, 0]).mean() + 8
        if (pixels := np.argwhere(game.frame[94:188, 8:152, 0])).size:
            assert ball.tolist() == (pixels.mean(axis=0) + np.array([94, 8])).tolist()
            balls += 1
    assert balls > 8


def test_f_score_counts_a_wrong_place_both_ways():
    nan = (np.nan, np.nan)
    truth = np.array([(0, 0), (0, 0), (0, 0), nan, nan])
    seen = np.array([(1, 1), (2, 2), nan, (5, 5), nan])
    assert f_score(truth, seen) == pytest.approx(1 / 3)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_is_breakout_with_another_picture(name):
    plain, _ = make_env(EnvSettings()).reset(seed=0)
    changed, _ = gym.make(variant_id(name)).reset(seed=0)
    assert not np.array_equal(changed, plain)
    np.testing.assert_array_equal(changed, VARIANTS[name](plain))
