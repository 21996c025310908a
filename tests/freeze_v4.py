"""How `data/v4/` was made: `python tests/freeze_v4.py FOLDER`, with the code of commit 4e98826.

That release stored format versions 2 to 4. Its runs are never made again.
"""

import contextlib
import json
import shutil
import string
import sys
from pathlib import Path

from freeze import command, interrupt, train

from optionchain.cli import main
from options import OptionChain

PLAYED_STEPS = 400
SMALL_NET = "values.hidden=24 values.instance_hidden=12"
"""Each edge of events stores a whole value net, so one of the usual size would take megabytes."""


def actions_taken(run, edge):
    """One letter for each action of a seeded policy, game after game."""
    chain = OptionChain.load(run)
    env, policy = chain.make_env(), chain.policy(edge, seed=0)
    frame, info = env.reset(seed=1)
    letters = []
    for _ in range(PLAYED_STEPS):
        action = policy.act(frame, objects=info.get("objects"))
        letters.append(string.ascii_lowercase[action])
        frame, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            frame, info = env.reset()
            policy.reset()
    return "".join(letters)


def joint_actions_taken(run):
    """`actions_taken` for the top edges of a run of several agents, who play together."""
    chain = OptionChain.load(run)
    env = chain.make_env()
    policies = {agent: chain.policy(agent=agent, seed=0) for agent in chain.agents}
    frames, _ = env.reset(seed=1)
    letters = []
    while env.agents:
        actions = {agent: policies[agent].act(frames[agent]) for agent in env.agents}
        letters += [string.ascii_lowercase[action] for action in actions.values()]
        frames, *_ = env.step(actions)
    return "".join(letters)


def all_actions_taken(run):
    """By edge; or under "together" for a run of several agents."""
    chain = OptionChain.load(run)
    if chain.agents:
        return {"together": joint_actions_taken(run)}
    return {edge: actions_taken(run, edge) for edge in chain.edges}


def make_events(out):
    quick_trials = "values.test_trials=0.9 race.review_steps=1500 evidence.min_trial_z=1"
    flags = f"--env OptionChain/Arcade-v0 --max-steps 8500 --set {SMALL_NET} {quick_trials}"
    command("discover-chain", out / "events", flags)


def make_pooled(out):
    flags = f"--env ALE/Asterix-v5 --max-steps 2000 --set {SMALL_NET}"
    command("discover-chain", out / "pooled", flags)


def make_supplied(out):
    flags = f"--env OptionChain/Arcade-v0 --objects info --max-steps 3000 --set {SMALL_NET}"
    command("discover-chain", out / "supplied", flags)
    for edge in ("Player->Hazard", "Player->Platform", "Player->Coin"):
        train(out / "supplied", edge, 200)


def make_agents(out):
    flags = f"--env OptionChain/MiniDoubles-v0 --max-steps 5000 --set {SMALL_NET}"
    command("discover-chain", out / "agents", flags)


def make_planners(out):
    run = out / "planners"
    command("discover-chain", run, f"--env toy:RallyChanged-v0 --max-steps 8000 --set {SMALL_NET}")
    command("evaluate", run, f"--episodes 1 --max-steps 200 --out {out}/evaluation.json")
    (out / "evaluation.json").unlink()
    flags = f'--from-run {run} --env-kwargs {{"inverted":true}} --max-steps 3000'
    command("discover-chain", out / "transferred", flags)
    shutil.copytree(run, out / "interrupted")
    interrupt(out / "interrupted", 900, "--train-edge Ball->Reward --max-steps 10000")


def make_forecasting(out):
    """A value net on sets that also reads a bounce planner's forecasts."""
    flags = f"--env toy:Rally-v0 --max-steps 5000 --model-form value-net --set {SMALL_NET}"
    command("train-edge", out / "forecasting", f"--train-edge Ball->Reward {flags}")


def make_table_and_settings(out):
    flags = f"--env toy:RallyListed-v0 --objects info --seeds 0 1 --max-steps 600 --out {out}/sweep"
    assert main(["sweep", "--episodes", "2", *flags.split()]) == 0
    shutil.move(out / "sweep" / "results.csv", out / "results.csv")
    shutil.rmtree(out / "sweep")
    with (out / "settings.toml").open("w") as file, contextlib.redirect_stdout(file):
        assert main(["settings", "--set", "bounce.miss_cost=8", "values.discount=0.98"]) == 0


def note_actions(out):
    plays = {run.name: all_actions_taken(run) for run in sorted(out.glob("*/"))}
    (out / "actions.json").write_text(json.dumps(plays, indent=1) + "\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    make_events(folder)
    make_pooled(folder)
    make_supplied(folder)
    make_agents(folder)
    make_planners(folder)
    make_forecasting(folder)
    make_table_and_settings(folder)
    note_actions(folder)
