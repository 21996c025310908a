"""What a run has tracked is what tracking its rollouts again would give, as a resumed run does."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from object_recognition import ModelCollectionDAG
from object_recognition.catalogue import Catalogue
from object_recognition.detectors.instance_log import BLOCK_STEPS, InstanceLog
from object_recognition.focus.trainer import FocusTrainer
from object_recognition.objects import Objects
from object_recognition.proposals.survey import survey
from optionchain.discovery import perception as perception_module
from optionchain.discovery.finding import perceive
from optionchain.discovery.perception import Perception
from optionchain.run.request import RunRequest
from optionchain.run.run import open_run
from rollouts.scenes import INSTANCE
from rollouts.settings import Settings

LATE = 400
"""The step from which a kind of object shows that the first survey has not met."""


class Visitors(gym.Env):
    """A white player walks, and two red boxes travel. Later a green one travels too, and rests now
    and then. The red ones then turn orange in the right half."""

    observation_space = gym.spaces.Box(0, 255, (48, 64, 3), np.uint8)
    action_space = gym.spaces.Discrete(3)

    def __init__(self):
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        self.col = 30
        return self.show()

    def step(self, action):
        self.col, self.steps = min(max(self.col + 2 * (action - 1), 2), 56), self.steps + 1
        frame, info = self.show()
        return frame, 0.0, False, self.steps % 170 == 0, info

    def show(self):
        boxes = {"Hero": (40, self.col, (250, 250, 250))}
        for number in range(2):
            col = 4 + abs((self.steps + 30 * number) % 100 - 50)
            is_orange = self.steps >= LATE and col > 32
            boxes[f"Red{number}"] = (6 + 10 * number, col, (220, 120 if is_orange else 40, 40))
        if self.steps >= LATE:
            boxes["Green"] = (28, 4 + min(abs(self.steps % 100 - 50), 30), (40, 220, 40))
        frame = np.zeros((48, 64, 3), np.uint8)
        for top, left, colour in boxes.values():
            frame[top : top + 4, left : left + 4] = colour
        return frame, {"objects": {n: (t + 1.5, c + 1.5, 1) for n, (t, c, _) in boxes.items()}}


def play(run, perception, steps):
    """As a task does, which may begin within a game."""
    game = run.game
    for step in range(steps):
        if game.over:
            game.restart()
        if not step or not game.steps:
            perception.reset()
            perception.see(game.frame, game.objects)
        game.step(int(run.rng.integers(3)))
        perception.see(game.frame, game.objects)


def assert_as_if_tracked_again(perception, names):
    rollouts, tracks = perception.rollouts(), perception.tracks()
    again = perception.objects.tracker(names, scenes=True).follow(rollouts, 0, rollouts.frames())
    for field in set(INSTANCE.names) - {"identity"}:  # which also counts frames that no step has
        stored, expected = tracks.scenes.instances[field], again.scenes.instances[field]
        np.testing.assert_allclose(stored, expected, atol=1e-3, err_msg=field)
    # A focus model's last digits depend on the frame before, and may tip a rounding.
    assert (tracks.scenes.surroundings == again.scenes.surroundings).mean() > 0.999
    np.testing.assert_allclose(tracks.positions, again.positions, atol=1e-3)
    np.testing.assert_array_equal(tracks.attributes, again.attributes)


def check_reviews(run, perception, names):
    """The first review comes as the green box rests, so that its label is no longer looked up."""
    perception.follow(names, scenes=True)
    play(run, perception, 100)
    play(run, perception, 610 - run.recorder.steps)
    green = perception.tracks().scenes.instances[LATE:]
    assert (green["label"][green["row"] > 28] < 0).any()
    perception.review()
    green = perception.tracks().scenes.instances[LATE:]
    assert (
        green["label"][(green["row"] > 28) & (green["row"] < 35) & (green["height"] > 0)] >= 0
    ).all()
    assert_as_if_tracked_again(perception, names)
    play(run, perception, 100)
    assert_as_if_tracked_again(perception, names)


def request(folder, **keywords):
    settings = ("budget.first_random_steps=300", "budget.max_control_steps=300")
    return RunRequest.of({"run_dir": folder, "env": Visitors, "set": settings, **keywords})


@pytest.mark.parametrize("follows_a_class", [False, True])
def test_a_class_that_is_named_late_is_labelled_in_earlier_steps(tmp_path, follows_a_class):
    with open_run(request(tmp_path), "tests") as run:
        run.explore_first()
        found = survey(run.recorder.read(), np.arange(run.recorder.steps))
        catalogue = Catalogue(found.segmenter, found.classifier)
        catalogue.name_new(found, [], [])
        objects = Objects(ModelCollectionDAG(), {}, "id", catalogue=catalogue)
        trainer = FocusTrainer(objects.models, run.rng, set(), objects.settings)
        names = list(objects.counts) if follows_a_class else []
        check_reviews(run, Perception(run, objects, trainer), names)


def test_blobs_that_only_later_frames_have_no_room_for_are_reported(tmp_path):
    with open_run(request(tmp_path), "tests") as run:
        run.explore_first()
        few = Settings({"proposals": {"max_instances": 3}})
        found = survey(run.recorder.read(), np.arange(run.recorder.steps), few)
        catalogue = Catalogue(found.segmenter, found.classifier)
        catalogue.name_new(found, [], [])
        objects = Objects(ModelCollectionDAG(), {}, "id", settings=few, catalogue=catalogue)
        perception = Perception(run, objects, FocusTrainer(objects.models, run.rng, set(), few))
        perception.follow([], scenes=True)
        assert catalogue.overflow == 0
        play(run, perception, 400)
        perception.review()
        assert catalogue.overflow > 0.02


def test_a_supplied_class_that_comes_late_is_labelled_in_earlier_steps(tmp_path):
    with open_run(request(tmp_path, objects="info"), "tests") as run:
        check_reviews(run, perceive(run), ["Hero"])


@pytest.mark.slow
@pytest.mark.parametrize("is_long", [False, True])
def test_scenes_around_a_player_follow_a_review(tmp_path, monkeypatch, is_long):
    """A short run's also follow a refit, which here moves the player by a pixel."""

    def refit(trainer, *given):
        list(trainer.models["Paddle"].net.parameters())[-1].data[1] += 1
        return ["Paddle"]

    monkeypatch.setattr(FocusTrainer, "review", (lambda *given: []) if is_long else refit)
    if is_long:
        monkeypatch.setattr(perception_module, "MAX_STEPS_SEEN_AGAIN", 0)
    quick = request(tmp_path)
    with open_run(
        replace(quick, set=(*quick.set, "focus.rounds=2", "focus.minor_rounds=1")), "tests"
    ) as run:
        check_reviews(run, perceive(run), ["Paddle"])


