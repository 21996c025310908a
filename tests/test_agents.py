"""Runs of several agents: discovery for each, the three learners, and the commands on them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT, command, contents
from test_docs import examples
from toy_agents import ROWS, Tug

import optionchain
from optionchain.agents.turns import Turns
from optionchain.discovery import build
from optionchain.run.others import OpponentPool
from options import OptionChain
from options.approximators.layout import Layout
from options.approximators.network import Blueprint, LinearModel
from options.edge import Agent
from options.learners.joint.maddpg import Batch, Maddpg
from options.learners.settings import MaddpgSettings
from rollouts import UsageError, open_rollouts
from rollouts.envs.domains import MINI_DOUBLES
from rollouts.envs.environments import EnvSettings
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.storage.files import write_json

TUG, SECOND = "toy_agents:Tug", "b/../c"
SMALL = {"agents.turn_steps": 500, "budget.first_random_steps": 400, "values.replay_ratio": 8}


@pytest.fixture(scope="session")
def tug(tmp_path_factory):
    """From pixels, in two rounds, with an interruption in the third turn."""
    flags = {"env": TUG, "run_dir": tmp_path_factory.mktemp("tug"), "max_steps": 6000}
    before, step, drawn = Tug.steps_taken, Tug.step, []
    act = OpponentPool.__call__

    def interrupted(self, actions):
        if Tug.steps_taken - before == 3900:
            raise KeyboardInterrupt
        return step(self, actions)

    def watched(self, frame):
        drawn.append(self.playing and self.playing.folder.path)
        return act(self, frame)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OpponentPool, "__call__", watched)
        patch.setattr("optionchain.run.others.POOL_STEPS", 40)
        patch.setattr(Tug, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            optionchain.discover_chain(**flags, settings=SMALL)
        patch.setattr(Tug, "step", step)
        result = optionchain.discover_chain(**flags)
    return result, Tug.steps_taken - before, set(drawn)


def test_each_agent_finds_its_own_object_within_one_budget(tug):
    result, taken, _ = tug
    assert taken <= result.env_steps <= min(taken + 1, 6000)  # the interrupted step is charged
    chain = OptionChain.load(result.run_dir)
    assert chain.agents == list(result.agents) == ["0", SECOND]
    for agent, row in ROWS.items():
        own = chain.of(agent)
        assert own.edges == ["Action->Player", "Player->Reward"]
        assert np.nanmedian(own.tracks().path("Player")[:, 0]) == pytest.approx(row + 1, abs=0.5)
        assert own.folder.path.parent == Path(result.run_dir, "agents")
    assert len(chain.tracks()) >= taken - 250  # those in hand at the interruption are lost


def test_opponents_also_play_as_they_did_earlier(tug):
    result, _, drawn = tug
    first = Path(result.run_dir, "agents", "0")
    assert {None, first, *first.glob("versions/*")} <= drawn
    assert len(list(first.glob("versions/*"))) == 1


def test_policies_play_the_parallel_environment(tug):
    chain = OptionChain.load(tug[0].run_dir)
    env, policies = chain.make_env(), {agent: chain.policy(agent=agent) for agent in ROWS}
    frames, _ = env.reset(seed=0)
    for _ in range(30):
        frames = env.step({agent: policies[agent].act(frames[agent]) for agent in env.agents})[0]
    assert min(env.lefts.values()) > 25
    exec(examples(ROOT / "docs" / "agents.md").replace("runs/duel", tug[0].run_dir), {})
    with pytest.raises(UsageError, match=r"Give policy\(agent=NAME\)"):
        chain.policy()
    with pytest.raises(UsageError, match="Unknown agent"):
        chain.policy(agent="1")


def test_evaluation_gives_each_agents_scores_against_any_opponent(tug, tmp_path):
    run, before = tug[0].run_dir, contents(Path(tug[0].run_dir))
    together = optionchain.evaluate(run_dir=run, episodes=4, max_steps=40)
    first, second = (own.scores for own in together.agents.values())
    assert first == [-score for score in second] and together.mean == 0
    weaker = shutil.copytree(run, tmp_path / "weaker")
    for edge in list(weaker.glob("agents/*/edges/*Reward")):
        shutil.rmtree(edge)
    beaten = optionchain.evaluate(run_dir=run, episodes=4, max_steps=40, opponent=weaker)
    assert beaten.mean > 10
    flags = "--opponent", "random", "--video", tmp_path / "play.gif", "--json"
    random = command("evaluate", "--run-dir", run, *flags).json
    assert all(own["mean"] > 15 for own in random["agents"].values())
    assert len(list(tmp_path.glob("play-*.gif"))) == 2
    for flags, cause in [
        (("--opponent", tmp_path), "is neither"),
        (("--out", Path(run, "ledger.json")), "a name that the run needs"),
    ]:
        assert cause in command("evaluate", "--run-dir", run, *flags).err
    assert contents(Path(run)) == before


def test_dumps_datasets_and_the_report_cover_every_agent(tug, tmp_path):
    run = shutil.copytree(tug[0].run_dir, tmp_path / "run")
    played = optionchain.record_rollouts(
        "Player->Reward", run_dir=run, out=tmp_path / "played", max_steps=50
    )
    dumps = optionchain.dump_focus(run_dir=run, record_rollouts=played.out)
    assert [own.steps for own in dumps.agents.values()] == [50, 40]
    sets = optionchain.generate_soft_dataset(
        run_dir=run, out=tmp_path / "soft.npz", record_rollouts=played.out
    )
    assert [len(np.load(own.out)["states"]) for own in sets.agents.values()] == [50, 40]
    optionchain.evaluate(run_dir=run, episodes=2, out=tmp_path / "scores.json")
    assert list(json.loads((tmp_path / "scores.json").read_text())["agents"]) == ["0", SECOND]
    page = Path(optionchain.write_report(run).out).read_text()
    assert "agent 0</h1>" in page and f"agent {SECOND}</h1>" in page
    assert page.count("in 2 evaluation games") == 2
    assert "one at a time" in command("edit-objects", "--run-dir", run, "--drop", "Ball").err
    again = command("discover-chain", "--run-dir", run, "--max-steps", 6000)
    assert "complete for this budget" in again.err and f"Agent {SECOND}\n" in again.out


@pytest.mark.slow
def test_given_rollouts_are_charged_once_and_focus_models_are_shared(tmp_path):
    given = optionchain.record_rollouts(env=TUG, out=tmp_path / "given", max_steps=500).out
    run = optionchain.train_focus(env=TUG, run_dir=tmp_path / "run", record_rollouts=given)
    assert run.env_steps == 500
    assert [len(open_rollouts(f"{own.run_dir}/rollouts")) for own in run.agents.values()] == [
        500,
        400,
    ]
    first, second = map(OptionChain.load(run.run_dir).of, ROWS)
    mine, theirs = second.focus_models["Paddle"], first.focus_models["Ball"]
    assert all(map(torch.equal, mine.parameters(), theirs.parameters()))
    assert np.nanmedian(second.tracks().path("Paddle")[:, 0]) == pytest.approx(15, abs=0.5)


@pytest.mark.slow
def test_a_sweep_scores_opponents_against_random_play(tmp_path):
    flags = {"objects": "info", "max_steps": 2000, "settings": SMALL | {"agents.rounds": 1}}
    given = optionchain.record_rollouts(
        env=TUG, objects="info", out=tmp_path / "given", max_steps=500
    )
    (row,) = optionchain.sweep(
        env=TUG, out=tmp_path, episodes=4, record_rollouts=given.out, **flags
    ).rows
    assert row.mean > 10 and row.env_steps <= 2000
    assert {"0:Action->RowA", f"{SECOND}:Action->RowB"} <= set(row.edges)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["maddpg", "merl"])
def test_joint_training_outlasts_an_interruption_a_typo_and_a_repeat(
    tmp_path, monkeypatch, learner
):
    flags = {"env": TUG, "objects": "info", "run_dir": tmp_path, "max_steps": 2400}
    flags |= {"optimizer_form": learner, "settings": SMALL}
    save, tops = build.save, []

    def interrupted(run, task, evidence):
        if isinstance(task.edge, Agent):
            tops.append(task.network.get_parameters())
        if len(tops) == 2:
            raise KeyboardInterrupt
        return save(run, task, evidence)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(build, "save", interrupted)
        optionchain.discover_chain(**flags)
    pending = (tmp_path / "pending.json").read_text()
    with pytest.raises(UsageError, match="nope"):
        optionchain.discover_chain(**flags, set=["nope.x=1"])
    assert (tmp_path / "pending.json").read_text() == pending
    optionchain.discover_chain(**flags)
    optionchain.discover_chain(**flags)
    chain = OptionChain.load(tmp_path)
    for agent, weights in zip(ROWS, tops, strict=True):
        assert np.array_equal(chain.of(agent).multi_option().model.get_parameters(), weights)
    played = optionchain.record_rollouts(
        "RowA->Reward", run_dir=tmp_path, out=tmp_path / "out", max_steps=9
    )
    assert [own.played_by for own in played.agents.values()] == ["RowA->Reward", "RowB->Reward"]


@pytest.mark.slow
def test_merl_on_workers_records_every_agent_and_keeps_its_team(tmp_path):
    flags = {"env": TUG, "objects": "info", "run_dir": tmp_path, "max_steps": 2000}
    flags |= {"optimizer_form": "merl", "settings": SMALL}
    first = optionchain.train_edge("Action->Reward", **flags, workers=2)
    assert len(open_rollouts(tmp_path / "agents/0/rollouts")) == first.env_steps > 1000
    before = contents(tmp_path / "agents/0/edges")
    optionchain.train_edge("Action->Reward", **flags)
    assert contents(tmp_path / "agents/0/edges") == before


@pytest.mark.parametrize("named", [False, True])
def test_a_joint_learner_replaces_good_agents_only_if_it_is_named_for_their_edge(
    tug, tmp_path, named
):
    run = shutil.copytree(tug[0].run_dir, tmp_path / "run")
    flags = {"optimizer_form": "maddpg", "settings": SMALL, "run_dir": run}
    flags["max_steps"] = tug[0].env_steps + 1500
    if named:
        result = optionchain.train_edge("Player->Reward", **flags)
    else:
        result = optionchain.discover_chain(**flags)
    assert len(result.comparison["old"]) >= 2 <= len(result.comparison["new"])
    recorded = [len(open_rollouts(f"{one.run_dir}/agents/0/rollouts")) for one in (tug[0], result)]
    assert recorded[1] - recorded[0] == result.env_steps - tug[0].env_steps
    for agent in result.agents:
        learner = OptionChain.load(run).of(agent).edge().record.config.optimizer_form
        assert learner == ("maddpg" if named else "race")


def test_every_agent_is_carried_into_a_variant(tug, tmp_path):
    flags = {"from_run": tug[0].run_dir, "env_kwargs": {"leaves": 45}, "max_steps": 600}
    run = optionchain.discover_chain(run_dir=tmp_path / "new", **flags)
    assert all(set(own.transfer.values()) == {"carried over"} for own in run.agents.values())
    assert OptionChain.load(run.run_dir).make_env().leaves == 45


def test_turns_share_what_is_left_and_keep_their_caps(tmp_path):
    folder = AgentsFolder(tmp_path, EnvSettings(TUG), ("a", "b"))
    caps = Turns(folder, "job", 1000).caps([1, 1, 2])
    assert next(caps) == 250
    write_json(folder.ledger, {"env_steps": 100})
    assert next(caps) == 400
    write_json(folder.ledger, {"env_steps": 300})
    resumed = Turns(folder, "job", None)
    assert resumed.finished == 1 and not Turns(folder, "other", None).resumed
    assert list(resumed.caps([1, 1, 2])) == [250, 400, 1000] and not folder.pending.exists()


def test_a_maddpg_target_reads_the_others_action_and_stops_at_an_ending():
    actors = [LinearModel(1), LinearModel(1)]
    for actor, favourite in zip(actors, (0, 1), strict=True):
        actor.setup(Blueprint(Layout(("bounds",), (2,), (8, 8, 1)), "logits", 2))
        actor.net.head.bias.data[favourite] = 100
    trainer = Maddpg(actors, MaddpgSettings(discount=0.5), np.random.default_rng(0))
    # The first agent's critic: 4 for its action 0, if the other takes action 1.
    trainer._targets[2] = torch.nn.Linear(6, 2, bias=False).requires_grad_(False)
    trainer._targets[2].weight.zero_()[0, 5] = 4
    states, ones = torch.zeros(3, 2), torch.ones(3)
    batches = [
        Batch(states, states, states, ones, ones, torch.tensor(goes_on))
        for goes_on in ([1.0, 0, 1], [1.0, 1, 0])
    ]
    assert trainer.targets(batches)[0].tolist() == [3, 1, 1]


@pytest.fixture(scope="session")
def doubles(tmp_path_factory):
    flags = {"env": MINI_DOUBLES, "objects": "info", "max_steps": 7000}
    return optionchain.train_edge("Paddle->Ball", run_dir=tmp_path_factory.mktemp("two"), **flags)


@pytest.mark.parametrize(
    ("learner", "steps"), [("race", 2000), ("maddpg", 10_000), ("merl", 10_000)]
)
def test_each_learner_learns_mini_doubles(doubles, tmp_path, learner, steps):
    """A scripted team scores 19, and random play under 1."""
    run, cap = shutil.copytree(doubles.run_dir, tmp_path / "run"), doubles.env_steps + steps
    result = optionchain.train_edge(
        "Ball->Reward", run_dir=run, optimizer_form=learner, max_steps=cap
    )
    for own in result.agents.values():
        assert own.edges == ["Action->Paddle", "Paddle->Ball", "Ball->Reward"]
        assert len(open_rollouts(f"{own.run_dir}/rollouts")) == result.env_steps <= cap
    assert optionchain.evaluate(run_dir=run, episodes=4).mean > 6
