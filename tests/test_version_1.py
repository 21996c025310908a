"""`data/` holds what the release of format version 1 stored. Every later one must open it all.

`rally-v1` came from `discover_chain --env toy:Rally-v0 --max-steps 7000`, and the rest from
freeze.py. Never make them again.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import command, contents, play
from freeze import actions_taken, probabilities

from options import OptionChain, models
from options.distillation.dataset import SoftDataset
from rollouts import open_rollouts
from rollouts.edges import edge_folder

DATA = Path(__file__).parent / "data"
STORED_RUN = DATA / "rally-v1"
STORED_EDGES = "Action->Paddle", "Paddle->Ball", "Ball->Reward"
PLAYS = json.loads((DATA / "actions-v1.json").read_text())


def stored_run(tmp_path, name=STORED_RUN.name, without=()):
    """A copy, which a test may change. The edges that it is `without` can be trained afresh."""
    skipped = shutil.ignore_patterns(*map(edge_folder, without))
    return Path(shutil.copytree(DATA / name, tmp_path / "run", ignore=skipped))


@pytest.mark.parametrize("was", PLAYS, ids=lambda p: " ".join([p["run"], p["edge"], *p["choice"]]))
def test_each_edge_takes_the_actions_that_it_took(was):
    run = DATA / was["run"]
    np.testing.assert_allclose(probabilities(run, was["edge"]), was["probs"], atol=2e-3)
    assert actions_taken(run, was["edge"], **was["choice"]) == was["actions"]


def test_the_stored_runs_hold_every_model_form():
    chains = [OptionChain.load(run) for run in DATA.glob("*-v1")]
    forms = {chain.multi_option(edge).model.form for chain in chains for edge in chain.edges}
    assert forms == set(models) - {"hop-planner"}  # which came with version 5
    assert {edge for chain in chains for edge in chain.edges} == {was["edge"] for was in PLAYS}


def test_it_opens_and_plays(tmp_path):
    run = stored_run(tmp_path)
    flags = "--episodes", 1, "--max-steps", 300, "--json"
    result = command("evaluate", "--run-dir", run, *flags).json
    assert result["edge"] == "Ball->Reward"
    assert result["mean"] >= 5  # a return takes 46 steps
    assert contents(run) == contents(STORED_RUN)


@pytest.mark.parametrize(("option", "sign"), [(0, -1), (2, 1)])
def test_its_options_keep_their_meaning(option, sign):
    truth, _ = play(OptionChain.load(STORED_RUN).policy("Action->Paddle", option=option), 20)
    assert sign * (truth[-1, 0, 1] - 23.5) == 19


def test_its_rollouts_read_as_they_were_written():
    rollouts = open_rollouts(STORED_RUN / "rollouts")
    assert (len(rollouts), rollouts.rewards.sum(), rollouts.starts.sum()) == (7000, 108, 42)
    assert rollouts.fingerprint().startswith("27a0e89cbffb9645")


@pytest.mark.slow
def test_an_interrupted_network_begins_again_from_the_stored_steps(tmp_path):
    run = stored_run(tmp_path, "interrupted-v1")
    flags = "--optimizer-form", "a2c", "--model-form", "linear", "--json"
    outcome = command("train-edge", "--run-dir", run, "--train-edge", "Paddle->Ball", *flags)
    assert "Going on" not in outcome.err
    assert outcome.json["env_steps"] <= 5900  # the budget that it was first given
    assert OptionChain.load(run).multi_option("Paddle->Ball").model.form == "linear"


@pytest.mark.slow
def test_an_interrupted_race_begins_again_from_the_stored_steps(tmp_path):
    run = stored_run(tmp_path, "interrupted-race-v1")
    outcome = command("train-edge", "--run-dir", run, "--train-edge", "Ball->Reward", "--json")
    assert "Going on" not in outcome.err
    assert any(entry["scores"] for entry in outcome.json["races"]["Ball->Reward"])
    assert outcome.json["env_steps"] <= 7000


@pytest.mark.slow
def test_an_old_value_net_meets_a_new_one_and_the_dump_keeps_its_columns(tmp_path):
    run = stored_run(tmp_path, "crowd-v1")
    flags = "--run-dir", run, "--json"
    columns = list(command("dump-focus", *flags).json["steps_present"])
    spent = json.loads((run / "ledger.json").read_text())["env_steps"]
    edge = OptionChain.load(run).top
    result = command("train-edge", "--train-edge", edge, "--max-steps", spent + 1500, *flags).json
    assert len(result["comparison"]["old"]) >= 2 <= len(result["comparison"]["new"])
    assert list(command("dump-focus", *flags).json["steps_present"]) == columns
    assert len(command("evaluate", "--episodes", 1, *flags).json["scores"]) == 1
    assert command("report", *flags).status == 0


@pytest.mark.slow
def test_a_soft_dataset_still_teaches(tmp_path):
    flags = "--train-edge", "Paddle->Ball", "--dataset", DATA / "soft-v1.npz", "--method", "bc"
    result = command("distill", "--run-dir", STORED_RUN, *flags, "--out", tmp_path, "--json").json
    assert (result["env_steps"], result["held_out"]["games"]) == (700, 1)

    dataset, file = SoftDataset.load(DATA / "soft-v1.npz"), np.load(DATA / "soft-v1.npz")
    for name in set(file.files) - {"about", "format_version"}:
        np.testing.assert_array_equal(getattr(dataset, name), file[name])
