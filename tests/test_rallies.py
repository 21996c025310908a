"""What a bounce edge's monitor does in play: serving, and the three ways out of a loop.

A film of one return, shown again and again, stands for a game that repeats itself exactly.
"""

from types import SimpleNamespace

import numpy as np
import pytest
from test_version_1 import DATA, STORED_RUN
from toy import SERVE, Rally

from options import Command, OptionChain
from options.edge import Serve
from options.kinds.bounce.arrival import MISSED, UNRECOGNISED, Approaches, Arrivals, find_approaches
from options.kinds.bounce.monitor import CALM_REPEATS, HIDDEN_SHARE, LOGIT_NOISE, SERVE_TRIES
from options.kinds.bounce.outcome import Contacts, OutcomeModel, fit_outcome
from options.training.task import Experience
from rewards.bounce_reward import _normal
from rollouts.tracks import Tracks

BOUNCE = "Paddle->Ball"


def film_a_return(chain, env, is_return=lambda env, reward: reward):
    """The frames up to just after the first return."""
    policy, frames, returns = chain.policy(BOUNCE, option=1), [env.reset(seed=0)[0]], []
    while not any(returns[:-4]):
        frame, reward, *_ = env.step(policy.act(frames[-1]))
        frames.append(frame)
        returns.append(is_return(env, reward))
    return frames


def show(policy, frames):
    for frame in frames:
        policy.act(frame)
    return policy._executor.monitors[BOUNCE]


def test_a_serve_is_tried_and_then_other_things_are():
    chain, empty = OptionChain.load(STORED_RUN), Rally().reset(seed=0)[0]
    policy, tries = chain.policy(), SERVE_TRIES.value
    actions = [policy.act(empty) for _ in range(3 * tries - 1)]
    assert actions[: tries - 1] + actions[-tries:] == [SERVE] * (2 * tries - 1)
    assert set(actions[tries - 1 : -tries]) == {0, 1, 2, 3}


def test_an_option_that_keeps_failing_in_the_same_bounce_takes_more_risk():
    chain, env = OptionChain.load(STORED_RUN), Rally()
    frames, edge = film_a_return(chain, env), chain.edge(BOUNCE)
    shown = int(env.velocity[1] > 0)
    for option, expected in [(shown, [0, 0, 0, 0]), (1 - shown, [0, 1, 2, 3])]:
        policy = chain.policy(BOUNCE, option=option)
        assert [show(policy, frames).failures(edge) for _ in range(4)] == expected

    step = [50.5, 8.5, 0, 0, 0, 0, 0, 1, 0, 0, 42.5, 18.5, 2, 2, 0, 0, 1]  # a miss is likely
    state = np.array([3 * step], np.float32)
    assert (edge.model.decide(state, None, 3).values > edge.model.choose(state, None).values).all()


def test_a_network_gets_noise_that_grows_as_a_bounce_repeats():
    frames, chain = (
        film_a_return(OptionChain.load(STORED_RUN), Rally()),
        OptionChain.load(DATA / "student-v1"),
    )
    policy, even, spreads = chain.policy(), np.full(200, 1.0), []
    for _ in range(CALM_REPEATS.value + 3):
        monitor = show(policy, frames)
        monitor._noise = None  # so that it is drawn for as many actions as these
        spreads.append(np.abs(np.log(monitor.perturb(even, chain.edge().model))).max())
        monitor._noise = None
    expected = [0] * (CALM_REPEATS.value + 1) + [LOGIT_NOISE.value, 2 * LOGIT_NOISE.value]
    np.testing.assert_allclose(spreads, expected, atol=0.03)
    planner = OptionChain.load(STORED_RUN).edge(BOUNCE).model
    assert monitor.perturb(even, planner) is even


@pytest.fixture(scope="module")
def mini_breakout():
    chain = OptionChain.load(DATA / "grid-v1")
    env = chain.make_env().unwrapped
    return chain, film_a_return(
        chain, env, is_return=lambda env, _: env.down < 0 and env.ball.top > 60
    )


def test_a_planner_above_gives_way_to_a_random_option_when_a_bounce_repeats(mini_breakout):
    chain, frames = mini_breakout
    policy, top = chain.policy("Ball->Reward"), chain.edge("Ball->Reward")
    assert top.model.form == "shot-values"
    assert show(policy, frames).intercept(top) is None
    assert show(policy, frames).intercept(top).edge == "Action->Paddle"


