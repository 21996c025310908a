import numpy as np
import pytest

from options.kinds.bounce.settings import ShotSettings
from options.kinds.bounce.shot_values import GaussianProcess
from options.learners.settings import ValueSettings
from options.learners.values.net import Encoder, ValueNet
from options.learners.values.q_lambda import QTrainer, Replay, lambda_returns, start_weights


@pytest.mark.parametrize(
    ("ends", "known", "expected"),
    [
        ([0, 0, 0], [1, 1, 1], [1 + 0.5 * (2 + 0.5 * (4 - 2)), 2 + 0.5 * 4]),
        ([1, 0, 0], [1, 1, 1], [1, 4]),
        ([0, 0, 0], [1, 0, 1], [1 + 0.5 * 2, 2]),
    ],
    ids=["goes on", "ends", "times out"],
)
def test_hand_worked_returns(ends, known, expected):
    own = ValueSettings(discount=0.5, trace_decay=0.5)
    values, actions = np.array([[(1.0, 0), (2, 0), (4, 0)]]), np.zeros((1, 3), int)
    flags = np.array([ends], bool), np.array([known], bool)
    assert lambda_returns(values, actions, np.array([[1.0, 2, 9]]), *flags, own).tolist() == [
        expected
    ]


@pytest.mark.slow
def test_a_corridor_is_learned_from_random_steps():
    """Action 0 goes left; 1 and 2 go right, but only 2 is rewarded for leaving by the right end."""
    rng, replay, place, follows = np.random.default_rng(0), Replay(3000, 5), 2, False
    cells = np.eye(5, dtype=np.float32)
    for action in rng.integers(3, size=3000):
        after = max(place + (1 if action else -1), 0)
        replay.add(cells[[place]], action, float(after == 5 and action == 2), after == 5, follows)
        place, follows = after % 5, after < 5
    net, own = ValueNet(1), ValueSettings()
    net.setup(5, None, start_weights(cells, np.array([0, 1, 1]), rng, own.hidden))
    trainer = QTrainer(net.weights, rng, own)
    for _ in range(30):
        trainer.train(replay, 4000)
    net.weights = trainer.average
    values = net.values(cells)
    np.testing.assert_allclose(values.max(axis=1), own.discount ** np.arange(4, -1, -1), atol=0.05)
    assert values.argmax(axis=1).min() > 0
    assert values[4].argmax() == 2


def test_the_net_sees_the_nearest_of_a_group_in_any_order():
    encoder = Encoder(
        np.arange(21).reshape(1, 7, 3),
        np.array([0] + [1] * 6),
        np.empty(0, int),
        np.ones(2),
        None,
        None,
    )
    cars = np.array([(10, 11, 0), (10, 12, 1), (13, 10, 1), (6, 10, 1), (10, 5, 1), (40, 40, 1)])

    def encode(group):
        return encoder(np.append((10, 10, 1), group)[None].astype(np.float32))

    assert encode(cars)[0, 3:15].tolist() == cars[1:5].ravel().tolist()
    np.testing.assert_array_equal(encode(cars), encode(cars[::-1]))


def test_a_shot_is_worth_what_it_earned_and_an_unknown_one_is_worth_a_try():
    won, unknown = np.zeros((1, 5)), np.full((1, 5), 50.0)
    own = ShotSettings(variance=0.25, noise=0.75)
    values = GaussianProcess.fit(won, np.array([1.0]), np.array([3]), own)
    assert values.upper_bound(won, 0, own) == pytest.approx(0.25 / (0.25 + 0.75 / 3))
    assert values.upper_bound(unknown, 0, own) == pytest.approx(0)
    assert values.upper_bound(unknown, 1, own) == pytest.approx(0.5)
