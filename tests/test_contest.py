"""A trained edge is replaced only by one that has beaten it, whatever the command."""

import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from coins import GAME_STEPS, Coins
from conftest import command, contents
from freeze_v4 import actions_taken
from test_release import ACTIONS, released_run
from test_version_1 import stored_run

import optionchain
from optionchain.discovery.match import Match, Played, beats, worst_ending
from optionchain.discovery.verdicts import read_verdicts
from options import OptionChain
from options.storage import load_edge
from rollouts import open_rollouts
from rollouts.storage.ledger import StepLedger

GAME = "--env", "coins:CoinBoard-v0", "--objects", "info"
AGENT = "Hero->Reward"


@pytest.mark.parametrize(
    ("new", "old", "expected"),
    [
        ([5, 7], [1, 3], True),  # t = 4 / sqrt(2) = 2.83, and 1.886 is needed
        ([3.5, 5.5], [1, 3], False),  # t = 1.77
        ([2, 2], [1, 1], True),
        ([2, 2], [2, 2], False),
        ([1, 3], [5, 7], False),
        ([0, 0, 30], [4, 5, 6], False),  # one lucky game
    ],
)
def test_one_side_beats_the_other_by_a_t_test(new, old, expected):
    assert beats(new, old) is expected


def test_an_equal_rival_seldom_wins_and_a_worse_one_hardly_ever():
    games = np.random.default_rng(0).normal(size=(2000, 2, 4))
    assert np.mean([beats(new, old) for new, old in games]) == pytest.approx(0.1, abs=0.02)
    assert np.mean([beats(new - 1, old) for new, old in games]) < 0.01


def test_better_options_do_not_win_with_a_clearly_lower_score():
    match = Match(0, 0, old=(Played(9, 1), Played(10, 2)), new=(Played(9, 8), Played(9, 9)))
    assert match.new_wins(by_score=False) and not match.new_wins(by_score=True)
    match.new = Played(2, 8), Played(3, 9)
    assert not match.new_wins(by_score=False)
    match.new = (Played(99, 99),)
    assert not match.new_wins(by_score=True)


def test_a_match_takes_an_eighth_of_the_steps_and_more_only_for_its_first_two_games():
    match = Match(began_at=1000, cap=25_000)
    assert (match.game_steps(3000), Match(0, 10**6).game_steps(3000)) == (3000, 27_000)
    match.old = (Played(0, 0),)
    assert (match.steps_for_old(1000 + 2900), match.steps_for_new(3900, 0)) == (8000 - 2900, 0)
    match.old *= 2
    assert (match.steps_for_old(1000 + 2000), match.steps_for_old(1000 + 2002)) == (6000, 0)
    assert (match.steps_for_new(3000, 0), match.steps_for_new(7000, 0)) == (3000, 8000)
    assert match.steps_for_new(3000, least=6000) == 6000


def test_the_worst_ending_is_the_most_that_the_rest_of_a_game_has_lost():
    rewards, starts = np.array([-5, 9, -2, 1, -3, 4.0, -1]), np.array([1, 0, 0, 0, 0, 1, 0], bool)
    assert (worst_ending(rewards, starts), worst_ending(np.abs(rewards), starts)) == (-4, 0)


@pytest.fixture(scope="module")
def coins(tmp_path_factory):
    """Finished runs, by their quality."""
    folder = tmp_path_factory.mktemp("coins")
    for name, steps in (("good", 4000), ("poor", 400)):
        assert (
            command(
                "discover-chain", *GAME, "--run-dir", folder / name, "--max-steps", steps
            ).status
            == 0
        )
    assert score(folder / "good") > 10 > 5 > score(folder / "poor")
    return folder


@pytest.fixture
def good(coins, tmp_path):
    return Path(shutil.copytree(coins / "good", tmp_path / "run"))


@pytest.fixture
def poor(coins, tmp_path):
    return Path(shutil.copytree(coins / "poor", tmp_path / "run"))


def score(run, **keywords):
    return optionchain.evaluate(run_dir=run, episodes=5, **keywords).mean


def train(name, run, steps, *flags):
    return command(name, "--run-dir", run, "--max-steps", steps, *flags, "--json").json


