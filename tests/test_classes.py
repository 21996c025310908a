"""Which things share a class, and which still things are objects, on planted films."""

from dataclasses import replace

import numpy as np
import pytest
from test_alike import BLUE, GREY, WHITE
from test_instances import YELLOW, objects_in, tracks_in
from test_object_recognition import GREEN, RED, film, look_at, to_and_fro

from object_recognition import ModelCollectionDAG
from object_recognition.catalogue import Catalogue, ObjectClass
from object_recognition.objects import Objects
from object_recognition.proposals.behaviour import Tally
from object_recognition.proposals.survey import survey
from rollouts.settings import DEFAULTS


def described(rollouts):
    objects = objects_in(rollouts)
    return sorted(map(objects.describe, objects.names))


def with_player(rollouts):
    """The objects of a film in which the green thing is known as the player."""
    found = look_at(rollouts)
    catalogue = Catalogue(found.segmenter, found.classifier)
    player = found.labels[found.seen.instances["green"] == GREEN[1]][0]
    catalogue.classes["Paddle"] = ObjectClass.of(found, [int(player)])
    catalogue.name_new(found, [], ["Paddle"])
    return Objects(ModelCollectionDAG(), {}, "id", catalogue=catalogue)


def shooting(enemy_speed):
    """The player fires upwards from row 39. Like shots begin far from it, at the left."""

    def draw(t):
        age, start = t % 12, 6 if enemy_speed > 0 else 39
        own = (39 - 4 * age, 35 + to_and_fro(t - age, 20), 3, 1, WHITE)
        enemy = (start + enemy_speed * age, 4 + t // 12 % 3 * 4, 3, 1, WHITE)
        return [(44, 34 + to_and_fro(t, 20), 3, 4, GREEN), *[own, enemy] * (age < 8 and t >= 12)]

    return draw


@pytest.mark.parametrize("enemy_speed", [4, -2], ids=["direction", "speed"])
def test_own_shots_and_the_enemys_are_two_classes(tmp_path, enemy_speed):
    rollouts = film(tmp_path / "r", 300, shooting(enemy_speed))
    with_player(rollouts).save(tmp_path / "objects.json")
    objects = Objects.load(tmp_path / "objects.json")
    tracks = tracks_in(rollouts, objects)
    shots = [name for name in tracks.names if name != "Paddle"]
    assert [objects.describe(name) for name in shots] == ["white, 3x1, moves up and down"] * 2
    enemys, own = sorted((tracks.path(name)[12:, 1] for name in shots), key=np.nanmean)
    in_flight = np.arange(12, 300) % 12 < 8
    assert (enemys[in_flight] < 15).all()
    assert (own[in_flight] > 30).all()

    catalogue = objects.catalogue
    later = survey(rollouts, np.arange(300), DEFAULTS, catalogue.segmenter, catalogue.classifier)
    assert catalogue.name_new(later, [], ["Paddle"]) == []
    assert set(later.labels.tolist()) == catalogue.labels_of(objects.names)


def test_look_alikes_that_move_alike_are_one_class_wherever_they_appear(tmp_path):
    objects = with_player(film(tmp_path, 300, shooting(-4)))
    assert objects.counts == {"GroupA": 2}


def waves(t, second):
    """Two kinds of enemy, of which the `second(t)` shows instead of the first."""
    if t % 100 > 90:
        return []
    col = to_and_fro(t, 50)
    return [second(t)] if t // 100 % 2 else [(20, col, 5, 6, RED)]


def test_enemies_that_take_each_others_place_are_one_class(tmp_path):
    rollouts = film(
        tmp_path, 400, lambda t: waves(t, lambda t: (20, to_and_fro(t, 50), 4, 7, BLUE))
    )
    assert len(described(rollouts)) == 1


@pytest.mark.parametrize(
    "second",
    [
        lambda t: (18, to_and_fro(t, 50), 11, 6, BLUE),
        lambda t: (40, to_and_fro(t, 50), 5, 6, BLUE),
        lambda t: (to_and_fro(t, 40), 25, 5, 6, BLUE),
    ],
    ids=["larger", "elsewhere", "another way"],
)
def test_things_that_take_turns_and_are_unlike_stay_apart(tmp_path, second):
    assert len(described(film(tmp_path, 400, lambda t: waves(t, second)))) == 2


def test_a_key_is_an_object_before_it_is_taken_and_rungs_are_none(tmp_path):
    def draw(t):
        key = [(16, 10, 6, 2, YELLOW), (16, 12, 2, 3, YELLOW)]
        rungs = [(row, col, 2, 5, GREY) for row in (14, 24, 34) for col in (30, 40, 50)]
        rungs += [(row + 2, col, 2, 2, GREY) for row, col, *_ in rungs]
        return [(to_and_fro(t, 43), 60, 4, 4, GREEN), *key, *rungs]

    assert described(film(tmp_path, 200, draw)) == [
        "green, 4x4, moves up and down",
        "yellow, 6x5, stands still",
    ]


def test_a_pill_that_blinks_is_an_object(tmp_path):
    def draw(t):
        pill = [(22, 10, 4, 4, GREY)] * (t % 8 < 5)
        return [(to_and_fro(t, 43), 60, 4, 4, GREEN), *pill]

    assert "grey, 4x4, stands still" in described(film(tmp_path, 300, draw))


def test_steps_that_are_surveyed_again_add_no_evidence(tmp_path):
    """A coin must vanish twice to be an object, and this one does so once."""

    def draw(t):
        return [(to_and_fro(t, 43), 60, 4, 4, GREEN), *[(22, 20, 3, 3, YELLOW)] * (t < 60)]

    rollouts = film(tmp_path, 150, draw)
    found = look_at(rollouts)
    given = rollouts, found.steps, DEFAULTS, found.segmenter, found.classifier
    assert len(survey(*given).classifier.labels) == 1
    assert len(survey(*given, is_new_play=True).classifier.labels) == 2


def test_classes_that_a_user_has_edited_are_not_joined(tmp_path):
    def second(t):
        return 20, to_and_fro(t, 50), 4, 7, BLUE

    found = look_at(film(tmp_path, 400, lambda t: waves(t, second)))
    for is_edited, expected in ((True, ["Red", "Blue"]), (False, ["Red"])):
        classes = {"Red": ObjectClass.of(found, [0]), "Blue": ObjectClass.of(found, [1])}
        catalogue = Catalogue(found.segmenter, found.classifier, classes)
        catalogue.name_new(found, [], [], is_edited=is_edited)
        assert list(catalogue.classes) == expected


def test_a_class_in_use_keeps_an_appearance_whatever_its_tallies_say(tmp_path):
    rollouts = film(tmp_path, 100, lambda t: [(to_and_fro(t, 43), 60, 4, 4, GREEN)])
    found = look_at(rollouts)
    of_the_map = np.zeros_like(found.classifier.tallies)
    of_the_map[:, :2] = 100_000  # sightings, all in a colour of the scenery
    given = rollouts, found.steps, DEFAULTS, found.segmenter
    classifier = replace(found.classifier, tallies=of_the_map)
    assert survey(*given, classifier, kept={0}).classifier.labels == {0}
    assert survey(*given, classifier, kept=set()).classifier.labels == set()


def test_tallies_are_stored_by_name_and_a_missing_count_is_zero(tmp_path):
    rollouts = film(tmp_path, 100, lambda t: [(to_and_fro(t, 43), 60, 4, 4, GREEN)])
    found = look_at(rollouts)
    tallies = np.arange(found.classifier.tallies.size).reshape(-1, len(Tally._fields))
    catalogue = Catalogue(found.segmenter, replace(found.classifier, tallies=tallies))
    Objects(ModelCollectionDAG(), {}, "", catalogue=catalogue).save(tmp_path / "objects.json")
    loaded = Objects.load(tmp_path / "objects.json").catalogue.classifier
    assert loaded.tallies.tolist() == tallies.tolist()
    (content, arrays), tally = catalogue.save(), Tally.of(tallies)
    assert arrays.pop("tally_own_moves").sum() == tally.own_moves > 0
    loaded = Catalogue.load(content, arrays, DEFAULTS).classifier
    assert Tally.of(loaded.tallies) == tally._replace(own_moves=0)
