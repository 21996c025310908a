"""`discover_chain` and the upper edges, from pixels to an agent."""

import csv
import json
import shutil
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from conftest import STEPS, command, contents, script
from gymnasium.utils.env_checker import check_env
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks.aim import aim_distances
from benchmarks.chains import BREAKOUT, is_true_chain
from optionchain.discovery.names import EdgeNames
from options import OptionChain, generate_soft_dataset
from options.training.wrappers import WithGoals
from rollouts import GetState, UsageError, load_states, open_rollouts
from rollouts.envs.domains import MINI_BREAKOUT
from rollouts.formats.dumps import read_tracks
from rollouts.scenes import KEPT
from rollouts.sets import SET_COLUMNS


@pytest.fixture(scope="module")
def mini(tmp_path_factory):
    """`(run folder, outcome)`."""
    cwd = tmp_path_factory.mktemp("mini")
    outcome = script("discover_chain", f"--env {MINI_BREAKOUT} --max-steps 18000 --json", cwd)
    return cwd / "runs" / "minibreakout", outcome.json


def verdicts(result):
    return {verdict["edge"]: verdict["kept"] for verdict in result["hypotheses"]}


def mean_score(run, episodes, *flags):
    return command("evaluate", "--run-dir", run, "--episodes", episodes, *flags, "--json").json[
        "mean"
    ]


def test_tiles_that_are_found_late_leave_the_scenes_of_a_trained_agent_as_they_were(mini, tmp_path):
    def tiles_in_first_scene(run):
        chain = OptionChain.load(run)
        tracker = chain.objects.tracker(scenes=True)
        tracker.see(next(open_rollouts(chain.folder.rollouts).frames()))
        return tracker.scene.instances["is_tile"].sum()

    assert tiles_in_first_scene(mini[0]) == KEPT - 2  # all but the paddle and the ball
    chain = OptionChain.load(run := shutil.copytree(mini[0], tmp_path / "run"))
    for edge in ("Ball->Block", "Block->Reward"):
        shutil.rmtree(chain.folder.edge(edge).parent)
    objects = chain.objects
    objects.forget("Block")
    objects.catalogue.segmenter = replace(objects.catalogue.segmenter, tiles=None)
    objects.save(chain.folder.objects)
    flags = "--run-dir", run, "--max-steps", mini[1]["env_steps"] + 100
    state = "--model-form", "attention", "--state-names", "Paddle", "--state-forms", "set"
    command("train-edge", "--train-edge", "Ball->Reward", "--optimizer-form", "dqn", *state, *flags)
    command("train-focus", *flags)
    assert OptionChain.load(run).objects.counts["Block"] == 100
    assert tiles_in_first_scene(run) == 0


def test_the_whole_chain_of_mini_breakout(mini):
    run, result = mini
    assert result["edges"] == [*BREAKOUT, "Block->Reward"]
    assert result["objects"]["Block"] == {"size": [2, 3], "instances": 100}
    assert verdicts(result) == dict.fromkeys(BREAKOUT, True) | {"Action->Ball": False}
    assert json.loads((run / "hypotheses.json").read_text())["hypotheses"] == result["hypotheses"]
    assert result["env_steps"] == len(open_rollouts(run / "rollouts")) <= 18000
    race = result["races"]["Block->Reward"]
    assert {entry["model_form"] for entry in race} == {"preferences"}  # too short a race
    assert mean_score(run, 1, "--max-steps", 2000) > 25  # random play scores about 2

    before = contents(run)
    again = command("discover-chain", "--run-dir", run, "--max-steps", 18000)
    assert "Action->Ball    rejected" in again.out
    assert contents(run) == before


def test_aiming_lands_nearer_than_a_random_bounce(mini):
    distances = aim_distances(OptionChain.load(mini[0]), 3000, seed=0)
    assert distances["aimed"] < 0.8 * distances["random"]


def test_blocks_are_dumped_as_numbered_instances(mini, tmp_path):
    flags = "--run-dir", mini[0]
    command(
        "record-rollouts",
        *flags,
        "--train-edge",
        "Ball->Block",
        "--max-steps",
        500,
        "--out",
        tmp_path,
    )
    command("dump-focus", *flags, "--record-rollouts", tmp_path)
    tracks, env = read_tracks(tmp_path), gym.make(MINI_BREAKOUT)
    states, _ = load_states(GetState("Block", [("Block", "multifull")]), tmp_path)
    _, info = env.reset(seed=0)
    for action, state in zip(tracks.actions, states, strict=True):
        np.testing.assert_array_equal(state.reshape(100, 3), list(info["objects"].values())[2:])
        info = env.step(action)[4]
    (reward,) = OptionChain.load(mini[0]).rewards("Ball->Block")
    paths = reward.get_trajectories(tmp_path)
    hits = open_rollouts(tmp_path).rewards[:-1].sum()
    assert len(reward.get_possible_parameters(paths[-1])) == 100 - hits < 98


