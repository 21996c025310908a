import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
from conftest import script
from test_version_1 import DATA, STORED_RUN

from benchmarks.bounces import unpooled_scores
from benchmarks.command_line import main
from benchmarks.measuring import find_run
from benchmarks.suite import Request, run_benchmark
from benchmarks.timing import timing_rows
from benchmarks.timing.commands import commands
from benchmarks.truth import (
    BRICKS,
    f_score,
    standing_bricks,
    track_play,
    true_positions,
)
from benchmarks.variants import VARIANTS, variant_id
from optionchain.cli.arguments import COMMANDS
from options import OptionChain
from rollouts.envs.environments import EnvSettings, make_env
from rollouts.envs.game import Game
from rollouts.errors import UsageError
from rollouts.storage.run_folder import RUN_FILE, RunFolder


@pytest.mark.slow
def test_the_benchmark_on_pushing_with_a_small_budget(tmp_path):
    flags = "--only chain-pushing champ --seeds 0 --episodes 2 --max-steps 9000 --json"
    result = script("benchmark", flags, tmp_path).json
    (run,) = result["chain-pushing"]
    assert run["edges"] == ["Action->Gripper", "Gripper->Block", "Block->Reward"]
    assert {option["description"] for option in run["options"]["Gripper->Block"]} == {
        f"Block is pushed {way} by Gripper" for way in ("up", "down", "left", "right")
    }
    assert len(run["scores"]) == 20
    assert run["mean"] >= 0.7  # random play almost never arrives
    assert result["champ"][0]["f1"]["0.5"] > 0.95
    met = {row["what"]: row["met"] for row in result["rows"]}
    assert met["chain-pushing: mean score"] == (run["mean"] >= 0.9)
    assert met["chain-pushing: the chain is the true one"]
    assert not list(tmp_path.iterdir())


def test_a_trained_run_is_found_by_its_game_and_seed(tmp_path):
    folder = RunFolder.open(STORED_RUN)
    for seed in (0, 1):
        copy = shutil.copytree(STORED_RUN, tmp_path / f"run{seed}")
        content = json.loads((copy / RUN_FILE).read_text())
        (copy / RUN_FILE).write_text(json.dumps(content | {"seed": seed}))
    assert find_run(folder.env.env_id, 1, tmp_path) == tmp_path / "run1"
    with pytest.raises(UsageError, match="with seed 2, and holds 0"):
        find_run(folder.env.env_id, 2, tmp_path)


def test_a_lone_run_is_not_reported_as_several_seeds_of_transfer(tmp_path):
    folder = RunFolder.open(shutil.copytree(STORED_RUN, tmp_path / "run"))
    content = json.loads((folder.path / RUN_FILE).read_text())
    content["env"]["env_id"] = "ALE/Breakout-v5"
    (folder.path / RUN_FILE).write_text(json.dumps(content))
    assert find_run("ALE/Breakout-v5", 7, tmp_path, any_seed=True) == folder.path
    with pytest.raises(UsageError, match="with seed 7, and holds 0"):
        run_benchmark(Request(only=["transfer"], seeds=[7], games=["Breakout"], runs=tmp_path))


@pytest.mark.parametrize("part", ["reach", "skills", "transfer", "vision"])
def test_a_missing_run_is_reported_before_anything_is_measured(part, tmp_path):
    kept = tmp_path / "kept"
    with pytest.raises(UsageError, match="one run of ALE/Breakout-v5 with seed 0, and holds 0"):
        run_benchmark(
            Request(only=["breakout", part], games=["Breakout"], runs=tmp_path, run_dir=kept)
        )
    assert not kept.exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--only vision", "give --runs"),
        ("--seeds 0 -1", "--seeds must be at least 0"),
        ("--episodes 0", "--episodes must be at least 1"),
        ("--max-steps 0", "--max-steps must be at least 1"),
        ("--run-dir .", "is not empty"),
    ],
)
def test_a_bad_flag_is_refused_before_anything_is_measured(flags, message, capsys, monkeypatch):
    monkeypatch.chdir(STORED_RUN)
    monkeypatch.setattr("benchmarks.suite.Workers", None)
    assert main(flags.split()) == 2
    assert message in capsys.readouterr().err


def test_timing_leaves_out_no_command():
    assert {*commands(inputs=None), "settings"} == set(COMMANDS)


def test_timing_flags_a_call_that_grows_faster_than_its_input():
    def timing(seconds):
        baseline = {"baseline": "reading", "baseline_seconds": 2}
        return {"call": "f", "sizes": [1, 10], "seconds": seconds, **baseline}

    rows = timing_rows([[timing([1, 10]), timing([1, 28])]])
    assert [row["met"] for row in rows if row["target"]] == [True, False]
    assert [row["measured"] for row in rows if "over reading" in row["what"]] == ["5.0", "14.0"]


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
    assert standing_bricks(game.frame).all()
    game.frame[87:93, 16:24] = 0
    assert BRICKS[~standing_bricks(game.frame)].tolist() == [[89.5, 19.5]]


def test_a_chain_is_played_on_the_frames_of_gym_make():
    frames = []

    class Idle:
        def policy(self, seed):
            return self

        def reset(self):
            frames.append([])

        def act(self, frame):
            frames[-1].append(frame)
            return 2

    assert unpooled_scores(Idle(), seed=0, episodes=2, max_steps=3) == [0, 0]
    assert [len(game) for game in frames] == [3, 3]
    assert frames[0][2][190, 8:152, 0].astype(bool).sum() == 16  # the moving paddle has no smear


def test_tracked_play_pairs_each_frame_with_its_own_truth():
    play = track_play(OptionChain.load(DATA / "grid-v1"), 200, 0, "Paddle->Ball")
    assert f_score(play.truth[:, 1], play.seen[:, 1]) > 0.9
    assert np.nanmedian(np.abs(play.truth - play.seen)[:, 1]) < 0.5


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
