import csv
import json
import os
import shutil
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import pytest
import toy
from conftest import ENV, ROOT, command
from filelock import FileLock
from test_version_1 import stored_run

import optionchain
from optionchain.commands.evaluate import EvaluationResult
from optionchain.report.standings import read_standings
from optionchain.sweeps import costs, environment, process, training, version
from optionchain.sweeps.pair import folder_name
from optionchain.sweeps.results import Row, add_row, read_results
from rollouts import open_rollouts
from rollouts.errors import UsageError
from rollouts.storage.run_folder import RunFolder

CATCH = "toy:RallyCatch-v0"
ROW = Row("default", "ALE/Pong-v5", 0, -20.5, 100_000, 61.25, [-21, -20], ["Action->Reward"], "v1")


@pytest.fixture
def fake(monkeypatch):
    """Sweeps in this process. Training takes 0.05 CPU-seconds, and a game scores its seed."""
    state = SimpleNamespace(trained=[], faults={}, no_agent=[], source="first", agents="a")

    def train(*, run_dir, env, seed, max_steps, **flags):
        state.trained.append((env, seed, run_dir))
        state.flags = flags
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
    monkeypatch.setattr(training, "agents_digest", lambda run_dir: state.agents)
    monkeypatch.setattr(training, "emulation_seconds", lambda run_dir, steps: 0.5)
    monkeypatch.setattr(process, "in_new_process", lambda call: call())
    monkeypatch.setattr(environment, "in_new_process", lambda call: environment.Sample())
    monkeypatch.setattr(version, "source_digest", lambda root: state.source)
    return state


def test_each_pair_gets_a_row_and_is_then_skipped_without_its_folder(fake, tmp_path):
    flags = "sweep", "--env", ENV, CATCH, "--seeds", 3, 4, "--out", tmp_path, "--episodes", 2
    first = command(*flags, "--json").json
    with (tmp_path / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(r["env"], r["seed"], r["scores"]) for r in rows] == [
        (env, str(seed), f"[{seed}, {seed}]") for seed in (3, 4) for env in (ENV, CATCH)
    ]
    shared = {(r["label"], r["version"], r["strategy"], r["format_version"]) for r in rows}
    assert shared == {("default", first["version"], "values", "2")}
    assert len({run_dir for _, _, run_dir in fake.trained}) == 4
    (tmp_path / "default").rename(tmp_path / "gone")
    assert "0 done, 4 skipped, 0 failed" in command(*flags).out
    assert command(*flags, "--json").json["rows"] == first["rows"]
    assert len(fake.trained) == 4


def test_a_new_version_gets_a_new_row_and_a_new_folder(fake, tmp_path):
    def versions(**flags):
        return [row.version for row in optionchain.sweep(env=ENV, out=tmp_path, **flags).rows]

    seen = versions()
    assert versions(max_steps=100_000, sticky=0) == seen
    seen += versions(episodes=3)
    assert len(fake.trained) == 1
    seen += versions(max_steps=500) + versions(set="bounce.miss_cost=8.5")
    assert versions(settings={"bounce": {"miss_cost": 8.5}}) == seen[-1:]
    fake.source = "second"
    seen += versions()
    assert len(seen) == len(set(seen)) == 5
    assert len({run_dir for _, _, run_dir in fake.trained}) == len(fake.trained) == 4
    assert [row.version for row in read_results(tmp_path / "results.csv")] == seen
    assert versions(label="other") == seen[-1:]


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
    with costs.metering(path, measures_memory=True):
        while not path.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert 0.01 < costs.Costs.read(path).peak_gib < 16


def test_failures_are_reported_and_lose_no_other_pair(fake, tmp_path):
    fake.faults[ENV, 0], fake.no_agent = ZeroDivisionError("oh"), [CATCH]
    outcome = command("sweep", "--env", ENV, CATCH, "--seeds", 0, 1, "--out", tmp_path)
    assert outcome.status == 1
    assert "ZeroDivisionError: oh" in outcome.out
    assert outcome.out.count("No agent was found. Too dark.") == 2
    assert [row.key[:3] for row in read_results(tmp_path / "results.csv")] == [("default", ENV, 1)]


