import csv
import json
import sys
import tracemalloc
from pathlib import Path

import gymnasium as gym
import h5py
import imageio.v3 as iio
import minari
import numpy as np
import pytest
import toy
from conftest import ENV, command, contents
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from test_version_1 import STORED_RUN

from benchmarks.formats import measure_formats
from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.legacy.crowd import Crowd
from object_recognition.legacy.objects import Format1Objects
from object_recognition.objects import Objects
from object_recognition.sprites.tiles import Tiles
from optionchain.commands import video
from optionchain.run.request import RunRequest
from optionchain.run.run import open_run
from rollouts import UsageError, open_rollouts
from rollouts.envs.collector import play_randomly
from rollouts.envs.domains import MINI_BREAKOUT
from rollouts.envs.game import Game
from rollouts.formats import folders
from rollouts.formats.dumps import read_dump
from rollouts.formats.writers import FORMATS, writing_rollouts


def recorded(out, form="optionchain", steps=60, env=ENV):
    flags = "--env", env, "--out", out, "--format", form, "--max-steps", steps
    return command("record-rollouts", *flags, "--json").json


def dumped(folder, *flags):
    flags = "--run-dir", STORED_RUN, "--record-rollouts", folder, *flags
    return command("dump-focus", *flags, "--json")


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("sideways", [False, True])
def test_every_format_gives_back_what_was_played(tmp_path, monkeypatch, form, sideways):
    monkeypatch.setattr(folders, "PNGS_PER_FOLDER", 100)
    game, steps = Game(toy.Rally(sideways=sideways), 4, max_game_steps=110), []
    with writing_rollouts(form, tmp_path, ENV, game.spaces) as write:
        game.listeners += [write, steps.append]
        play_randomly(game, 330, np.random.default_rng(1))
    back = open_rollouts(tmp_path)
    assert back.starts.sum() - 1 > back.terminated.sum() > 0  # some games were cut short
    assert back.rewards.any()
    assert list(zip(back.actions, back.rewards, back.starts, back.terminated, strict=True)) == [
        (step.action, step.reward, step.start, step.terminated) for step in steps
    ]
    for start in (0, 215):
        np.testing.assert_array_equal(list(back.frames(start)), [s.frame for s in steps[start:]])
    assert (back.env_id, back.spaces.num_actions) == (ENV, 4)


@pytest.mark.parametrize("form", FORMATS)
def test_an_interrupted_recording_keeps_its_steps(tmp_path, form):
    game = Game(toy.Rally(), 0)
    with (
        pytest.raises(KeyboardInterrupt),
        writing_rollouts(form, tmp_path, ENV, game.spaces) as add,
    ):
        game.listeners.append(add)
        play_randomly(game, 7, np.random.default_rng(0))
        raise KeyboardInterrupt
    assert len(list(open_rollouts(tmp_path).frames())) == 7


def test_hypes_dump_holds_the_true_positions_before_each_action(tmp_path):
    assert recorded(tmp_path, "PNG", 40, MINI_BREAKOUT)["format"] == "hype"
    tracks, env = read_dump(tmp_path / "object_dumps.txt").tracks, gym.make(MINI_BREAKOUT)
    frame, info = env.reset(seed=0)
    for t, action in enumerate(tracks.actions):
        np.testing.assert_array_equal(iio.imread(tmp_path / f"0/state{t}.png"), frame)
        assert tracks.names == tuple(info["objects"])
        written = np.column_stack([tracks.positions[t], tracks.attributes[t]])
        np.testing.assert_array_equal(written, list(info["objects"].values()))
        frame, *_, info = env.step(action)


