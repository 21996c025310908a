"""The player's filter, on planted frames and planted scores of its focus model."""

import math

import numpy as np
import pytest
from test_object_recognition import film, look_at, to_and_fro
from test_release import released_run

import optionchain
from object_recognition import ModelFocusCNN
from object_recognition.catalogue import Catalogue
from object_recognition.detectors.player import PlayerFilter
from object_recognition.focus.appearances import KnownAppearances
from object_recognition.focus.trainer import FocusTrainer
from object_recognition.proposals.singles import ObjectProposal
from object_recognition.sprites.regions import packed
from options import OptionChain
from rollouts import open_rollouts
from rollouts.scenes import make_instances
from rollouts.settings import DEFAULTS

SHAPE = 80, 120, 3
YELLOW, GREY, BLUE = (200, 200, 40), (150, 150, 150), (40, 40, 220)
"""The player's colour, a look-alike's, and one that has never shown."""
HERE, NEARBY, FAR = (21.5, 21.5), (21.5, 29.5), (61.5, 101.5)
"""Centres of the focus model's cells, and of the 6x6 boxes."""


@pytest.fixture(params=["finds the blobs", "is given them"])
def follow(request):
    """A function that takes a frame's `(place, colour, logit)` things, and gives the player."""
    model, catalogue = ModelFocusCNN(SHAPE), Catalogue.blank(SHAPE[:2], DEFAULTS)
    model.appearances = KnownAppearances(np.array([[6, 6, *YELLOW, 99, 2], [6, 6, *GREY, 2, 99]]))
    player = PlayerFilter(model, catalogue, (6, 6))

    def see(*things, action=None):
        frame, scores = np.zeros(SHAPE, np.uint8), np.zeros((len(model.centres), 3), np.float32)
        scores[:, 0] = -9
        for place, colour, logit in things:
            top, left = int(place[0] - 2.5), int(place[1] - 2.5)
            frame[top : top + 6, left : left + 6] = colour
            scores[(model.centres == place).all(axis=1), 0] = logit
        is_given = request.param == "is given them"
        blobs = catalogue.segmenter(packed(frame)).blobs if is_given else None
        row, col, confidence, see.is_in_doubt = player.locate(frame, scores, blobs, action)
        assert (confidence < 0.5) == math.isnan(row)
        return None if math.isnan(row) else (row, col)

    see.filter, see.model = player, model
    assert see((HERE, YELLOW, 5)) == HERE
    assert not see.is_in_doubt
    return see


@pytest.mark.parametrize(
    ("things", "expected"),
    [
        ([(HERE, YELLOW, 1), (FAR, GREY, 9)], HERE),
        ([(HERE, GREY, 2), (NEARBY, YELLOW, -9)], NEARBY),
        ([(HERE, YELLOW, 2), (FAR, YELLOW, 4)], HERE),
        ([(FAR, YELLOW, 2)], FAR),
        ([(FAR, YELLOW, -9)], None),
        ([(HERE, GREY, 1)], None),
        ([(NEARBY, BLUE, 1)], NEARBY),
    ],
    ids=[
        "a surer look-alike far away",
        "a score that pops up in its place",
        "a twin far away",
        "a new life elsewhere",
        "an undetected twin far away",
        "only a look-alike",
        "a new colour",
    ],
)
def test_two_of_the_three_cues_decide(follow, things, expected):
    assert follow(*things) == expected


def test_a_step_that_the_model_missed_is_marked_for_its_refit(follow):
    assert follow((HERE, YELLOW, -9)) == HERE
    assert follow.is_in_doubt


def test_a_player_that_was_long_unseen_is_taken_up_anywhere(follow):
    seen = [follow((FAR, BLUE, 1)) for _ in range(12)]
    assert (seen[0], seen[-1]) == (None, FAR)


@pytest.mark.parametrize(("is_outside", "most_steps"), [(True, 1), (False, 80)])
def test_a_still_twin_does_not_keep_the_players_place(follow, is_outside, most_steps):
    """The twin was taken for the player, which now comes back far away."""
    if is_outside:
        follow.model.widen_usual_region(np.array([FAR]))
    seen = [follow((HERE, YELLOW, 3), (FAR, YELLOW, 9)) for _ in range(most_steps)]
    assert seen[-1] == FAR


def test_a_player_that_blinks_goes_on_as_predicted_for_the_length_of_a_blink(follow):
    follow.model.blink = 2
    follow((NEARBY, YELLOW, 5))
    assert [follow() for _ in range(3)] == [(21.5, 37.5), (21.5, 45.5), None]


def test_of_two_pooled_images_the_one_that_has_come_from_nowhere_is_the_newer(follow):
    below = (37.5, 21.5)
    assert follow((HERE, YELLOW, 5), (below, YELLOW, 5)) == below
    assert follow((HERE, YELLOW, 5), (FAR, YELLOW, 5)) == HERE


@pytest.mark.parametrize(("action", "expected"), [(None, HERE), (0, HERE), (1, (37.5, 21.5))])
def test_the_action_tells_the_newer_image_even_if_something_covers_that(follow, action, expected):
    follow.model.moves = np.array([(0, 0), (16, 0)])
    assert follow((HERE, YELLOW, 5), ((37.5, 21.5), BLUE, 1), action=action) == expected