def test_a_new_planner_above_gives_way_to_random_offsets_in_a_loop(mini_breakout):
    _, frames = mini_breakout
    chain = OptionChain.load(DATA / "grid-v1")
    policy, top = chain.policy("Ball->Reward"), chain.edge("Ball->Reward")
    monitor = show(policy, frames)
    monitor._loop_offset = 0.8
    assert monitor.intercept(top) is None
    monitor._misses_in_a_row = CALM_REPEATS.value + 1
    assert monitor.intercept(top).edge == "Action->Paddle"
    assert abs(monitor._offset) <= 0.4
    for loops in 1, 2:
        assert show(policy, frames).intercept(top).edge == "Action->Paddle"
        assert (monitor._random_bounces, monitor._misses_in_a_row) == (loops, 0)


def test_the_head_is_met_at_the_offset_asked_for():
    chain, env = OptionChain.load(STORED_RUN), Rally()
    planner, policy, states = chain.edge(BOUNCE).model, chain.policy(BOUNCE, option=0), []
    frame, _ = env.reset(seed=0)
    for _ in range(300):
        frame, _, over, *_ = env.step(policy.act(frame))
        states.append(policy._executor.history.state(chain.edge(BOUNCE).state)[0])
        assert not over
    states = np.array(states)
    contacts, arrivals = planner.foresee(states)
    due = (arrivals.times > 1) & (arrivals.times < 3)
    by_first = contacts.offsets.reshape(len(states), planner.dynamics.num_choices, -1).mean(axis=2)
    low, high = (
        by_first[np.arange(len(states)), planner.meet_at(states, offset).probs[0].argmax(axis=1)]
        for offset in (-0.8, 0.8)
    )
    assert (high >= low)[due].all()
    assert (high > low)[due].mean() > 0.5


def test_misses_in_a_row_are_counted():
    chain, env = OptionChain.load(STORED_RUN), Rally(ghost_ball=True)
    policy, frames = chain.policy(BOUNCE, option=0), [env.reset(seed=0)[0]]
    for misses in 1, 2:
        while env.lives > 3 - misses:
            frames.append(env.step(SERVE)[0])
        frames += [env.step(0)[0] for _ in range(12)]
        assert show(policy, frames)._misses_in_a_row == misses
        frames.clear()


def test_an_aim_that_hits_nothing_gives_way_to_a_random_option(mini_breakout, monkeypatch):
    chain, frames = mini_breakout
    policy, aim = chain.policy("Ball->Block"), Command("Ball->Block", 0)
    show(policy, frames)
    assert policy._executor.monitor._bounces_without_hit == 1
    monitor = show(policy, frames)
    monkeypatch.setattr(chain.edge("Ball->Block").model, "decide", None)  # it is not asked
    assert policy._executor.monitor.act(aim) == monitor.random_option()


@pytest.mark.slow
def test_the_outcome_model_finds_a_planted_paddle():
    """It returns what comes within 5 px of an offset of 0.5 px, and each side its own way."""
    rng, count = np.random.default_rng(0), 400
    offsets, ones = rng.uniform(-9, 9, count), np.ones(count)
    modes = np.where(np.abs(offsets - 0.5) < 5, offsets > 0.5, -1)
    tail = np.repeat(rng.uniform(0, 200, count), 4)
    arrivals = Arrivals(ones / 2, tail[::4] + offsets, 2 * ones, 2 * ones, 0 * ones)
    approaches = Approaches(4 * np.arange(count) + 1, arrivals, modes)
    reward = OptionChain.load(STORED_RUN).rewards(BOUNCE)[0]  # which expects 6 px
    model = fit_outcome(tail, 0 * tail, approaches, reward, True)

    tried = Contacts(np.array([[-6, -3, 4, 7.0]]), np.full((1, 4), 2.0), np.full((1, 1), 2.0))
    chances = np.exp(model.log_bounce(tried))[0]
    assert max(chances[[0, 3]]) < 0.1 and min(chances[[1, 2]]) > 0.9
    np.testing.assert_allclose(
        model.mode_chances(tried, arrivals.take([0]))[0, 1:3], np.eye(2), atol=0.05
    )


def test_a_slow_head_can_be_caught_for_longer():
    """Past the line by 4 px at most: for a whole step at 4 px a step, and a quarter at 16."""
    model = OutcomeModel(0, 0, 0, 0, 5, 0, 1, 0, np.empty(0), thickness=4)
    closing = Contacts(np.full((2, 1), 12.0), np.full((2, 1), -8.0), np.array([[4.0], [16]]))
    assert model.margins(closing).ravel().tolist() == [5 - (12 - 8), 5 - (12 - 2)]