def test_minari_opens_a_recording_as_the_result_says(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    env_id = "toy:RallyChannelsFirst-v0"
    how = recorded(tmp_path / "my é data", "Minari", 200, env_id)["minari"]
    assert [path.name for path in tmp_path.iterdir()] == ["my é data"]
    monkeypatch.setenv("MINARI_DATASETS_PATH", how["datasets_path"])
    dataset, env = minari.load_dataset(how["dataset_id"]), gym.make(env_id)
    assert dataset.spec.total_steps == 200 and len(dataset) > 1
    for episode in dataset:
        frames = [env.reset(seed=None if episode.id else 0)[0]]
        frames += [env.step(action)[0] for action in episode.actions]
        np.testing.assert_array_equal(episode.observations.transpose(0, 3, 1, 2), frames)
        assert (episode.terminations ^ episode.truncations).nonzero()[0] == [len(episode) - 1]


def others_dataset(folder, jpeg):
    """Two episodes of three steps, as Minari itself writes them."""
    frames = np.random.default_rng(0).integers(256, size=(2, 4, 40, 32, 3), dtype=np.uint8)
    spaces = gym.spaces.Box(0, 255, (40, 32, 3), np.uint8), gym.spaces.Discrete(3, start=1)
    folder.mkdir(parents=True)
    storage = MinariStorage.new(folder / "data", *spaces, jpeg_encoding=jpeg)
    columns = {"actions": [1, 3, 2], "rewards": [0, 0.5, 0], "truncations": [False] * 3}
    storage.update_episodes(
        EpisodeBuffer(observations=list(seen), terminations=[False, False, True], **columns)
        for seen in frames
    )
    return np.concatenate([episode["observations"][:3] for episode in storage.get_episodes([0, 1])])


@pytest.mark.parametrize("jpeg", [False, True])
def test_a_dataset_that_minari_wrote_is_read_without_its_environment(tmp_path, jpeg):
    frames = others_dataset(tmp_path / "lab" / "game-v0", jpeg)
    for folder in (tmp_path, tmp_path / "lab/game-v0", tmp_path / "lab/game-v0/data"):
        back = open_rollouts(folder)
        np.testing.assert_array_equal(list(back.frames()), frames)
        assert back.actions.tolist() == [0, 2, 1] * 2
    spec = json.dumps({"id": "X-v0", "entry_point": "no_such_module:X"})
    (folder / "metadata.json").write_text(json.dumps({"total_episodes": 2, "env_spec": spec}))
    assert open_rollouts(folder).spaces.frame_shape == (40, 32, 3)


def test_datasets_that_cannot_be_read(tmp_path):
    def refused(words):
        with pytest.raises(UsageError, match=words):
            open_rollouts(tmp_path)

    others_dataset(tmp_path / "a-v0", False)
    episodes, metadata = tmp_path / "a-v0/data/main_data.hdf5", tmp_path / "a-v0/data/metadata.json"
    with h5py.File(episodes, "a") as file:
        file["episode_1/observations"].resize(2, axis=0)
    refused("episode_1 has 2 frames, 3 actions")
    episodes.write_bytes(episodes.read_bytes()[:5000])
    refused(r"main_data\.hdf5 is missing or damaged")
    for content, words in [
        ({"data_format": "arrow"}, 'only "hdf5"'),
        ({"action_space": '{"type": "Box"}'}, "only discrete"),
        ({"optionchain": {"format_version": 2}}, "format_version 2"),
    ]:
        metadata.write_text(json.dumps(content))
        refused(rf"metadata\.json.*{words}")
    others_dataset(tmp_path / "b-v0", False)
    refused("2 Minari datasets")


def test_a_missing_extra_is_named_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "minari", None)
    flags = "--env", ENV, "--format", "minari", "--out", tmp_path / "out"
    outcome = command("record-rollouts", *flags)
    assert outcome.status == 2 and ".[minari]" in outcome.err
    assert not list(tmp_path.iterdir())


def test_every_format_gives_the_same_dump_and_the_same_training_data(tmp_path):
    results = set()
    for form in FORMATS:
        recorded(folder := tmp_path / form, form, 30)
        result = dumped(folder).json
        texts = (Path(result[kind]).read_text() for kind in ("dump", "csv"))
        request = RunRequest(tmp_path / f"{form} run", ENV, record_rollouts=folder)
        with open_run(request, "train-focus") as run:
            assert run.ledger.spent == 30
            results.add((*texts, run.recorder.read().fingerprint()))
    assert len(results) == 1


