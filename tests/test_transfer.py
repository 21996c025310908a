"""A chain in another game: `--env-kwargs`, `evaluate --env` and `--from-run`."""

import numpy as np
import pytest
from conftest import command, contents
from test_version_1 import STORED_RUN, stored_run

import optionchain
from object_recognition.detectors.scene import _former_colour
from object_recognition.matching import Profile, background_palette, match
from object_recognition.settings import MatchingSettings
from object_recognition.sprites.regions import packed
from optionchain import UsageError
from options import OptionChain
from rollouts.envs.environments import EnvSettings, make_env

CHANGED = "toy:RallyChanged-v0"


def score(run, **keywords):
    """Of at most 6: a return takes 46 steps."""
    return optionchain.evaluate(run_dir=run, episodes=2, max_steps=300, **keywords).mean


def test_keywords_reach_the_emulator():
    def paddle_width(kwargs):
        with make_env(EnvSettings(max_pool=True, kwargs=kwargs)) as env:
            env.reset(seed=0)
            return env.step(0)[0][190, 8:152].any(axis=1).sum()

    assert (paddle_width("{}"), paddle_width('{"difficulty": 1}')) == (16, 12)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--env-kwargs", "{mode: 4}"), "takes a JSON object"),
        (("--env-kwargs", "[4]"), "It is a list"),
        (("--env-kwargs", '{"colour": 1}'), "unexpected keyword argument 'colour'"),
        (("--env", "toy:RallySidewaysSticky-v0"), "has other spaces"),
        (("--env", "ALE/Pong-v5", "--env-kwargs", '{"frameskip": 1}'), "protocol fixes"),
        (("--objects", "info"), "was made from pixels"),
    ],
)
def test_a_game_that_cannot_be_played_is_refused(flags, message):
    outcome = command("evaluate", "--run-dir", STORED_RUN, *flags)
    assert outcome.status == 2
    assert message in outcome.err


def test_a_chain_plays_another_game_and_says_which():
    assert score(STORED_RUN, env=CHANGED) >= 5
    result = optionchain.evaluate(
        run_dir=STORED_RUN, env=CHANGED, env_kwargs={"swapped": True}, episodes=2, max_steps=300
    )
    assert result.mean <= 3
    assert (result.protocol["env"], result.protocol["env_kwargs"]) == (CHANGED, {"swapped": True})


def test_behaviour_outweighs_colour():
    red, blue = [200, 0, 0], [0, 0, 200]
    old = {
        "fast": Profile([2, 0], red),
        "slow": Profile([0, 0], blue),
        "gone": Profile([9, 9], red),
    }
    new = {1: Profile([0.2, 0], red), 2: Profile([1.9, 0], blue), 3: Profile([-9, 0], red)}
    assert match(old, new, MatchingSettings()) == {"fast": 2, "slow": 1}


def test_a_backgrounds_colours_are_paired_by_their_places():
    old = np.zeros((8, 8, 3), np.uint8)
    old[:2] = (10, 20, 30)
    pairs = background_palette(packed(old), packed(255 - old))
    assert pairs.tolist() == [[[255, 255, 255], [0, 0, 0]], [[245, 235, 225], [10, 20, 30]]]


def test_scenes_show_old_colours_but_leave_new_ones():
    palette = np.array([(0, 5, 0, 0, 250, 0, 0), (1, 9, 0, 0, 100, 0, 0)])
    reds = [_former_colour(red, 0, 0, label, palette)[0] for label, red in enumerate((10, 10, 230))]
    assert reds == [250, 100, 230]


def test_a_new_run_needs_a_folder_of_its_own(tmp_path):
    run_copy = stored_run(tmp_path, "student-v1")
    with pytest.raises(UsageError, match="outside"):
        optionchain.discover_chain(from_run=run_copy, run_dir=run_copy)
    with pytest.raises(UsageError, match="was not started from"):
        optionchain.discover_chain(from_run=STORED_RUN, run_dir=run_copy)


def test_new_looks_keep_the_edges(trained, tmp_path):
    (source, _), kwargs = trained, {"inverted": True}
    before = contents(source)
    assert score(source, env=CHANGED, env_kwargs=kwargs) <= 3
    given = {"env": CHANGED, "env_kwargs": kwargs, "run_dir": tmp_path, "max_steps": 2400}
    result = optionchain.train_focus(from_run=source, **given)
    assert result.transfer == dict.fromkeys(["Action->Paddle", "Paddle->Ball"], "carried over")
    assert result.env_steps <= 2400
    assert score(tmp_path) >= 5
    assert contents(source) == before

    scenes = [OptionChain.load(run).tracks()[:50].scenes for run in (source, tmp_path)]
    players = [scene.instances[-1, 0][["red", "green", "blue"]].tolist() for scene in scenes]
    assert players == [(40, 200, 90)] * 2
    optionchain.write_report(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<td>carried over</td>" in page and "<td>white, 2x2, moves</td><td>black" in page


@pytest.mark.slow
def test_edges_that_no_longer_work_are_trained_again(tmp_path):
    source = stored_run(tmp_path, without=["Ball->Reward"])
    given = {"env": CHANGED, "env_kwargs": '{"swapped": true}', "run_dir": tmp_path / "new"}
    result = optionchain.train_edge("Action->Paddle", from_run=source, max_steps=3000, **given)
    assert result.transfer == {
        "Action->Paddle": "trained again",
        "Paddle->Ball": "not carried over",
    }
    assert all(option["success_rate"] == 1 for option in result.options["Action->Paddle"])


@pytest.mark.slow
def test_a_small_budget_keeps_the_whole_chain(tmp_path):
    result = optionchain.discover_chain(from_run=STORED_RUN, run_dir=tmp_path, max_steps=1000)
    assert result.transfer == dict.fromkeys(OptionChain.load(STORED_RUN).edges, "carried over")
    assert result.env_steps == 1000
    assert score(tmp_path) >= 5
