import numpy as np
import pytest
import torch
from torch import nn

from options.agent.settings import ValueSettings
from options.agent.values import q_lambda
from options.agent.values.features import (
    CODE,
    INSTANCE_FEATURES,
    ODD_INSTANCE_FEATURES,
    PLAYER_FEATURES,
    PRESENT,
    Encoder,
    Inputs,
)
from options.agent.values.net import ValueNet
from options.agent.values.q_lambda import QTrainer, lambda_returns
from options.agent.values.q_net import QNet, duelling_mix
from options.agent.values.replay import STEP, Replay, action_effects, dying_steps, stalls
from options.approximators.modules import seeded, weights_of
from options.kinds.bounce.shot_values import NOISE, GaussianProcess
from rewards.scale import RewardScale
from rollouts import UsageError
from rollouts.scenes import DISPLAY, SETTLED, Scenes
from rollouts.sets import SET_SIZE, WIDTH, scene_part
from rollouts.settings import DEFAULTS, Settings
from rollouts.storage.keys import restored, stored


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
    values, actions = np.array([[(1.0, 0), (2, 0), (4, 0)]]), np.zeros((1, 3), int)
    given = np.array([[1.0, 2, 9]]), 1 - np.array([ends]), np.array([known], bool)
    returns = lambda_returns(
        values[:, :, None].repeat(2, 2), actions, *given, np.array([0.5, 0]), 0.5
    )
    assert returns[0, :, 0].tolist() == expected
    assert returns[0, :, 1].tolist() == [1, 2]


def test_a_return_that_goes_on_through_a_worse_action_is_lowered(monkeypatch):
    """The second action has a gap of 1, and its own return is just what it was valued at."""
    monkeypatch.setattr(q_lambda, "TRACE_TOLERANCE", 1e9)
    monkeypatch.setattr(q_lambda, "ADVANTAGE_GAIN", 0)
    values, actions = np.array([[(0.0, 0), (3, 2), (2, 0)]]), np.array([[0, 1, 0]])
    flags = np.zeros((1, 3)), np.ones((1, 3)), np.ones((1, 3), bool)
    returns = lambda_returns(values[:, :, None], actions, *flags, np.ones(1), 0.5)
    assert returns.ravel().tolist() == pytest.approx([3 - 0.5 * 0.4, 2])


def test_a_stall_is_a_long_wait_for_this_game_and_ends_before_its_reward():
    steps = np.zeros(2000, STEP)
    steps["follows"][1:] = True
    steps["reward"][9:1000:10] = steps["reward"][1399::10] = 1
    assert np.flatnonzero(stalls(steps, RewardScale())).tolist() == list(range(1000, 1349))
    steps["reward"] = np.arange(2000) % 400 == 399
    assert not stalls(steps, RewardScale()).any()


def in_cells(cells):
    """The place in a corridor, shown by one instance and not by the context."""
    instances = np.zeros((len(cells), SET_SIZE, INSTANCE_FEATURES), np.float32)
    instances[np.arange(len(cells)), 0, cells] = 2
    instances[:, 0, PRESENT] = 1
    return Inputs(instances, np.zeros((len(cells), 1), np.float32))


def new_trainer(effects, context=1, seed=0, **settings):
    """A trainer of a new net, for actions that move the player by the (actions, 2) `effects`."""
    config = ValueSettings(**settings)
    with seeded(seed):
        net = QNet(context, config.instance_hidden, config.hidden, duelling_mix(np.array(effects)))
    return QTrainer(net, np.random.default_rng(seed), config)


