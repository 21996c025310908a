import numpy as np
import pytest
from test_values import new_trainer

from options.agent.settings import ValueSettings
from options.agent.values.features import CODE, PLAYER_FEATURES, Encoder, Inputs
from options.agent.values.mirrors import find_mirrors, useful_views
from options.agent.values.replay import STEP, Replay
from rollouts.scenes import CELLS, Scenes
from rollouts.sets import scene_part

SIZE = (60, 80)
MOVES = np.array([0, 1, -1, 1, 0, -1])
FIRES = np.array([0, 1, 0, 0, 1, 1], bool)
OPPOSITES = [0, 5, 3, 2, 4, 1]


def shooter(steps, axis=1, drift=(-2, 2), seed=0):
    """A player on a line, its shot, and a target that flies by. Also gives the steps."""
    rng, scenes, played = np.random.default_rng(seed), Scenes.empty(steps), np.zeros(steps, STEP)
    along, across = ("row", "col") if axis == 0 else ("col", "row")
    played["action"] = rng.integers(6, size=steps // 4).repeat(4)
    played["follows"] = True
    before = np.roll(played["action"], 1)
    played["move"][:, axis] = 2 * MOVES[before]
    shown = scenes.instances[:, :3]
    shown["height"], shown["width"], shown["fill"], shown["age"] = 4, 4, 1, 5
    shown["red"], shown[across] = (250, 150, 50), (50, 44, 10)
    shown[along][:, :2] = (np.cumsum(played["move"][:, axis]) % SIZE[axis])[:, None]
    shown[f"{along}_velocity"][:, 0] = played["move"][:, axis]
    shown["height"][:, 1] *= FIRES[before]
    shown[along][:, 2] = rng.uniform(0, SIZE[axis] - 1, steps)
    shown[f"{along}_velocity"][:, 2] = rng.choice(drift, steps)
    for name in ("row_lean", "col_lean"):
        shown[name] = rng.uniform(-0.1, 0.1, (steps, 3))
    shown["slant"] = rng.uniform(-0.3, 0.3, (steps, 3))
    scenes.surroundings[:] = rng.integers(3, size=scenes.surroundings.shape)
    scenes.camera[:] = rng.integers(-1, 2, (steps, 2))
    return scenes, played


def encoded(scenes, actions):
    sets, taken = scene_part(scenes, "set"), np.eye(6)[actions]
    others = [scene_part(scenes, "surroundings"), np.roll(taken, 2, 0), np.roll(taken, 1, 0)]
    states = np.hstack([np.roll(sets, 1, 0), sets, *others, scenes.camera]).astype(np.float32)
    columns, width = np.arange(states.shape[1]), 2 * sets.shape[1]
    count, code = len(columns) - width, np.random.default_rng(0).normal(size=(CODE, 4))
    parts = columns[:width].reshape(2, -1), columns[width:], np.array(SIZE, float)
    return Encoder(*parts, code, np.zeros(count), np.ones(count))(states)


def replay_of(scenes, steps):
    replay = Replay(2 * len(steps) + 2, PLAYER_FEATURES + 3 * CELLS**2 + 14, ValueSettings())
    replay.add(encoded(scenes, steps["action"]), steps)
    return replay


def find_views(replay, num_actions):
    steps = replay.steps[: replay.size]
    inputs = Inputs(replay.instances[: replay.size], replay.context[: replay.size])
    return useful_views(replay, num_actions, find_mirrors(inputs, steps, num_actions))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_view_is_what_the_mirrored_game_would_show(axis):
    scenes, steps = shooter(4000, axis)
    _, mirror = find_views(replay_of(scenes, steps), 6)
    assert mirror.actions.tolist() == OPPOSITES

    plain, name, turned = encoded(scenes, steps["action"]), ("row", "col")[axis], scenes.instances
    turned[name] = SIZE[axis] - 1 - turned[name]
    for field in (f"{name}_velocity", f"{name}_lean", "slant"):
        turned[field] *= -1
    scenes.camera[:, axis] *= -1
    flipped = Scenes(turned, np.flip(scenes.surroundings, 1 + axis), scenes.camera)
    expected = encoded(flipped, mirror.actions[steps["action"]])
    np.testing.assert_allclose(
        plain.instances * mirror.instance_signs, expected.instances, atol=1e-4
    )
    context = plain.context[:, mirror.context_columns] * mirror.context_signs
    np.testing.assert_allclose(context, expected.context, atol=1e-4)


def test_a_game_in_which_all_flies_one_way_is_not_mirrored():
    assert len(find_views(replay_of(*shooter(4000, drift=(-9,))), 6)) == 1


def test_nor_is_one_that_ignores_its_actions():
    scenes, steps = shooter(4000)
    steps["action"] = shooter(4000, seed=1)[1]["action"]
    assert len(find_views(replay_of(scenes, steps), 6)) == 1


def test_nor_one_whose_player_goes_only_one_way():
    scenes, steps = shooter(4000)
    steps["move"] = np.abs(steps["move"])
    assert len(find_views(replay_of(scenes, steps), 6)) == 1


def test_actions_that_were_never_held_are_not_paired():
    scenes, steps = shooter(400)
    steps["action"] = np.arange(400) % 6
    assert len(find_views(replay_of(scenes, steps), 6)) == 1


@pytest.mark.slow
def test_what_is_learned_on_one_side_holds_on_the_other():
    """Going toward the target is rewarded, but only steps with it on the right are fitted."""
    scenes, steps = shooter(6000)
    views, inputs = find_views(replay_of(scenes, steps), 6), encoded(scenes, steps["action"])
    offsets = scenes.instances["col"][:, 2] - scenes.instances["col"][:, 0]
    steps["reward"], steps["ends"] = MOVES[steps["action"]] == np.sign(offsets), True

    def share_right(views):
        right, left = offsets > 5, offsets < -5
        replay = Replay(len(steps), inputs.context.shape[1], ValueSettings())
        replay.add(Inputs(inputs.instances[right], inputs.context[right]), steps[right])
        trainer = new_trainer(np.outer(MOVES, (0, 1)), inputs.context.shape[1])
        trainer.show(views)
        for _ in range(20):
            trainer.train(replay, replay.signals(0), 4000, 0.9, 1e-3)
        return (MOVES[trainer.acting_net().predict(inputs)[:, 0].argmax(axis=1)[left]] == -1).mean()

    assert share_right(views) > 0.5 > 0.1 > share_right(views[:1])
