"""`data/rally-v1` is a run folder of format version 1. Every release must open it: never remake it.

It came from `discover_chain --env toy:Rally-v0 --max-steps 7000`.
"""

import shutil
from pathlib import Path

import pytest
from conftest import command, contents, play

from options import OptionChain
from rollouts import open_rollouts

STORED_RUN = Path(__file__).parent / "data" / "rally-v1"


def stored_run(tmp_path):
    """A copy, which a test may change."""
    return Path(shutil.copytree(STORED_RUN, tmp_path / "run"))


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