@pytest.mark.slow
@pytest.mark.parametrize("scenes", [False, True])
def test_a_long_run_sees_again_the_steps_that_a_refitted_model_had_missed(
    tmp_path, monkeypatch, scenes
):
    monkeypatch.setattr(perception_module, "MAX_STEPS_SEEN_AGAIN", 250)
    quick = request(tmp_path)
    quick = replace(quick, set=(*quick.set, "focus.rounds=2", "focus.minor_rounds=1"))
    with open_run(quick, "tests") as run:
        perception = perceive(run)
        perception.follow(["Paddle"], scenes)
        play(run, perception, 10)
        perception.tracks()
        biases = list(perception.objects.models["Paddle"].net.parameters())[-1].data
        good = biases.clone()
        biases[0] -= 1000  # so the model finds nothing, and no appearance makes up for it
        known = perception.objects.models["Paddle"].appearances.table
        known[:, 5:] = 0
        perception._tracker.refresh()
        play(run, perception, 100)
        assert not perception.tracks().attribute("Paddle")[-99:].any()

        def refit(*given):
            biases.copy_(good)
            return ["Paddle"]

        monkeypatch.setattr(FocusTrainer, "review", refit)
        perception.review()
        assert perception.tracks().attribute("Paddle")[-99:].all()
        play(run, perception, 20)
        if scenes:
            assert_as_if_tracked_again(perception, ["Paddle"])


def test_the_log_gives_back_what_was_last_put_for_each_step():
    def numbered(step, identity):
        instances = np.zeros(step % 3, INSTANCE)
        instances["identity"] = identity
        return instances

    log, steps = InstanceLog(), 2 * BLOCK_STEPS + 10
    for step in range(steps):
        log.put(step, numbered(step, -1 if step >= 100 else step))
    for step in range(100, steps):
        log.put(step, numbered(step, step))
    identities = [each for _, table, _ in log.blocks(steps - 2) for each in table["identity"]]
    assert identities == [step for step in range(steps - 2) for _ in range(step % 3)]
