"""The trials of options that share a value net, on planted values and events."""

from types import SimpleNamespace

import numpy as np
import pytest

from optionchain.discovery.event_search import EventSearch
from options import edge_kinds
from options.agent.settings import ValueSettings
from options.agent.values.features import INSTANCE_FEATURES, Inputs
from options.agent.values.replay import STEP, Replay
from options.agent.values.shared_options import MEASURING_TRIALS, TRIAL_STEPS, SharedOptions
from options.play.monitor import Trial
from options.training.shared import CONTROL, SharedEdge
from rollouts.scenes import INSTANCE
from rollouts.sets import SET_SIZE
from rollouts.settings import DEFAULTS

CONFIG = ValueSettings(test_trials=0.5)
VALUES = np.array([[0.0, -5, 0.5, 0.6], [0, 1, 0.8, 0]])
"""The option likes action 1 best, which the score abhors."""


@pytest.fixture(autouse=True)
def explore_often(monkeypatch):
    monkeypatch.setattr("options.agent.values.shared_options.MEASURING_SHARE", 0.5)


class Bench:
    """A game whose event follows each action with its chance. The player's row shows it.

    The options of any `rivals` seek the same event, with action 3.
    """

    def __init__(self, chances, kept=False, rivals=0):
        reward = SimpleNamespace(
            window=2,
            lag=0,
            sign=1,
            can_begin=lambda instances: True,
            get_trajectories=lambda tracks: np.zeros((1, 1), INSTANCE),
            compute_reward=lambda instances, starts: instances["row"][:, 0],
        )
        self.one = SharedEdge(SimpleNamespace(rewards=[reward], settings=DEFAULTS), kept)
        self.rivals = [SharedEdge(self.one.edge) for _ in range(rivals)]
        self.values = np.vstack([VALUES, *[[0, 0, 0.8, 1]] * rivals])
        self.rng, self.chances, self.happened = np.random.default_rng(0), chances, False
        self.replay = Replay(40_000, 1, CONFIG)
        self.options = SharedOptions(self.replay, 4, self.rng, CONFIG)
        self.record(0)
        self.take_up()

    def take_up(self):
        self.options.take_up([self.one, *self.rivals], SimpleNamespace(starts=np.ones(1, bool)))
        self.options.update()

    def record(self, action):
        step = np.zeros(1, STEP)
        step["follows"] = True
        self.replay.add(Inputs(np.zeros((1, SET_SIZE, INSTANCE_FEATURES)), np.zeros((1, 1))), step)
        self.happened = self.rng.random() < self.chances[action]

    def play(self, steps):
        """The actions that it was told, with -1 where it was left to take action 3."""
        told = []
        for _ in range(steps):
            instances = np.zeros((1, 1), INSTANCE)
            instances["row"] = self.happened
            self.options.observe(SimpleNamespace(instances=instances))
            action = self.options.explore(self.values)
            told.append(-1 if action is None else action)
            self.record(told[-1])
            if self.replay.size % 50 == 0:
                self.options.update()
        return np.array(told)


@pytest.mark.parametrize("otherwise", [0.02, 0.001])
def test_trials_stop_once_they_have_shown_a_good_option(otherwise):
    bench = Bench([otherwise, 0.2, otherwise, otherwise])
    told = bench.play(6000)
    assert bench.one.intervention().significant
    assert {trial.option for trial in bench.one.trials} == {0, CONTROL}
    assert (told[-2000:] == -1).all()


def test_trials_go_to_the_edge_that_is_nearest_to_passing():
    bench = Bench([0.02, 0.1, 0.02, 0.02], rivals=7)
    while not bench.one.intervention().significant:
        bench.play(100)
        assert bench.replay.size < 20_000
    assert len(bench.one.trials) > 2 * np.mean([len(rival.trials) for rival in bench.rivals])


@pytest.mark.parametrize(("chance", "least", "most"), [(0.05, 50, 120), (0.001, 20, 25)])
def test_a_useless_option_is_given_up_and_soon_if_its_event_is_rare(chance, least, most):
    bench = Bench([chance] * 4)
    bench.play(12_000)
    assert not bench.one.intervention().significant
    assert bench.one.is_given_up
    assert least <= len(bench.one.trials) <= most


