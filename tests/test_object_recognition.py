import json

import numpy as np
import pytest
import torch
from conftest import ENV, play
from toy import Rally

from object_recognition import ModelCollectionDAG, ModelFocusCNN, remove_mean
from object_recognition.detectors.single import SingleDetector
from object_recognition.focus.model import default_net_params
from object_recognition.focus.trainer import Detections, FocusTrainer, _without_scenery
from object_recognition.objects import new_model
from object_recognition.proposals.singles import ObjectProposal
from object_recognition.proposals.survey import survey
from options import OptionChain
from options.distillation import export
from rollouts import UsageError
from rollouts.envs.environments import Spaces
from rollouts.scenes import INSTANCE
from rollouts.settings import DEFAULTS, Settings
from rollouts.storage.recorder import Recorder, Step

SHAPE = (48, 64, 3)
RED, GREEN = (220, 40, 40), (40, 220, 40)


def picture(boxes, shape=SHAPE):
    """`boxes` lists (top, left, height, width, colour)."""
    frame = np.zeros(shape, np.uint8)
    for top, left, height, width, colour in boxes:
        frame[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)] = colour
    return frame


def film(folder, steps, draw, change=lambda frame: frame):
    """Add frames to a rollout folder: the `picture` of `draw(t)`, after any `change`."""
    recorder = Recorder(folder, ENV, Spaces(change(picture([])).shape, 1))
    for t in range(steps):
        frame = change(picture(draw(t)))
        recorder.add(Step(frame, 0, 0.0, t == 0, False, None))
    return recorder.read()


def look_at(rollouts, settings=DEFAULTS):
    return survey(rollouts, np.arange(len(rollouts)), settings)


def propose(rollouts, settings=DEFAULTS):
    return look_at(rollouts, settings).singles


def to_and_fro(t, span):
    return abs(3 * t % (2 * span) - span)


