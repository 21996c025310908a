"""`data/v4/` holds what the release of format versions 2 to 4 stored, made by freeze_v4.py.

Every later release must open it all, and play it alike. Never make it again.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import ROOT, command, contents
from freeze_v4 import all_actions_taken

from optionchain.discovery.new_appearances import NewAppearances
from optionchain.sweeps.results import read_results
from options import OptionChain, edge_kinds
from options.agent.values.net import PLAY_EPSILON
from options.kinds import EventKind
from options.storage import load_edge, save_edge
from rollouts.settings import DEFAULTS

DATA = Path(__file__).parent / "data" / "v4"
ACTIONS = json.loads((DATA / "actions.json").read_text())


def released_run(tmp_path, name):
    """A copy, which a test may change."""
    return Path(shutil.copytree(DATA / name, tmp_path / name))


@pytest.mark.parametrize("name", ACTIONS)
def test_each_edge_takes_the_actions_that_it_took(name):
    assert all_actions_taken(DATA / name) == ACTIONS[name]


def test_the_stored_runs_hold_what_format_1_could_not():
    chains = {name: OptionChain.load(DATA / name) for name in ACTIONS}
    kinds = {chain.edge(edge).kind.form for chain in chains.values() for edge in chain.edges}
    assert {form for form, kind in edge_kinds.items() if issubclass(kind, EventKind)} <= kinds
    assert chains["events"].edge().reads_scenes and chains["events"].edge().model.calls
    assert chains["pooled"].folder.env.max_pool and chains["pooled"].objects.catalogue.classes
    assert chains["forecasting"].edge().model.encoder.planner
    assert chains["supplied"].objects.supply
    assert chains["agents"].agents == ["left", "right"]


def test_a_run_that_is_carried_to_new_looks_goes_on_seeing_blobs(tmp_path, monkeypatch):
    monkeypatch.setattr(NewAppearances, "differ", lambda self: True)
    given = "--from-run", DATA / "pooled", "--run-dir", tmp_path, "--max-steps", 1500
    assert "carried over" in command("train-focus", *given, "--json").json["transfer"].values()
    assert OptionChain.load(tmp_path).objects.catalogue.has_quotas


def test_the_table_of_a_sweep_reads_as_it_was_written():
    rows = read_results(DATA / "results.csv")
    assert [(row.label, row.env, row.seed, row.env_steps) for row in rows] == [
        ("default", "toy:RallyListed-v0", 0, 600),
        ("default", "toy:RallyListed-v0", 1, 600),
    ]
    assert [row.cpu_seconds for row in rows] == [1.23, 1.22]


def test_a_printed_settings_file_gives_its_values():
    printed = command("settings", "--settings", DATA / "settings.toml")
    assert printed.status == 0
    assert "\nmiss_cost = 8" in printed.out and "\ndiscount = 0.98\n" in printed.out


@pytest.mark.slow
@pytest.mark.parametrize("name", ["events", "supplied", "agents", "transferred"])
def test_a_stored_run_is_evaluated_and_reported_without_a_change(name, tmp_path):
    run = released_run(tmp_path, name)
    flags = "--run-dir", run, "--episodes", 1, "--max-steps", 100
    assert command("evaluate", *flags, "--json").json["edge"].endswith("->Reward")
    assert command("report", *flags, "--out", tmp_path / "report.html").status == 0
    assert contents(run) == contents(DATA / name)


def test_a_stored_agent_calls_options_and_says_which(tmp_path):
    run = released_run(tmp_path, "events")
    chain = OptionChain.load(run)
    policy, env, running = chain.policy(), chain.make_env(), set()
    frame, _ = env.reset(seed=0)
    for _ in range(100):
        frame = env.step(policy.act(frame))[0]
        running.add((policy.edge, policy.description))
    assert len(running) > 1
    assert running <= {(None, None), *((e, chain.rewards(e)[0].describe()) for e in chain.edges)}

    flags = "--run-dir", run, "--episodes", 1, "--max-steps", 200
    played = command("evaluate", *flags, "--json").json["option_shares"]
    assert 0 < sum(option["play"] for option in played) < 1
    command("report", *flags, "--out", tmp_path / "report.html")
    assert "share of the score" in (tmp_path / "report.html").read_text("utf-8")


def test_a_stored_value_net_is_saved_again_whole(tmp_path):
    edge = OptionChain.load(DATA / "events").edge()
    save_edge(edge, tmp_path / "edge.json")
    again = load_edge(tmp_path / "edge.json").model
    states = np.random.default_rng(0).integers(1, 50, (20, again.num_inputs)).astype(np.float32)
    assert (again.calls, again.shares) == (edge.model.calls, edge.model.shares)
    assert (again.choose(states, None).values == edge.model.choose(states, None).values).all()


@pytest.mark.slow
def test_an_interrupted_training_goes_on(tmp_path):
    run = released_run(tmp_path, "interrupted")
    outcome = command("train-edge", "--run-dir", run, "--train-edge", "Ball->Reward", "--json")
    assert "Going on with Ball->Reward" in outcome.err
    assert 9000 < outcome.json["env_steps"] <= 10_000
    assert command("evaluate", "--run-dir", run, "--episodes", 1, "--json").json["mean"] >= 12


def test_retired_names_are_passed_over_in_a_file_and_refused_if_they_are_set():
    printed = command("settings", "--settings", DATA / "settings.toml")
    assert "are retired" in printed.err and "pessimism" in printed.err
    assert "differ" not in printed.err
    refused = command("settings", "--set", "values.pessimism=0.9")
    assert (refused.status, "values.pessimism" in refused.err) == (2, True)


def test_a_run_keeps_its_retired_settings_of_play_and_names_those_of_training(tmp_path):
    run = released_run(tmp_path, "supplied")
    saved = json.loads((run / "settings.json").read_text())
    saved["changes"]["values"] |= {"pessimism": 0.9, "play_epsilon": 0.5}
    (run / "settings.json").write_text(json.dumps(saved))
    outcome = command("train-focus", "--run-dir", run)
    assert "constants now: values.pessimism." in outcome.err
    changes = json.loads((run / "settings.json").read_text())["changes"]["values"]
    assert (changes["play_epsilon"], "pessimism" in changes) == (0.5, False)


def test_an_edge_is_saved_with_the_constants_that_act_in_its_play(tmp_path):
    edge = OptionChain.load(DATA / "supplied").edge()
    edge.kind.settings = edge.model.settings = DEFAULTS
    save_edge(edge, tmp_path / "edge.json")
    changed = SimpleNamespace(name=PLAY_EPSILON.name, value=0.9)  # as if the code were edited
    assert load_edge(tmp_path / "edge.json").settings.constant(changed) == 0.002
    assert DEFAULTS.constant(changed) == 0.9


def test_what_a_run_saves_does_not_depend_on_what_was_imported_before():
    code = "import optionchain.run.run, rollouts.settings as s; print(*s.STORED_CONSTANTS)"
    known = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split()
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("[!.]*/**/*.py"))
    assert set(known) == set(re.findall(r'= StoredConstant\(\s*"([\w.]+)"', source))
