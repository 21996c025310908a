import csv
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import toy  # noqa: F401 - it registers "Rally-v0"
from conftest import ENV, command

import optionchain
from optionchain.commands.evaluate import EvaluationResult
from optionchain.sweeps import costs, process, training, version
from optionchain.sweeps.pair import folder_name
from optionchain.sweeps.results import Row, add_row, read_results
from rollouts.errors import UsageError

CATCH = "toy:RallyCatch-v0"
ROW = Row("default", "ALE/Pong-v5", 0, -20.5, 100_000, 61.25, [-21, -20], ["Action->Reward"], "v1")


@pytest.fixture
def fake(monkeypatch):
    """Sweeps in this process. Training takes 0.05 CPU-seconds, and a game scores its seed."""
    state = SimpleNamespace(trained=[], faults={}, no_agent=[], source="first")

    def train(*, run_dir, env, seed, max_steps, **flags):
        state.trained.append((env, seed, run_dir))
        until = time.process_time() + 0.05
        while time.process_time() < until:
            pass
        if fault := state.faults.get((env, seed)):
            raise fault
        edges = ["Action->Paddle"] if env in state.no_agent else ["Action->Reward"]
        races = {"Action->Reward": [{"strategy": "values"}, {"strategy": "other"}]}
        return SimpleNamespace(
            env_steps=max_steps, edges=edges, races=races, message="Too dark.", agents={}
        )

    def evaluate(*, run_dir, seed, episodes, opponent):
        return EvaluationResult("", [seed] * episodes, seed, [], 1, 0, None, {})

    monkeypatch.setattr(training, "discover_chain", train)
    monkeypatch.setattr(training, "evaluate", evaluate)
    monkeypatch.setattr(training, "emulation_seconds", lambda run_dir, steps: 0.5)
    monkeypatch.setattr(process, "_in_new_process", lambda pair: training.attempt(pair, True))
    monkeypatch.setattr(version, "source_digest", lambda root: state.source)
    return state


def test_each_pair_gets_a_row_and_is_then_skipped_without_its_folder(fake, tmp_path):
    flags = "sweep", "--env", ENV, CATCH, "--seeds", 3, 4, "--out", tmp_path, "--episodes", 2
    first = command(*flags, "--json").json
    with (tmp_path / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(r["env"], r["seed"], r["scores"]) for r in rows] == [
        (env, str(seed), f"[{seed}, {seed}]") for env in (ENV, CATCH) for seed in (3, 4)
    ]
    shared = {(r["label"], r["version"], r["strategy"], r["format_version"]) for r in rows}
    assert shared == {("default", first["version"], "values", "1")}
    assert len({run_dir for _, _, run_dir in fake.trained}) == 4
    (tmp_path / "default").rename(tmp_path / "gone")
    assert "0 done, 4 skipped, 0 failed" in command(*flags).out
    assert command(*flags, "--json").json["rows"] == first["rows"]
    assert len(fake.trained) == 4


def test_a_new_version_replaces_the_row_and_gets_a_new_folder(fake, tmp_path):
    def versions(**flags):
        optionchain.sweep(env=ENV, out=tmp_path, **flags)
        return [row.version for row in read_results(tmp_path / "results.csv")]

    seen = versions()
    assert versions(max_steps=100_000, sticky=0, names=["Paddle", "Ball", "Block"]) == seen
    seen += versions(episodes=3)
    assert len(fake.trained) == 1
    seen += versions(max_steps=500) + versions(set="bounce.miss_cost=8.5")
    assert versions(settings={"bounce": {"miss_cost": 8.5}}) == seen[-1:]
    fake.source = "second"
    seen += versions()
    assert len(seen) == len(set(seen)) == 5
    assert len({run_dir for _, _, run_dir in fake.trained}) == len(fake.trained) == 4
    assert versions(label="other") == seen[-1:] * 2