@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_the_upper_edges_are_environments_too(mini):
    chain = OptionChain.load(mini[0])
    for edge in chain.edges[2:]:
        check_env(chain.environment(edge))
    env = chain.environment("Ball->Block", parameter=(30.5, 13))
    state, _ = env.reset(seed=0)
    assert state[-2:].tolist() == [30.5, 13]
    ended = False
    while not ended:
        _, earned, ended, _, info = env.step(1)
    (reward,) = chain.rewards("Ball->Block")
    assert earned == pytest.approx(
        1 - np.linalg.norm(reward.places[info["mode"]] - (30.5, 13)) / np.hypot(8, 57)
    )


def test_an_edge_with_several_tails(mini, tmp_path):
    run = shutil.copytree(mini[0], tmp_path / "run")
    flags = "--run-dir", run, "--max-steps", mini[1]["env_steps"] + 100, "--json"
    result = command("train-edge", "--train-edge", "Ball_Paddle->Block", *flags).json
    assert result["edges"] == [*BREAKOUT, "Paddle_Ball->Block", "Block->Reward"]
    chain = OptionChain.load(run)
    widths = [
        chain.environment(e).observation_space.shape[0]
        for e in ("Ball->Block", "Ball_Paddle->Block")
    ]
    assert widths[1] == widths[0] + 3 * 3


@pytest.mark.slow
def test_with_no_bounce_values_are_learned_and_a_follower_makes_no_edge(tmp_path, tmp_path_factory):
    flags = "--env", "toy:RallyCatch-v0", "--run-dir", tmp_path, "--max-steps", 17000, "--json"
    result = command("discover-chain", *flags).json
    assert result["edges"] == ["Action->Paddle", "Paddle->Ball", "Paddle->Reward"]
    assert len(result["objects"]) == 3
    kept = {v["edge"]: v["form"] for v in result["hypotheses"] if v["kept"]}
    assert kept == {"Action->Paddle": "changepoint", "Paddle->Ball": "touch"}
    assert result["races"]["Paddle->Reward"][0]["model_form"] == "value-net"
    assert mean_score(tmp_path, 10) > 2.2  # of 3, where random play catches under 1

    # It reads sets, which a dump does not hold, and which an exported student cannot see.
    chain, shared = OptionChain.load(tmp_path), ("--run-dir", tmp_path, "--json")
    command("record-rollouts", "--out", data := tmp_path / "data", "--max-steps", 300, *shared)
    command("dump-focus", "--record-rollouts", data, *shared)
    (tmp_path / "alone").mkdir()
    for name in ("focus_dumps.txt", "focus_dumps.json"):
        shutil.copy(data / name, tmp_path / "alone")
    exact, near = (chain.states(None, folder) for folder in (data, tmp_path / "alone"))
    env = chain.environment()
    assert exact[0].shape == near[0].shape == (300, *env.observation_space.shape)
    assert chain.multi_option().determine_action(*near).actions.shape == (1, 300)
    seen, dumped = (
        states[:, : 4 * len(SET_COLUMNS)].reshape(300, 4, -1) for states, _ in (exact, near)
    )
    gaps = np.abs(dumped[:, :, None, 1:3] - seen[:, None, :, 1:3]).max(axis=3).min(axis=2)
    assert (dumped[:, :, 0].sum(axis=1) >= 2).all()
    assert (gaps[dumped[:, :, 0] > 0] <= 1).mean() > 0.95  # the dump lacks only the scenery
    quick = "--method", "soft", "--set", "distill.max_updates=20", "--record-rollouts", data
    for more in ((), ("--flatten",)):
        assert command(
            "distill", "--out", tmp_path_factory.mktemp("student"), *quick, *more, *shared
        ).json
    unused = tmp_path_factory.mktemp("export")
    refused = command("distill", "--out", unused / "run", "--export", unused / "a.pt2", *shared)
    assert (refused.status, list(unused.iterdir())) == (2, [])
    assert "as a value net does" in refused.err


def test_edges_trained_by_name_are_tested_and_built_on(run_copy):
    before = contents(run_copy / "edges")
    # The edge's trials get a share of the steps, and must outlast a rally that repeats itself.
    full_race = "--max-steps", STEPS + 14_000, "--set", "budget.retraining_steps=0"
    result = command("discover-chain", "--run-dir", run_copy, *full_race, "--json").json
    assert result["edges"] == ["Action->Paddle", "Paddle->Ball", "Ball->Reward"]
    assert before.items() < contents(run_copy / "edges").items()
    raced = {candidate["model_form"] for candidate in result["races"]["Ball->Reward"]}
    assert raced == {"preferences", "shot-values", "value-net"}
    flags = (
        "--train-edge",
        "Ball->Reward",
        *("--model-form", "shot-values"),
        "--max-steps",
        STEPS + 14_500,
    )
    shutil.rmtree(run_copy / "edges" / "Ball-to-Reward")
    assert command("train-edge", "--run-dir", run_copy, *flags).status == 0
    assert OptionChain.load(run_copy).multi_option().model.form == "shot-values"
    assert mean_score(run_copy, 1) >= 8
    no_blocks = command("train-edge", "--run-dir", run_copy, "--train-edge", "Ball->Block")
    assert (no_blocks.status, "no alike things named Block" in no_blocks.err) == (2, True)


