"""Stacks, boards, masks and action spaces are read rightly, or refused with a remedy."""

import json
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, MultiBinary, MultiDiscrete
from gymnasium.wrappers import (
    FrameStackObservation,
    TimeLimit,
    TransformAction,
    TransformObservation,
)
from pettingzoo.utils import BaseParallelWrapper, aec_to_parallel, parallel_to_aec
from pettingzoo.utils.wrappers import AgentIndicatorParallelV1, FrameStackV3
from sb3_contrib.common.wrappers import ActionMasker
from test_version_1 import stored_run
from toy import HEIGHT, WIDTH, Rally
from toy_agents import Tug

import optionchain
from optionchain.run.request import RunRequest
from optionchain.run.transfer import start_from_run
from rollouts import UsageError, open_rollouts
from rollouts.envs.environments import EnvSettings, Spaces, make_env
from rollouts.envs.game import Game
from rollouts.envs.joint import JointGame
from rollouts.envs.masks import ReplaceMaskedActions, ReplaceMaskedActionsParallel
from rollouts.storage.keys import as_json
from rollouts.storage.run_folder import RunFolder

ENV = f"{__name__}:game"


@pytest.fixture
def using(monkeypatch):
    """Makes `ENV` name a function, and gives the settings of a new run on it."""

    def use(make):
        monkeypatch.setitem(globals(), "game", make)
        agent = "0" if hasattr(make(), "possible_agents") else None
        return EnvSettings(ENV, splits_stacks=True, agent=agent)

    return use


class Steady(Tug):
    """Both agents stay, and have the same actions, as PettingZoo's wrappers expect."""

    metadata = {"name": "steady", "is_parallelizable": True}  # noqa: RUF012
    render_mode = None

    def __init__(self):
        super().__init__(leaves=None)


class Shown(BaseParallelWrapper):
    """A user's own wrapper, which nothing is known of."""

    def __init__(self, env, change):
        super().__init__(env)
        self.change = change

    def observation_space(self, agent):
        return Box(0, 255, self.change(self.env.observation_space(agent).low).shape, np.uint8)

    def reset(self, seed=None, options=None):
        seen, infos = self.env.reset(seed=seed)
        return {agent: self.change(own) for agent, own in seen.items()}, infos

    def step(self, actions):
        seen, *rest = self.env.step(actions)
        return {agent: self.change(own) for agent, own in seen.items()}, *rest


def shown(env, change, high=255):
    example = change(env.observation_space.low)
    return TransformObservation(env, change, Box(0, high, example.shape, example.dtype))


def planes_first(picture):
    return np.moveaxis(picture, -1, 0)


def grey():
    return Shown(Steady(), lambda frame: frame.max(axis=2))


class OwnStack(gym.ObservationWrapper):
    """Grey frames on the last axis, stacked by hand."""

    def __init__(self, count=4, blank=False, env=None):
        super().__init__(env or Rally())
        self.count, self.blank = count, blank
        self.observation_space = Box(0, 255, (*self.env.observation_space.shape[:2], count), "u1")

    def reset(self, **keywords):
        frame, info = self.env.reset(**keywords)
        self.frames = [self.grey(frame) * (not self.blank)] * self.count
        return self.observation(frame), info

    def observation(self, frame):
        self.frames = [*self.frames[1:], self.grey(frame)]
        return np.dstack(self.frames)

    def grey(self, frame):
        return frame if frame.ndim == 2 else frame[:, :, 1]


