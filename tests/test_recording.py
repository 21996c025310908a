import pickle
import shutil

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pytest
from conftest import ENV, record
from test_version_1 import STORED_RUN
from toy import Rally

from optionchain.run.request import RunRequest
from rollouts import GetState, UsageError, load_states, open_rollouts
from rollouts.envs.collector import collect, collect_episode, play_randomly
from rollouts.envs.environments import EnvSettings, Spaces, make_env
from rollouts.envs.game import Game
from rollouts.envs.pictures import as_frame
from rollouts.formats import folders
from rollouts.storage.files import read_arrays, replacing
from rollouts.storage.ledger import BLOCK, BudgetError, StepLedger
from rollouts.storage.recorder import CHUNK_STEPS, Recorder, Step
from rollouts.storage.stages import loading_stage, save_stage


@pytest.mark.parametrize("sideways", [False, True])
def test_frames_come_back_exactly(tmp_path, sideways):
    rollouts, frames = record(Rally(sideways=sideways), tmp_path, 2 * CHUNK_STEPS + 7)
    np.testing.assert_array_equal(list(open_rollouts(tmp_path).frames()), frames)
    for start in (1, CHUNK_STEPS, CHUNK_STEPS + 3):
        np.testing.assert_array_equal(list(rollouts.frames(start)), frames[start:])
    assert sum(p.stat().st_size for p in tmp_path.iterdir()) < np.size(frames) / 30


def test_noise_comes_back_exactly(tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(5, 9, 11, 3), dtype=np.uint8)
    recorder = Recorder(tmp_path, ENV, Spaces((9, 11, 3), 2))
    for t, frame in enumerate(frames):
        recorder.add(Step(frame, 0, 0.0, t == 0, False, None))
    np.testing.assert_array_equal(list(recorder.read().frames()), frames)


def test_a_recording_replays_step_for_step(tmp_path):
    rollouts, _ = record(Rally(), tmp_path, 600, seed=4)
    env, endings = Rally(), []
    frame, _ = env.reset(seed=4)
    for t, stored in enumerate(rollouts.frames()):
        np.testing.assert_array_equal(stored, frame)
        frame, reward, over, _, _ = env.step(rollouts.actions[t])
        assert (reward, over) == (rollouts.rewards[t], rollouts.terminated[t])
        if over or t == 599:
            endings.append(frame)
            frame, _ = env.reset()
    assert len(endings) == rollouts.starts.sum() > 2
    np.testing.assert_array_equal(rollouts.starts[1:], rollouts.terminated[:-1])
    finals = [read_arrays(path)["final_frames"] for path in sorted(tmp_path.glob("*.npz"))]
    np.testing.assert_array_equal(np.concatenate(finals), endings)