def interrupt(monkeypatch, after, name, run, steps, *flags):
    monkeypatch.setattr(Coins, "interrupt_at", Coins.steps_taken + after)
    assert command(name, "--run-dir", run, "--max-steps", steps, *flags).status == 130


@pytest.mark.parametrize(
    ("name", "steps", "flags"),
    [
        ("discover-chain", 4100, ()),
        ("discover-chain", 4400, ()),
        ("discover-chain", 5500, ("--optimizer-form", "ppo")),
        ("train-edge", 4200, ("--train-edge", AGENT)),
        (
            "train-edge",
            4200,
            (f"--train-edge={AGENT}", "--optimizer-form=race", "--set=values.batch=64"),
        ),
        ("train-edge", 4200, ("--train-edge", "Action->Reward")),
        ("train-edge", 4400, ("--train-edge", "Action->Hero")),
    ],
)
def test_a_good_agent_stays_and_plays_as_it_did(name, steps, flags, good):
    before, edges = actions_taken(good, None), OptionChain.load(good).edges
    result = train(name, good, steps, *flags)
    assert (result["comparison"]["replaced"], result["stale_edges"]) == (False, [])
    assert set(edges) <= set(result["edges"]) and result["edges"][-1] == AGENT
    assert actions_taken(good, None) == before
    assert not (good / "draft").exists()


def test_a_better_agent_takes_over_and_every_step_of_the_match_counts(poor):
    first = Coins.steps_taken
    result = train("discover-chain", poor, 5500)
    assert Coins.steps_taken - first + 400 == result["env_steps"] <= 5500
    assert len(open_rollouts(poor / "rollouts")) == result["env_steps"]
    comparison = result["comparison"]
    assert comparison["replaced"] and min(comparison["new"]) > max(comparison["old"])
    assert score(poor) > 10
    before = contents(poor)
    assert train("discover-chain", poor, 5500)["comparison"] is None
    assert contents(poor) == before


def test_with_too_few_steps_to_tell_even_a_poor_agent_stays(poor):
    comparison = train("discover-chain", poor, 400 + 5 * GAME_STEPS)["comparison"]
    assert not comparison["replaced"] and "too few" in comparison["reason"]
    assert (poor / "edges" / "Hero-to-Reward" / "latest" / "edge.json").exists()
    comparison = train("discover-chain", poor, 400 + (5 + 6) * GAME_STEPS)["comparison"]
    assert len(comparison["old"]) == len(comparison["new"]) == 2


@pytest.mark.slow
def test_an_agent_that_outlives_its_steps_wins_though_points_can_be_lost(tmp_path):
    game = "--env", "coins:Hungry", "--objects", "info"
    train("discover-chain", tmp_path, 400, *game)
    assert train("discover-chain", tmp_path, 8000)["comparison"]["replaced"]
    assert score(tmp_path, max_steps=1000) > 30


def test_a_higher_budget_after_an_interruption_keeps_the_match(poor, monkeypatch):
    interrupt(monkeypatch, 4700, "discover-chain", poor, 5500)
    assert train("discover-chain", poor, 5600)["comparison"]["replaced"]


def test_an_agent_below_the_top_must_beat_its_old_self(good):
    before = actions_taken(good, AGENT)
    train("train-edge", good, 4300, "--train-edge", "Action->Reward", "--optimizer-form", "ppo")
    slow = "--set", "values.learning_rate=1e-5"
    comparison = train("train-edge", good, 6000, "--train-edge", AGENT, *slow)["comparison"]
    assert (comparison["old_edge"], comparison["replaced"]) == (AGENT, False)
    assert actions_taken(good, AGENT) == before


def test_discovery_must_beat_the_agent_below_the_top_whose_name_it_takes(good):
    before = actions_taken(good, AGENT)
    train("train-edge", good, 4300, "--train-edge", "Action->Reward", "--optimizer-form", "ppo")
    weak = "--set", "values.learning_rate=2e-4", "values.replay_ratio=2"
    comparison = train("discover-chain", good, 7500, *weak)["comparison"]
    assert (comparison["old_edge"], comparison["replaced"]) == (AGENT, False)
    assert actions_taken(good, AGENT) == before


