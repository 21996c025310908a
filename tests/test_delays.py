"""Actions that take effect late: finding how late, and planning for it."""

from types import SimpleNamespace

import numpy as np
import pytest
from test_rallies import BOUNCE, film_a_return, show
from test_version_1 import STORED_RUN
from toy import Rally

from options import OptionChain
from options.approximators.dynamics import all_plans
from options.kinds.bounce.delays import Delays, delay_chances, fit_delays
from options.training.task import Experience
from rollouts.tracks import Tracks

SPEEDS = np.array([-8.0, 0, 8])


class KnownMoves:
    """In place of a net: three steps of a tail that does at once what it is told."""

    def predict(self, inputs):
        moves = np.cumsum(inputs[:, 1:].reshape(-1, 3, 3) @ SPEEDS, axis=1)
        return np.stack([0 * moves, moves], axis=2).reshape(-1, 6)


def planted_delays(parts, chances, seed):
    rng, steps = np.random.default_rng(seed), 9000
    choices = rng.integers(3, size=steps // 3).repeat(3)
    late = rng.choice([0, *parts], steps, p=[1 - sum(chances), *chances])
    moves = (1 - late) * SPEEDS[choices] + late * SPEEDS[np.roll(choices, 1)]
    places = np.cumsum(moves) - moves + rng.normal(0, 0.4, steps)
    positions = np.column_stack([np.zeros(steps), places])[:, None]
    tracks = Tracks.from_sightings(["Paddle"], positions, 2 - choices, np.arange(steps) == 0)
    experience = Experience(tracks, np.zeros((steps, 1)), np.ones(1), choices)
    limits = np.array([[0, -np.inf], [0, np.inf]])
    dynamics = SimpleNamespace(
        net=KnownMoves(), inputs=[0], limits=limits, horizon=3, num_choices=3
    )
    return fit_delays(experience, dynamics, "Paddle", np.arange(3))


@pytest.mark.parametrize("seed", range(3))
def test_planted_delays_are_found_and_noise_is_none(seed):
    found = planted_delays([0.5, 1], [0.15, 0.1], seed)
    chances = dict(zip(found.parts, found.chances, strict=True))
    assert (chances[0.5], chances[1]) == pytest.approx((0.15, 0.1), abs=0.03)
    assert found.chances.sum() == pytest.approx(0.25, abs=0.04)
    assert found.options.tolist() == [2, 1, 0]
    assert planted_delays([], [], seed) is None


def test_changes_that_seem_early_count_against_as_many_that_seem_late():
    lateness = np.repeat([-0.25, 0, 0.26, 0.5, 3], [10, 36, 30, 3, 20])
    parts, chances = delay_chances(lateness)
    assert (parts.tolist(), chances.tolist()) == ([0.25, 1], [0.2, 0.2])
    assert not len(delay_chances(np.repeat([0, 0.5], [960, 40]))[0])
    assert not len(delay_chances(np.empty(0))[0])


def test_a_postponed_plan_keeps_the_option_before():
    plans, delays = all_plans(3, 3), Delays(np.ones(1), np.ones(1), np.arange(2), np.array([0, 2]))
    others = plans[delays.postponed(np.array([[0.0, 1]]), plans, 3)[:, 0]]
    row = plans.tolist().index([0, 1, 1])
    assert others[:, row].tolist() == [[2, 1, 1], [0, 0, 1], [0, 1, 1]]


def test_only_plans_that_change_are_at_risk_and_a_saved_planner_knows_it():
    chain, env = OptionChain.load(STORED_RUN), Rally()
    edge, policy, states = chain.edge(BOUNCE), chain.policy(BOUNCE, option=1), []
    for frame in film_a_return(chain, env)[:-6]:
        state, resp = show(policy, [frame]).history.state(edge.state)
        states.append(state)
    planner, states = edge.model, np.array(states[-2:])
    usual = planner.outcome.log_bounce(planner.foresee(states)[0])
    columns = edge.state.columns(resp, ("Action", "last_action"))[-1]
    planner.delays = Delays(np.ones(1), np.full(1, 0.25), columns, np.zeros(len(columns), int))
    planner = planner.with_settings(planner.settings)
    losses = 1 - np.exp(planner.outcome.log_bounce(planner.foresee(states)[0]) - usual)
    changes = np.count_nonzero(np.diff(planner.plans, prepend=0), axis=1)
    assert (losses >= 0).all() and (losses <= 1 - 0.75**changes + 1e-9).all()
    assert losses.max() > 0.1
