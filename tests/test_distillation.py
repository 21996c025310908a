"""Soft datasets and students, with the stored run as the teacher."""

import json
import shutil
import zipfile

import numpy as np
import pytest
import torch
from conftest import command, contents, play
from hypothesis import given
from hypothesis import strategies as st
from test_version_1 import STORED_RUN
from toy import LEFT, RIGHT, SERVE, STAY, Rally

from options import OptionChain, generate_soft_dataset, smooth_weight
from options.distillation import labelling
from options.distillation.dataset import SoftDataset
from options.kind import FAILED
from rewards import DrilReward, GailReward
from rollouts import UsageError, open_rollouts

pytestmark = pytest.mark.xdist_group("distillation")
BOUNCE = "Paddle->Ball"
TEACHER = "--run-dir", STORED_RUN, "--train-edge", BOUNCE
SHOWN = 2000
FROM_NOTHING = "distill.recoveries=0 distill.gail_cloning_share=0 distill.gail_learning_rate=0.001"


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    """A folder with the teacher's play, `play`, and its soft dataset, `soft.npz`."""
    root, before = tmp_path_factory.mktemp("shown"), contents(STORED_RUN)
    command("record-rollouts", *TEACHER, "--out", root / "play", "--max-steps", SHOWN)
    flags = "--record-rollouts", root / "play", "--out", root / "soft.npz", "--json"
    assert command("generate-soft-dataset", *TEACHER, *flags).json["states"] == SHOWN
    yield root
    assert contents(STORED_RUN) == before


def test_smooth_weight_by_hand():
    rows = [[1, 0, 0], [0.05, 0.95, 0], [0.5, 0.3, 0.2]]
    expected = [[0.9, 0.05, 0.05], [0.075, 0.9, 0.025], [0.5, 0.3, 0.2]]
    np.testing.assert_allclose(smooth_weight(rows, 0.1), expected)
    np.testing.assert_allclose(smooth_weight([1, 0]), [0.99, 0.01])
    np.testing.assert_allclose(smooth_weight([0, 0, 1], 2 / 3), [1 / 3] * 3)
    for wrong in (-0.1, 0.67, np.nan):
        with pytest.raises(UsageError, match="from 0 to 1 - 1/3"):
            smooth_weight(rows, wrong)


@given(st.lists(st.floats(0.001, 1), min_size=2, max_size=6), st.floats(0, 0.5))
def test_smoothed_rows_are_still_probabilities(weights, weighting_lambda):
    probs = np.array(weights) / sum(weights)
    smooth = smooth_weight(probs, weighting_lambda)
    assert smooth.sum() == pytest.approx(1)
    assert smooth[probs.argmax()] == pytest.approx(min(probs.max(), 1 - weighting_lambda))


def test_the_file_holds_the_options_probabilities_and_says_what_they_mean(shown, monkeypatch):
    file, chain = np.load(shown / "soft.npz"), OptionChain.load(STORED_RUN)
    choice = chain.multi_option(BOUNCE).determine_action(file["states"], file["resps"])
    np.testing.assert_allclose(file["soft_actions"], smooth_weight(choice.probs), atol=1e-3)
    assert file["soft_actions"].shape == (2, SHOWN, 3)
    assert file["action_names"][0] == "Paddle moves left"
    assert file["option_names"][1].startswith("Ball leaves up and right")
    assert json.loads(str(file["about"]))["edge"] == BOUNCE
    columns = file["column_names"].tolist()
    assert set(file["states"][:, columns.index("Paddle.bounds.row[t-0]")].round()) <= {50, 51}
    actions = open_rollouts(shown / "play").actions
    options = {LEFT: 0, STAY: 1, RIGHT: 2, SERVE: -1}
    assert file["taken"].tolist() == [options[action] for action in actions]
    assert np.bincount(file["games"]).tolist() == [600, 600, 600, 200]

    monkeypatch.setattr(labelling, "BATCH", 333)
    flat = generate_soft_dataset(chain, BOUNCE, shown / "play", flatten=True, weighting_lambda=0)
    np.testing.assert_allclose(
        flat.soft_actions[..., [LEFT, RIGHT]], choice.probs[..., ::2], atol=1e-3
    )
    np.testing.assert_array_equal(flat.achieved, file["achieved"])


def test_each_step_is_labelled_with_what_came_of_it():
    events = np.array([-1, -1, 1, -1, FAILED, -1, -1, 0, -1])
    labelling._look_ahead(events, np.array([1, 0, 0, 0, 0, 0, 1, 0, 0]))
    assert events.tolist() == [1, 1, -1, -1, -1, -1, 0, -1, -1]


def test_whole_games_are_held_out():
    games = np.repeat(np.arange(20), 5)
    dataset = SoftDataset(np.zeros((100, 1)), np.ones((1, 100, 1)), games=games)
    held = dataset.held_out(0.1, np.random.default_rng(0))
    assert held.sum() == 10
    assert not set(games[held]) & set(games[~held])


@pytest.mark.parametrize("sizes", [(100,), (41, 59), (82, 18), (1, 1, 98), (30, 30, 40)])
@pytest.mark.parametrize("seed", range(3))
def test_the_end_is_held_out_where_whole_games_would_be_far_from_the_share(sizes, seed):
    games = np.repeat(np.arange(len(sizes)), sizes)
    dataset = SoftDataset(np.zeros((100, 1)), np.ones((1, 100, 1)), games=games)
    assert np.flatnonzero(dataset.held_out(0.05, np.random.default_rng(seed))).tolist() == [
        *range(95, 100)
    ]