def test_discovery_replaces_a_poor_top_agent_and_a_poor_one_below_it(poor):
    train("train-edge", poor, 700, "--train-edge", "Action->Reward", "--optimizer-form", "ppo")
    result = train("discover-chain", poor, 6500)
    assert result["comparison"]["replaced"] and result["edges"][-2:] == ["Action->Reward", AGENT]
    assert score(poor) > 10


def test_naming_its_own_learner_does_not_replace_an_agent_below_the_top(good):
    before = actions_taken(good, AGENT)
    train("train-edge", good, 4300, "--train-edge", "Action->Reward", "--optimizer-form", "ppo")
    flags = "--train-edge", AGENT, "--optimizer-form", "race", "--set", "values.learning_rate=1e-5"
    assert not train("train-edge", good, 4600, *flags)["comparison"]["replaced"]
    assert actions_taken(good, AGENT) == before


@pytest.mark.parametrize("after", [200, 2500, 4700], ids=["old games", "training", "new games"])
def test_an_interrupted_contest_leaves_the_old_agent_playing_and_goes_on(after, poor, monkeypatch):
    before = actions_taken(poor, None)
    interrupt(monkeypatch, after, "discover-chain", poor, 5500)
    assert actions_taken(poor, None) == before
    played = json.loads((poor / "draft" / "match.json").read_text())["match"]
    comparison = train("discover-chain", poor, 5500)["comparison"]
    for side in ("old", "new"):
        assert comparison[side][: len(played[side])] == [game[0] for game in played[side]]
    assert played["old"] and comparison["replaced"] and score(poor) > 10


def test_another_command_drops_an_interrupted_draft(good, monkeypatch):
    before = actions_taken(good, None)
    interrupt(monkeypatch, 900, "discover-chain", good, 5500, "--optimizer-form", "ppo")
    assert train("train-focus", good, 5500)["comparison"] is None
    assert actions_taken(good, None) == before


def test_another_learner_that_is_named_for_an_edge_is_saved_with_both_figures(good):
    flags = "--train-edge", AGENT, "--optimizer-form", "ppo"
    outcome = command("train-edge", "--run-dir", good, "--max-steps", 4600, *flags)
    assert OptionChain.load(good).edge().record.config.optimizer_form == "ppo"
    old, new = map(float, outcome.out.split("Mean score: old ")[1][:-2].split(", new "))
    assert old > 10 > new
    flags = "--train-edge", "Action->Hero", "--optimizer-form", "dqn"
    comparison = train("train-edge", good, 5400, *flags)["comparison"]
    assert (comparison["measure"], comparison["replaced"]) == ("success rate", True)
    assert comparison["old"] and comparison["new"]


def test_weights_that_lost_their_match_are_trained_further(good):
    train("train-edge", good, 4600, "--train-edge", AGENT, "--optimizer-form", "a2c")
    latest = good / "edges" / "Hero-to-Reward" / "latest" / "edge.json"
    for steps in (5200, 5800):
        assert not train("train-edge", good, steps, "--train-edge", AGENT, "--load-weights")[
            "comparison"
        ]["replaced"]
    assert OptionChain.load(good).multi_option().model.progress["steps"] == 600
    assert load_edge(latest).model.progress["steps"] == 600 + 2 * 400


def test_a_carried_agent_outlasts_an_edge_below_it_that_fails_its_trial(coins, tmp_path):
    """The wind spoils the trials of the motion edge, which the value net does not call."""
    windy = {"env_kwargs": {"wind": 2}, "from_run": coins / "good", "run_dir": tmp_path}
    result = optionchain.discover_chain(**windy, max_steps=600)
    then, now = json.loads((tmp_path / "transfer.json").read_text())["rates"]["Action->Hero"]
    assert now < then / 2
    assert result.transfer[AGENT] == "carried over"
    assert score(tmp_path) == score(coins / "good", env_kwargs={"wind": 2}) > 7


