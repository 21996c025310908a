"""A kind of edge that only this file knows, on a game that only this file knows."""

import inspect
import re

import gymnasium as gym
import numpy as np
import pytest
from conftest import ROOT, command

import optionchain
from changepoint import permutation_test
from optionchain.discovery.build import _as_saved
from options import EdgeKind, OptionChain
from rewards import Reward
from rollouts import UsageError

ENV, KIND = f"{__name__}:Coins", f"{__name__}:CollectKind"


class Coins(gym.Env):
    """A cart drives along a line. The coin that it touches scores, and another appears."""

    observation_space = gym.spaces.Box(0, 255, (24, 64, 3), np.uint8)
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cart, self.steps = 30, 0
        self.toss()
        return self.draw(), {}

    def toss(self):
        self.coin = self.np_random.choice([c for c in range(2, 58) if abs(c - self.cart) > 14])

    def step(self, action):
        self.cart, self.steps = int(np.clip(self.cart + 3 * (action - 1), 0, 58)), self.steps + 1
        if collected := -5 < self.coin - self.cart < 7:
            self.toss()
        return self.draw(), float(collected), False, self.steps == 200, {}

    def draw(self):
        frame = np.full(self.observation_space.shape, 20, np.uint8)
        frame[10:14, self.cart : self.cart + 6] = (40, 200, 90)
        frame[10:14, self.coin : self.coin + 4] = (250, 220, 0)
        return frame


class CollectReward(Reward):
    form, window = "collect", 2

    def __init__(self, head, tail, near):
        self.head, self.tail, self.near = head, tail, near

    @property
    def names(self):
        return [self.head, self.tail]

    def describe(self):
        return f"{self.tail} collects {self.head}"

    def determine_changed(self, trajectories, starts=None):
        """0 where the head was near the tail, and is now gone or far from where it was; else -1."""
        head, tail = trajectories[:, :2], trajectories[:, 2:]
        was_near = np.linalg.norm(head[:-1] - tail[1:], axis=1) < self.near
        stayed = np.linalg.norm(head[1:] - head[:-1], axis=1) < self.near
        collected = np.append(False, was_near & ~stayed)
        if starts is not None:
            collected[starts] = False
        return np.where(collected, 0, -1)


class CollectKind(EdgeKind):
    form = "collect"
    stands_on = ("changepoint",)  # it acts through the options of a motion edge
    statistic = "vanishings beside the tail"

    def find_rewards(self, tracks, objects, hypothesis):
        head, tail = hypothesis.head, hypothesis.tail
        return [CollectReward(head, tail, float(np.linalg.norm(objects.touch(head, tail))) + 1)]

    def evidence(self, tracks, objects, hypothesis):
        (reward,) = self.find_rewards(tracks, objects, hypothesis)

        def collections(tail):
            paths = np.hstack([tracks.path(hypothesis.head), tail])
            return reward.compute_reward(paths, tracks.starts).sum()

        return permutation_test(collections, tracks.path(hypothesis.tail), 5, self.settings)


class Unfinished(EdgeKind):
    def evidence(self, tracks, objects, hypothesis):
        return None


class Misplaced(CollectKind):
    stands_on = ("motion",)


class NoComma(CollectKind):
    stands_on = "changepoint"


class Planned(CollectKind):
    default_learner = "mpc"


class Clashing(CollectKind):
    form = "bounce"


class Derived(CollectReward):
    def __init__(self, head, tail, near):
        super().__init__(head, tail, near)
        self.squared = near**2


def mean_score(run, edge):
    return optionchain.evaluate(edge, run_dir=run, episodes=2).mean


@pytest.mark.slow
def test_it_is_discovered_trained_saved_played_distilled_and_reported(tmp_path):
    run, student = tmp_path / "run", tmp_path / "student"
    flags = "--env", ENV, "--names", "Cart", "Coin", "--max-steps", 12_000, "--json"
    result = command("discover-chain", "--run-dir", run, "--edge-kinds", KIND, *flags).json
    assert result["edges"] == ["Action->Cart", "Cart->Coin", "Coin->Reward"]
    (verdict,) = (v for v in result["hypotheses"] if v["edge"] == "Cart->Coin")
    assert (verdict["form"], verdict["kept"]) == (KIND, True)
    assert verdict["intervention"]["significant"]

    # From here on the run itself knows the kind.
    assert OptionChain.load(run).rewards("Cart->Coin")[0].describe() == "Cart collects Coin"
    floor = mean_score(run, "Action->Cart")
    assert mean_score(run, "Cart->Coin") > 20 > 3 * floor
    assert mean_score(run, None) > 20

    quick = {"distill": {"max_updates": 300}}
    optionchain.distill("Cart->Coin", run_dir=run, out=student, method="soft", settings=quick)
    assert mean_score(student, None) > 20

    page = (run / optionchain.write_report(run).out).read_text(encoding="utf-8")
    assert "Cart collects Coin" in page
    assert CollectKind.statistic in page

    more = optionchain.train_edge(
        "Cart->Coin", run_dir=run, optimizer_form="dqn", max_steps=result["env_steps"] + 300
    )
    assert more.stale_edges == ["Coin->Reward"]


@pytest.mark.slow
def test_it_can_be_named_in_a_new_run_and_follows_the_settings(tmp_path):
    given = {"run_dir": tmp_path, "env": ENV, "names": ["Cart", "Coin"], "max_steps": 6000}
    found = optionchain.get_reward("Cart->Coin", edge_kinds=[CollectKind], **given)
    assert found.rewards == ["Cart collects Coin"]
    with pytest.raises(UsageError, match="No edge Cart->Coin"):
        optionchain.get_reward("Cart->Coin", set=["evidence.min_z=1000"], **given)


def test_rewards_are_trained_as_they_will_be_read_back():
    (saved,) = _as_saved([CollectReward("Coin", "Cart", np.array([4.0, 5.0]))], "kind")
    assert (2 * saved.near).tolist() == [8, 10]
    one = CollectReward("Coin", "Cart", 3)
    for rewards, words in [
        ([Derived("Coin", "Cart", 3)], "cannot be saved.*squared"),
        ([one, one], r"modes are \[0, 0\]"),
        (one, "must give a list"),
        ([], "must give a list"),
    ]:
        with pytest.raises(UsageError, match=words):
            _as_saved(rewards, "kind")


def test_the_docs_show_this_very_kind_in_under_60_lines():
    page = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    (example,) = (
        code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "EdgeKind" in code
    )
    assert len(example.splitlines()) < 60
    assert inspect.getsource(CollectReward) in example
    assert inspect.getsource(CollectKind) in example


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("Unfinished", "lacks find_rewards and form"),
        ("Misplaced", 'Choices: "changepoint"'),
        ("NoComma", "with a comma"),
        ("Planned", '"mpc" cannot train it'),
        ("Clashing", '"bounce" is taken'),
        ("Coins", "subclass of EdgeKind"),
        ("Missing", "Cannot import the edge kind"),
    ],
)
def test_a_kind_that_cannot_work_is_refused_before_any_step(tmp_path, kind, words):
    flags = "--env", ENV, "--run-dir", tmp_path / "run", "--edge-kinds", f"{__name__}:{kind}"
    outcome = command("discover-chain", *flags)
    assert outcome.status == 2
    assert words in outcome.err
    assert not list(tmp_path.iterdir())