SCRIPT = """
import gymnasium as gym, optionchain
from rollouts.envs.domains.pushing import Pushing

class Paid(gym.RewardWrapper):
    def reward(self, reward):
        return PAY

PAY = 2
gym.register("Inner-v0", Pushing, max_episode_steps=50)
gym.register("Paid-v0", lambda: Paid(gym.make("Inner-v0")))
flags = dict(objects="info", no_options=True, max_steps=600, episodes=1)
optionchain.sweep(env="Paid-v0", out="first", workers=2, **flags)
"""


@pytest.mark.slow
def test_a_scripts_own_game_gets_a_process_on_a_worker(tmp_path):
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=variables, check=True)
    [row] = read_results(tmp_path / "first" / "results.csv")
    assert (row.scores, row.objects) == ([100], "info")
    assert row.peak_gib


def test_a_built_in_domain_gets_a_process_and_a_game_with_a_lock_cannot(
    fake, tmp_path, monkeypatch
):
    lock = threading.Lock()
    spec = gym.envs.registration.EnvSpec("Locked-v0", lambda: lock and toy.Rally())
    monkeypatch.setitem(gym.registry, spec.id, spec)
    rows = optionchain.sweep(env=[spec.id, "OptionChain/Pushing-v0"], out=tmp_path).rows
    assert [row.peak_gib is not None for row in rows] == [False, True]
    with pytest.raises(UsageError, match="Workers cannot run Locked-v0"):
        optionchain.sweep(env=spec.id, out=tmp_path, workers=2)


def test_a_pairs_process_has_no_piped_stdin():
    """On Windows, a thread that waits on one hangs the import of SciPy."""
    assert not process.in_new_process(lambda: stat.S_ISFIFO(os.fstat(0).st_mode))


def test_a_pairs_process_ends_when_the_sweep_is_killed(tmp_path):
    program = (
        "import filelock, time\n"
        "from optionchain.sweeps.process import in_new_process\n"
        "def work():\n"
        "    with filelock.FileLock('run.lock'):\n"
        "        print('begun', flush=True)\n"
        "        time.sleep(60)\n"
        "in_new_process(work)"
    )
    variables = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path)}
    line = [sys.executable, "-c", program]
    with subprocess.Popen(line, cwd=tmp_path, env=variables, stderr=subprocess.PIPE) as parent:
        assert b"begun\n" in parent.stderr
        parent.kill()
    with FileLock(tmp_path / "run.lock", timeout=20):
        pass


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
    assert sorted(read_results(path), key=lambda row: row.seed) == rows


def test_a_table_from_a_spreadsheet_is_read_and_keeps_its_own_columns(tmp_path):
    path = tmp_path / "results.csv"
    path.write_bytes(
        b"\xef\xbb\xbfMy results;;\r\n;;\r\n"
        b"Label;ENV;Seed;Mean;Env steps;cpu_seconds;scores;edges;version;note;\r\n\r\n"
        b"default;ALE/Pong-v5;0;-20,5;100000;61,250;[-21, -20];Action->Reward;v1;odd;\r\n;;;\r\n"
    )
    noted = replace(ROW, extra_cells={"note": "odd"})
    assert read_results(path) == [noted]
    add_row(path, replace(ROW, seed=1))
    assert read_results(path) == [noted, replace(ROW, seed=1)]


@pytest.mark.parametrize("end", ["", "\r\n"])
def test_adding_a_row_changes_nothing_that_was_typed(tmp_path, end):
    title, header = "\ufeffMy results\r\n", "Seed;Label;ENV;Mean;;My Notes;Unused;edges"
    typed = '\r\n7;z;b;1,50;stray;"two\nlines";;=A1  x\r\n\r\n0; default ;ALE/Pong-v5;3'
    (path := tmp_path / "results.csv").symlink_to(tmp_path / "real.csv")
    path.write_bytes((title + header + typed + end).encode())
    before = read_results(path)
    add_row(path, ROW)
    add_row(path, replace(ROW, mean=99.0))
    text = (tmp_path / "real.csv").read_bytes().decode()
    assert text.startswith(f"{title}{header};env_steps;")
    assert f"format_version{typed}\r\n0;default;ALE/Pong-v5;-20,5;;;;Action->Reward;" in text
    assert read_results(path) == [*before, ROW]


