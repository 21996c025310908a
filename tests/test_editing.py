"""`edit_objects`, on copies of the stored runs and on a small game with planted mistakes."""

import json
import os
import re
import shutil

import numpy as np
import pytest
import toy
from conftest import command, contents
from freeze import probabilities
from test_version_1 import PLAYS, stored_run

import optionchain
from optionchain import UsageError
from options import OptionChain
from rollouts import open_rollouts

NEW_NAMES = {"Paddle": "Ball", "Ball": "bounds", "Block": "block"}
"""One takes another's name, and two are words that the files use for other things."""


@pytest.mark.parametrize("name", ["grid-v1", "crowd-v1", "networks-v1", "pushing-v1"])
def test_renaming_keeps_every_edge_as_it_was(tmp_path, name):
    run = stored_run(tmp_path, name)
    chain = OptionChain.load(run)
    names = {old: new for old, new in NEW_NAMES.items() if old in chain.objects.names}

    def renamed(text):
        return re.sub("|".join(names), lambda old: names[old[0]], text)

    result = optionchain.edit_objects(run_dir=run, rename=names)
    assert (result.edges, result.made_stale) == (list(map(renamed, chain.edges)), [])
    edited = OptionChain.load(run)
    for edge in chain.edges:
        before, after = chain.rewards(edge)[0], edited.rewards(renamed(edge))[0]
        assert (after.form, after.describe()) == (before.form, renamed(before.describe()))
    for was in {was["edge"]: was for was in PLAYS if was["run"] == name}.values():
        np.testing.assert_allclose(
            probabilities(run, renamed(was["edge"])), was["probs"], atol=2e-3
        )


def test_dropping_makes_stale_only_what_reads_the_object(tmp_path):
    run = stored_run(tmp_path, "grid-v1")
    before = OptionChain.load(run).edges
    outcome = command("edit-objects", "--run-dir", run, "--drop", "Block")
    assert "Ball->Block is stale now." in outcome.out
    chain = OptionChain.load(run)
    assert {"Action->Paddle", "Paddle->Ball"} <= set(chain.edges) < set(before)
    assert not any("Block" in edge for edge in chain.edges)
    assert set(before) <= set(chain.folder.saved_edges())
    assert chain.objects.names == ["Paddle", "Ball"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "at least one"),
        ({"drop": "Bal"}, 'Did you mean "Ball"'),
        ({"rename": ("Ball", "paddle")}, "is taken"),
        ({"rename": ("Ball", "a b")}, "cannot name an object"),
        ({"rename": ("Ball", "Block7")}, 'an instance of "Block"'),
        ({"rename": ("Block", "Brick1")}, "cannot name a group"),
        ({"rename": [("Ball", "A"), ("Ball", "B")]}, "twice"),
        ({"rename": ("Ball",)}, "Write --rename OLD NEW"),
        ({"player": "Block"}, "a player is one"),
        ({"merge": ("Ball", "Block")}, "cannot be merged"),
        ({"add": ("Key", 10**6, 0, 0)}, "The steps are 0 to"),
        ({"add": ("Key", 0, "top", 0)}, "three numbers"),
        ({"add": ("Key", 0, 60, 14), "drop": "Ball"}, "shows the ground"),
    ],
)
def test_a_mistake_changes_nothing(tmp_path, keywords, message, monkeypatch):
    monkeypatch.setattr("object_recognition.corrections.SURVEYED_STEPS", 100)
    run = stored_run(tmp_path, "grid-v1")
    before = contents(run)
    with pytest.raises(UsageError, match=message):
        optionchain.edit_objects(run_dir=run, **keywords)
    assert contents(run) == before


