"""What discovery keeps and rejects, on true positions; and the race, on planted scores."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from test_version_1 import stored_run
from truth import start_run, true_positions

import optionchain
from changepoint import Evidence
from optionchain.discovery.open_search import OpenSearch
from optionchain.discovery.plan import EdgePlan
from optionchain.discovery.proposals import Proposal, one_for_each_head, strongest
from options import Hypothesis, OptionChain, edge_kinds
from options.agent.race import Candidate, Race, pooled_spread, ranking, reward_per_game, rivals
from options.approximators.base import ActionChoice
from options.budget import Budget
from options.intervention import intervene
from options.kinds.bounce.planner import ContactPlanner
from options.play.monitor import Trial
from options.record import EdgeConfig
from options.storage import save_edge
from options.training.progress import Progress, RaceState
from options.training.trials import by_window, later_trials
from rollouts.settings import DEFAULTS
from rollouts.tracks import Tracks


def reasons(result):
    return {verdict["edge"]: verdict["reason"] for verdict in result.hypotheses}


@pytest.mark.slow
def test_a_follower_and_useless_options_are_not_kept_unless_the_edge_is_named(
    tmp_path, monkeypatch
):
    def stay(self, states, parameters, failures):
        return ActionChoice(np.tile([0.0, 1, 0], (self.num_options, len(states), 1)))

    monkeypatch.setattr(ContactPlanner, "decide", stay)
    env = "toy:RallyShadowed-v0"
    with true_positions(env):
        result = optionchain.discover_chain(run_dir=start_run(tmp_path, env), max_steps=6000)
        assert reasons(result)["Action->Object1"] == "it only follows what the action moves"
        assert reasons(result)["Paddle->Ball"] == "its trials are too few"
        assert result.edges == ["Action->Paddle", "Paddle->Reward"]
        assert not (tmp_path / "edges" / "Paddle-to-Ball").exists()

        named = optionchain.train_edge("Paddle->Ball", run_dir=tmp_path, max_steps=6500)
        assert "Paddle->Ball" in named.edges


@pytest.mark.slow
def test_a_class_is_found_named_and_seen_by_the_agent(tmp_path):
    flags = {"env": "toy:RallyTraffic-v0", "run_dir": tmp_path, "max_steps": 3500}
    result = optionchain.train_edge("Paddle->Reward", **flags)
    assert result.objects["GroupA"] == {"size": [3, 6], "instances": 3}
    assert result.objects["Paddle"] == {"size": [2, 10]}
    assert ("Action", "set") in OptionChain.load(tmp_path).edge().state.forms


def proposal(form, z, tail="Paddle", uses=()):
    plan = EdgePlan.of(edge_kinds[form](), "Paddle->Ball", EdgeConfig())
    return Proposal(Hypothesis("Ball", (tail,), uses), plan, Evidence(1, 0, z, z >= 3.5))


def test_of_two_kinds_the_stronger_wins_unless_the_other_explains_it():
    def winner(bounce, push):
        return strongest([proposal("bounce", bounce), proposal("push", push)]).plan.kind.form

    assert [winner(9, 1), winner(2, 1), winner(1, 2), winner(9, 4)] == ["bounce"] * 2 + ["push"] * 2


def test_a_rejected_kind_does_not_hide_an_undecided_one():
    open_ = replace(proposal("bounce", 0), evidence=Evidence(1, 2, -0.4, False, decided=False))
    assert strongest([proposal("push", 0), open_]).by_data().outcome == "undecided"


def test_an_edge_gets_every_tail_that_holds_and_acts_through_the_strongest():
    tails = [proposal("bounce", z, tail) for tail, z in [("A", 9), ("B", 1), ("C", 4)]]
    assert one_for_each_head(tails)[0].hypothesis.name == "C_A->Ball"


def test_an_edge_that_uses_two_goes_stale_with_either(tmp_path):
    run = stored_run(tmp_path, "networks-v1")
    chain = OptionChain.load(run)
    both = [chain.edge(name) for name in ("Action_Paddle->Ball", "Paddle->Ball")]
    top, built_from = chain.edge("Ball->Reward"), tuple(edge.record.identity for edge in both)
    top.record = replace(top.record, built_from=built_from)
    save_edge(top, chain.folder.edge(top.name))
    lower = OptionChain.load(run).edge(top.name).lower_edges()
    assert [edge.name for edge in lower] == ["Action->Paddle", "Paddle->Ball", both[0].name]

    for edge in both:
        retrained = replace(edge, record=replace(edge.record, identity="new"))
        save_edge(retrained, chain.folder.edge(edge.name))
        assert top.name not in OptionChain.load(run).edges
        save_edge(edge, chain.folder.edge(edge.name))
        assert top.name in OptionChain.load(run).edges


def test_the_intervention_seldom_passes_by_luck_over_all_its_looks():
    rng = np.random.default_rng(0)

    def passes(rate):
        def trials(chance):
            return [Trial(0, 0 if rng.random() < chance else -1, 0) for _ in range(15)]

        kind = edge_kinds["bounce"]()
        task = SimpleNamespace(
            edge=SimpleNamespace(kind=kind, rewards=[None], trained_options=None),
            ledger=SimpleNamespace(spent=0, remaining=4000),
            budget=Budget(),
            settings=DEFAULTS,
            progress=Progress([]),
            checkpoint=lambda options: None,
            trials=trials(rate),
            play_at_random=lambda steps: trials(0.3) if steps else [],
            play=lambda options, steps: task.trials.extend(trials(rate)),
        )
        return intervene(task, 4000).significant

    assert np.mean([passes(0.3) for _ in range(500)]) < 0.02
    assert np.mean([passes(0.8) for _ in range(100)]) > 0.95


@pytest.mark.parametrize(
    ("obeys", "contacts", "count", "reason"),
    [
        (True, 1, 60, "its options beat chance"),
        (False, 1, 200, "its options all behave alike"),
        (False, 0.12, 400, "its options did no better than chance"),
        (True, 0.5, 1, "its trials are too few"),
    ],
)
def test_planted_options_get_their_verdict(obeys, contacts, count, reason):
    rng = np.random.default_rng(0)

    def trials(obeys, contacts):
        asked, shown = rng.integers(4, size=(2, count))
        shown = np.where(rng.random(count) < contacts, asked if obeys else shown, -1)
        return [Trial(option, mode, 0) for option, mode in zip(asked, shown, strict=True)]

    task = SimpleNamespace(
        edge=SimpleNamespace(kind=edge_kinds["bounce"](), rewards=[None] * 4, trained_options=None),
        ledger=SimpleNamespace(spent=0, remaining=4000),
        budget=Budget(),
        settings=DEFAULTS,
        progress=Progress([]),
        checkpoint=lambda options: None,
        trials=trials(obeys, contacts),
        play_at_random=lambda steps: trials(False, 0.12) if steps else [],
        play=lambda options, steps: task.trials.extend(trials(obeys, contacts)),
    )
    one = Proposal(
        Hypothesis("Ball", ("Paddle",)),
        EdgePlan.of(task.edge.kind, "Paddle->Ball", EdgeConfig()),
        None,
    )
    assert one.by_trials(intervene(task, 4000)).reason == reason


def test_the_first_half_of_the_learners_steps_does_not_count_against_chance():
    early, late = [Trial(0, -1, 0, steps=2)] * 50, [Trial(0, 0, 1, steps=50)] * 3
    task = SimpleNamespace(trials=early + late, progress=SimpleNamespace(measured_from=52))
    assert later_trials(task) == late
    task.progress.measured_from = 0
    assert later_trials(task) == early + late


@pytest.mark.parametrize(
    ("as_asked", "returned", "contacts", "is_merged", "is_kept"),
    [
        (26, 60, 0.6, False, False),  # often as asked by luck, and no more returns than chance
        (18, 70, 0.6, True, False),  # more returns by luck
        (18, 70, 0.95, True, True),
        (20, 95, 0.95, True, True),  # too seldom as asked to beat chance at that
    ],
)
def test_merged_options_must_beat_chance_at_any_bounce(
    as_asked, returned, contacts, is_merged, is_kept, monkeypatch
):
    """The first counts are of 100 trials. Later ones have `contacts`, and random play's 60%."""
    kind, rng = edge_kinds["bounce"](), np.random.default_rng(0)
    edge = SimpleNamespace(kind=kind, rewards=[None] * 4, trained_options=None)

    def trials(contacts, steps):
        modes, count = len(edge.rewards), steps // 10
        shown = np.where(np.arange(count) < contacts * count, rng.integers(modes, size=count), -1)
        return [Trial(0, mode, 0, options=modes) for mode in shown]

    def merge(edge):
        edge.rewards = [None]
        return True

    monkeypatch.setattr(kind, "merge_options", merge)
    first = [0] * as_asked + [1] * (returned - as_asked) + [-1] * (100 - returned)
    task = SimpleNamespace(
        edge=edge,
        ledger=SimpleNamespace(spent=0, remaining=4000),
        budget=Budget(),
        settings=DEFAULTS,
        progress=Progress([]),
        checkpoint=lambda options: None,
        trials=[Trial(0, mode, 0, options=4) for mode in first],
        play_at_random=lambda steps: trials(0.6, steps),
        play=lambda options, steps: task.trials.extend(
            trials(contacts, steps * (edge.rewards == [None]))
        ),
    )
    tests = intervene(task, 4000, may_merge=True)
    assert (tests.is_merged, tests.significant) == (is_merged, is_kept)
    assert tests.gain.chance == pytest.approx(0.6 if is_merged else 0.15, abs=0.02)