def test_a_released_table_opens_whole_and_takes_new_rows(tmp_path):
    """Its owner had added columns with names that format 2 uses."""
    header, *lines = (ROOT / "tests" / "data" / "results-v1.csv").read_text().splitlines()
    path, new = tmp_path / "results.csv", replace(ROW, max_steps=9, objects="info")
    path.write_text("\n".join([f"{header},objects,max_steps", f"{lines[0]},3,100k", *lines[1:]]))
    add_row(path, new)
    first, *others, last = read_results(path)
    assert (first.mean, first.objects, first.max_steps) == (1481, "", None)
    assert first.extra_cells == {"objects": "3", "max_steps": "100k"}
    assert (len(others), last) == (len(lines) - 1, new)
    assert path.read_text().splitlines()[2:-1] == lines[1:]


def test_a_table_that_breaks_during_a_sweep_costs_no_training(fake, tmp_path, monkeypatch):
    path = tmp_path / "results.csv"
    with monkeypatch.context() as patch:
        patch.setattr(training, "fair_opponent", lambda run: path.write_text("half saved"))
        [failure] = optionchain.sweep(env=ENV, out=tmp_path).failed
    assert "no header row" in failure.reason
    assert path.read_text() == "half saved"
    path.unlink()
    assert optionchain.sweep(env=ENV, out=tmp_path).rows
    assert len(fake.trained) == 1


def test_a_row_says_how_it_was_trained_and_names_no_folder(fake, tmp_path):
    given = optionchain.record_rollouts(env=ENV, out=tmp_path / "given", max_steps=30).out
    flags = {"max_steps": 700, "no_options": True, "optimizer_form": "ppo"}
    flags |= {"set": ["bounce.miss_cost=8.5", "values.precision=32"], "record_rollouts": given}
    optionchain.sweep(env=ENV, out=tmp_path, **flags)
    [row] = read_results(tmp_path / "results.csv")
    assert (row.max_steps, row.no_options, row.from_run) == (700, True, "")
    assert row.settings == "bounce.miss_cost=8.5 values.precision=32"
    assert row.flags == "--optimizer-form ppo --record-rollouts (30 steps)"
    assert str(tmp_path) not in (tmp_path / "results.csv").read_text()


def test_given_rollouts_count_by_their_content(fake, tmp_path):
    given = Path(optionchain.record_rollouts(env=ENV, out=tmp_path / "a", max_steps=30).out)
    flags = {"env": ENV, "out": tmp_path / "sweep"}
    optionchain.sweep(record_rollouts=given, **flags)
    moved = given.rename(tmp_path / "b")
    assert optionchain.sweep(record_rollouts=moved, **flags).skipped == 1
    rollouts = open_rollouts(moved)
    before = version._rollouts_digest(rollouts, None)
    rollouts.rewards = rollouts.rewards + 1
    assert version._rollouts_digest(rollouts, None) != before


def test_a_row_from_another_run_follows_that_run(fake, tmp_path):
    source = stored_run(tmp_path)
    flags = {"from_run": source, "out": tmp_path / "sweep"}
    [row] = optionchain.sweep(**flags).rows
    assert row.from_run == "run (7000 steps)"
    (source / "report.html").write_text("")
    assert optionchain.sweep(**flags).skipped == 1
    shutil.rmtree(source / "edges" / "Paddle-to-Ball")
    assert optionchain.sweep(**flags).skipped == 0


def test_a_row_has_the_keywords_objects_and_settings_that_it_inherits(fake, tmp_path):
    source = Path(shutil.copytree(ROOT / "tests" / "data" / "v4" / "supplied", tmp_path / "old"))
    folder = RunFolder.open(source)
    replace(folder, env=replace(folder.env, kwargs='{"max_episode_steps": 50}')).save()
    saved = json.loads(folder.settings.read_text())
    saved["changes"]["bounce"] = {"miss_cost": 8.5}
    saved["changes"]["values"] |= {"play_epsilon": 0.5, "pessimism": 0.9}  # both are retired
    folder.settings.write_text(json.dumps(saved))
    [row] = optionchain.sweep(env=folder.env.env_id, from_run=source, out=tmp_path).rows
    assert (row.env, row.objects) == (f'{folder.env.env_id} {{"max_episode_steps": 50}}', "info")
    assert {"bounce.miss_cost=8.5", "values.play_epsilon=0.5"} <= set(row.settings.split())
    assert "pessimism" not in row.settings  # it acted in training, and has no effect now
    assert "values.temperature" not in row.settings  # retired, but never changed
    assert "play_epsilon" not in fake.flags["settings"]["values"]  # it would be refused


