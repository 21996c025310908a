"""A sharp box has the same position in a pooled frame as in the newer frame alone."""

import cv2
import numpy as np
import pytest
import torch
from test_object_recognition import ENV, RED, SHAPE, look_at, picture, to_and_fro

from object_recognition import ModelCollectionDAG
from object_recognition.detectors.smear import SmearFilter
from object_recognition.focus.boxes import outline, sharp_box_size
from object_recognition.focus.model import default_net_params
from object_recognition.focus.trainer import Detections, FocusTrainer
from object_recognition.objects import Objects, new_model
from options.distillation.exported_smear import ExportedSmear
from rollouts.envs.environments import Spaces
from rollouts.storage.recorder import Recorder, Step

WIDE = (60, 200, 3)
BROWN, GREY, WHITE = (140, 70, 20), (120, 120, 120), (255, 255, 255)


class Film:
    """Steps of four frames, in which a box has the (frames, 2) `corners` and each step's size."""

    def __init__(self, corners, sizes, scenery=(), colour=RED, shape=WIDE):
        older, newer = np.array(corners)[2::4], np.array(corners)[3::4]
        sizes = np.broadcast_to(sizes, newer.shape)

        def draw(places):
            boxes = zip(places, sizes, strict=True)
            return np.array(
                [picture([*scenery, (*at, *size, colour)], shape) for at, size in boxes]
            )

        self.plain = draw(newer)
        self.pooled = np.maximum(draw(older), self.plain)
        self.truth, self.middles = newer + (sizes - 1) / 2, (older + newer + sizes - 1) / 2
        self.extents = sizes + np.abs(newer - older)

    def kinds(self):
        """Each kind of frames, with the positions that a slightly wrong model would give."""
        errors = np.random.default_rng(0).uniform(-0.4, 0.4, self.truth.shape)
        return (self.pooled, self.middles + errors), (self.plain, self.truth + errors)


def paddle(steps):
    """Corners of a paddle that changes its speed in mid-step, and so can turn in place."""
    speeds = np.resize([0, 0, 0, 5, -5, 5, 5, 0, 0, 0, -5, -5], steps)
    cols = 40 + np.cumsum(np.roll(np.repeat(speeds, 4), 2) * (np.arange(4 * steps) > 1))
    return np.column_stack([np.full(4 * steps, 30), cols])


def ball(steps, move=(1, 2)):
    return 5 + np.arange(4 * steps)[:, None] * move


def corrected(size, frames, positions):
    smear, positions = SmearFilter(size), positions.copy()
    for frame, position in zip(frames, positions, strict=True):
        smear.correct(position, frame)
    return positions


@pytest.mark.parametrize(
    ("corners", "size", "scenery"),
    [
        (paddle(24), (4, 16), []),
        (paddle(24), (4, 16), [(0, 0, *WIDE[:2], BROWN)]),
        (np.add(paddle(24), (26, 0)), (4, 16), []),  # along the edge of the frame
        (ball(10), (4, 2), []),
        (ball(4, (3, 3))[::-1], (4, 2), []),  # so fast that it shows twice
    ],
)
def test_a_box_is_placed_in_the_newest_frame_whether_pooled_or_not(corners, size, scenery):
    film = Film(corners, size, scenery)
    assert np.abs(film.middles - film.truth).max() >= 1
    for frames, positions in film.kinds():
        np.testing.assert_array_equal(corrected(size, frames, positions)[1:], film.truth[1:])


@pytest.mark.parametrize("move", [(1, 4), (0, 6), (2, 7)])
@pytest.mark.parametrize("image", [-1, 1])
def test_a_box_that_shows_twice_is_placed_alike_whichever_image_its_model_points_at(image, move):
    film, exported = Film(ball(6, move), (4, 2)), ExportedSmear((4, 2))
    positions = film.middles + image * (film.truth - film.middles + (0, 1.2))
    np.testing.assert_array_equal(corrected((4, 2), film.pooled, positions)[1:], film.truth[1:])
    pictures = torch.tensor(film.pooled).permute(0, 3, 1, 2).float()
    found = [
        exported(torch.tensor([*position, 1]), pictures[step], torch.tensor(step > 0))[:2].tolist()
        for step, position in enumerate(positions.tolist())
    ]
    assert found[1:] == film.truth[1:].tolist()


def test_a_box_that_shrinks_and_grows_back_is_measured_anew_at_rest():
    film = Film(paddle(36), [(4, 16)] * 12 + [(4, 12)] * 12 + [(4, 16)] * 12)
    has_rested = np.arange(36) % 12 >= 2
    for frames, positions in film.kinds():
        found = corrected((4, 16), frames, positions)
        np.testing.assert_array_equal(found[has_rested], film.truth[has_rested])


def test_a_smear_that_shows_twice_in_one_place_is_not_taken_for_the_size():
    cols = [40, 40, 40, 42, 42, 42, 42, 40, *range(42, 66, 2)]
    film = Film([(30, col) for col in cols], (4, 16))
    np.testing.assert_array_equal(corrected((4, 16), film.pooled, film.middles)[2:], film.truth[2:])


def test_a_box_that_touches_something_is_shifted_by_its_motion_only_if_frames_are_pooled():
    film = Film(ball(10, (0, 4)), (4, 6), [(9, 80, 5, 100, GREY)])
    assert outline(film.pooled[7], film.middles[7], 4, 6) == (0, 0, 0, 0)
    for frames, positions in film.kinds():
        assert np.abs(corrected((4, 6), frames, positions) - film.truth)[1:].max() < 0.6