def test_a_kind_that_sets_its_pace_is_not_merged(monkeypatch):
    """Its control is counted by windows of steps, which say nothing of trials."""
    kind, trials = edge_kinds["bounce"](), [Trial(0, 1, 0, steps=150, options=4)] * 30
    monkeypatch.setattr(kind, "sets_pace", True)
    monkeypatch.setattr(kind, "merge_options", lambda edge: pytest.fail("It was asked to merge."))
    task = SimpleNamespace(
        edge=SimpleNamespace(kind=kind, rewards=[None] * 4, trained_options=None),
        ledger=SimpleNamespace(spent=0, remaining=4000),
        budget=Budget(),
        settings=DEFAULTS,
        progress=Progress([]),
        checkpoint=lambda options: None,
        trials=trials,
        play_at_random=lambda steps: trials[: steps // 150],
        play=lambda options, steps: None,
    )
    assert not intervene(task, 4000, may_merge=True).is_merged


@pytest.mark.slow
def test_a_planner_that_returns_the_ball_but_does_not_aim_keeps_one_option(tmp_path, monkeypatch):
    monkeypatch.setattr("options.kinds.bounce.fit.COARSE_CREDIT", 0)
    env = "toy:RallyLagging-v0"
    with true_positions(env):
        run = start_run(tmp_path, env)
        result = optionchain.discover_chain(run_dir=run, max_steps=12_000)
        assert optionchain.evaluate("Paddle->Ball", run_dir=run, episodes=1, max_steps=300).mean > 3
    assert reasons(result)["Paddle->Ball"].endswith("did not differ, and are now one")
    (option,) = result.options["Paddle->Ball"]
    assert (option["description"], option["success_rate"] > 0.8) == (
        "Ball bounces off Paddle",
        True,
    )


@pytest.mark.slow
def test_an_undecided_edge_is_taken_up_when_later_play_shows_it(tmp_path):
    env = "toy:Rally-v0"
    changes = [
        "budget.first_random_steps=500",
        "evidence.min_contacts=25",
        "race.review_steps=1000",
    ]
    with true_positions(env):
        run = start_run(tmp_path, env, 500)
        result = optionchain.discover_chain(run_dir=run, max_steps=12_000, set=changes)
    assert result.edges == ["Action->Paddle", "Paddle->Ball", "Ball->Reward"]
    stages = [stage["name"] for stage in json.loads((run / "timeline.json").read_text())["stages"]]
    assert stages.index("Paddle->Reward") < stages.index("Paddle->Ball")
    assert not (run / "edges" / "Paddle-to-Reward").exists()


def test_a_stronger_false_edge_does_not_take_a_reconsidered_true_one_down(monkeypatch):
    """An agent that follows the ball makes the actions seem to move it."""
    false, true = proposal("changepoint", 4.9, "Action"), proposal("bounce", 4.1, "Paddle")
    monkeypatch.setattr("optionchain.discovery.open_search.weigh_all", lambda *_: [false, true])
    verdicts = []
    search = SimpleNamespace(
        _run=SimpleNamespace(ledger=SimpleNamespace(spent=10, remaining=90, cap=100)),
        _undecided={},
        _kinds=[],
        _perception=None,
        _verdicts=SimpleNamespace(record=verdicts.append),
        _objection=lambda one: "it follows" if one is false else None,
        _screen=lambda one: one,
    )
    assert OpenSearch.reconsider(search)
    assert [(one.hypothesis.name, one.z) for one in search._reopened] == [("Paddle->Ball", 4.1)]
    assert [(one.edge, one.reason) for one in verdicts] == [("Action->Ball", "it follows")]


@pytest.mark.slow
def test_no_values_are_learned_if_a_planner_is_far_ahead_of_random_play(tmp_path):
    env, changes = "toy:Rally-v0", ["race.decisive_lead=2"]
    with true_positions(env):
        run = start_run(tmp_path, env)
        result = optionchain.discover_chain(run_dir=run, max_steps=10_000, set=changes)
    raced = {candidate["model_form"] for candidate in result.races["Ball->Reward"]}
    assert raced == {"preferences", "shot-values"}


@pytest.mark.parametrize(
    ("steps", "score", "is_decisive"), [(6000, 199, False), (5999, 6, True), (5999, 5, False)]
)
def test_a_decisive_lead_is_smaller_where_few_steps_are_left(steps, score, is_decisive):
    """A random game earns 2, so the lead is 200, or 6 in a short race."""
    random_play = SimpleNamespace(rewards=np.ones(2), starts=np.array([True, False]))
    data, ledger = SimpleNamespace(rollouts=lambda: random_play), SimpleNamespace(spent=0)
    task = SimpleNamespace(settings=DEFAULTS, budget=Budget(), data=data, ledger=ledger)
    race = Race(task, RaceState(300, {}), steps)
    planner = SimpleNamespace(model=SimpleNamespace(form="preferences"))
    race.candidates = [Candidate("aim", planner, [score])]
    assert race._has_decisive_lead() == is_decisive


def test_losses_count_toward_the_scale_of_random_play_and_no_reward_gives_none():
    starts = np.array([True, False, True, False])
    assert reward_per_game(np.array([-3, 1, 0, 2.0]), starts) == 3
    assert reward_per_game(np.zeros(4), starts) == np.inf


def test_a_motion_edge_is_tested_briefly():
    assert edge_kinds["changepoint"].allowance(Budget()).test_steps(90_000) == 1500


def test_successes_are_counted_in_the_window_in_which_they_end():
    trials = [Trial(0, 0, 1, steps=steps) for steps in (4, 6, 1, 14, 7)]  # ends: 4, 10, 11, 25, 32
    assert by_window(trials, [1, 1, 0.5, 0, 1], 39, 10) == [2, 0.5, 0]
    assert by_window([], [], 20, 10) == [0, 0]


def field(**scores):
    return [Candidate(name, None, games) for name, games in scores.items()]


def names(candidates):
    return [candidate.description for candidate in candidates]


def test_the_race_prefers_a_mean_that_is_known_well(monkeypatch):
    candidates = field(lucky=[10.5], steady=[8, 12, 8, 12, 8, 12, 8, 12], poor=[1, 1], unplayed=[])
    assert pooled_spread(candidates) == pytest.approx(((1.2**2 + 32) / 9) ** 0.5)
    assert names(ranking(candidates)) == ["steady", "lucky", "poor"]
    assert names(rivals(candidates)) == ["lucky", "steady"]
    monkeypatch.setattr("options.agent.race.CAUTION", 0)
    assert names(ranking(candidates))[0] == "lucky"


def test_the_race_stops_when_one_is_far_ahead():
    assert names(rivals(field(a=[20, 21], b=[3, 4]))) == ["a"]
    assert names(ranking(field(a=[], b=[]))) == ["a", "b"]


@pytest.mark.parametrize(
    ("row", "reason"), [(14.0, None), (11.0, "it mostly passes through Paddle")]
)
def test_a_head_that_overlaps_the_tail_for_long_does_not_bounce_off_it(row, reason):
    """The head goes to and fro. The tail goes with it for the last 20 steps before each turn,
    just outside its box or within it."""
    cols = np.abs(np.arange(1000) % 100 - 50.0)
    head = np.column_stack([np.full(1000, 10.0), cols])
    tail = np.column_stack([np.where(np.arange(1000) % 50 >= 30, row, 60), cols])
    starts, paths = np.arange(1000) == 0, np.stack([head, tail], axis=1)
    tracks = Tracks.from_sightings(["Ball", "Paddle"], paths, np.zeros(1000, int), starts)
    objects = SimpleNamespace(touch=lambda head, tail: np.array([4.0, 4.0]))
    given = tracks, objects, Hypothesis("Ball", ("Paddle",), ()), Evidence(20, 2, 9, True), []
    assert edge_kinds["bounce"]().objection(*given) == reason