@pytest.mark.slow
def test_a_corridor_is_learned_from_random_steps(monkeypatch):
    """Action 0 goes left; 1 and 2 go right, but only 2 is rewarded for leaving by the right end."""
    monkeypatch.setattr(q_lambda, "SHORT_DISCOUNT", 0.5)
    monkeypatch.setattr(q_lambda, "PESSIMISM", 0)
    rng, steps, places = np.random.default_rng(0), np.zeros(3000, STEP), [2]
    steps["action"] = rng.integers(3, size=3000)
    for step in steps:
        after = max(places[-1] + (1 if step["action"] else -1), 0)
        step["reward"], step["ends"] = 50 * (after == 5 and step["action"] == 2), after == 5
        places.append(after % 5)
    steps["follows"][1:] = ~steps["ends"][:-1]
    replay = Replay(7000, 1, ValueSettings())
    replay.add(in_cells(places[:-1]), steps)
    trainer = new_trainer([(0, -1), (0, 1), (0, 1)])
    for _ in range(30):
        trainer.train(replay, replay.signals(0), 4000, 0.9, 1e-3)
    values = trainer.acting_net().predict(in_cells(range(5)))[:, 0]
    ahead = np.arange(4, -1, -1)
    np.testing.assert_allclose(values.max(axis=1), 0.7 * 0.9**ahead + 0.3 * 0.5**ahead, atol=0.05)
    assert values.argmax(axis=1).min() > 0
    assert values[4].argmax() == 2


def test_options_share_a_bounded_loss_by_weight_whatever_the_size_of_their_errors():
    """The weights add up to 5, so a full one gets 0.8 / 5 of the score's loss."""
    errors = np.array([[1, 1, 1, 2, 1, 1, 1, 1, 1]])
    weights = q_lambda.loss_weights(errors, [1, 1, 1, 1, 0.9, 0.1, 0], 0.2)
    np.testing.assert_allclose(weights, [0.5, 0.5, 0.16, 0.04, 0.16, 0.16, 0.144, 0.016, 0], 1e-5)


def bandit():
    """Action 0 scores in cells 0 to 2, and action 1 brings an option's event in the odd ones."""
    rng, steps = np.random.default_rng(0), np.zeros(2000, STEP)
    cells = rng.integers(6, size=2000)
    steps["action"] = rng.integers(2, size=2000)
    steps["ends"] = True
    steps["reward"] = (steps["action"] == 0) & (cells < 3) & (rng.random(2000) < 0.8)
    replay = Replay(5000, 1, ValueSettings())
    replay.add(in_cells(cells), steps)
    replay.option_rewards[:2000, 0] = (steps["action"] == 1) & (cells % 2 == 1)
    return replay


def trained_on_bandit(option_weight=1.0, phases=8, **settings):
    replay, trainer = bandit(), new_trainer([(0, -1), (0, 1)], **settings)
    trainer.reset_options([0])
    for _ in range(phases):
        trainer.train(replay, replay.signals(0), 4000, 0.9, 1e-3, [option_weight])
    return trainer


def test_an_option_of_little_weight_is_learned_and_changes_the_shared_layers_less():
    none, little, full = (trained_on_bandit(weight).acting_net() for weight in (0, 0.1, 1))
    values = little.predict(in_cells(range(6)))[:, 1]
    assert (values[:, 1] > 0.5).tolist() == [False, True] * 3
    first = [weights_of(net)["instance_layers.0.weight"] for net in (none, little, full)]
    assert np.linalg.norm(first[1] - first[0]) < np.linalg.norm(first[2] - first[0])


def saved(net):
    """What a `ValueNet` with this net stores."""
    model = ValueNet(1)
    model.setup(1, Encoder(*[np.zeros(1)] * 6), net)
    return model.save()


def test_a_layer_added_to_the_trunk_is_trained_averaged_saved_and_loaded(monkeypatch):
    build, first_weights = QNet.__init__, []

    def deeper(self, context, instance_hidden, hidden, *rest):
        build(self, context, instance_hidden, hidden, *rest)
        self.trunk.extend([nn.Linear(hidden, hidden), nn.LayerNorm(hidden), nn.ReLU()])
        first_weights.append(self.trunk[-3].weight.detach().clone())

    monkeypatch.setattr(QNet, "__init__", deeper)
    net, cells = trained_on_bandit().acting_net(), in_cells(range(6))
    assert (net.trunk[-3].weight - first_weights[0]).abs().max() > 1e-3
    assert (net.predict(cells)[:, 0, 0] > 0.4).tolist() == [True] * 3 + [False] * 3
    loaded = ValueNet.from_saved(1, DEFAULTS, *saved(net))
    np.testing.assert_array_equal(loaded.net.predict(cells), net.predict(cells))

    monkeypatch.undo()
    with pytest.raises(UsageError, match=r"do not fit the net's layers.*trunk.5.weight"):
        ValueNet.from_saved(1, DEFAULTS, *saved(net))


