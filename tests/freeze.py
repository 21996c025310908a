"""How the runs in `data/` were made: `python tests/freeze.py FOLDER`, with a released commit.

Stored runs are never made again. A new format version adds runs of its own beside them.
"""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import gymnasium as gym
import toy

from optionchain.cli import main
from options import OptionChain

RALLY = Path(__file__).parent / "data" / "rally-v1"
PLAYED_STEPS = 500


def probabilities(run, edge):
    """The edge's own, in a few states of its environment. They show what the best action hides."""
    chain = OptionChain.load(run)
    env, options = chain.environment(edge), chain.multi_option(edge)
    state, _ = env.reset(seed=0)
    env.action_space.seed(0)
    found = []
    for _ in range(40):
        state, _, terminated, truncated, _ = env.step(env.action_space.sample())
        width = sum(env.resp)
        found.append(options.determine_action(state[:width], env.resp, env.parameter).probs[0, 0])
        if terminated or truncated:
            env.reset()
    return [round(float(p), 4) for probs in found[9::10] for p in probs[:4]]


def actions_taken(run, edge, **choice):
    """One digit for each action of a seeded policy, game after game."""
    env = gym.make(json.loads((run / "run.json").read_text())["env"]["env_id"])
    policy = OptionChain.load(run).policy(edge, seed=0, **choice)
    frame, _ = env.reset(seed=0)
    actions = []
    for _ in range(PLAYED_STEPS):
        actions.append(policy.act(frame))
        frame, _, terminated, truncated, _ = env.step(actions[-1])
        if terminated or truncated:
            frame, _ = env.reset()
            policy.reset()
    return "".join(map(str, actions))


def command(name, run, flags):
    assert main([name, "--run-dir", str(run), *flags.split()]) == 0


def train(run, edge, more_steps, flags=""):
    budget = json.loads((run / "ledger.json").read_text())["env_steps"] + more_steps
    command("train-edge", run, f"--train-edge {edge} --max-steps {budget} {flags}")


def interrupt(run, steps, flags):
    """Press Ctrl-C after so many steps of `train_edge`."""
    step, left = toy.Rally.step, [steps]

    def counted(self, action):
        left[0] -= 1
        if not left[0]:
            raise KeyboardInterrupt
        return step(self, action)

    with patch.object(toy.Rally, "step", counted), suppress(AssertionError):
        command("train-edge", run, flags)


def make_runs(out):
    run = out / "networks-v1"
    command("train-focus", run, "--env toy:Rally-v0 --max-steps 5000")
    train(run, "Action->Paddle", 700, "--optimizer-form a2c --model-form image")
    train(run, "Action_Paddle->Ball", 2300, "--optimizer-form cmaes --model-form population")
    train(run, "Paddle->Ball", 1400, "--optimizer-form td3 --model-form linear")
    train(run, "Paddle->Reward", 510, "--optimizer-form ppo --model-form fourier")
    train(run, "Ball->Reward", 300, "--optimizer-form dqn --model-form tabular")

    teacher = "--train-edge Paddle->Ball"
    command("record-rollouts", RALLY, f"{teacher} --out {out}/play --max-steps 700")
    teacher += f" --record-rollouts {out}/play"
    command("generate-soft-dataset", RALLY, f"{teacher} --out {out}/soft-v1.npz")
    command("distill", RALLY, f"{teacher} --flatten --max-steps 1200 --out {out}/student-v1")
    shutil.rmtree(out / "play")

    run = out / "interrupted-v1"
    command("train-edge", run, "--env toy:RallyLagging-v0 --max-steps 5000")
    shutil.copytree(run, out / "interrupted-race-v1")
    interrupt(run, 600, "--optimizer-form a2c --model-form linear --max-steps 5900")
    interrupt(out / "interrupted-race-v1", 1500, "--train-edge Ball->Reward --max-steps 7000")

    run = out / "crowd-v1"
    command("train-edge", run, "--env toy:RallyTraffic-v0 --train-edge Action->Paddle")
    train(run, "Paddle->Reward", 3000)

    run = out / "pushing-v1"
    command("discover-chain", run, "--env OptionChain/Pushing-v0 --max-steps 9000")
    train(run, "Ball->Reward", 700, "--model-form approach")

    run = out / "grid-v1"
    command("discover-chain", run, "--env OptionChain/MiniBreakout-v0 --max-steps 18000")
    train(run, "Paddle_Ball->Block", 600, "--optimizer-form dqn --model-form attention --hindsight")
    train(run, "Ball->Reward", 900, "--model-form shot-values")
    train(run, "Paddle_Ball->Reward", 900, "--model-form value-net")
    train(run, "Paddle_Block->Reward", 60, "--model-form preferences")


def note_actions(runs, path):
    """Of every edge; and of one option, or one goal, where a caller can fix that."""
    plays = []
    for run in runs:
        for edge in OptionChain.load(run).edges:
            choices = [{}]
            if edge == "Action->Paddle":
                choices = [{"parameter": [50, 12]}]
            elif edge == "Paddle->Ball":
                choices.append({"option": 1})
            for choice in choices:
                play = {"run": run.name, "edge": edge, "choice": choice}
                play["probs"] = probabilities(run, edge)
                play["actions"] = actions_taken(run, edge, **choice)
                plays.append(json.dumps(play))
    path.write_text("[\n" + ",\n".join(plays) + "\n]\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    make_runs(folder)
    note_actions([RALLY, *sorted(folder.glob("*/"))], folder / "actions-v1.json")