def test_only_the_methods_code_is_in_the_digest(tmp_path):
    code = 'class A:\n    """One."""\n    rate: float = share(0.5, "A rate.")  # small\n'

    def digest(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return version.source_digest(tmp_path)

    first = digest("options/a.py", code)
    reworded = code.replace("One", "Two").replace("A rate", "Speed").replace("small", "low")
    assert digest("options/a.py", "\n\n" + reworded) == first
    for other in "report/page.py", "cli/text.py", "benchmark/suite.py", "commands/report.py":
        assert digest(f"optionchain/{other}", "x = 1") == first
    changed = digest("options/a.py", code.replace("0.5", "0.6"))
    assert first != changed != digest("optionchain/discovery/b.py", "x = 1")
    assert all(any(version.ROOT.glob(part)) for part in version.METHOD)


def test_a_source_that_changes_under_a_sweep_gives_no_row(fake, tmp_path, monkeypatch):
    digests = iter(["first", "first", "edited"])
    monkeypatch.setattr(version, "source_digest", lambda root: next(digests))
    result = optionchain.sweep(env=ENV, seeds=[0, 1], out=tmp_path)
    assert [row.seed for row in result.rows] == [0]
    assert "edited since" in result.failed[0].reason


def test_an_interrupted_sweep_keeps_its_rows_and_sums_its_time(fake, tmp_path):
    flags = "sweep", "--env", ENV, "--seeds", 0, 1, "--out", tmp_path, "--json"
    fake.faults[ENV, 1] = KeyboardInterrupt()
    assert command(*flags).status == 130
    assert [row.seed for row in read_results(tmp_path / "results.csv")] == [0]
    fake.faults.clear()
    whole, resumed = command(*flags).json["rows"]
    assert fake.trained[1] == fake.trained[2]
    assert whole["cpu_seconds"] < 0.1 <= resumed["cpu_seconds"]


def test_costs_are_on_disk_before_the_training_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(costs, "SAVE_EVERY", 0.01)
    path, deadline = tmp_path / "costs.json", time.monotonic() + 10
    with costs.metering(path, own_process=True):
        while not path.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert 0.01 < costs.Costs.read(path).peak_gib < 16


def test_failures_are_reported_and_lose_no_other_pair(fake, tmp_path):
    fake.faults[ENV, 0], fake.no_agent = ZeroDivisionError("oh"), [CATCH]
    outcome = command("sweep", "--env", ENV, CATCH, "--seeds", 0, 1, "--out", tmp_path)
    assert outcome.status == 1
    assert "ZeroDivisionError: oh" in outcome.out
    assert outcome.out.count("No agent was found. Too dark.") == 2
    assert [row.key for row in read_results(tmp_path / "results.csv")] == [("default", ENV, 1)]


def test_an_id_that_only_this_process_knows_is_trained_in_it(fake, tmp_path):
    optionchain.sweep(env="Rally-v0", out=tmp_path)
    [row] = read_results(tmp_path / "results.csv")
    assert (row.env, row.peak_gib) == ("Rally-v0", None)


@pytest.mark.slow
def test_or_else_by_workers_that_are_told_of_it(tmp_path):
    result = optionchain.sweep(env="Rally-v0", out=tmp_path, workers=2, max_steps=400, episodes=1)
    assert ([row.env for row in result.rows], result.failed) == (["Rally-v0"], [])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"env": None}, "either --env"),
        ({"suite": "atari100k"}, "either --env"),
        ({"env": None, "suite": "atari"}, 'Did you mean "atari100k"'),
        ({"env": [ENV, "Nothing-v0"]}, "Unknown environment"),
        ({"seeds": [0, -1]}, "--seeds must be"),
        ({"seeds": []}, "--seeds needs"),
        ({"episodes": 0}, "--episodes must be"),
        ({"label": "a\nb"}, "--label must be"),
        ({"max_steps": 5}, "too small"),
        ({"sticky": 0.25}, "ALE/ environments only"),
        ({"set": ["bounce.mis_cost=1"]}, "Unknown setting"),
        ({"edge_kinds": ["nowhere:Kind"]}, "Cannot import"),
        ({"device": "abacus"}, "Unknown device"),
        ({"out": __file__}, "is a file"),
    ],
)
def test_mistakes_are_refused_before_any_step(fake, tmp_path, flags, cause):
    with pytest.raises(UsageError, match=cause):
        optionchain.sweep(**{"env": ENV, "out": tmp_path / "out"} | flags)
    assert not fake.trained
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("label", ["=1+1", "'=1", "-x", "../../up", 'a,"b";é', "results.csv"])
def test_a_label_stays_text(fake, tmp_path, label):
    out = tmp_path / "out"
    optionchain.sweep(env=ENV, out=out, label=label)
    assert fake.trained[0][2].resolve().parents[2] == out
    with (out / "results.csv").open(encoding="utf-8") as file:
        assert next(csv.DictReader(file))["label"][0] not in "=+-@"
    assert optionchain.sweep(env=ENV, out=out, label=label).skipped == 1


