"""Local processes, and a real Dask scheduler with two workers, all on 127.0.0.1."""

import json
import multiprocessing
import os
import subprocess
import sys

import pytest
from conftest import ROOT, command
from jobs import square_or_die
from test_version_1 import stored_run

from options.learners.settings import PopulationSettings
from rollouts import UsageError, open_rollouts
from rollouts.util.workers import Workers

pytestmark = [pytest.mark.xdist_group("workers"), pytest.mark.slow]


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """Its address. Nothing that the workers are sent names a file that they can find."""
    cwd = tmp_path_factory.mktemp("cluster")
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    local += ["--scheduler-file", "scheduler.json"]

    def start(*words):
        line = [sys.executable, "-m", "dask", *words, *local]
        return subprocess.Popen(line, cwd=cwd, env=env, stderr=subprocess.DEVNULL)

    processes = [start("scheduler", "--port", "0")]
    processes += [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        from distributed import Client

        with Client(scheduler_file=str(cwd / "scheduler.json"), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
        yield json.loads((cwd / "scheduler.json").read_text())["address"]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_population_and_its_games_do_not_depend_on_who_plays(scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr("optionchain.discovery.perception.Perception.review", lambda self: None)
    runs = []
    for name, where in (("alone", ()), ("cluster", ("--scheduler", scheduler))):
        monkeypatch.chdir((run := stored_run(tmp_path / name)).parent)
        flags = "--run-dir", run.name, "--optimizer-form", "cmaes", "--max-steps", 8150, *where
        spent = command("train-edge", *flags, "--json").json["env_steps"]
        assert (
            spent
            == len(open_rollouts(run / "rollouts"))
            > 7000 + PopulationSettings().generation_steps
        )
        runs.append(json.loads((run / "edges/Paddle-to-Ball/edge.json").read_text()))
    assert runs[0] == runs[1]  # which names its weights by their digest

    # The bat moves at random, so that the games differ.
    flags = "evaluate", "--run-dir", "run", "--train-edge", "Paddle->Ball", "--max-steps", 300
    flags += ("--env-kwargs", '{"deaf": true}', "--episodes", 4, "--json")
    alone = command(*flags).json
    assert len(set(alone["steps"])) > 1
    assert command(*flags, "--workers", 2).json == alone
    assert command(*flags, "--scheduler", scheduler).json == alone


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_killed_workers_share_is_run_again_and_reported(scheduler, tmp_path, on_cluster):
    jobs, reruns = [(number, str(tmp_path / "died")) for number in range(8)], []
    with Workers(2, scheduler if on_cluster else None) as workers:
        squares, processes = zip(
            *workers.map(square_or_die, jobs, lambda: reruns.append(1)), strict=True
        )
    assert (tmp_path / "died").exists()
    assert squares == (0, 1, 4, 9, 16, 25, 36, 49)
    assert os.getpid() not in processes
    assert len(reruns) >= 1


def test_workers_are_refused_in_a_process_that_may_start_none(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert list(Workers(1).map(abs, [-1])) == [1]
    with pytest.raises(UsageError, match=r"--workers 2 .* daemonic"):
        Workers(2).map(abs, [-1])