def test_only_what_travels_is_proposed_and_it_keeps_its_identity(tmp_path):
    def draw(t):
        bat = (40, to_and_fro(t, 50), 3, 12 if t < 190 else 8, RED)
        ball = (10 + to_and_fro(t, 22), to_and_fro(t + 9, 59), 2, 2, RED if t < 150 else GREEN)
        score = (1, 2, 4, 2 + t // 30, GREEN)
        return [bat, ball, score]

    proposals = {p.size: p.path(200) for p in propose(film(tmp_path, 200, draw))}
    assert proposals.keys() == {(3, 12), (2, 2)}
    for index, size in enumerate([(3, 12), (2, 2)]):
        boxes = np.array([draw(t)[index][:4] for t in range(200)])
        np.testing.assert_array_equal(proposals[size], boxes[:, :2] + (boxes[:, 2:] - 1) / 2)


def test_an_object_is_proposed_in_the_gap_left_by_background_of_its_own_colour(tmp_path):
    def draw(t):
        wall = [(0, 0, 48, 40, RED)] if t < 120 else []
        return [*wall, (20, to_and_fro(t, 60), 2, 2, RED)]

    (ball,) = propose(film(tmp_path, 200, draw))
    in_the_gap = [t for t in range(125, 195) if 6 < to_and_fro(t, 60) < 36]
    assert ball.path(200)[in_the_gap, 1].tolist() == [to_and_fro(t, 60) + 0.5 for t in in_the_gap]


def test_a_tiny_object_whose_box_flickers_is_proposed(tmp_path):
    (ball,) = propose(film(tmp_path, 60, lambda t: [(20, to_and_fro(t, 59), 2 + t % 2, 2, RED)]))
    assert len(ball) == 60


def test_look_alikes_are_told_apart_by_their_lanes(tmp_path):
    def draw(t):
        return [(to_and_fro(t, 37), 4, 8, 2, RED), (to_and_fro(t + 5, 38), 58, 8, 2, RED)]

    rollouts = film(tmp_path, 100, draw)
    columns = []
    for proposal in propose(rollouts):
        model = ModelFocusCNN(SHAPE, {"threshold": 0}, proposal.region)
        (column,) = set(proposal.path(100)[:, 1])
        assert abs(model(next(rollouts.frames())[None]).positions[0, 1] - column) < 32
        assert model.in_region(np.array([(20, 4.5), (20, 58.5)])).tolist() == [
            column < 9,
            column > 9,
        ]
        columns.append(column)
    assert sorted(columns) == [4.5, 58.5]


def test_a_model_learns_what_earlier_play_never_showed(tmp_path):
    def draw(colour):
        return lambda t: [(5 + to_and_fro(t, 35), to_and_fro(t, 58), 3, 3, colour(t))]

    rollouts = film(tmp_path, 200, draw(lambda t: RED))
    models = ModelCollectionDAG()
    models.add_model("Ball", new_model(SHAPE, default_net_params((3, 3)), None, seed=0))
    trainer = FocusTrainer(models, np.random.default_rng(0))
    trainer.fit(rollouts, found := look_at(rollouts), {"Ball": found.singles[0]})

    def seen():
        detector = SingleDetector(models, ["Ball"])
        rows = [(detector.see(frame), list(detector.doubts)) for frame in rollouts.frames(200)]
        return Detections(["Ball"], *map(np.array, zip(*rows, strict=True)))

    def share_right():
        truth = [(6 + to_and_fro(t, 35), 1 + to_and_fro(t, 58)) for t in range(100, 200)]
        return np.mean(np.abs(seen().positions[100:, 0] - truth).max(axis=1) < 1)

    rollouts = film(tmp_path, 200, draw(lambda t: RED if t < 100 else (0, 0, 30)))
    assert share_right() < 0.5
    found = survey(rollouts, np.arange(200, 400), DEFAULTS, found.segmenter, found.classifier)
    assert trainer.review(rollouts, found, seen()) == ["Ball"]
    assert share_right() == 1
    assert trainer.review(rollouts, found, seen()) == []


def test_a_faint_object_is_proposed_only_at_a_lower_contrast(tmp_path):
    rollouts = film(tmp_path, 60, lambda t: [(20, to_and_fro(t, 59), 3, 3, (5, 5, 5))])
    assert propose(rollouts) == []
    (ball,) = propose(rollouts, Settings({"proposals": {"tolerances": [3, 12]}}))
    assert len(ball) == 60


def test_training_follows_its_settings(tmp_path, monkeypatch):
    monkeypatch.setattr("object_recognition.focus.fitting.UPDATES_PER_ROUND", 3)
    rollouts = film(tmp_path, 60, lambda t: [(20, to_and_fro(t, 59), 3, 3, RED)])

    def weights(**changes):
        settings = Settings({"focus": {"rounds": 2, **changes}})
        models, rounds = ModelCollectionDAG(), []
        models.add_model("Ball", new_model(SHAPE, default_net_params((3, 3)), None, seed=0))
        trainer = FocusTrainer(models, np.random.default_rng(0), settings=settings)
        trainer.fit(
            rollouts,
            found := look_at(rollouts),
            {"Ball": found.singles[0]},
            lambda: rounds.append(1),
        )
        assert len(rounds) == trainer.rounds("Ball") == 2
        return models["Ball"].get_parameters().tolist()

    assert weights() == weights() != weights(learning_rate=1e-3)


def test_trained_models_find_the_true_centres_and_say_absent(trained):
    chain, frames = OptionChain.load(trained[0]), []
    policy = chain.policy()
    act = policy.act
    policy.act = lambda frame: frames.append(frame) or act(frame)
    truth, _ = play(policy, 400)
    empty = Rally().reset(seed=1)[0]
    found = chain.focus_models.forward(np.array(frames))
    seen = np.stack([found["Paddle"], found["Ball"]], axis=1)
    assert (
        np.isclose(seen, truth, rtol=0, atol=1, equal_nan=True).all(axis=2).mean(axis=0).min()
        > 0.97
    )
    focus = chain.focus_models["Ball"](np.array([empty, frames[50]]))
    assert focus.present.tolist() == [False, True]
    assert focus.confidence[0] < 0.1 < 0.9 < focus.confidence[1]


@pytest.mark.parametrize(
    "layers",
    [
        default_net_params((30, 4))["layers"],
        [{"channels": 5, "kernel": 5, "stride": 2}, {"kernel": 2, "stride": 2, "dilation": 3}],
    ],
)
def test_the_tracker_gives_what_the_whole_net_does(layers):
    rng = np.random.default_rng(0)
    frames = np.repeat(rng.integers(256, size=(1, 37, 50, 3), dtype=np.uint8), 30, axis=0)
    for frame in frames[2:]:
        frame[rng.integers(37, size=4), rng.integers(50, size=4), rng.integers(3, size=4)] = 255
    models = ModelCollectionDAG()
    models.add_model(
        "A", model := new_model((37, 50, 3), {"layers": layers, "threshold": 0}, None, 0)
    )
    detector = SingleDetector(models, ["A"])
    for frame in frames:
        np.testing.assert_allclose(detector.see(frame), model(frame[None]).positions, atol=1e-3)
        scores = detector._focus["A"].maps[-1]
        np.testing.assert_allclose(scores, model.score_frames(frame[None])[0], atol=1e-4)


def brightest_spot_model():
    """One hand-set layer, whose logit is a pixel's level / 64 - 1."""
    model = ModelFocusCNN((20, 20), {"layers": [{"channels": 1, "kernel": 1}]})
    model.set_parameters(np.array([1, 0, 1, 0, 0, -1, 0, 0]))
    return model


def test_a_long_batch_keeps_every_frame_in_order():
    frames = np.zeros((19, 20, 20, 1), np.uint8)
    frames[np.arange(19), np.arange(19), 3] = 255
    found = brightest_spot_model()(frames)
    assert found.positions.tolist() == [[row, 3] for row in range(19)]
    assert found.confidence.shape == (19,)


def test_a_detection_in_the_usual_region_beats_a_stronger_one_elsewhere():
    models, frames = ModelCollectionDAG(), np.zeros((2, 20, 20, 1), np.uint8)
    models.add_model("A", model := brightest_spot_model())
    frames[:, 2, 3], frames[0, 15, 9] = 255, 128
    assert model(frames).positions.tolist() == [[2, 3], [2, 3]]
    model.widen_usual_region(np.array([(15, 0), (15, 19)]))
    assert model(frames).positions.tolist() == [[15, 9], [2, 3]]
    assert [SingleDetector(models, ["A"]).see(f)[0].tolist() for f in frames] == [[15, 9], [2, 3]]
    exported = export._Locator(model, (1, 1), None)
    first = torch.tensor(frames[0]).permute(2, 0, 1).float()
    assert exported(first, torch.tensor(False)).tolist() == [15, 9, 1]


def test_a_review_takes_no_label_from_look_alikes_that_stand_elsewhere_or_are_thicker():
    model, found = brightest_spot_model(), np.zeros(6, INSTANCE)
    model.widen_usual_region(np.array([(15, 0), (15, 19)]))
    found["height"], found["width"], found["fill"] = [2, 2, 2, 2, 2, 4], 8, 1
    found["row"], found["col"], found["still"] = (
        [15, 15, 15, 3, 3, 15],
        range(6),
        [0, 0, 9, 0, 9, 0],
    )
    found["age"] = 1
    assert _without_scenery(ObjectProposal(np.arange(6), found, (0,)), model).steps.tolist() == [
        0,
        1,
        2,
        3,
    ]
    found["age"] = 0  # nothing shows that they move
    assert _without_scenery(ObjectProposal(np.arange(6), found, (0,)), model).steps.tolist() == [
        0,
        1,
        2,
    ]


def test_a_detection_under_the_threshold_is_not_preferred():
    model = ModelFocusCNN((20, 20), {"layers": [{"channels": 1, "kernel": 1}], "threshold": 0.9})
    model.set_parameters(brightest_spot_model().get_parameters())
    model.widen_usual_region(np.array([(15, 0), (15, 19)]))
    frame = np.zeros((20, 20), np.uint8)
    frame[2, 3], frame[15, 9] = 255, 128
    assert model(frame).positions.tolist() == [[2, 3]]


def test_a_run_keeps_the_usual_region_and_the_planners_smoothing(trained):
    chain = OptionChain.load(trained[0])
    top, left, bottom, right = chain.objects.models["Paddle"].usual_region
    assert bottom - top < 1 < 30 < right - left
    planner = chain.edge("Paddle->Ball").model
    assert planner.arrival.max_residual == 0.15 and planner.outcome.thickness > 0


def test_a_child_sees_the_frame_with_its_parent_removed():
    frames = np.full((2, 20, 20), 10, np.uint8)
    frames[:, 4, 5], frames[0, 15, 12] = 255, 200
    before, models = frames.copy(), ModelCollectionDAG()
    models.add_model("Parent", brightest_spot_model(), [])
    models.add_model("Child", brightest_spot_model(), ["Parent"], augment_fn=remove_mean)
    found = models.forward(frames)
    np.testing.assert_array_equal(found["Parent"], [(4, 5), (4, 5)])
    np.testing.assert_array_equal(found["Child"], [(15, 12), (np.nan, np.nan)])
    np.testing.assert_array_equal(frames, before)
    assert (remove_mean(frames, found["Parent"])[1] == 10).all()
    with pytest.raises(UsageError, match='Unknown object "Parnet"'):
        models.add_model("Other", brightest_spot_model(), ["Parnet"])


def test_layers_come_from_a_json_file(tmp_path):
    path = tmp_path / "net.json"
    path.write_text(
        "\ufeff" + json.dumps({"layers": [{"channels": 2.0, "kernel": 4, "stride": 2}]})
    )
    assert len(ModelFocusCNN((20, 20), path).get_parameters()) == (16 * 2 + 2) + (2 * 3 + 3)


@pytest.mark.parametrize(
    ("net_params", "message"),
    [
        ({"layer": []}, 'Did you mean "layers"'),
        ({"layers": [{}, {"kernel": 0}]}, "layer 2: kernel"),
        ({"threshold": 2}, "threshold"),
    ],
)
def test_bad_net_params(net_params, message):
    with pytest.raises(UsageError, match=message):
        ModelFocusCNN((20, 20), net_params)