def test_names_that_differ_get_folders_that_differ():
    names = "a-b", "a/b", "A-B", "a b", "..", "."
    assert len({folder_name(name).lower() for name in names}) == len(names)


def test_rows_that_are_added_at_once_are_all_kept(tmp_path):
    path, rows = tmp_path / "results.csv", [replace(ROW, seed=seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: add_row(path, row), rows))
    assert read_results(path) == rows


def test_a_table_from_a_spreadsheet_is_read_and_keeps_its_own_columns(tmp_path):
    path = tmp_path / "results.csv"
    path.write_bytes(
        b"\xef\xbb\xbfMy results;;\r\n;;\r\n"
        b"Label;ENV;Seed;Mean;Env steps;cpu_seconds;scores;edges;version;note;\r\n\r\n"
        b"default;ALE/Pong-v5;0;-20,5;100000;61,250;[-21, -20];Action->Reward;v1;odd;\r\n;;;\r\n"
    )
    noted = replace(ROW, own_cells={"note": "odd"})
    assert read_results(path) == [noted]
    add_row(path, replace(ROW, seed=1))
    assert read_results(path) == [noted, replace(ROW, seed=1)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("label,env,seed\na,b,0", "no header row with the columns mean"),
        ("label;env;seed;mean\na;b;0;1,234", 'line 2: mean is "1,234".*thousands'),
        ("label;env;seed;mean\na;b;0;1,5\na;b;1;1.234", 'line 3: mean is "1.234"'),
        ("label;env;seed;mean;env_steps\na;b;0;1;100.000", "env_steps is"),
        ("label,env,seed,mean\na,b,0,1,5", "line 2, has 5 cells"),
        ("label,env,seed,mean\na,b,0,nan", 'mean is "nan"'),
        ("label,env,seed,mean\na,b,0,", "line 2, has no mean"),
        ("label,env,seed,mean\na,b,0,1\na,b,0,2", "lines 2 and 3"),
        ("label,env,seed,mean,format_version\na,b,0,?,2", "Upgrade"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused_and_left(fake, tmp_path, text, cause):
    (tmp_path / "results.csv").write_text(text)
    with pytest.raises(UsageError, match=cause):
        optionchain.sweep(env=ENV, out=tmp_path)
    assert not fake.trained
    assert (tmp_path / "results.csv").read_text() == text


@pytest.mark.slow
def test_a_real_pair_on_a_worker_beside_one_whose_process_dies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("dying.py").write_text(
        "import os, toy\n"
        "def make():\n"
        "    env = toy.Rally()\n"
        "    env.step = lambda action: os._exit(7)\n"
        "    return env\n"
    )
    flags = "--env", "dying:make", ENV, "--max-steps", 3000, "--episodes", 2, "--workers", 2
    outcome = command("sweep", *flags, "--out", "out", "--json")
    [failure] = json.loads(outcome.out)["failed"]
    assert (failure["env"], failure["reason"]) == ("dying:make", "Its process ended with status 7.")
    [row] = read_results(tmp_path / "out" / "results.csv")
    [run_dir] = tmp_path.glob("out/default/*/toy-rally*")
    assert row.scores == optionchain.evaluate(run_dir=run_dir, episodes=2).scores
    assert row.edges[-1].endswith("->Reward")
    assert 2000 < row.env_steps <= 3000
    assert 0 < row.emulation_seconds < row.cpu_seconds
    assert 0.1 < row.peak_gib < 2