@pytest.mark.parametrize(
    ("sizes", "share", "rows"),
    [
        ((10, 90), 0.1, range(10)),
        ((30, 10, 30, 30), 0.1, range(30, 40)),
        ((99, 1), 0.5, range(50, 100)),
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_a_game_that_is_too_long_is_never_held_out_whole(sizes, share, rows, seed):
    games = np.repeat(np.arange(len(sizes)), sizes)
    dataset = SoftDataset(np.zeros((100, 1)), np.ones((1, 100, 1)), games=games)
    assert np.flatnonzero(dataset.held_out(share, np.random.default_rng(seed))).tolist() == [*rows]


def returned(run):
    """Of about 19 balls. Random options return about 5."""
    return play(OptionChain.load(run).policy(), 900)[1].sum()


def test_random_options_are_the_floor():
    assert play(OptionChain.load(STORED_RUN).policy("Action->Paddle"), 900)[1].sum() <= 6


@pytest.mark.parametrize(
    ("method", "steps", "least"),
    [
        ("soft", 0, 16),
        ("bc", 0, 16),
        ("gail", 500, 14),
        (f"gail --set {FROM_NOTHING}", 3000, 11),
        ("dril", 500, 14),
    ],
)
@pytest.mark.slow
def test_each_method_beats_random_options(shown, tmp_path, method, steps, least):
    flags = "--dataset", shown / "soft.npz", "--max-steps", SHOWN + steps, "--out", tmp_path
    result = command("distill", *TEACHER, *flags, "--json", "--method", *method.split()).json
    assert result["env_steps"] == SHOWN + steps  # the recorded steps count too
    assert len(open_rollouts(tmp_path / "rollouts")) == steps
    assert result["held_out"]["games"] == 1
    assert returned(tmp_path) >= least


@pytest.mark.slow
def test_a_flat_dagger_student_plays_and_is_exported_with_its_focus(shown, tmp_path):
    flags = "--record-rollouts", shown / "play", "--max-steps", SHOWN + 500, "--json"
    out, file = tmp_path / "student", tmp_path / "student.pt2"
    result = command(
        "distill", "--run-dir", STORED_RUN, *flags, "--out", out, "--export", file
    ).json
    assert (result["method"], result["edges"][-1]) == ("dagger", "Ball->Reward")
    assert (result["env_steps"], result["teacher_steps"]) == (SHOWN + 500, 7000)
    assert returned(out) >= 16
    assert "not an empty folder" in command("distill", *TEACHER, "--out", out).err

    with zipfile.ZipFile(file) as archive:  # torch.save would have left a zip or a pickle inside
        heads = {archive.read(name)[:2] for name in archive.namelist() if "sample" in name}
        assert heads <= {b""}
        assert not any(b'"use_pickle": true' in archive.read(name) for name in archive.namelist())
    program, policy = torch.export.load(file).module(), OptionChain.load(out).policy()
    env, same = Rally(), []
    for seed in (1, 2):
        frame, action = env.reset(seed=seed)[0], -1
        policy.reset()
        for _ in range(100):
            probs = program(torch.tensor(frame), torch.tensor(action))
            same.append(probs.argmax() == (action := policy.act(frame)))
            frame = env.step(action)[0]
    assert np.mean(same) == 1
    # A tensor with an autograd graph would hold on to every step that was played.
    assert not any(tensor.requires_grad for tensor in (probs, *program.buffers()))


@pytest.mark.parametrize("reward_class", [GailReward, DrilReward])
@pytest.mark.slow
def test_imitation_rewards_prefer_the_experts_steps(reward_class):
    rng = np.random.default_rng(0)
    states, far = rng.normal(size=(600, 2)), rng.normal(size=(600, 2)) * (0.1, 30)
    actions = (states[:, 0] > 0).astype(int)
    reward = reward_class(states, actions, 2)
    others = (states, 1 - actions) if reward_class is GailReward else (far, actions)
    for _ in range(5):
        reward.update(*others)
    assert reward.compute_reward(states, actions).mean() > reward.compute_reward(*others).mean() + 1


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("distill --train-edge Action->Paddle --dataset soft.npz", 'made for "Paddle->Ball"'),
        (
            "distill --train-edge Paddle->Ball --dataset soft.npz --flatten",
            "number of actions is 3",
        ),
        ("distill --train-edge Paddle->Ball --dataset narrow.npz", "length of a state is 4"),
        ("distill --train-edge Paddle->Ball --dataset bare.npz --method bc", "recorded actions"),
        ("distill --dataset counts.npz", "not probabilities"),
        ("distill --dataset play/chunk000000.npz", "no soft dataset"),
        ("distill --train-edge Ball->Block", 'untrained edge "Ball->Block"'),
        ("distill --method clone", 'method "clone"'),
        ("distill --model-form value-net", "cannot be"),
        ("distill --export student.onnx", ".pt2"),
        ("generate-soft-dataset --weighting-lambda 0.7", "from 0 to 1 - 1/"),
        ("generate-soft-dataset --record-rollouts play", "2000 frames, but focus_dumps.txt has 1"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(shown, tmp_path, monkeypatch, flags, words):
    monkeypatch.chdir(shutil.copytree(shown, tmp_path / "here"))
    (tmp_path / "here/play/focus_dumps.txt").write_text("Ball:1 1 1\t\n")
    even = np.full((2, 50, 3), 1 / 3)
    np.savez("narrow", states=np.zeros((50, 4)), soft_actions=even)
    np.savez("bare", states=np.zeros((50, 51)), soft_actions=even)
    np.savez("counts", states=np.zeros((50, 51)), soft_actions=3 * even)
    before = set(tmp_path.rglob("*"))
    outcome = command(*flags.split(), "--run-dir", STORED_RUN, "--out", "out.npz")
    assert outcome.status == 2
    assert words in outcome.err
    assert set(tmp_path.rglob("*")) == before
