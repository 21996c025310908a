"""The rules of a game, on planted series, on scenes made by hand, and in stored runs."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import command, contents

import optionchain
from changepoint.attribution import Attribution
from object_recognition import ModelCollectionDAG
from object_recognition.catalogue import Catalogue, ObjectClass
from object_recognition.objects import Objects
from options import OptionChain, Rule
from options.world.consequences import Cause, causes_by_colour, fatal_contacts, paid_contacts
from options.world.gauge_rules import GaugeRules
from options.world.rule_finding import find_rules
from options.world.rules import SavedRules, save_rules, saved_rules
from rewards.events import Events
from rollouts.scenes import Scenes, make_instances
from rollouts.settings import DEFAULTS
from rollouts.tracks import Tracks

N = 20_000
GHOST, PELLET = ("Me", "Ghost"), ("Me", "Pellet")
STORED = Path(__file__).parent / "data" / "v4"


def series(seed, rate):
    return np.random.default_rng(seed).random(N) < rate


def test_an_effect_goes_to_its_cause_and_not_to_what_comes_with_that():
    shark = series(0, 0.005)
    bubbles, fatal = (shark & series(1, 0.8)) | series(2, 0.005), shark & series(3, 0.5)
    deaths = np.roll(fatal, 41) | series(4, 0.0005)
    fit = Attribution.with_one_delay(np.column_stack([shark, bubbles]), deaths, range(0, 80, 2), 2)
    assert fit.delays.tolist() == [40, 40]
    assert fit.explained() == pytest.approx([fatal.sum(), 0], abs=2)
    assert fit.z(np.array([True, False])) > 6 > 1 > fit.z(np.array([False, True]))


def test_each_cause_can_have_a_delay_of_its_own():
    coin, chest = series(0, 0.01), series(1, 0.01)
    paid = np.roll(coin, -1) | np.roll(chest, 6)
    fit = Attribution.with_own_delays(np.column_stack([coin, chest]), paid, range(-3, 9), 1)
    assert fit.delays.tolist() == [-1, 6]
    assert fit.explained() == pytest.approx([coin.sum(), chest.sum()], rel=0.03)


def test_unrelated_contacts_explain_nothing():
    for seed in range(5):
        causes = [Cause(("Me", f"C{k}"), "red", series((seed, k), 0.003 * k)) for k in range(1, 9)]
        assert not fatal_contacts(causes, series(seed, 0.003))
        assert not paid_contacts(causes, series(seed, 0.05))


def test_contacts_and_effects_that_share_only_their_busy_phases_make_no_rule():
    false_rules = 0
    for seed in range(10):
        is_busy = np.random.default_rng(seed).random(N // 500).repeat(500) < 0.3
        causes = [Cause(GHOST, "red", series((seed, 1), 0.04) & is_busy)]
        false_rules += len(fatal_contacts(causes, series((seed, 2), 0.01) & is_busy))
        false_rules += len(paid_contacts(causes, series((seed, 3), 0.08) & is_busy))
    assert false_rules == 0


def test_a_rare_deadly_colour_does_not_clear_a_common_one():
    red, white = series(0, 0.02), np.arange(N) % 3500 == 1000
    deaths = np.roll((red & series(1, 0.15)) | white, 20)
    fatal = fatal_contacts([Cause(GHOST, "red", red), Cause(GHOST, "white", white)], deaths)
    assert fatal[GHOST].condition == "" and fatal[GHOST].events > 0.9 * deaths.sum()


def test_a_ghost_kills_unless_it_is_blue_and_pays_if_it_is():
    red, pink, blue, pellets = (series(k, rate) for k, rate in enumerate([0.002] * 3 + [0.02]))
    causes = [Cause(GHOST, *pair) for pair in (("red", red), ("pink", pink), ("blue", blue))]
    causes.append(Cause(PELLET, "white", pellets))
    fatal = fatal_contacts(causes, np.roll(red | pink, 20))
    assert list(fatal) == [GHOST] and fatal[GHOST].condition == " unless it is blue"
    assert fatal[GHOST].events == pytest.approx((red | pink).sum(), abs=2)
    rewards = 200.0 * blue + 10.0 * pellets
    paid = paid_contacts(causes, rewards)
    assert [(one.condition, one.rate > 0.9) for one in paid.values()] == [
        (" if it is blue", True),
        ("", True),
    ]
    assert [one.reward for one in paid.values()] == pytest.approx([200, 10], rel=0.05)


def test_a_contact_has_the_colour_from_before_it():
    instances = make_instances((5, 2), height=4, width=4, identity=[0, 1], label=[0, 1])
    instances["col"][:, 1] = [30, 20, 10, 3, 3]
    instances["blue"][:2, 1] = instances["red"][2:, 1] = 200
    events = Events(instances, np.arange(5) == 0, np.array([4, 4]))
    (cause,) = causes_by_colour(GHOST, events, events.contacts(events.of_class((1,))))
    assert (cause.colour, cause.counts.tolist()) == ("blue", [0, 0, 0, 1, 0])


def dives(refilled_by_contact):
    """Lives of 800 steps. In each the air is refilled once, and then runs out."""
    steps = np.arange(N)
    time = steps % 800
    air = np.maximum(60 - np.where(time < 200, time, time - 200) // 9, 0)
    is_refill, is_up = time == 200, (np.abs(time - 200) < 5) & (not refilled_by_contact)
    places = np.column_stack([np.where(is_up, 10, 50 + steps % 7 * 10), steps % 110])
    tracks = Tracks.from_sightings(["Me"], 1.0 * places[:, None], 0 * steps, steps == 0)
    contacts = [Cause(("Me", "Tank"), "red", is_refill if refilled_by_contact else series(0, 0.01))]
    finder = GaugeRules(tracks, "Me", (6, 6), time == 780, "costs a life", contacts)
    return finder, air


@pytest.mark.parametrize(
    ("by_contact", "how"), [(True, "Me touches Tank"), (False, "Me is at row 10")]
)
def test_a_bar_that_runs_out_costs_a_life_and_something_refills_it(by_contact, how):
    finder, air = dives(by_contact)
    fatal, refill = finder.of("Air", air)
    assert (fatal.edge, fatal.description) == ("Air->Me", "Air running out costs a life")
    assert (refill.edge, refill.description) == ("Me->Air", f"Air is refilled when {how}")
    assert (fatal.count, refill.count) == pytest.approx((25, 25), abs=1)


def test_a_bar_may_be_fatal_when_full_and_one_that_is_not_fatal_has_no_rule():
    finder, air = dives(True)
    assert next(finder.of("Heat", 60 - air)).description == "Heat filling up costs a life"
    assert not list(finder.of("Clock", np.arange(N) % 333)) + list(finder.of("Line", 0 * air))


def test_a_run_of_a_release_has_rules_and_is_not_changed_by_asking(tmp_path):
    run = shutil.copytree(STORED / "events", tmp_path / "run")
    before = contents(run)
    rules = OptionChain.load(run).rules
    assert "spawn" in [rule.form for rule in rules] and contents(run) == before


def test_without_lives_a_trap_ends_the_game_a_flag_wins_it_and_mud_is_punished():
    steps, things = np.arange(6000), {"Trap": 0, "Flag": 1, "Mud": 2}
    met = np.random.default_rng(0).integers(3, size=300).repeat(20)
    instances = make_instances((6000, 2), height=4, width=4, red=200)
    instances["col"][:, 1], instances["label"][:, 1] = 60 - 3 * (steps % 20), 1 + met
    instances["identity"][:, 1] = 1 + steps // 20
    played = Tracks.from_sightings([], np.zeros((6000, 0, 2)), 0 * steps, steps == 0)
    scenes = replace(Scenes.empty(6000), instances=instances)
    is_met = steps % 20 == 19
    rewards, ends = is_met * np.array([0, 1, -0.01])[met], is_met & (met < 2)
    tracks = replace(played, rewards=rewards, lives=0 * steps, scenes=scenes)
    rollouts = SimpleNamespace(**vars(tracks), terminated=ends)
    catalogue = Catalogue.blank((84, 84), DEFAULTS)
    for name, label in ({"Me": -1} | things).items():
        catalogue.classes[name] = ObjectClass((label + 1,), 1, (4, 4), (200, 0, 0), (False, True))
    objects = Objects(ModelCollectionDAG(), {"Me": (4, 4)}, "", catalogue=catalogue, player="Me")
    rules = find_rules(tracks, rollouts, objects, [], DEFAULTS)
    assert {(rule.form, rule.description): rule.reward for rule in rules} == pytest.approx(
        {
            ("avoid", "Touching Trap ends the game"): 0,
            ("touch", "Touching Flag is rewarded"): 1,
            ("avoid", "Touching Mud is punished"): -0.01,
        },
        rel=0.02,
    )


def test_stored_rules_hold_only_for_their_objects_and_a_damaged_file_is_passed_over(tmp_path):
    run = shutil.copytree(STORED / "events", tmp_path / "run")
    chain, true_rules = OptionChain.load(run), OptionChain.load(run).rules
    first, second, *_ = chain.objects.classes
    saved = SavedRules([Rule("Paddle->Pie", "touch", "Touching Pie is rewarded", 9, 0.5, 2)], True)
    save_rules(chain.folder, chain.objects, saved)
    assert OptionChain.load(run).rules == saved.rules
    for edit in (
        lambda objects: objects.rename({first: second, second: first}),
        lambda objects: objects.forget(first),
        lambda objects: setattr(objects, "player", first),
    ):
        edit(objects := OptionChain.load(run).objects)
        assert saved_rules(chain.folder, objects) is None
    chain.folder.rules.write_text("{")
    assert OptionChain.load(run).rules == true_rules


@pytest.mark.slow
def test_training_without_scenes_neither_hides_nor_drops_the_rules_of_scenes(tmp_path):
    run = shutil.copytree(STORED / "supplied", tmp_path / "run")
    assert optionchain.train_edge("Action->Player", run_dir=run, max_steps=4200).rules == []
    chain = OptionChain.load(run)
    assert {rule.form for rule in chain.rules} == {"touch", "avoid", "ride", "spawn", "hit"}
    save_rules(chain.folder, chain.objects, SavedRules(chain.rules, is_complete=True))
    result = optionchain.train_edge("Action->Player", run_dir=run, max_steps=6000)
    assert result.env_steps > 4200 and result.rules == [vars(rule) for rule in chain.rules]


def test_two_edges_into_one_head_state_one_rule(tmp_path):
    chain = OptionChain.load(shutil.copytree(STORED.with_name("grid-v1"), tmp_path / "run"))
    assert {"Ball->Block", "Paddle_Ball->Block"} <= set(chain.edges)
    assert [rule.edge for rule in chain.rules if rule.form == "block"] == ["Ball->Block"]


def test_a_bounce_is_a_rule_that_training_prints_and_a_new_name_follows(trained, run_copy):
    (stored,) = trained[1].json["rules"]
    assert (stored["edge"], stored["form"]) == ("Paddle->Ball", "bounce")
    assert stored["description"].startswith("Ball bounces off Paddle")
    chain = OptionChain.load(run_copy)
    bounces = (chain.rewards()[0].changes_in(chain.tracks()) >= 0).sum()
    assert stored["count"] == pytest.approx(bounces, rel=0.05) and 0.7 < stored["rate"] <= 1
    shown = command(
        "train-edge", "--run-dir", run_copy, "--max-steps", trained[1].json["env_steps"]
    )
    assert f"{stored['description']}  {stored['count']:,} times" in shown.out
    optionchain.edit_objects(run_dir=run_copy, rename={"Ball": "Puck"})
    assert OptionChain.load(run_copy).rules[0].description.startswith("Puck bounces off Paddle")