def test_a_neighbour_is_not_taken_for_a_smear():
    for neighbour in ((28, 24, 2, 2, RED), (30, 36, 4, 4, RED)):
        frame = picture([(30, 20, 4, 16, RED), neighbour])
        assert outline(frame, np.array([31.5, 27.5]), 4, 16) == (0, 0, 0, 0)
    frame = picture([(30, 20, 4, 16, RED), (25, 24, 4, 2, RED)])
    assert outline(frame, np.array([31.5, 27.5]), 4, 16) == (30, 20, 4, 16)


def test_a_larger_box_around_a_box_is_not_taken_for_its_smear():
    corners = [(5 + frame // 2, 20 + frame // 4) for frame in range(40)]
    film = Film(corners, (2, 2), [(18, 22, 2, 10, GREY)])
    assert outline(film.plain[6], film.truth[6], 2, 2) == (18, 22, 2, 10)
    np.testing.assert_array_equal(corrected((2, 2), film.plain, film.truth), film.truth)
    exported, pictures = ExportedSmear((2, 2)), torch.tensor(film.plain).permute(0, 3, 1, 2).float()
    for step, position in enumerate(film.truth.tolist()):
        found = exported(torch.tensor([*position, 1]), pictures[step], torch.tensor(step > 0))
        assert found.tolist() == [*position, 1]


def test_a_jump_is_believed_only_of_a_box_with_an_outline():
    film = Film(
        ball(6), (4, 2), [(40, 150, 20, 50, GREY), (10, 150, 4, 2, RED), (10, 164, 4, 6, GREY)]
    )
    for place, expected in (((40, 150), (np.nan, np.nan)), ((11.5, 150.5), (11.5, 150.5))):
        positions = film.truth.copy()
        positions[3] = place
        found = corrected((4, 2), film.plain, positions)
        np.testing.assert_array_equal(found[3:], [expected, *film.truth[4:]])


def test_a_filter_goes_on_from_a_stored_path():
    film, smear = Film(ball(10), (4, 2)), SmearFilter((4, 2))
    smear.resume(film.truth[:6])
    smear.correct(position := film.middles[6].copy(), film.pooled[6])
    assert position.tolist() == film.truth[6].tolist()


def test_only_a_sharp_box_has_a_size_and_it_is_that_of_one_frame():
    def size(film, change=lambda frame: frame):
        return sharp_box_size(list(map(change, film.pooled)), film.middles, film.extents)

    def noisy(frame):
        return frame | np.random.default_rng(0).integers(2, size=frame.shape, dtype=np.uint8)

    def holed(frame):
        return frame * (np.arange(WIDE[0]) != 31)[:, None, None]

    assert size(Film(ball(10), (4, 2))) == (4, 2)  # which no pooled frame shows
    assert size(Film(paddle(24), (4, 16), [(0, 0, *WIDE[:2], BROWN)])) == (4, 16)
    film = Film(paddle(24), (4, 16))
    for change in (noisy, holed, lambda frame: cv2.GaussianBlur(frame, (3, 3), 0)):
        assert size(film, change) is None
    assert size(Film(paddle(24), (4, 16), [(0, 0, *WIDE[:2], WHITE)], GREY)) is None


def test_the_exported_filter_gives_the_same_positions():
    sizes = [(4, 16)] * 12 + [(4, 12)] * 24
    scenery = [(26, 80, 4, 10, GREY), (28, 44, 2, 2, RED), (0, 180, 60, 20, GREY)]
    inputs = torch.zeros(3), torch.zeros(3, *WIDE[:2]), torch.tensor(False)
    exported = torch.export.export(ExportedSmear((4, 16)), inputs).module()
    for corners in (paddle(36), np.subtract(paddle(36), (30, 42))):
        for frames, positions in Film(corners, sizes, scenery).kinds():
            positions[16], positions[28] = np.nan, (30, 180)
            pictures, found = torch.tensor(frames).permute(0, 3, 1, 2).float(), []
            for step, position in enumerate(positions):
                given = torch.tensor([*np.nan_to_num(position), step != 16], dtype=torch.float32)
                row, col, is_seen = exported(given, pictures[step], torch.tensor(step > 0)).tolist()
                found.append((row, col) if is_seen else (np.nan, np.nan))
            np.testing.assert_allclose(found, corrected((4, 16), frames, positions), atol=1e-3)


def test_a_model_that_is_trained_on_pooled_frames_is_stored_with_its_size(tmp_path):
    frames = np.arange(800) / 3
    corners = np.column_stack([4 + to_and_fro(frames, 36), 4 + to_and_fro(2 * frames, 48)])
    film = Film(corners.round().astype(int), (5, 5), shape=SHAPE)
    recorder = Recorder(tmp_path / "steps", ENV, Spaces(SHAPE, 1))
    for step, frame in enumerate(film.pooled):
        recorder.add(Step(frame, 0, 0.0, step == 0, False, None))
    found, models = look_at(rollouts := recorder.read()), ModelCollectionDAG()
    models.add_model("Ball", new_model(SHAPE, default_net_params((5, 5)), None, seed=0))
    trainer = FocusTrainer(models, np.random.default_rng(0))
    trainer.fit(rollouts, found, {"Ball": found.singles[0]})
    catalogue = Objects(models, {}, "").catalogue_for(rollouts, np.arange(20))
    catalogue.is_closed = False
    Objects(models, {"Ball": (6, 7)}, "", catalogue=catalogue).save(tmp_path / "objects.json")

    objects = Objects.load(tmp_path / "objects.json")
    assert objects.models["Ball"].box_size == (5, 5)
    for frames in (film.plain, film.pooled):
        tracks = objects.tracker().follow(rollouts, 0, frames)
        assert (tracks.path("Ball") == film.truth).all(axis=1).mean() > 0.95
    seen = Detections(["Ball"], tracks.path("Ball")[:, None], np.zeros((200, 1), bool))
    assert trainer.review(rollouts, found, seen) == []  # the shift is no error