def test_a_carried_agent_that_no_longer_works_is_replaced(coins, tmp_path):
    swapped = {"env_kwargs": {"swapped": True}, "from_run": coins / "good", "run_dir": tmp_path}
    result = optionchain.discover_chain(**swapped, max_steps=9000)
    assert result.transfer["Action->Hero"] == result.transfer[AGENT] == "trained again"
    assert score(tmp_path) > 10


@pytest.mark.slow
def test_a_full_disk_just_after_the_race_does_not_cost_its_winner(tmp_path, monkeypatch):
    replace, last = Path.replace, Coins.steps_taken + 4000

    def filling(self, target):
        if Coins.steps_taken >= last and Path(target).name == "curve.csv":
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", filling)
        assert (
            command("discover-chain", *GAME, "--run-dir", tmp_path, "--max-steps", 4000).status == 2
        )
    train("discover-chain", tmp_path, 4000)
    assert score(tmp_path) > 10


@pytest.mark.slow
def test_a_slightly_higher_budget_after_an_interruption_learns_from_all_steps(
    tmp_path, monkeypatch
):
    interrupt(monkeypatch, 3950, "discover-chain", tmp_path, 4000, *GAME)
    train("discover-chain", tmp_path, 4100)
    assert score(tmp_path) > 10


@pytest.mark.slow
def test_an_interruption_keeps_the_trials_of_edges_of_events(tmp_path, monkeypatch):
    interrupt(monkeypatch, 6950, "discover-chain", tmp_path, 7000, *GAME)
    progress = json.loads((tmp_path / "edges/Hero-to-Reward/training/progress.json").read_text())
    assert len(progress["event_trials"]["touch Hero->Coin"]) > 10
    assert "Hero->Coin" in train("discover-chain", tmp_path, 7000)["edges"]


@pytest.mark.slow
@pytest.mark.parametrize("edge", ["Action->Paddle", "Paddle->Ball", "Ball->Reward"])
def test_a_few_more_steps_leave_a_chain_of_planners_as_it_was(edge, tmp_path):
    run = stored_run(tmp_path)
    before = actions_taken(run, None)
    result = train("train-edge", run, 8000, "--train-edge", edge)
    assert result["comparison"]["old_edge"] == "Ball->Reward"
    assert (result["stale_edges"], actions_taken(run, None)) == ([], before)


@pytest.mark.slow
def test_discovery_goes_on_in_a_run_that_has_a_grid(tmp_path):
    run = stored_run(tmp_path, "grid-v1")
    chain, spent = OptionChain.load(run), StepLedger(run / "ledger.json").spent
    result = train("discover-chain", run, spent + 300)
    assert (result["edges"][-1], result["comparison"]["replaced"]) == (chain.top, False)
    assert set(chain.edges) <= set(result["edges"])


def test_setting_the_player_back_gives_the_edges_back(tmp_path):
    run = released_run(tmp_path, "supplied")
    edges = OptionChain.load(run).edges
    moved = optionchain.edit_objects(run_dir=run, player="Platform", rename={"Player": "Hero"})
    assert moved.edges == ["Action->Hero"]
    assert optionchain.edit_objects(run_dir=run, player="Shot").edges == ["Action->Hero"]
    back = optionchain.edit_objects(run_dir=run, player="Hero", rename={"Hero": "Player"})
    assert (back.edges, back.stale_edges) == (edges, [])
    assert actions_taken(run, "Player->Reward") == ACTIONS["supplied"]["Player->Reward"]


@pytest.mark.slow
def test_adding_a_dropped_object_again_gives_the_edges_back(tmp_path):
    run = released_run(tmp_path, "planners")
    chain = OptionChain.load(run)
    path = chain.tracks()[:200].path("Ball")
    step = int(np.flatnonzero(np.abs(path[:, 0] - 30) < 3)[0])
    assert optionchain.edit_objects(run_dir=run, drop="Ball").edges == ["Action->Paddle"]
    optionchain.train_edge("Paddle->Reward", run_dir=run, optimizer_form="ppo", max_steps=8300)
    edges = optionchain.edit_objects(run_dir=run, add=("Ball", step, *path[step])).edges
    assert edges == ["Action->Paddle", "Paddle->Ball", "Paddle->Reward", "Ball->Reward"]
    assert optionchain.evaluate(run_dir=run, episodes=1).mean >= 12