def test_the_report_shows_no_secret_of_a_released_table(tmp_path):
    [summary] = summaries(tmp_path, replace(ROW, env='Game-v0 {"api_key": "hunter2"}'))
    page = Path(optionchain.write_report(results=tmp_path / "results.csv").out).read_text("utf-8")
    assert "Game-v0" in page
    assert "hunter2" not in page + str(summary)


def test_a_run_that_was_changed_by_hand_gets_no_new_row(fake, tmp_path):
    optionchain.sweep(env=ENV, out=tmp_path)
    fake.agents = "trained further"
    [failure] = optionchain.sweep(env=ENV, out=tmp_path, episodes=2).failed
    assert "trained further or edited" in failure.reason


def test_another_release_of_a_library_is_another_version(fake, tmp_path, monkeypatch):
    optionchain.sweep(env=ENV, out=tmp_path)
    monkeypatch.setattr(version, "library_version", lambda name: "0.1")
    assert optionchain.sweep(env=ENV, out=tmp_path).skipped == 0


def test_an_edited_game_gets_new_rows_and_none_while_it_is_edited(fake, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (game := tmp_path / "swept_game.py").write_text("from toy import Rally as make")
    flags = {"env": ["swept_game:make", ENV], "out": tmp_path}
    optionchain.sweep(**flags)
    game.write_text("from toy import Rally as make; PRIZE = 2")
    assert optionchain.sweep(**flags).skipped == 1
    assert len({run_dir for _, _, run_dir in fake.trained}) == 3
    [summary] = optionchain.write_report(results=tmp_path / "results.csv").labels
    assert len(summary.other_envs) == 3

    monkeypatch.setattr(training, "fair_opponent", lambda run: game.write_text("PRIZE = 3"))
    [failure] = optionchain.sweep(env="swept_game:make", seeds=[1, 2], out=tmp_path).failed
    assert (failure.seed, failure.reason.partition(" since")[0]) == (2, "swept_game was edited")


def summaries(path, *rows):
    for row in rows:
        add_row(path / "results.csv", row)
    return [standing.summary() for standing in read_standings([path / "results.csv"])]


@pytest.mark.parametrize("seed", [0, 1])
def test_the_report_does_not_pool_two_budgets_of_a_label(tmp_path, seed):
    long = replace(ROW, max_steps=100_000)
    short = replace(ROW, seed=seed, version="v2", max_steps=300, env_steps=300)
    assert [(s.label, s.setup, s.runs) for s in summaries(tmp_path, long, short)] == [
        ("default (v1)", "max_steps 100000", 1),
        ("default (v2)", "max_steps 300", 1),
    ]


@pytest.mark.parametrize(
    ("cells", "caveat"),
    [
        ({"env_steps": 60_000}, "only 60,000 steps"),
        ({"env_steps": 100_001}, "up to 100,001 steps"),
        ({"env_steps": 500, "env": ENV}, "from 500 to 100,000 steps"),
        ({"env_steps": None}, "steps of 1 of the 2 runs are not given"),
        ({"sticky": 0.25, "env": "ALE/Tennis-v5"}, "1 of the 2 runs had sticky"),
        ({"max_pool": False}, "--no-max-pool"),
        ({"objects": "info"}, "--objects"),
        ({"from_run": "old (5 steps)"}, "--from-run"),
        ({"no_options": True}, "--no-options"),
    ],
)
def test_one_row_is_enough_for_a_caveat(tmp_path, cells, caveat):
    [plain] = summaries(tmp_path, ROW)
    [marked] = summaries(tmp_path, replace(ROW, seed=1, **cells))
    assert caveat not in " ".join(plain.caveats)
    assert caveat in " ".join(marked.caveats)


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
        ("label,env,seed,mean,format_version\na,b,0,?,3", "Upgrade"),
        ('label,env,seed,mean,note\na,b,0,1,"5 inch\na,b,1,2,\n', "line 2, opens a quote"),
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