def test_a_useless_option_seldom_passes_though_every_trial_is_a_look():
    rng, passes = np.random.default_rng(0), 0
    for _ in range(300):
        one = SharedEdge(SimpleNamespace(settings=DEFAULTS))
        for events, is_option in zip(rng.poisson(0.5, 120), rng.random(120) < 0.5, strict=True):
            one.trials.append(Trial(0 if is_option else CONTROL, 0, float(events)))
            if one.intervention().significant:
                passes += 1
                break
    assert passes <= 12  # 2.3% would be 7, with a deviation of 2.6


def test_only_a_hazard_or_the_trained_edge_has_full_weight_in_the_loss_once_kept():
    bench = Bench([0] * 4, kept=True)
    assert bench.options.loss_weights(None) == [0.1]
    assert bench.options.loss_weights(bench.one.edge) == [1]
    bench.one.edge.rewards[0].sign = -1
    assert bench.options.loss_weights(None) == [1]


def test_undecided_edges_share_one_full_weight_in_the_loss():
    bench = Bench([0] * 4, rivals=3)
    assert bench.options.loss_weights(None) == [0.25] * 4
    bench.one.trials = [Trial(arm, 0, float(arm == 0)) for arm in (0, CONTROL) * 10]
    bench.rivals.pop()
    bench.take_up()
    assert bench.options.loss_weights(None) == [0.1, 0.5, 0.5, 0]


def test_an_edge_that_is_near_to_passing_is_tried_more_often():
    def steps_in_trials(successes):
        """Six trials of each arm are planted, and no later one is counted."""
        bench = Bench([0] * 4)
        payoffs = {0: [1] * successes + [0] * (6 - successes), CONTROL: [0] * 6}
        bench.one.trials = [Trial(arm, 0, one) for arm in payoffs for one in payoffs[arm]]
        bench.take_up()
        bench.options.update = lambda: None
        return (bench.play(30_000) >= 0).mean()

    # Trials begin at 0.5 or 1 in 30 of the steps between them.
    assert steps_in_trials(1) == pytest.approx(1 / 3, abs=0.04)
    assert steps_in_trials(4) == pytest.approx(1 / 2, abs=0.04)


def test_a_low_limit_on_trials_holds():
    bench = Bench([0.02] * 4)
    while len(bench.one.trials) < 5:
        bench.play(50)
    assert not bench.one.is_promising(1, max_trials=5)


def test_a_hazard_that_yields_its_place_in_a_full_net_is_not_proposed_for_touching():
    avoid, touch = edge_kinds["avoid"](), edge_kinds["touch"]()
    touch.heads = lambda objects: ["Hazard", "Coin"]
    shared = [SharedEdge(SimpleNamespace(kind=avoid, tails=("Paddle",), head="Hazard"))]
    settings = {ValueSettings: ValueSettings(max_options=1)}
    run = SimpleNamespace(configuration=SimpleNamespace(settings=settings))
    perception = SimpleNamespace(objects=SimpleNamespace(player="Paddle"))
    search = EventSearch(run, perception, None, kinds=[], kept=[])
    search.edges = shared
    assert not search._make_room()
    shared[0].is_given_up = True
    assert search._make_room()
    assert shared == []
    assert [hypothesis.head for _, hypothesis in search._open(touch, [])] == ["Coin"]


def test_a_kept_option_is_measured_and_then_plays_no_more():
    bench = Bench([0.02] * 4, kept=True)
    told = bench.play(6000)
    assert MEASURING_TRIALS <= len(bench.one.trials) <= MEASURING_TRIALS + 3
    assert set(told[: MEASURING_TRIALS * TRIAL_STEPS]) == {-1, 1}
    assert set(told[-2000:]) == {-1}


def test_a_trial_that_a_pause_cuts_short_does_not_count():
    bench = Bench([0.02] * 4, kept=True)
    while bench.play(1)[0] < 0:
        pass
    bench.one.edge.rewards[0].can_begin = lambda instances: False
    bench.take_up()
    assert (bench.play(200) == -1).all()
    assert bench.one.trials == []