@pytest.mark.slow
@pytest.mark.parametrize("retrained", ["Player->Reward", "Action->Player"])
def test_undoing_an_edit_gives_back_edges_that_were_trained_again_meanwhile(retrained, tmp_path):
    run = released_run(tmp_path, "supplied")
    edges, spent = OptionChain.load(run).edges, StepLedger(run / "ledger.json").spent
    optionchain.edit_objects(run_dir=run, player="Platform")
    optionchain.train_edge(retrained, run_dir=run, optimizer_form="ppo", max_steps=spent + 300)
    meanwhile = actions_taken(run, retrained)
    back = optionchain.edit_objects(run_dir=run, player="Player")
    assert (back.edges, back.stale_edges) == (edges, [])
    assert actions_taken(run, None) == ACTIONS["supplied"]["Player->Reward"]
    if retrained == "Player->Reward":
        optionchain.edit_objects(run_dir=run, player="Platform")
        assert actions_taken(run, retrained) == meanwhile


@pytest.mark.parametrize(
    ("name", "dropped", "place"),
    [("supplied", "Player", ()), ("supplied", "Shot", (0, 5, 5)), ("planners", "Ball", ())],
)
def test_adding_a_name_alone_undoes_its_drop(name, dropped, place, tmp_path):
    run = released_run(tmp_path, name)
    chain, hypotheses = OptionChain.load(run), read_verdicts(OptionChain.load(run).folder)[0]
    assert optionchain.edit_objects(run_dir=run, drop=dropped).made_stale
    outcome = command("edit-objects", "--run-dir", run, "--add", dropped, *place, "--json").json
    assert (outcome["edges"], outcome["stale_edges"]) == (chain.edges, [])
    assert actions_taken(run, None) == ACTIONS[name][chain.top]
    kept = [{v.edge for v in of if v.kept} for of in (hypotheses, read_verdicts(chain.folder)[0])]
    assert kept[0] == kept[1]


@pytest.mark.parametrize("name", ["grid-v1", "crowd-v1"])
def test_a_dropped_group_comes_back_after_other_edits(name, tmp_path):
    run = stored_run(tmp_path, name)
    chain, before = OptionChain.load(run), actions_taken(run, None)
    group = next(iter(chain.objects.counts))
    optionchain.edit_objects(run_dir=run, drop=group)
    optionchain.edit_objects(run_dir=run, rename={"Paddle": "Bat"})
    result = optionchain.edit_objects(run_dir=run, add=group, rename={"Bat": "Paddle"})
    assert (result.edges, result.stale_edges) == (chain.edges, [])
    assert actions_taken(run, None) == before


def edit(run, **flags):
    return optionchain.edit_objects(run_dir=run, **flags)


def retrain(run, edge, learner="ppo", **flags):
    cap = StepLedger(run / "ledger.json").spent + 300
    optionchain.train_edge(edge, run_dir=run, optimizer_form=learner, max_steps=cap, **flags)


def standing(run):
    """The top edge's name, and each fresh edge's identity."""
    chain = OptionChain.load(run)
    return chain.top, {name: chain.edge(name).record.identity for name in chain.edges}


BLIND = {"learner": "dqn", "state_names": ["Player"], "state_forms": ["bounds"]}
"""The flags of an agent that reads no object but the player."""


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["Player->Reward", "Action->Reward"])
@pytest.mark.parametrize("was_undone", [False, True])
def test_undoing_an_edit_leaves_an_agent_that_it_did_not_make_stale(agent, was_undone, tmp_path):
    run = released_run(tmp_path, "supplied")
    edit(run, drop="Shot" if was_undone else "Decoy")
    if was_undone:
        edit(run, add="Shot")
    retrain(run, agent, **BLIND)
    before = standing(run)
    assert before[0] == agent and agent not in edit(run, drop="Shot").made_stale
    edit(run, add="Shot")
    assert standing(run) == before


