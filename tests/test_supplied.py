"""`--objects`: a user's own positions in place of vision."""

import csv
import shutil

import gymnasium as gym
import numpy as np
import pytest
import toy
from conftest import command

import optionchain
from object_recognition.objects import Objects
from object_recognition.supplied.sample import Sample
from optionchain import UsageError
from options import OptionChain
from rewards.events import Change, Events
from rollouts import open_rollouts
from rollouts.envs.domains import ARCADE, MINI_BREAKOUT, PUSHING
from rollouts.envs.pictures import NO_PICTURE
from rollouts.formats.dumps import read_tracks
from rollouts.supplied import INFO, Supplied
from rollouts.tracks import differences

LISTED = "toy:RallyListed-v0"


def found_in(env, folder, **keywords):
    keywords = {"objects": "info", "set": ["budget.max_control_steps=2500"]} | keywords
    optionchain.train_focus(env=env, run_dir=folder, **keywords)
    return OptionChain.load(folder)


def test_entries_may_be_absent_in_several_ways_and_may_have_sizes():
    given = {"A": (1, 2, 1), "B": None, "C": [np.nan, 0, 1], "D": (3, 4, 2, 5, 6), "Action": 7}
    supplied = Supplied.of(INFO, given)
    assert supplied.names == ("A", "B", "C", "D")
    assert supplied.values[:, 2].tolist() == [1, 0, 0, 2]
    np.testing.assert_array_equal(supplied.values[[0, 3], 3:], [(np.nan, np.nan), (5, 6)])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([(1, 2, 1)], "must be a dict"),
        ({"A": (1, 2)}, r"A is \(1, 2\), and must be \(row, col, attribute\)"),
        ({"A": (1, 2, 1), "B": "here"}, "B is 'here'"),
        ({"A": (1, 2, 1, -1, 1)}, "A is"),
        ({"red_ball": (1, 2, 1)}, '"red_ball" cannot name an object'),
        ({"Reward": (1, 2, 1)}, "is taken"),
        ({3: (1, 2, 1)}, "must be text"),
    ],
)
def test_what_is_no_list_of_objects_is_refused(given, message):
    with pytest.raises(UsageError, match=message):
        Supplied.of(INFO, given)


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ("info", "gave none"),
        ("infos", '"info" or "module:Name"'),
        ("toy:Rally", "reset and detect"),
    ],
)
def test_a_source_that_gives_nothing_is_refused_before_any_step(tmp_path, objects, message):
    with pytest.raises(UsageError, match=message):
        optionchain.discover_chain(env="toy:Rally-v0", objects=objects, run_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_roles_sizes_and_the_grid_come_from_the_data(tmp_path):
    chain = found_in(MINI_BREAKOUT, tmp_path)
    assert (chain.objects.player, chain.folder.names) == ("Paddle", ("Paddle", "Ball", "Block"))
    assert chain.objects.sizes == {"Paddle": (2, 7), "Ball": (2, 2), "Block": (2, 3)}
    assert chain.objects.grids["Block"].places[21].tolist() == [24.5, 16]


def numbered_from_one():
    env = gym.make(MINI_BREAKOUT)
    env.unwrapped._names = [f"Block{number}" for number in range(1, 101)]
    return env


def test_blocks_may_be_numbered_from_one(tmp_path):
    places = found_in(numbered_from_one, tmp_path).objects.grids["Block"].places
    assert places[22].tolist() == [24.5, 16]


def test_a_pushed_thing_is_touched_at_the_true_distance(tmp_path):
    chain = found_in(PUSHING, tmp_path)
    assert chain.folder.names == ("Gripper", "Block")
    assert chain.objects.touch("Gripper", "Block").tolist() == [7, 7]


def test_a_coin_that_jumps_away_under_its_name_has_vanished(tmp_path):
    chain = found_in(ARCADE, tmp_path)
    assert chain.objects.counts == {"Decoy": 3, "Coin": 3, "Target": 2, "Hazard": 2}
    tracks = chain.tracks()
    events = Events(tracks.scenes.instances, tracks.starts, chain.objects.sizes["Player"])
    vanished = {
        name: (events.of_class(known.labels) & events.changes(Change.VANISHES)).sum()
        for name, known in chain.objects.classes.items()
    }
    assert vanished["Decoy"] == 0 < vanished["Coin"] < vanished["Target"]
    assert 0.9 <= (vanished["Coin"] + vanished["Target"]) / tracks.rewards.sum() <= 1


def test_the_unit_changes_nothing(tmp_path):
    tracks = [
        found_in(LISTED, tmp_path / str(scale), env_kwargs={"scale": scale}).tracks()
        for scale in (0.007, 1, 300)
    ]
    assert tracks[0].names == ("bat", "bounce")
    assert 0.2 < tracks[0].attribute("bounce").mean() < 1
    assert OptionChain.load(tmp_path / "1").objects.touch("bat", "bounce").tolist() == [2, 6]
    for other in tracks[1:]:
        np.testing.assert_array_equal(other.positions, tracks[0].positions)


class Growing(toy.Listed):
    """From its 3,000th step it also has stars, and a moon."""

    steps = 0

    def draw(self):
        _, info = super().draw()
        Growing.steps += 1
        if Growing.steps > 3000:
            info["objects"] |= {"Star0": (1, 2, 1), "Star3": (4, 9, 1), "Moon": (5, 20, 1)}
        return 0, info


@pytest.mark.slow
def test_names_that_come_late_are_taken_up(tmp_path):
    assert found_in(Growing, tmp_path).objects.names == ["bat", "bounce"]
    Growing.steps = 3000
    result = optionchain.train_edge("Action->bat", run_dir=tmp_path, max_steps=3000)
    assert result.objects.keys() == {"bat", "bounce", "Star", "Moon"}
    tracks = OptionChain.load(tmp_path).tracks()
    assert tracks.attributes[-1, tracks.instances("Star")].tolist() == [1, 0, 0, 1]


class Serial(gym.Env):
    """A hero walks to and fro. Eight coins lie about, and every `every` steps the oldest gives way
    to one with the next serial number."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3)

    def __init__(self, every=1, hero="Hero", name="Coin{}"):
        self.every, self.hero, self.name, self.steps = every, hero, name, 0

    def reset(self, *, seed=None, options=None):
        self.col = 30
        return 0, self.info()

    def step(self, action):
        self.col, self.steps = min(max(self.col + 2 * (action - 1), 0), 60), self.steps + 1
        return 0, 0.0, False, self.steps % 200 == 0, self.info()

    def info(self):
        coins = {self.name.format(n): (*place, 1) for n, place in self.coins(self.steps).items()}
        return {"objects": {self.hero: (60, self.col, 1), **coins}}

    def coins(self, step):
        oldest = 1 + step // self.every
        return {n: (n * 7 % 50, n * 11 % 60) for n in range(oldest, oldest + 8)}


def test_serial_numbers_take_no_room_of_their_own(tmp_path):
    chain = found_in(Serial, tmp_path, max_steps=1200)
    rollouts = open_rollouts(tmp_path / "rollouts")
    steps, last = len(rollouts), list(rollouts.objects(INFO))[-1]
    assert last.names == ("Hero", *(f"Coin{n}" for n in range(steps, steps + 8)))
    with np.load(tmp_path / "rollouts" / "chunk000000.npz") as chunk:
        assert sum(chunk[name].nbytes for name in chunk) < 250 * 9 * 100
    assert Sample.of(rollouts, INFO, slice(None)).paths.shape == (steps, 10, 2)

    assert steps > 400 and chain.objects.counts == {"Coin": 9}
    dumped = optionchain.dump_focus(run_dir=tmp_path)
    tracks = read_tracks(dumped.dump)
    assert not dumped.dropped
    coins = np.stack([tracks.path(f"Coin{n}") for n in range(9)], axis=1)
    places = chain.objects.units.from_pixels(coins[-1][~np.isnan(coins[-1, :, 0])]).round()
    assert sorted(map(tuple, places)) == sorted(Serial().coins(steps - 1).values())
    assert not np.nan_to_num(
        differences(coins, tracks.starts)
    ).any()  # no coin takes another's number


@pytest.mark.parametrize("every", [10, 15])
def test_slow_serial_numbers_are_renumbered(tmp_path, every):
    chain = found_in(Serial, tmp_path, env_kwargs={"every": every}, max_steps=400)
    assert chain.objects.counts == {"Coin": 9}


def test_a_number_past_the_last_takes_a_free_one(tmp_path):
    chain = found_in(Serial, tmp_path, env_kwargs={"every": 10**6}, max_steps=400)
    tracker = chain.objects.tracker(["Coin"])

    def numbers(*present):
        coins = Supplied.of(INFO, {f"Coin{n}": (n, 0, 1) for n in present})
        rows = chain.objects.units.from_pixels(tracker.see(NO_PICTURE, coins))[:, 0]
        return {round(row): number for number, row in enumerate(rows) if not np.isnan(row)}

    assert numbers(0, 1, 2) == {0: 0, 1: 1, 2: 2}
    assert numbers(0, 2, 30) == {0: 0, 2: 2, 30: 3}  # 1 rests for a step
    assert numbers(0, 2, 30, 31) == {0: 0, 2: 2, 30: 3, 31: 1}
    assert numbers(0, 1, 30, 31) == {0: 0, 1: 1, 30: 3, 31: 4}  # Coin1 has its own back
    assert not tracker.dropped


def test_the_player_may_be_one_of_the_serial_numbers(tmp_path):
    chain = found_in(Serial, tmp_path, env_kwargs={"hero": "Coin0"}, max_steps=600)
    assert chain.objects.player == "Coin0"
    assert [known.name for known in chain.objects.supply.classes] == ["Coin0", "Coin"]
    assert chain.tracks().names == ("Coin0",)


def test_ever_new_names_that_make_no_group_are_refused(tmp_path):
    with pytest.raises(UsageError, match="differ only in a decimal number at their end"):
        found_in(Serial, tmp_path, env_kwargs={"name": "Coin{}x"})


def test_a_detector_sees_rollouts_that_were_recorded_without_it(tmp_path):
    chain = found_in("toy:Rally-v0", tmp_path / "run", objects=toy.ColourDetector)
    assert chain.objects.sizes == {"A": (2, toy.BAT_WIDTH), "B": (2, 2)}
    optionchain.record_rollouts(env="toy:Rally-v0", out=tmp_path / "plain", max_steps=60)
    frames = open_rollouts(tmp_path / "plain").frames()
    bats = [np.argwhere(frame[..., 1] == 200).mean(axis=0) for frame in frames]
    np.testing.assert_array_equal(chain.tracks(tmp_path / "plain").path("A"), bats)


def test_info_must_have_been_recorded_and_vision_never_stores_it(tmp_path):
    for form in ("optionchain", "hype"):
        optionchain.record_rollouts(env=PUSHING, out=tmp_path / form, max_steps=250, format=form)
    with pytest.raises(UsageError, match=r'does not hold info\["objects"\]'):
        found_in(PUSHING, tmp_path / "run", record_rollouts=tmp_path / "optionchain")
    chain = found_in(PUSHING, tmp_path / "run", record_rollouts=tmp_path / "hype", max_steps=250)
    truth = read_tracks(tmp_path / "hype" / "object_dumps.txt")
    np.testing.assert_array_equal(chain.tracks().path("Block"), truth.path("Block"))


@pytest.mark.slow
def test_all_above_vision_works_without_pictures(tmp_path):
    """The ball has the name of a kind of edge, which must not confuse anything."""
    run, flags = tmp_path / "run", ("--objects", "info", "--env-kwargs", '{"scale": 50}')
    flags = "--train-edge", "bat->bounce", "--env", LISTED, *flags, "--max-steps", 4500
    result = command("train-edge", "--run-dir", run, *flags, "--json").json
    assert (result["edges"], result["env_steps"]) == (["Action->bat", "bat->bounce"], 4500)
    assert open_rollouts(run / "rollouts").spaces.frame_shape == NO_PICTURE.shape
    optionchain.edit_objects(run_dir=run, rename={"bounce": "Ball"})
    shutil.rmtree(run / "rollouts")

    chain, env = OptionChain.load(run), gym.make(LISTED, scale=50)
    policy, reach = chain.policy(), chain.policy("Action->bat", parameter=(-1.99, -2.6))
    (_, info), score = env.reset(seed=0), 0
    for _ in range(300):
        _, reward, _, _, info = env.step(policy.act(None, objects=info["objects"]))
        score += reward
    assert score >= 6  # a return takes 46 steps
    for _ in range(20):
        info = env.step(reach.act(objects=info["objects"]))[4]
    assert info["objects"]["bat"][1] == pytest.approx(-2.6, abs=toy.BAT_SPEED / 50)
    with pytest.raises(UsageError, match="Give act the objects too"):
        policy.act(None)

    given = {"run_dir": run, "record_rollouts": tmp_path / "play"}
    optionchain.record_rollouts("bat->Ball", run_dir=run, out=tmp_path / "play", max_steps=80)
    dumped = optionchain.dump_focus(**given)
    bat = next(csv.DictReader((tmp_path / "play" / "focus_dumps.csv").read_text().splitlines()))
    assert float(bat["row"]) == pytest.approx((toy.BAT_ROW + 0.5) / 50 - 3)
    assert (bat["class"], bat["lives"], bat["edge"]) == ("bat", "0", "bat->Ball")
    dataset = optionchain.generate_soft_dataset(out=tmp_path / "soft.npz", **given)
    states = chain.states(None, dumped.dump)[0]
    np.testing.assert_allclose(np.load(dataset.out)["states"], states, atol=0.05)

    shutil.copytree(tmp_path / "play", run / "rollouts")
    optionchain.write_report(run)
    page = (run / "report.html").read_text()
    assert "drawn from their positions" in page and 'alt="A crop of Ball"' in page
    objects = Objects.load(chain.folder.objects)
    picture = objects.picture(NO_PICTURE, ["Ball"], np.array([(10.5, 20.5)]))
    assert np.argwhere(picture.any(axis=2)).mean(axis=0).tolist() == [10.5, 20.5]