class Board(Rally):
    """Two planes of cells, and a rendering in floats."""

    render_mode = "rgb_array"

    def __init__(self):
        super().__init__()
        self.observation_space = Box(0, 1, (HEIGHT // 4, WIDTH // 4, 2), bool)

    def draw(self):
        frame, info = super().draw()
        self.cells = (
            frame.reshape(HEIGHT // 4, 4, WIDTH // 4, 4, 3).max(axis=(1, 3))[:, :, :2] > 150
        )
        return self.cells, info

    def render(self):
        return self.cells[:, :, [0, 1, 1]].astype(float)


class Floats(Rally):
    """It shows nothing, and renders floats."""

    render_mode = "rgb_array"

    def __init__(self):
        super().__init__()
        self.observation_space = gym.spaces.Discrete(1)

    def draw(self):
        self.picture, info = super().draw()
        return 0, info

    def render(self):
        return self.picture / 255


def green():
    return shown(Rally(), lambda frame: frame[:, :, 1])


def three_kinds():
    return shown(Board(), lambda cells: cells[:, :, [0, 1, 1]], high=1)


def thin_stack(count):
    """Grey frames, as (count, H, W, 1)."""
    return FrameStackObservation(shown(green(), np.atleast_3d), count)


def reddish(frame):
    return np.dstack([frame, frame // 2, frame // 4])


def red_of_green(frame):
    return reddish(frame[:, :, 1])


def newest(frames):
    return frames[-1]


READABLE = {
    "two grey": (lambda: FrameStackV3(grey(), 2), grey),
    "three grey": (lambda: FrameStackV3(grey(), 3), grey),
    "six grey, first": (lambda: FrameStackV3(grey(), 6, stack_dim=0, initial="zeros"), grey),
    "four in colour": (lambda: FrameStackV3(Steady(), 4), Steady),
    "colour, one below another": (lambda: FrameStackV3(Steady(), 2, stack_dim=0), Steady),
    "colour planes first": (lambda: FrameStackV3(Shown(Steady(), planes_first), 3, 0), Steady),
    "moved after stacking": (lambda: Shown(FrameStackV3(Steady(), 2), planes_first), Steady),
    "grey and indicators": (lambda: AgentIndicatorParallelV1(grey()), grey),
    "colour and indicators": (lambda: AgentIndicatorParallelV1(Steady()), Steady),
    "an indicated stack": (lambda: AgentIndicatorParallelV1(FrameStackV3(grey(), 4)), grey),
    "stacked indicators": (lambda: FrameStackV3(AgentIndicatorParallelV1(Steady()), 2), Steady),
    "stacked by turns": (lambda: aec_to_parallel(parallel_to_aec(FrameStackV3(grey(), 3))), grey),
    "a stack of stacks": (
        lambda: FrameStackObservation(FrameStackObservation(green(), 3), 2),
        green,
    ),
    "two, squeezed": (lambda: shown(thin_stack(2), np.squeeze), green),
    "three, squeezed": (lambda: shown(thin_stack(3), np.squeeze), green),
    "three, joined": (lambda: shown(thin_stack(3), np.dstack), green),
    "grey, then coloured": (lambda: shown(green(), reddish), lambda: shown(Rally(), red_of_green)),
    "four, joined": (lambda: shown(thin_stack(4), np.dstack), green),
    "the newest, picked": (lambda: shown(FrameStackObservation(Rally(), 3), newest), Rally),
    "the newest grey, picked": (lambda: shown(thin_stack(3), newest), green),
    "time still first": (
        lambda: shown(FrameStackObservation(Rally(), 4), lambda all: all.transpose(0, 3, 1, 2)),
        Rally,
    ),
    "four copies": (OwnStack, green),
    "three blanks and a frame": (lambda: OwnStack(blank=True), green),
    "a stack of boards": (lambda: FrameStackObservation(Board(), 4), Board),
    "a board of bytes": (lambda: shown(Board(), np.uint8, high=1), Board),
    "three kinds, as bytes": (lambda: shown(three_kinds(), np.uint8, high=1), three_kinds),
    "a rendering in floats": (Floats, Rally),
    "zeros and ones": (
        lambda: shown(green(), lambda frame: np.uint8(frame > 99), high=1),
        lambda: shown(green(), lambda frame: np.uint8(frame > 99) * np.uint8(255)),
    ),
}


def played(settings, seed=3):
    """Every agent's frames, as (steps, agents, H, W, C)."""
    with make_env(settings) as env:
        joint = JointGame.around(Game(env, seed), settings)
        frames = [list(joint.frames.values())]
        for step in range(12):
            joint.step(dict.fromkeys(joint.games, step // 4))
            frames.append(list(joint.frames.values()))
    return np.array(frames)


@pytest.mark.parametrize("form", READABLE)
def test_a_certain_layout_gives_the_plain_games_frames_for_the_same_seed(using, form):
    wrapped, plain = (played(using(make)) for make in READABLE[form])
    np.testing.assert_array_equal(wrapped, plain)
    assert (plain[0] != plain[-1]).any()


class Palette(gym.ObservationWrapper):
    """Colours a grey screen. The first screen of a game is in black and white."""

    def __init__(self):
        super().__init__(green())
        self.observation_space = Rally().observation_space

    def reset(self, **keywords):
        frame, info = self.env.reset(**keywords)
        return np.dstack([frame] * 3), info

    def observation(self, frame):
        return reddish(frame)


COLOUR = {
    "a palette": Palette,
    "the newest, picked": lambda: shown(FrameStackObservation(Palette(), 4), newest),
    "the newest of three": lambda: shown(FrameStackObservation(Palette(), 3), newest),
    "a blank screen": lambda: shown(Palette(), np.zeros_like),
    "stacked by hand": lambda: OwnStack(3, env=green()),
    "two blanks and a frame": lambda: OwnStack(3, True, green()),
    "stacked, then made grey": lambda: shown(
        FrameStackObservation(Rally(), 3), lambda frames: np.dstack(frames[..., 1])
    ),
}


@pytest.mark.parametrize("form", COLOUR)
def test_three_planes_that_may_be_colour_are_all_kept(using, form):
    env, own = make_env(using(COLOUR[form])), COLOUR[form]()
    np.testing.assert_array_equal(env.reset(seed=0)[0], own.reset(seed=0)[0])
    np.testing.assert_array_equal(env.step(0)[0], own.step(0)[0])


@pytest.mark.parametrize("form", ["an indicated stack", "four in colour", "three grey"])
def test_a_run_reads_the_games_own_observations_as_it_did_in_training(using, form):
    wrapped, plain = READABLE[form]
    with make_env(using(wrapped)) as env:
        spaces = Spaces.from_json(as_json(Spaces.of(env)))
    observations = []
    for env in wrapped(), plain():
        env.reset(seed=1)
        observations.append(env.step({0: 1, "b/../c": 0})[0][0])
    for observation in observations:
        assert np.array_equal(spaces.frame_of(observation), np.atleast_3d(observations[1]))


def test_looking_at_four_planes_leaves_every_game_its_seed(using):
    def own_stack():
        return Shown(grey(), lambda frame: np.dstack([frame] * 4))

    np.testing.assert_array_equal(played(using(own_stack)), played(using(grey)))
    settings = using(OwnStack)
    assert len({make_env(settings).reset()[0].tobytes() for _ in range(20)}) > 1


REARRANGED = {
    "nine planes": lambda: shown(
        FrameStackObservation(Rally(), 3), lambda frames: np.vstack(frames.transpose(0, 3, 1, 2))
    ),
    "colour first": lambda: shown(FrameStackObservation(Rally(), 3), planes_first),
    "made grey": lambda: shown(FrameStackObservation(Rally(), 3), lambda frames: frames[..., 1]),
    "three of four": lambda: shown(FrameStackObservation(green(), 4), lambda frames: frames[1:]),
    "side by side": lambda: shown(FrameStackObservation(green(), 2), np.hstack),
}


@pytest.mark.parametrize("form", REARRANGED)
def test_a_rearranged_stack_is_refused_with_the_wrappers_name(using, form):
    with pytest.raises(UsageError, match="wrapper TransformObservation rearranges"):
        make_env(using(REARRANGED[form]))


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("game", [Rally, Steady])
def test_an_rgba_game_is_never_open_twice(using, game, legacy):
    opened = []

    class Single(game):
        def __init__(self):
            assert not opened
            opened.append(super().__init__())

        def close(self):
            opened.clear()

    def opaque(frame):
        return np.dstack([frame, np.full_like(frame[:, :, 0], 255)])

    settings = using(lambda: (shown if game is Rally else Shown)(Single(), opaque))
    opened.clear()
    np.testing.assert_array_equal(played(replace(settings, legacy=legacy)), played(using(game)))


UNCERTAIN = {
    "RGBA with a transparent": lambda: shown(Rally(), lambda frame: frame[:, :, [0, 1, 2, 1]]),
    "6 planes": lambda: OwnStack(6),
    "2 planes": lambda: OwnStack(2),
    "4 planes": lambda: shown(OwnStack(), np.zeros_like),
    "four axes": lambda: shown(Rally(), lambda frame: np.stack([frame] * 4).transpose(3, 0, 1, 2)),
    "planes first": lambda: shown(Rally(), lambda frame: planes_first(frame[:9, :9]) > 0, high=1),
}


@pytest.mark.parametrize("cause", UNCERTAIN)
def test_an_uncertain_layout_is_refused(using, cause):
    with pytest.raises(UsageError, match=f"{cause}.*TransformObservation"):
        make_env(using(UNCERTAIN[cause]))


def test_the_advised_wrapper_makes_an_uncertain_layout_readable(using):
    mended = played(using(lambda: shown(REARRANGED["nine planes"](), lambda planes: planes[-3:])))
    np.testing.assert_array_equal(mended, played(using(Rally)))
    with pytest.raises(UsageError, match=r"6 planes.*BaseParallelWrapper"):
        make_env(using(lambda: Shown(Steady(), lambda frame: np.dstack([frame] * 2))))


def test_an_older_run_keeps_the_frames_that_it_was_trained_on(using, tmp_path):
    stored = RunFolder.open(stored_run(tmp_path))
    stored.save()
    assert RunFolder.open(stored.path).env.legacy
    colour = played(using(Steady))
    last_plane = played(replace(using(lambda: FrameStackV3(Steady(), 4)), legacy=True))
    np.testing.assert_array_equal(last_plane, colour[..., 2:])
    assert played(replace(using(lambda: FrameStackV3(grey(), 3)), legacy=True)).shape[-1] == 3
    for make in OwnStack, lambda: FrameStackObservation(green(), 3):
        np.testing.assert_array_equal(
            played(replace(using(make), legacy=True)), played(using(green))
        )
    played(replace(using(Masked), legacy=True))


def test_a_run_that_starts_from_an_older_one_is_not_legacy(tmp_path):
    old = stored_run(tmp_path / "old")
    start_from_run(RunRequest(run_dir=tmp_path / "new", from_run=old))
    assert not RunFolder.open(tmp_path / "new").env.legacy
    assert RunRequest().other_environment(RunFolder.open(old)).legacy


def test_a_new_run_cannot_start_from_misread_frames(using, tmp_path):
    def carried(make):
        source = replace(stored, env=replace(using(make), legacy=True))
        return RunRequest().carried_environment(source)

    stored = RunFolder.open(stored_run(tmp_path))
    for make in Board, OwnStack, lambda: FrameStackObservation(Rally(), 4):
        assert not carried(make).legacy
    for make in lambda: FrameStackV3(Steady(), 4), lambda: AgentIndicatorParallelV1(grey()):
        with pytest.raises(UsageError, match="an earlier release misread"):
            carried(make)


@pytest.mark.parametrize(
    ("space", "wrapper"),
    [
        (MultiBinary(2), "TransformAction"),
        (MultiDiscrete([3, 2]), "TransformAction"),
        (Box(-np.inf, np.inf), "TransformAction"),
        (Box(-1, 1), "DiscretizeAction"),
    ],
)
def test_other_actions_are_refused_with_a_wrapper_that_takes_them(using, space, wrapper):
    def make():
        env = Rally()
        env.action_space = space
        return env

    with pytest.raises(UsageError, match=wrapper):
        make_env(using(make))
    mended = {
        "TransformAction": lambda: TransformAction(make(), int, gym.spaces.Discrete(3)),
        "DiscretizeAction": lambda: gym.wrappers.DiscretizeAction(make(), 3),
    }
    assert Spaces.of(make_env(using(mended[wrapper]))).num_actions == 3


class Masked(gym.Wrapper):
    """After step `since`, one action in turn is forbidden. Each step pays the action taken, or -1
    for the forbidden one."""

    def __init__(self, observed=False, since=0):
        super().__init__(Rally())
        self.observed, self.since, count = observed, since, int(self.action_space.n)
        if observed:
            parts = {"view": self.env.observation_space, "action_mask": MultiBinary(count)}
            self.observation_space = Dict(parts)

    def reset(self, **keywords):
        self.time = 0
        return self.masked(self.env.reset(**keywords)[0])

    def step(self, action):
        reward = action if self.mask[action] else -1
        self.time += 1
        observation, info = self.masked(self.env.step(action)[0])
        return observation, reward, False, self.time == 20, info

    def masked(self, frame):
        self.mask = np.int8(np.arange(self.action_space.n) != self.time % self.action_space.n)
        if self.observed:
            return {"view": frame, "action_mask": self.mask}, {}
        return frame, {"action_mask": self.mask} if self.time >= self.since else {}


def asked_mask():
    """A game whose mask comes only from the method that sb3-contrib's wrapper adds."""
    return TimeLimit(ActionMasker(Masked(since=99), lambda env: env.mask), 99)


class MaskedAgents(Steady):
    """Only the first agent has a mask. It forbids going left, which is its action -1."""

    def infos(self):
        return {0: {"action_mask": np.int8([0, 1, 1])}, "b/../c": {}}

    def step(self, actions):
        observations, _, *rest = super().step(actions)
        return observations, actions, *rest


@pytest.mark.parametrize("keywords", [{}, {"observed": True}, {"since": 5}], ids=json.dumps)
def test_a_mask_is_refused(using, tmp_path, keywords):
    using(lambda: Masked(**keywords))
    with pytest.raises(UsageError, match=r"action_mask.*masks\.ReplaceMaskedActions,"):
        optionchain.record_rollouts(env=ENV, out=tmp_path, max_steps=10)


def test_a_mask_that_must_be_asked_for_is_refused(using):
    with pytest.raises(UsageError, match=r"action_masks\(\).*masks\.ReplaceMaskedActions,"):
        make_env(using(asked_mask))


@pytest.mark.parametrize("make", [Masked, lambda: Masked(observed=True), asked_mask])
def test_the_advised_wrapper_obeys_a_mask(using, tmp_path, make):
    using(lambda: ReplaceMaskedActions(make()))
    rollouts = open_rollouts(optionchain.record_rollouts(env=ENV, out=tmp_path, max_steps=60).out)
    is_allowed = rollouts.actions != np.arange(60) % 20 % rollouts.spaces.num_actions
    assert rollouts.rewards.min() == 0 and not is_allowed.all()
    assert np.array_equal(rollouts.rewards == rollouts.actions, is_allowed)


def test_agents_masks_are_refused_before_a_run_is_made_and_obeyed_once_wrapped(using, tmp_path):
    using(MaskedAgents)
    with pytest.raises(UsageError, match=r"action_mask.*ReplaceMaskedActionsParallel"):
        optionchain.discover_chain(env=ENV, run_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    using(lambda: ReplaceMaskedActionsParallel(MaskedAgents()))
    result = optionchain.record_rollouts(env=ENV, out=tmp_path / "out", max_steps=60)
    first, second = (open_rollouts(own.out) for own in result.agents.values())
    assert set(first.actions) == {0, 1, 2} and set(first.rewards) == {0, 1}
    assert np.array_equal(second.rewards, second.actions)