@pytest.mark.slow
def test_a_lower_edge_comes_back_onto_the_edges_that_were_trained_meanwhile(tmp_path):
    run = released_run(tmp_path, "supplied")
    assert edit(run, drop="Coin").made_stale == ["Player->Coin"]
    retrain(run, "Action->Player")
    retrain(run, "Player->Reward")
    (_, edges), actions = standing(run), actions_taken(run, None)
    changes = edit(run, add="Coin").changes
    assert changes == ["Added Coin.", "Player->Coin is back as it was before an earlier edit."]
    assert edges.items() < standing(run)[1].items() and actions_taken(run, None) == actions


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["Player->Reward", "Action->Reward"])
def test_top_agents_change_places_with_their_lower_edges_at_each_undo_and_redo(agent, tmp_path):
    run = released_run(tmp_path, "supplied")
    edit(run, drop="Shot")
    retrain(run, "Action->Player")
    retrain(run, agent, **BLIND)
    meanwhile = actions_taken(run, None)
    changes = " ".join(edit(run, add="Shot").changes)
    assert "Action->Player is back as it was before an earlier edit, in the place of" in changes
    assert agent in changes
    edit(run, drop="Shot")
    assert (standing(run)[0], actions_taken(run, None)) == (agent, meanwhile)
    edit(run, add="Shot")
    assert actions_taken(run, None) == ACTIONS["supplied"]["Player->Reward"]


@pytest.mark.slow
def test_an_agent_that_stood_in_does_not_replace_the_one_that_has_come_back(tmp_path):
    run = released_run(tmp_path, "supplied")
    before = standing(run)
    edit(run, drop="Shot")
    retrain(run, "Player->Reward", **BLIND | {"state_names": ["Platform"]})
    assert "Player->Reward" in edit(run, drop="Platform").made_stale
    edit(run, add="Shot")
    edit(run, add="Platform")
    assert standing(run) == before


@pytest.mark.parametrize("name", ["supplied", "planners"])
def test_objects_that_are_added_again_have_their_old_columns(name, tmp_path):
    run = released_run(tmp_path, name)
    chain, before = OptionChain.load(run), standing(run)
    names, columns = chain.objects.names, chain.tracks().names
    for dropped in names[:2]:
        edit(run, drop=dropped)
    edit(run, add=names[:2])
    chain = OptionChain.load(run)
    assert (chain.objects.names, chain.tracks().names, standing(run)) == (names, columns, before)
    assert actions_taken(run, None) == ACTIONS[name][chain.top]


def test_undoing_an_edit_that_made_nothing_stale_replaces_no_edge(good):
    optionchain.edit_objects(run_dir=good, player="Hero")
    optionchain.train_edge(AGENT, run_dir=good, optimizer_form="ppo", max_steps=4300)
    optionchain.edit_objects(run_dir=good, player="Hero")
    assert OptionChain.load(good).edge().record.config.optimizer_form == "ppo"


def test_adding_a_name_alone_undoes_its_merge(tmp_path, monkeypatch):
    monkeypatch.setattr("object_recognition.corrections.SURVEYED_STEPS", 100)
    run = released_run(tmp_path, "events")
    chain = OptionChain.load(run)
    assert optionchain.edit_objects(run_dir=run, merge=("GroupC", "GroupB")).made_stale
    assert optionchain.edit_objects(run_dir=run, add="GroupB").edges == chain.edges
    assert actions_taken(run, None) == ACTIONS["events"][chain.top]
    with pytest.raises(optionchain.UsageError, match='No object "Key" was dropped'):
        optionchain.edit_objects(run_dir=run, add="Key")


def test_an_object_that_takes_the_name_of_a_dropped_one_does_not_get_its_edges(tmp_path):
    run = released_run(tmp_path, "supplied")
    edges = OptionChain.load(run).edges
    result = optionchain.edit_objects(run_dir=run, drop="Shot", rename={"Coin": "Shot"})
    assert "Action_Player->Shot" in result.stale_edges
    optionchain.edit_objects(run_dir=run, rename={"Shot": "Coin"})
    assert optionchain.edit_objects(run_dir=run, add="Shot").edges == edges
    assert actions_taken(run, None) == ACTIONS["supplied"]["Player->Reward"]