def test_a_new_option_begins_at_zero_and_leaves_the_other_heads_as_they_were():
    trainer, cells = trained_on_bandit(phases=1), in_cells(range(6))
    before = trainer.acting_net().predict(cells)
    trainer.reset_options([1])
    after = trainer.acting_net().predict(cells)
    assert before.all() and not after[:, 2].any()
    np.testing.assert_allclose(after[:, :2], before, atol=1e-6)
    np.testing.assert_allclose(trainer.acting_net([1]).predict(cells), before[:, 1:], atol=1e-6)
    trainer.reset_options([0])
    assert not trainer.acting_net().predict(cells)[:, 1].any()


def test_values_do_not_depend_on_the_order_of_the_set_its_empty_rows_or_the_batch():
    rng = np.random.default_rng(0)
    with seeded(0):
        net = QNet(7, 16, 16, duelling_mix(rng.normal(size=(5, 2))), heads=3)
        for weights in net.parameters():
            nn.init.normal_(weights, std=0.3)
    instances = rng.standard_normal((100, SET_SIZE, INSTANCE_FEATURES), np.float32)
    instances[:, 5:] = 0
    context = rng.standard_normal((100, 7), np.float32)
    few = net.predict(Inputs(instances[:2, 5::-1].copy(), context[:2]))
    np.testing.assert_allclose(few, net.predict(Inputs(instances, context))[:2], atol=1e-4)


@pytest.mark.parametrize(("bits", "dtype"), [(16, torch.bfloat16), (32, torch.float32)])
def test_the_setting_decides_the_precision_of_training_but_not_of_play(bits, dtype):
    net, seen = QNet(1, 8, 128, duelling_mix(np.array([(0, -1), (0, 1)]))), []
    net.trunk.register_forward_hook(lambda module, inputs, output: seen.append(output.dtype))
    replay = bandit()
    trainer = QTrainer(net, np.random.default_rng(0), ValueSettings(precision=bits))
    trainer.train(replay, replay.signals(0), 64, 0.9, 1e-3)
    assert set(seen) == {dtype}
    trainer.acting_net().predict(in_cells([0]))
    assert seen[-1] == torch.float32
    with pytest.raises(UsageError, match="16 or 32"):
        ValueSettings(precision=24)


def test_a_stored_net_plays_with_the_epsilon_that_it_was_saved_with():
    net = QNet(1, 4, 4, duelling_mix(np.array([(0, -1), (0, 1)])))
    net.heads.bias.data[0, -1] = 1
    inputs = in_cells([0])._replace(context=np.ones((1, 1), np.float32))
    model = ValueNet(1, Settings({"values": {"play_epsilon": 0.5}}))
    model.setup(1, lambda states: inputs, net)
    assert model.choose(np.zeros((1, 1)), None).probs.tolist() == [[[0.25, 0.75]]]


def walk(dying):
    """Actions 0 and 1 go left and right, but not in the last steps before each lost life."""
    steps, rng = np.zeros(4000, STEP), np.random.default_rng(0)
    steps["action"], steps["follows"] = rng.integers(2, size=1000).repeat(4), True
    steps["loses_life"][199::200] = True
    is_alive = np.arange(4000) % 200 < 200 - dying
    steps["move"][1:, 1] = ((2 * steps["action"] - 1) * is_alive)[:-1]
    return steps


@pytest.mark.parametrize("dying", [0, 12, 40])
def test_the_fatal_moment_is_where_actions_cease_to_matter(dying):
    assert dying_steps(walk(dying)) == pytest.approx(dying, abs=1)
    assert np.sign(action_effects(walk(dying), 2)).tolist() == [[0, -1], [0, 1]]