def test_the_table_and_the_video(tmp_path):
    recorded(tmp_path / "data", steps=130)
    table, gif = tmp_path / "else" / "t.csv", tmp_path / "else" / "v.gif"
    assert dumped(tmp_path / "data", "--csv", table, "--video", gif).status == 0
    tracks = read_dump(tmp_path / "data" / "focus_dumps.txt").tracks
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert list(rows[0])[:7] == ["step", "game", "object", "row", "col", "present", "confidence"]
    assert len(rows) == 2 * 130 and {row["present"] for row in rows} == {"0", "1"}
    for row in rows:
        t, place = int(row["step"]), [float(row[key] or "nan") for key in ("row", "col")]
        np.testing.assert_array_equal(place, tracks.path(row["object"])[t])
        assert int(row["game"]) == tracks.starts[1 : t + 1].sum()
        assert int(row["present"]) == (float(row["confidence"]) >= 0.5)
    assert rows[-1]["game"] != "0" and len({row["confidence"] for row in rows}) > 10

    pictures, last = iio.imread(gif), list(open_rollouts(tmp_path / "data").frames())[-1]
    assert len(pictures) == 130
    unlike = np.abs(pictures[-1, 4::8, 4::8].astype(int) - last).max(axis=2) > 16
    assert unlike.mean() < 0.02  # nothing is left over from earlier frames
    row, col = (8 * (tracks.position("Paddle")[-1] + 0.5)).astype(int)
    np.testing.assert_allclose(pictures[-1, row, col - 9], video.COLOURS[0], atol=16)


@pytest.mark.parametrize(
    "flags", ["--csv rollouts.json", "--video a.npz", "--focus-dumps-name a.csv"]
)
def test_no_output_can_replace_another_file(tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    recorded(tmp_path, steps=3)
    before = contents(tmp_path)
    assert flags.split()[1] in dumped(tmp_path, *flags.split()).err
    assert contents(tmp_path) == before


def test_ten_times_the_steps_are_dumped_in_little_more_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "MAX_FRAMES", 5)
    peaks = []
    for steps in (30, 30, 300):  # the first compiles
        recorded(folder := tmp_path / str(len(peaks)), "hype", steps)
        tracemalloc.start()
        assert dumped(folder).json["steps"] == steps
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 270 * toy.HEIGHT * toy.WIDTH * 3 / 5


def test_groups_have_confidences_of_their_own():
    ball = Objects.load(STORED_RUN / "focus" / "objects.json").models["Ball"]
    crowd = Crowd(ball, np.array([(10.0, 10.0), (30.0, 30.0), (45.0, 5.0)]), np.ones(2))
    ground, places = np.float32((10, 20, 60)), np.array([(0.5, 3.5), (0.5, 11.5), (0.5, 19.5)])
    grid = Tiles(places, np.array([2, 8]), np.full((3, 16, 3), 120, np.float32), ground)
    tracker = Format1Objects(
        ModelCollectionDAG(),
        {"Ball": (2, 2)},
        "",
        stored_grids={"Life": grid},
        crowds={"Ball": crowd},
    ).tracker()
    frames = np.array([toy.Rally().reset(seed=0)[0]] * 3)
    frames[::2, 12:14, 10:12] = frames[1:, 30:32, 31:33] = 250  # one ball, the other, and both
    positions, confidences = tracker.see_with_confidences(frames[2])
    assert np.isnan(positions[:, 0]).tolist() == [False, False, True, False, True, True]
    np.testing.assert_allclose(confidences[:2], ball(frames[:2]).confidence, atol=1e-5)
    assert 0 < confidences[2] < 0.5
    assert confidences[3:].tolist() == [1, 0.5, 0]


def test_the_benchmark_compares_every_format():
    assert [row["met"] for row in measure_formats(20, ENV) if row["target"]] == [True] * 3