def test_where_nothing_is_controllable_it_says_what_it_saw(tmp_path):
    outcome = command(
        "discover-chain", "--env", "toy:RallyDeaf-v0", "--run-dir", tmp_path, "--max-steps", 2000
    )
    assert outcome.status == 0
    assert "nothing on the screen is controllable" in outcome.out
    assert "2x10 px" in outcome.out


def test_which_edge_a_name_means():
    known = EdgeNames(("Paddle", "Ball", "Block"))
    meant = [
        known.resolve(edge) for edge in (None, "Paddle-", "Ball-", "Block-", "Ball_Paddle->Reward")
    ]
    assert meant == [
        "Paddle->Ball",
        "Paddle->Ball",
        "Ball->Block",
        "Block->Reward",
        "Paddle_Ball->Reward",
    ]
    with pytest.raises(UsageError, match='meant: "Ball->Block", "Ball->Reward"'):
        EdgeNames(known.names, saved=("Ball->Block", "Ball->Reward")).resolve("Ball-")
    with pytest.raises(UsageError, match="Unknown edge"):
        known.resolve("Paddle_Block->Ball")


def test_the_benchmark_knows_a_false_chain():
    assert is_true_chain([*BREAKOUT, "Block->Reward"], BREAKOUT)
    assert not is_true_chain(BREAKOUT, BREAKOUT)
    assert not is_true_chain([*BREAKOUT[:2], "Ball->Reward"], BREAKOUT)
    assert not is_true_chain(["Action->Paddle", "Action->Ball", "Ball->Reward"], None)


def test_hindsight_relabels_a_hit_as_a_success(mini, tmp_path, monkeypatch):
    run, earned = shutil.copytree(mini[0], tmp_path / "run"), []
    relabel = WithGoals.compute_reward

    def noted(self, achieved, desired, infos):
        rewards = relabel(self, achieved, desired, infos)
        earned.extend(rewards[[info["mode"] >= 0 for info in infos]])
        return rewards

    monkeypatch.setattr(WithGoals, "compute_reward", noted)
    monkeypatch.setattr("optionchain.discovery.perception.Perception.review", lambda self: None)
    flags = "--train-edge", "Ball->Block", "--optimizer-form", "dqn", "--model-form", "attention"
    flags += (
        "--hindsight",
        "--max-steps",
        mini[1]["env_steps"] + 600,
        "--tensorboard",
        tmp_path / "tb",
    )
    result = command("train-edge", "--run-dir", run, *flags, "--json").json
    assert result["stale_edges"] == ["Block->Reward"]
    assert set(np.round(earned, 5)) == {1}

    (board := EventAccumulator(str(tmp_path / "tb" / "Ball-to-Block"))).Reload()
    rows = list(csv.DictReader((run / "edges/Ball-to-Block/curve.csv").read_text().splitlines()))
    logged = [(event.step, event.value) for event in board.Scalars("episodes")]
    assert logged == [(int(row["env_steps"]), int(row["episodes"])) for row in rows]
    assert logged[-1][0] == result["env_steps"]


def test_an_edge_into_blocks_as_data_and_as_an_exported_student(mini, tmp_path):
    teacher, play = ("--run-dir", mini[0], "--train-edge", "Ball->Block"), tmp_path / "play"
    command("record-rollouts", *teacher, "--out", play, "--max-steps", 400)
    dataset = generate_soft_dataset(mini[0], "Ball->Block", play)
    assert dataset.soft_actions.shape == (
        1,
        400,
        OptionChain.load(mini[0]).num_options("Paddle->Ball"),
    )
    reward = OptionChain.load(mini[0]).rewards("Ball->Block")[0]
    for state, target in zip(dataset.states, dataset.parameters.tolist(), strict=True):
        assert target in reward.get_possible_parameters(state).tolist()

    out, file = tmp_path / "student", tmp_path / "student.pt2"
    flags = "--record-rollouts", play, "--method", "soft", "--out", out, "--export", file
    flags += ("--set", "distill.max_updates=100")
    assert command("distill", *teacher, *flags).status == 0
    flat = generate_soft_dataset(out, rollouts=play, weighting_lambda=0)
    program, rollouts = torch.export.load(file).module(), open_rollouts(play)
    steps = zip(rollouts.frames(), [-1, *rollouts.actions], flat.parameters[:150], strict=False)
    probs = [program(*map(torch.tensor, step)).detach() for step in steps]
    assert (flat.states[149, -103:-3] == 0).any()  # a block has gone by then
    np.testing.assert_allclose(np.stack(probs, axis=1), flat.soft_actions[:, :150], atol=1e-3)