@pytest.fixture
def hype_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "PNGS_PER_FOLDER", 11)
    for t in range(13):
        (tmp_path / str(t // 11)).mkdir(exist_ok=True)
        iio.imwrite(tmp_path / f"{t // 11}/state{t % 11}.png", np.full((84, 84), t, np.uint8))
    lines = [f"Ball:{t}.0 1.0 1.0\tAction:0.0 0.0 {t % 4}.0\t\n" for t in range(13)]
    (tmp_path / "object_dumps.txt").write_text("".join(lines))
    return tmp_path


def test_hype_frames_line_up_with_their_dump(hype_folder):
    state = GetState("Ball", [("Ball", "bounds"), ("Ball", "raw")])
    states, resps = load_states(state, hype_folder, "object_dumps.txt", length_constraint=5)
    assert resps.tolist() == [2, 84 * 84]
    assert states[:, 0].tolist() == states[:, -1].tolist() == [8, 9, 10, 11, 12]
    assert open_rollouts(hype_folder).actions.tolist() == [t % 4 for t in range(13)]


def test_a_damaged_or_missing_png_is_named(hype_folder):
    (hype_folder / "1/state0.png").write_bytes(b"no picture")
    with pytest.raises(UsageError, match=r"state0\.png is missing or damaged"):
        list(open_rollouts(hype_folder).frames())
    (hype_folder / "0/state7.png").unlink()
    with pytest.raises(UsageError, match=r"12 frames.*13 steps.*state7\.png is missing"):
        open_rollouts(hype_folder)


def test_the_ledger_never_undercounts_and_stops_the_game(tmp_path):
    path = tmp_path / "ledger.json"
    ledger = StepLedger(path)
    ledger.cap = BLOCK + 50
    game = Game(Rally(), 0, ledger)
    play_randomly(game, 10, np.random.default_rng(0))
    assert StepLedger(path).spent == BLOCK  # as after a crash
    ledger.settle()
    assert StepLedger(path).spent == 10
    taken = []
    game.listeners.append(taken.append)
    with pytest.raises(BudgetError, match="--max-steps"):
        play_randomly(game, 1000, np.random.default_rng(0))
    assert 10 + len(taken) == StepLedger(path).spent == BLOCK + 50


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), replacing(path) as scratch:
        scratch.write_text("half")
        raise OSError("disk full")
    assert [p.read_text() for p in tmp_path.iterdir()] == ["old"]


def test_a_stage_keeps_transposed_arrays_and_only_its_newest_weights(tmp_path):
    array = np.arange(6.0).reshape(2, 3).T
    save_stage(tmp_path / "stage.json", {"n": 1}, {"a": array + 1})
    save_stage(tmp_path / "stage.json", {"n": 2}, {"a": array})
    with loading_stage(tmp_path / "stage.json") as (content, arrays):
        assert (content["n"], arrays["a"].tolist()) == (2, array.tolist())
    assert len(list(tmp_path.iterdir())) == 2


def test_a_pickle_is_refused(tmp_path):
    (tmp_path / "chunk.npz").write_bytes(pickle.dumps({"actions": [1]}))
    with pytest.raises(UsageError, match="damaged"):
        read_arrays(tmp_path / "chunk.npz")


def test_the_atari_protocol():
    with make_env(EnvSettings("ALE/Breakout-v5")) as env:
        ale = env.unwrapped.ale
        env.reset(seed=0)
        idle = set()
        for _ in range(200):
            env.reset()
            idle.add(ale.getEpisodeFrameNumber())
        assert idle == set(range(1, 31))
        before = ale.getEpisodeFrameNumber()
        frame, *_ = env.step(0)
        assert ale.getEpisodeFrameNumber() - before == 4
        assert Spaces.of(env) == Spaces((210, 160, 3), 4)
        assert ale.getFloat("repeat_action_probability") == 0
        assert not frame[94:188, 8:152].any()  # no ball: nothing pressed FIRE
    with make_env(EnvSettings("ALE/Breakout-v5", sticky=0.25)) as env:
        assert env.unwrapped.ale.getFloat("repeat_action_probability") == 0.25


def test_pooled_frames_are_the_maximum_of_the_last_two_of_the_same_game():
    pooled, plain = (make_env(EnvSettings(max_pool=pools)) for pools in (True, False))
    single = gym.make("ALE/Breakout-v5", frameskip=1, repeat_action_probability=0)
    pooled.reset(seed=0), plain.reset(seed=0), single.reset(seed=0)
    single.unwrapped.restore_state(plain.unwrapped.clone_state())
    total = 0
    for action in [1, 2, 2, 3] * 50:
        frames = [single.step(action)[0] for _ in range(4)]
        (frame, reward, *_), (last, plain_reward, *_) = pooled.step(action), plain.step(action)
        np.testing.assert_array_equal([frame, last], [np.maximum(*frames[2:]), frames[3]])
        assert reward == plain_reward
        total += (frame != last).any()
    assert total > 50


def test_new_atari_runs_pool_unless_told_not_to():
    assert RunRequest().environment(None).max_pool
    assert not RunRequest(no_max_pool=True).environment(None).max_pool
    assert not RunRequest(env=ENV).environment(None).max_pool


def test_lives_are_recorded_also_after_chunks_that_had_none(tmp_path):
    shutil.copytree(STORED_RUN / "rollouts", tmp_path / "r")

    class Mortal(Rally):
        def draw(self):
            return super().draw()[0], {"lives": self.lives}

    game = Game(Mortal(ghost_ball=True), 0)
    recorder = Recorder(tmp_path / "r", ENV, game.spaces)
    game.listeners.append(recorder.add)
    steps = len(list(collect_episode(game, lambda frame: 2, 300)))
    recorder.flush()
    lives = open_rollouts(tmp_path / "r").lives
    assert not lives[:7000].any()
    assert (len(lives), lives[7000], lives[-1]) == (7000 + steps, 3, 0)
    assert np.diff(lives[7000:]).tolist().count(-1) == 3


def test_frames_of_other_layouts():
    picture = np.random.default_rng(0).integers(256, size=(10, 12, 3), dtype=np.uint8)
    np.testing.assert_array_equal(as_frame(picture.transpose(2, 0, 1)), picture)
    np.testing.assert_array_equal(as_frame(picture[..., 0]), picture[..., :1])
    with pytest.raises(UsageError, match="uint8"):
        as_frame(picture / 255)


@pytest.mark.parametrize(
    ("env_id", "cause"), [("CartPole-v1", "image observations"), ("Pendulum-v1", "discrete")]
)
def test_environments_that_cannot_work(env_id, cause):
    with pytest.raises(UsageError, match=f"{env_id}.*{cause}"):
        Spaces.of(gym.make(env_id))


def test_the_collector_goes_from_game_to_game_and_takes_no_step_unasked():
    game, taken = Game(Rally(), 0, max_game_steps=3), []
    game.listeners.append(taken.append)
    steps = collect(game, lambda frame: 0, 7)
    next(steps)
    assert len(taken) == 1
    assert [step.truncated for step in steps] == [False, True, False, False, True, False]
    assert [step.start for step in taken] == [True, False, False] * 2 + [True]
    assert len(list(collect_episode(game, lambda frame: 0, 7))) == 2
