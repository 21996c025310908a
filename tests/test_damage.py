"""Files that are lost or cut, and writes that fail: recovery, or a message that names the file."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import toy
from conftest import ENV, command, contents
from test_interruption import interrupted
from test_version_1 import STORED_RUN, stored_run

import optionchain
from optionchain.discovery.perception import Perception
from optionchain.run.locking import LOCK_FILE, locked
from options import OptionChain
from rollouts import open_rollouts
from rollouts.formats.dumps import read_dump
from rollouts.formats.writers import FORMATS

TRAIN = "train-edge", "--train-edge", "Paddle->Ball", "--optimizer-form", "cmaes"
EVALUATE = "evaluate", "--train-edge", "Paddle->Ball", "--episodes", 1, "--max-steps", 5
QUICK = "--set", "population.member_steps=10", "population.pairs=2", "--max-steps"
forks = pytest.mark.skipif(sys.platform != "linux", reason="it forks, to spare start-ups")


def short_run(folder):
    """The stored run with half of its steps, which every training looks at again."""
    run = stored_run(folder)
    index = json.loads((path := run / "rollouts/rollouts.json").read_text())
    path.write_text(json.dumps(index | {"chunks": index["chunks"][:14]}))
    for chunk in sorted(run.glob("rollouts/chunk*"))[14:]:
        chunk.unlink()
    return run


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["removed", "cut"])
def test_each_file_of_a_run_in_turn(tmp_path, damage):
    whole, run = short_run(tmp_path), tmp_path / "damaged"
    assert command(*TRAIN, "--run-dir", whole, *QUICK, 7100).status == 0
    chunks = sorted(whole.glob("rollouts/chunk*"))
    for path in sorted(set(whole.rglob("*.*")) - set(chunks[1:-1])):
        shutil.rmtree(run, ignore_errors=True)
        target = shutil.copytree(whole, run) / path.relative_to(whole)
        if damage == "cut":
            target.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        else:
            target.unlink()
        before = {chunk: chunk.read_bytes() for chunk in run.glob("rollouts/chunk*")}
        for flags in EVALUATE, (*TRAIN, *QUICK, 7200):
            outcome = command(*flags, "--run-dir", run)
            assert outcome.status == 0 or path.name in outcome.err, (path, outcome.err)
        assert all(chunk.read_bytes() == content for chunk, content in before.items())


@pytest.mark.parametrize("lost", ["rollouts/rollouts.json", "ledger.json"])
def test_an_index_or_a_ledger_is_restored_from_the_steps(tmp_path, lost):
    (run := stored_run(tmp_path)).joinpath(lost).unlink()
    outcome = command(*TRAIN, "--run-dir", run, *QUICK, 7100, "--json")
    assert lost in outcome.err
    assert 7000 < outcome.json["env_steps"] == len(open_rollouts(run / "rollouts")) <= 7100
    actions = open_rollouts(STORED_RUN / "rollouts").actions
    assert open_rollouts(run / "rollouts").actions[:7000].tolist() == actions.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["train-focus", "get-reward", "train-edge", "discover-chain"])
def test_a_run_whose_rollouts_were_deleted_plays_anew(tmp_path, name):
    shutil.rmtree((run := stored_run(tmp_path)) / "rollouts")
    spent = command(name, "--run-dir", run, "--max-steps", 7000)
    assert spent.status == 2
    assert "rollouts holds no steps" in spent.err
    assert command(name, "--run-dir", run, "--max-steps", 9700).status == 0


@pytest.mark.slow
def test_each_write_of_a_training_fails_in_turn(tmp_path, monkeypatch):
    """To be quick, a review of the objects only saves them."""
    replace, flags = Path.replace, (*TRAIN, *QUICK, 7100)
    monkeypatch.setattr(Perception, "review", lambda p: p.objects.save(p._run.folder.objects))
    for number in count(1):
        run, writes = short_run(tmp_path / str(number)), count(1)

        def failing(self, target, writes=writes, number=number):
            if next(writes) >= number:
                raise OSError(errno.ENOSPC, "No space left on device")
            return replace(self, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", failing)
            outcome = command(*flags, "--run-dir", run)
        if outcome.status == 0:
            break
        assert f"No space left on device: '{run}" in outcome.err
        assert "Paddle->Ball" in OptionChain.load(run).edges
        assert command(*flags, "--run-dir", run).status == 0
        assert command(*EVALUATE, "--run-dir", run).status == 0
    assert number > 10


@forks
@pytest.mark.slow
def test_the_timeline_outlasts_a_kill(tmp_path):
    run = tmp_path / "run"
    flags = "train-edge", "--env", ENV, "--run-dir", run, "--max-steps", 4000
    assert interrupted(flags, "kill", "step", 3700, tmp_path / "tally") == -signal.SIGKILL

    def stages():
        saved = json.loads((run / "timeline.json").read_text())["stages"]
        spent = json.loads((run / "ledger.json").read_text())["env_steps"]
        assert sum(stage["env_steps"] for stage in saved) == spent
        return [stage["name"] for stage in saved]

    assert stages() == ["Objects", "Action->Paddle", "Paddle->Ball"]
    assert command(*flags).status == 0
    assert stages()[:3] == ["Objects", "Action->Paddle", "Paddle->Ball"]


@forks
@pytest.mark.parametrize("form", FORMATS)
def test_a_recording_goes_on_after_a_kill_and_after_ctrl_c(tmp_path, form):
    env, out, tally = "OptionChain/MiniBreakout-v0", tmp_path / "out", tmp_path / "tally"
    flags = "record-rollouts", "--env", ENV, "--format", form, "--max-steps", 700, "--out"
    assert command(*flags, tmp_path / "whole").status == 0
    assert interrupted((*flags, out), "kill", "step", 300, tally) == -signal.SIGKILL
    assert "other flags" in command("record-rollouts", "--env", env, "--out", out).err
    assert interrupted((*flags, out), "ctrl-c", "step", 101, tally) == 130
    assert len(open_rollouts(out)) == 350
    assert command(*flags, out, "--json").json["steps"] == 700

    resumed, whole = open_rollouts(out), open_rollouts(tmp_path / "whole")
    assert len(resumed) == 700
    assert resumed.starts[[250, 350]].all()
    assert np.array_equal(list(resumed.frames())[:250], list(whole.frames())[:250])
    assert not {"recording.json", "unfinished", LOCK_FILE} & {path.name for path in out.iterdir()}
    assert "not an empty folder" in command(*flags, out).err


def test_true_positions_stay_with_their_frames_through_an_interruption(tmp_path, monkeypatch):
    step, steps = toy.Rally.step, count(1)

    def stopping(self, action):
        if next(steps) == 31:
            raise KeyboardInterrupt
        return step(self, action)

    def draw(self, draw=toy.Rally.draw):
        frame, info = draw(self)
        return frame, {"objects": {"Bat": (*info["truth"][0], 1)}}

    monkeypatch.setattr(toy.Rally, "step", stopping)
    monkeypatch.setattr(toy.Rally, "draw", draw)
    flags = "record-rollouts", "--env", ENV, "--format", "hype", "--max-steps", 60, "--out"
    assert [command(*flags, tmp_path).status for _ in range(2)] == [130, 0]
    frames = open_rollouts(tmp_path).frames()
    columns = [np.flatnonzero(frame[toy.BAT_ROW, :, 0] == 40).mean() for frame in frames]
    dumped = read_dump(tmp_path / "object_dumps.txt").tracks.position("Bat")[:, 1]
    assert np.abs(dumped - columns).max() <= 1  # the ball may hide a part of it


def test_two_recordings_cannot_share_a_folder(tmp_path):
    with locked(tmp_path):
        outcome = command("record-rollouts", "--env", ENV, "--out", tmp_path)
    assert "in use by another process" in outcome.err
    assert contents(tmp_path) == {}


@forks
def test_a_lock_file_is_removed_only_once_it_is_free(tmp_path, monkeypatch):
    import fcntl

    def unlink(path, missing_ok):
        if path.exists():
            with path.open() as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.remove(path)  # noqa: PTH107

    monkeypatch.setattr(Path, "unlink", unlink)
    with locked(tmp_path):
        assert (tmp_path / LOCK_FILE).exists()
    assert contents(tmp_path) == {}


def test_another_seed_on_the_same_folder_is_mentioned(tmp_path):
    flags = "discover-chain", "--run-dir", stored_run(tmp_path), "--max-steps", 7000
    assert "was not begun with --seed 5" in command(*flags, "--seed", 5).err
    assert "--seed" not in command(*flags).err


@pytest.mark.slow
def test_a_damaged_cache_of_compiled_code_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code = "from object_recognition.sprites.regions import channels; assert channels(258)[1] == 1"
    for suffix in "nbc", "nbi", "nbc":
        subprocess.run([sys.executable, "-c", code], check=True)
        [path] = tmp_path.rglob(f"*.{suffix}")
        assert path.stat().st_size > 40
        path.write_bytes(path.read_bytes()[:40])


def test_recorded_rewards_of_nan_are_not_trained_on(tmp_path):
    optionchain.record_rollouts(env=ENV, out=tmp_path / "out", max_steps=20)
    chunk = tmp_path / "out" / "chunk000000.npz"
    np.savez(chunk, **dict(np.load(chunk)) | {"rewards": np.full(20, np.nan)})
    flags = "--env", ENV, "--run-dir", tmp_path / "run", "--record-rollouts", tmp_path / "out"
    assert "a reward of nan, at step 0" in command("train-focus", *flags).err