def test_false_sightings_do_not_tilt_the_line_of_contact():
    path = np.column_stack([np.full(200, 190.0), np.linspace(10, 150, 200)])
    path[:2] = 60, 25
    assert _normal(path, np.array([-9.0, 1])).tolist() == [-1, 0]


def test_a_ball_that_never_came_is_no_trial_of_the_option():
    chain, env = OptionChain.load(STORED_RUN), Rally()
    env.reset(seed=0)

    def trial_after(rows):
        frames = []
        for row in [*rows, *[None] * chain.edge(BOUNCE).rewards[0].contact.lost_after]:
            env.ball = None if row is None else np.array([row, 20])
            frames.append(env.draw()[0])
        monitor = show(chain.policy(BOUNCE), frames)
        assert monitor.lost
        return monitor.trial(Command(BOUNCE, 1), 0.0)

    assert trial_after(range(30, 10, -2)) is None
    assert trial_after(range(10, 30, 2)).mode == -1


def test_the_episode_after_a_return_is_no_trial_until_the_ball_comes_back():
    env = OptionChain.load(STORED_RUN).environment(BOUNCE)
    state, _ = env.reset(seed=0)

    def step(state):
        return env.step(env.edge.options.determine_action(state, env.resp).actions[0, 0])

    for _ in range(200):
        state, _, is_over, _, info = step(state)
        if is_over:
            break
    assert info["ending"] == "contact"
    state, _ = env.reset()
    monitor = env.executor.monitor
    assert monitor.trial(env.command, 0.0).mode == info["mode"]  # a bounce always counts
    step(state)
    assert monitor.trial(env.command, 0.0) is None


def test_with_no_known_serve_other_actions_are_tried_soon_after_the_usual_wait():
    chain = OptionChain.load(STORED_RUN)
    edge, rally = chain.edge(BOUNCE), 10 + 2.0 * np.arange(10)
    rows = np.concatenate([[*rally, *[np.nan] * wait] for wait in (18, 18, 150, 18, 18)] + [rally])
    tracks = SimpleNamespace(
        path=lambda name: np.column_stack([rows, rows]),
        starts=np.arange(len(rows)) == 0,
        actions=np.zeros(len(rows), int),
    )
    assert edge.kind.find_serve(edge, tracks) == Serve(None, 2 * 8 + 20)


@pytest.mark.parametrize(("lost_at", "repeats"), [(12, 1), (54, 0)])
def test_a_loop_is_noticed_although_the_ball_was_hidden_but_not_across_a_miss(lost_at, repeats):
    chain, env = OptionChain.load(STORED_RUN), Rally()
    frames, policy = film_a_return(chain, env), chain.policy(BOUNCE, option=1)
    monitor = show(policy, frames)
    monitor._hidden_share, between = HIDDEN_SHARE.value, []
    for row in [lost_at + 4, lost_at + 2, lost_at, *[None] * 12]:
        env.ball = None if row is None else np.array([row, 20])
        between.append(env.draw()[0])
    assert show(policy, between + frames)._repeats == repeats


def test_a_head_that_comes_back_unrecognised_was_not_missed():
    chain = OptionChain.load(STORED_RUN)
    edge, tracks = chain.edge(BOUNCE), chain.tracks()

    def modes():
        experience = Experience(tracks, *edge.state.of(tracks), tracks.actions)
        return find_approaches(experience, edge.model.arrival, edge.rewards[0]).modes

    seen = modes()
    assert min((seen >= 0).sum(), (seen == MISSED).sum()) > 10 and UNRECOGNISED not in seen
    tracks.position("Paddle")[:] += 1000  # as if something else were taken for it
    assert modes().tolist() == np.where(seen >= 0, UNRECOGNISED, MISSED).tolist()


def test_a_missed_head_that_is_put_back_on_the_tail_was_missed():
    edge, env = OptionChain.load(STORED_RUN).edge(BOUNCE), Rally(sticky_ball=True)
    actions, info = np.random.default_rng(0).integers(4, size=1000).repeat(3), env.reset(seed=0)[1]
    places, starts = [], [True]
    for action in actions:
        places.append(info["truth"])
        _, _, is_over, _, info = env.step(action)
        starts.append(is_over)
        if is_over:
            info = env.reset()[1]
    tracks = Tracks.from_sightings(
        ["Paddle", "Ball"], np.array(places), actions, np.array(starts[:-1])
    )
    experience = Experience(tracks, *edge.state.of(tracks), actions)
    modes = find_approaches(experience, edge.model.arrival, edge.rewards[0]).modes
    assert (modes == MISSED).sum() > 20 and UNRECOGNISED not in modes