def test_a_player_that_leaps_twice_in_a_step_is_at_the_further_image(follow):
    follow.model.moves = np.array([(0, 0), (16, 0)])
    older, newer = (37.5, 21.5), (53.5, 21.5)
    assert follow((older, YELLOW, 5), (newer, YELLOW, 3), action=1) == newer


def test_the_player_does_not_leap_to_a_twin_that_stood_there_or_to_an_unlikely_thing(follow):
    follow.model.moves, far_below = np.array([(0, 0), (40, 0)]), (61.5, 21.5)
    assert follow((HERE, YELLOW, 5), (far_below, GREY, 0.1), action=1) == HERE
    assert follow((HERE, YELLOW, 5), (far_below, YELLOW, 5), action=0) == HERE
    assert follow((HERE, YELLOW, 5), (far_below, YELLOW, 5), action=1) == HERE


def test_the_player_does_not_jump_to_a_twin_that_it_has_just_left(follow):
    twins = np.array([(21.5, 48, 6)])
    for last, now in ((40, 36), (36, 32)):
        follow.filter._last, found = (21.5, last + 2), np.array([(21.5, now + 2, 6), (21.5, 48, 6)])
        assert follow.filter._newer_image(found, 0, twins, (0, 0)) == 0
        twins = follow.filter._twins


def test_the_usual_move_of_an_action_is_found_though_it_is_heeded_only_at_times():
    actions = np.resize([0, 1, 1, 1, 2, 2], 60)
    moves = np.resize([0, 16, 0, 0, -8, -8], 60)
    rows = 50 + np.cumsum(moves) - moves
    proposal = ObjectProposal(np.arange(60), make_instances(60, row=rows, col=7), ())
    assert proposal.moves(actions, 4).tolist() == [[0, 0], [16, 0], [-8, 0], [0, 0]]


def test_a_player_at_one_side_is_expected_at_the_other_too(follow):
    left, right = (21.5, 5.5), (21.5, 113.5)
    assert follow((left, YELLOW, 5)) == left
    assert follow((left, YELLOW, 5), (right, YELLOW, 5)) == right
    assert follow((left, BLUE, 1)) == left


def test_a_resumed_filter_knows_the_last_place_in_this_game_alone(follow):
    path, twins = np.array([FAR, FAR, (np.nan, np.nan)]), ((HERE, YELLOW, 3), (FAR, YELLOW, 2))
    follow.filter.resume(path, np.array([True, False, False]))
    assert follow(*twins) == FAR
    follow.filter.resume(path, np.array([True, False, True]))
    assert follow(*twins) == HERE


def test_an_appearance_counts_for_the_object_as_often_as_it_was_the_object(tmp_path):
    def draw(t):
        across = to_and_fro(t, 30)
        return [
            (10, 5 + across, 4, 6, YELLOW),
            *((row, 40 - across, 4, 6, GREY) for row in (22, 32)),
        ]

    found = look_at(film(tmp_path, 100, draw))
    path = np.array([(11.5, 7.5 + to_and_fro(t, 30)) for t in range(100)])
    path[60:] = np.nan
    once = KnownAppearances().extended(found, path)
    assert sorted(once.table.tolist()) == [[4, 6, *GREY, 0, 120], [4, 6, *YELLOW, 60, 0]]
    assert (once.extended(found, path).table[:, 5:] == 2 * once.table[:, 5:]).all()


def test_a_run_keeps_the_appearances_of_its_player(trained):
    objects = OptionChain.load(trained[0]).objects
    known = objects.models[objects.player].appearances
    assert tuple(known.table[known.log_odds.argmax(), :2]) == objects.sizes[objects.player]
    assert list(objects.tracker().singles.filters) == [objects.player]


@pytest.mark.slow
def test_new_counts_alone_cause_no_match_and_do_not_change_an_agent(tmp_path, monkeypatch):
    def count_more(trainer, *given):
        trainer.models["Paddle"].appearances = KnownAppearances(np.array([[6, 6, *GREY, 9, 0]]))
        reviews.append(given)
        return []

    run, reviews = released_run(tmp_path, "planners"), []
    monkeypatch.setattr(FocusTrainer, "review", count_more)
    steps = len(open_rollouts(run / "rollouts"))
    optionchain.train_focus(run_dir=run, max_steps=steps + 5000)
    assert reviews and len(open_rollouts(run / "rollouts")) == steps
    assert not OptionChain.load(run).objects.models["Paddle"].appearances


@pytest.mark.parametrize(("tracks", "expected"), [([7, 2, 3, 3], False), ([2, 7, 7, 8], True)])
def test_a_proposal_is_another_objects_only_if_most_of_its_sightings_are(tracks, expected):
    """A ball's first track may be one that began on the paddle."""
    proposal = ObjectProposal(np.arange(4), make_instances(4, identity=tracks), ())
    assert proposal.is_among([7, 8]) == expected
