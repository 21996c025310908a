"""Things that share their class with an object which a focus model follows."""

import csv
import shutil
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import toy

import optionchain
from object_recognition.catalogue import ObjectClass
from object_recognition.detectors.numbering import Numbering
from optionchain import UsageError
from options import OptionChain
from rollouts import open_rollouts
from rollouts.scenes import make_instances


def test_a_single_object_takes_no_number_of_its_class():
    alike = ObjectClass((3,), 2, (4, 4), (0, 0, 0), (True, True))
    numbering = Numbering({"GroupA": alike}, (50, 50), {"GroupA": [0]})
    instances = make_instances(3, row=10, col=[10, 13, 40], identity=[0, 1, 2], label=3)
    instances["height"] = instances["width"] = 4
    assert numbering(instances, np.array([[10, 12.0]])).tolist() == [[10, 10], [10, 40]]
    assert numbering(instances[[0, 2]], np.full((1, 2), np.nan)).tolist() == [[10, 10], [10, 40]]
    assert numbering.dropped == 0


def test_a_single_object_is_the_instance_of_its_size_and_not_a_nearer_scrap():
    alike = ObjectClass((3,), 2, (12, 12), (0, 0, 0), (True, True))
    numbering = Numbering({"GroupA": alike}, (50, 50), {"GroupA": [0]})
    sides = [12, 2]
    instances = make_instances(2, row=10, col=[10, 12], identity=[0, 1], height=sides, width=sides)
    instances["label"] = 3
    assert numbering(instances, np.array([[10, 12.0]]))[0].tolist() == [10, 12]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twinned") / "run"
    optionchain.train_focus(env="toy:RallyTwinned-v0", run_dir=folder, max_steps=1500)
    return folder


def twin_in(run):
    objects = OptionChain.load(run).objects
    return [name for name in objects.names if objects.resembled_by(name) == ["Paddle"]]


@pytest.mark.slow
@pytest.mark.xdist_group("twinned")
def test_the_players_twin_is_in_the_dump(run):
    (twin,) = twin_in(run)
    with Path(optionchain.dump_focus(run_dir=run).csv).open() as file:
        rows = list(csv.DictReader(file))
    paddle, other = (
        np.array([float(row["row"]) for row in rows if row["object"] == name and row["row"]])
        for name in ("Paddle", twin)
    )
    assert np.abs(paddle - (toy.BAT_ROW + 0.5)).max() <= 1
    assert np.abs(other - (toy.TWIN_ROW + 0.5)).max() <= 1
    assert len(other) / len(paddle) == pytest.approx(1 / 3, abs=0.03)


@pytest.mark.slow
@pytest.mark.xdist_group("twinned")
def test_a_twin_can_be_renamed_and_dropped_but_not_merged(run, tmp_path):
    run = shutil.copytree(run, tmp_path / "run")
    optionchain.edit_objects(run_dir=run, rename={twin_in(run)[0]: "Rival"})
    assert twin_in(run) == ["Rival"]
    with pytest.raises(UsageError, match="Rival cannot be merged: it has the class of Paddle"):
        optionchain.edit_objects(run_dir=run, merge=("Paddle", "Rival"))
    optionchain.edit_objects(run_dir=run, drop=["Rival"])
    assert twin_in(run) == [] and OptionChain.load(run).objects.player == "Paddle"
    optionchain.edit_objects(run_dir=run, add=["Rival"])
    assert twin_in(run) == ["Rival"]


@pytest.mark.slow
@pytest.mark.xdist_group("twinned")
def test_a_twin_goes_with_its_object_and_cannot_take_its_place(run, tmp_path):
    run, (twin,) = shutil.copytree(run, tmp_path / "run"), twin_in(run)
    with pytest.raises(UsageError, match=f"{twin} cannot be the player: it looks just like Paddle"):
        optionchain.edit_objects(run_dir=run, player=twin)
    assert f"Dropped {twin}." in optionchain.edit_objects(run_dir=run, drop=["Paddle"]).changes
    assert OptionChain.load(run).objects.catalogue.look_alikes == {}
    with pytest.raises(UsageError, match="so add that first"):
        optionchain.edit_objects(run_dir=run, add=[twin])
    optionchain.edit_objects(run_dir=run, add=[["Paddle"], [twin]])
    assert twin_in(run) == [twin]


@pytest.mark.slow
@pytest.mark.xdist_group("twinned")
def test_an_object_that_has_taken_in_another_class_is_not_its_own_twin(run):
    objects = OptionChain.load(run).objects
    catalogue, ball = objects.catalogue, objects.catalogue.classes["Ball"]
    assert min(ball.labels) > 0
    catalogue.look_alikes = {"Twin": ball}
    catalogue.classes["Ball"] = replace(ball, labels=(*ball.labels, 0))
    rollouts = open_rollouts(run / "rollouts")
    tracks = objects.tracker().follow(rollouts, 0, islice(rollouts.frames(), 300))
    assert tracks.attribute("Twin").mean() < 0.05 < 0.5 < tracks.attribute("Ball").mean()