def test_an_edit_that_is_interrupted_anywhere_is_whole_or_not_begun(tmp_path, monkeypatch):
    outcomes, moves = set(), {name: getattr(os, name) for name in ("rename", "replace")}
    for allowed in range(99):
        run, left = stored_run(tmp_path / str(allowed), "student-v1"), iter(range(allowed))

        def move(source, target, name, left=left):
            if ".partial-" not in str(source) and next(left, None) is None:
                raise KeyboardInterrupt
            moves[name](source, target)

        with monkeypatch.context() as patch:
            for name in moves:
                patch.setattr(os, name, lambda *paths, name=name: move(*paths, name))
            status = command("edit-objects", "--run-dir", run, "--rename", "Ball", "Puck").status
        chain = OptionChain.load(run)
        outcomes.add((status, chain.folder.names[1], chain.objects.names[1], *chain.edges))
        assert not list(run.glob(".edit*"))
        if not status:
            break
    assert outcomes == {
        (status, name, name, "Action->Paddle", f"Paddle->{name}")
        for status, name in ((130, "Ball"), (130, "Puck"), (0, "Puck"))
    }


@pytest.mark.slow
def test_a_player_can_be_added_to_a_run_that_found_nothing(tmp_path):
    run = stored_run(tmp_path, "student-v1")
    for part in ("focus", "edges"):
        shutil.rmtree(run / part)
    bat = np.argwhere(next(open_rollouts(run / "rollouts").frames())[..., 1] == 200)[0]
    result = optionchain.edit_objects(run_dir=run, add=("Bat", 0, *bat), player="Bat")
    assert result.descriptions == {"Bat": "the player; green, 2x10, moves sideways"}
    assert OptionChain.load(run).tracks().path("Bat")[0] == pytest.approx(
        bat + np.array([0.5, 4.5]), abs=1
    )


class Confusing(toy.Rally):
    """Each ball is white or orange, and a key never moves."""

    def draw(self):
        frame, info = super().draw()
        if self.ball is None:
            self.colour = (250, 250, 250) if self.np_random.random() < 0.5 else (250, 120, 0)
        else:
            frame[self.ball[0] : self.ball[0] + 2, self.ball[1] : self.ball[1] + 2] = self.colour
        frame[54:56, 20:25] = (200, 0, 200)
        return frame, info


@pytest.mark.slow
def test_corrections_hold_in_later_commands(tmp_path):
    quick = ["budget.first_random_steps=1200", "focus.rounds=3", "focus.minor_rounds=1"]
    given = {"run_dir": tmp_path, "set": [*quick, "focus.refit_rounds=1"], "max_steps": 2800}
    result = optionchain.train_edge("Action->Paddle", env=Confusing, **given)
    assert list(result.objects) == ["Paddle", "Ball", "Object1"]
    optionchain.write_report(tmp_path)
    offer = r"2x5, stays in its place</td><td><code>--add NAME (\d+) (\d+) (\d+)"
    place = re.search(offer, (tmp_path / "report.html").read_text()).groups()

    flags = "--merge", "Ball", "Object1", "--add", "Key", *place, "--json"
    edit = command("edit-objects", "--run-dir", tmp_path, *flags).json
    assert (edit["edges"], edit["made_stale"]) == (["Action->Paddle"], [])
    with pytest.raises(UsageError, match="is Key already"):
        optionchain.edit_objects(run_dir=tmp_path, add=("Lock", *place))
    assert list(optionchain.train_focus(**given).objects) == ["Paddle", "Ball", "Key"]
    chain = OptionChain.load(tmp_path)
    tracks, frames = chain.tracks(), np.array([*open_rollouts(chain.folder.rollouts).frames()])
    assert (tracks.attribute("Ball") == (frames[..., 0] == 250).any(axis=(1, 2))).mean() > 0.9
    assert np.nanmedian(tracks.path("Key"), axis=0) == pytest.approx((54.5, 22), abs=0.5)

    optionchain.edit_objects(run_dir=tmp_path, player="Key", drop="Ball")
    assert list(optionchain.train_focus(**given).objects) == ["Paddle", "Key"]
    assert json.loads((tmp_path / "run.json").read_text())["names"][0] == "Key"
    with pytest.raises(UsageError, match="correct the objects with edit_objects"):
        optionchain.train_edge("Key->Ball", **given)