@pytest.mark.parametrize(("life_share", "cost"), [(0.25, 0.25 * (5 + 1) / (20 + 1)), (100, 1)])
def test_rewards_are_in_units_of_their_median_and_a_life_costs_a_share_of_what_it_earns(
    life_share, cost, monkeypatch
):
    monkeypatch.setattr("options.agent.values.replay.LIFE_SHARE", life_share)
    steps, replay = walk(12), Replay(9000, 1, ValueSettings())
    steps["reward"][:4] = 200, 200, 600, -200
    replay.add(in_cells([0] * 4000), steps)
    rewards, continuation, auxiliary, is_fitted = replay.signals(0)
    assert rewards[:5].tolist() == [1, 1, 2, -1, 0]
    assert rewards[180:200].tolist() == pytest.approx([0] * 8 + [-cost] * 12)
    assert (continuation[:200] == 0).sum() == 12
    assert auxiliary[180:200, 0].tolist() == [0] * 8 + [-1] * 12
    assert np.flatnonzero(~is_fitted[:200]).tolist() == list(range(192, 200))


def encoded(others, player_cols, reads_gauges=True):
    """A player of 4x4 px in row 100, and one other instance with these fields."""
    scenes, width = Scenes.empty(len(player_cols)), (1 + SET_SIZE) * WIDTH
    player, other = scenes.instances.T[:2]
    player["row"], player["col"], player["height"], player["width"] = 100, player_cols, 4, 4
    for name, values in ({"height": 4, "width": 4, "age": 30, "fill": 1} | others).items():
        other[name] = values
    sets, none = np.tile(np.arange(width), (2, 1)), np.empty(0, int)
    parts = sets, none, np.array([210.0, 160]), np.zeros((CODE, 4)), none, none
    return Encoder(*parts, reads_gauges=reads_gauges)(scene_part(scenes, "set"))


@pytest.mark.parametrize(("still", "expected"), [(0, [1, 5]), (SETTLED, [])])
def test_the_step_that_leads_to_a_contact_with_a_mover_is_its_reward(still, expected):
    """The last contact is at the start of a new game."""
    cols = [10, 20, 47, 50, 53, 70, 53, 10, 50]
    steps, replay = np.zeros(len(cols), STEP), Replay(100, PLAYER_FEATURES, ValueSettings())
    steps["follows"][1:-1] = True
    replay.add(encoded({"row": 100, "col": 50, "still": still}, cols), steps)
    assert np.flatnonzero(replay.signals(0).auxiliary[:, 1]).tolist() == expected


def test_a_gauge_shows_its_length_wherever_the_player_is_and_in_any_mirror():
    gauge = {"row": 200, "col": 90, "width": [60, 60, 63], "label": DISPLAY, "col_velocity": 1}
    here, there, longer = encoded(gauge, [10, 150, 10]).instances[:, 0]
    assert here.tolist() == there.tolist() and np.linalg.norm(longer - here) > 0.75
    assert not here[np.ravel(ODD_INSTANCE_FEATURES)].any()
    here, there, longer = encoded(gauge, [10, 150, 10], reads_gauges=False).instances[:, 0]
    assert np.linalg.norm(longer - here) < 0.1 < np.linalg.norm(there - here)


def test_a_stored_net_reads_gauges_only_if_it_was_trained_to():
    arrays = stored(Encoder(*[np.zeros(1)] * 6, reads_gauges=True))
    assert restored(Encoder, arrays).reads_gauges
    del arrays["reads_gauges"]  # as in format 2
    assert not restored(Encoder, arrays).reads_gauges


def test_a_full_replay_keeps_the_newer_half():
    replay, step = Replay(10, 1, ValueSettings()), np.zeros(1, STEP)
    for number in range(12):
        step["action"] = number
        replay.add(in_cells([number]), step)
    assert replay.steps["action"][: replay.size].tolist() == list(range(5, 12))
    assert replay.instances[0, 0, 5] == 2


def test_a_shot_is_worth_what_it_earned_and_an_unknown_one_is_worth_a_try():
    won, unknown = np.zeros((1, 5)), np.full((1, 5), 50.0)
    settings = Settings({"shots": {"variance": 0.25}})
    values = GaussianProcess.fit(won, np.array([1.0]), np.array([3]), settings)
    assert values.upper_bound(won, 0, settings) == pytest.approx(0.25 / (0.25 + NOISE / 3))
    assert values.upper_bound(unknown, 0, settings) == pytest.approx(0)
    assert values.upper_bound(unknown, 1, settings) == pytest.approx(0.5)
