"""The command line's grammar. It imports nothing heavy, so that `--help` is quick.

A flag is a keyword of its command's function, which holds the default and checks the value.
"""

import argparse
from typing import Any, NamedTuple

from optionchain.defaults import (
    ATARI_100K,
    BENCHMARK_PARTS,
    DEFAULT_NAMES,
    DEFAULT_STEPS,
    DISCOVERY_STEPS,
    LEARNERS,
)


class Flag(NamedTuple):
    names: list[str]
    options: dict[str, Any]
    """For `add_argument`."""
    group: str | None
    """Flags of one group exclude each other."""


class Command(NamedTuple):
    about: str
    example: str
    function: str
    flags: list[Flag]


def _flag(
    names: str,
    metavar: str | tuple[str, ...] | None,
    about: str,
    group: str | None = None,
    **options: Any,
) -> Flag:
    """With no `metavar` it takes no value."""
    shape = {"metavar": metavar} if metavar else {"action": "store_true"}
    return Flag(names.split(), shape | {"help": about} | options, group)


def _edge(default: str) -> Flag:
    return _flag("--train-edge", "EDGE", f'"Tail->Head", in quotes (default: {default})')


def _budget(default: object) -> Flag:
    return _flag("--max-steps", "N", f"cap on the run's total steps (default: {default})", type=int)


_RUN_DIR = "--run-dir --changepoint-dir"
_FOLDER = _flag(_RUN_DIR, "DIR", "default: runs/<game>")
_GAME = _flag("--env", "ID", "the game whose default run folder is meant")
_SETUP = [
    _flag("--env-kwargs", "JSON", "keywords for the environment (default: the run's, or none)"),
    _flag("--objects", "SOURCE", "info or module:Name: your own objects, in place of vision"),
    _flag("--sticky", "P", "sticky actions, for ALE/ ids (default: the run's, or 0)", type=float),
    _flag(
        "--names",
        "NAME",
        f"objects' names, by role (default: {' '.join(DEFAULT_NAMES)})",
        nargs="+",
    ),
    _flag(
        "--device",
        "DEVICE",
        "where focus models train: cpu, cuda or cuda:N. Play uses the CPU",
        "device",
    ),
    _flag(
        "--cuda", None, "--device cuda", "device", dest="device", action="store_const", const="cuda"
    ),
    _flag("--gpu", "N", "--device cuda:N", "device", dest="device", type="cuda:{}".format),
]
_RUN = [
    _flag(
        "--env",
        "ID",
        "a Gymnasium id, PettingZoo/game, module:Id or module:function "
        "(default: the run's, or ALE/Breakout-v5)",
    ),
    _FOLDER,
    _flag("--seed", "N", "default: 0, or in training the run's own", type=int),
    *_SETUP,
]
_POOL = _flag("--no-max-pool", None, "for ALE/ ids: a step's last frame, not its last two pooled")
_SETTINGS = [
    _flag("--settings", "FILE", "a TOML file of settings, as the command settings prints them"),
    _flag(
        "--set",
        "SECTION.NAME=VALUE",
        "any setting; it overrules --settings",
        nargs="+",
        action="extend",
    ),
]
_TRAINING = [
    _POOL,
    _flag("--from-run", "DIR", "start a new run from that one's objects and edges"),
    _flag("--record-rollouts", "DIR", "rollouts to learn from; their steps are counted"),
    _flag("--net-params", "FILE", "JSON with the layers of new focus models"),
    *_SETTINGS,
]
_KINDS = _flag(
    "--edge-kinds", "module:Class", "kinds of edge of your own", nargs="+", action="extend"
)
_DISCOVERY = [
    _KINDS,
    _flag("--no-options", None, "the ablation: learn the score with no edge below it"),
    _flag(
        "--optimizer-form", "FORM", "the learner of each edge that it can train, as in train-edge"
    ),
    _flag("--reward-form", "FORM", "a kind in place of its rivals, or module:Class for its kind"),
]
_BOARD = _flag(
    "--tensorboard",
    "DIR",
    "also log the learning curves there, for TensorBoard (default DIR: tensorboard)",
    nargs="?",
    const="tensorboard",
)
_WORKERS = [
    _flag("--workers", "N", "local processes (default: 1)", "workers", type=int),
    _flag("--scheduler", "ADDRESS", "a Dask scheduler, such as tcp://127.0.0.1:8786", "workers"),
]
_NAMED_EDGE = [
    *_RUN,
    _edge("the second"),
    _budget(f"{DEFAULT_STEPS} more"),
    *_TRAINING,
    _KINDS,
    _flag(
        "--reward-form",
        "FORM",
        "changepoint, bounce, push, block, touch, avoid, ride, spawn, hit, score or module:Class "
        "(default: what the data show)",
    ),
]
_LEARNER = [
    _flag(
        "--optimizer-form",
        "FORM",
        "the learner: mpc (default; values for events; race into Reward), dqn, ppo, a2c, trpo, "
        "cmaes, erl, ddpg, td3, sac, maddpg, merl or module:Class",
    ),
    _flag(
        "--model-form",
        "FORM",
        "basic, linear, fourier, tabular, attention, image, population or module:Class "
        "(default: the learner's own)",
    ),
    _flag("--behavior-policy", "NAME", "egq, egp, esq or esp (default: the learner's)"),
    _flag("--state-names", "NAME", "the objects of the state's parts", nargs="*"),
    _flag("--state-forms", "FORM", "one form for each of --state-names", nargs="*"),
    _flag("--num-stack", "N", "steps in a state (default: the learner's own)", type=int),
    _flag(
        "--normalize",
        "HOW",
        "a network's scales: minmax (the flag alone), running or standard (default)",
        nargs="?",
        const="minmax",
    ),
    _flag(
        "--hindsight",
        None,
        "hindsight experience replay, on an edge into blocks",
        action=argparse.BooleanOptionalAction,
    ),
    _flag("--load-weights", None, "go on from the edge's saved weights"),
]
_READ = _flag("--record-rollouts", "DIR", "rollouts to read (default: the run's own)")
_TEACHER = [
    *_RUN,
    _edge("the top one"),
    _READ,
    _flag("--weighting-lambda", "L", "no probability exceeds 1 - L (default: 0.01)", type=float),
    _flag("--flatten", None, "the whole chain, over the game's own actions"),
]

COMMANDS = {
    "discover-chain": Command(
        "Find the objects and what affects what, and train an agent that scores.",
        "--env ALE/Pong-v5",
        "optionchain:discover_chain",
        [*_RUN, _budget(DISCOVERY_STEPS), *_TRAINING, *_DISCOVERY, _BOARD],
    ),
    "train-edge": Command(
        "Train an edge, first building whatever it needs that is missing.",
        '--train-edge "Paddle->Ball"',
        "optionchain:train_edge",
        [*_NAMED_EDGE, *_LEARNER, *_WORKERS, _BOARD],
    ),
    "evaluate": Command(
        "Play whole games with a trained chain. Nothing is learned.",
        "--episodes 3 --video play.gif",
        "optionchain:evaluate",
        [
            *_RUN,
            _edge("the top one"),
            _POOL,
            _flag("--episodes", "N", "games (default: 10)", type=int),
            _flag("--out", "FILE", "keep the result as JSON; the run's report then leads with it"),
            _flag("--policy", "module:name", "your function, in place of that edge's model"),
            _flag("--opponent", "WHO", "random, or a run: it plays each agent's others"),
            _flag("--video", "FILE", "a GIF of the first game, objects marked"),
            _flag("--max-steps", "N", "cut each game here (default: 27000)", type=int),
            *_WORKERS,
        ],
    ),
    "record-rollouts": Command(
        "Record random play, or with --train-edge a trained edge's.",
        "--out my_rollouts --max-steps 3000",
        "optionchain:record_rollouts",
        [
            *_RUN,
            _POOL,
            _edge("random play"),
            _flag("--out", "DIR", "a new or empty folder", required=True),
            _flag(
                "--format",
                "NAME",
                "optionchain (default); hype or png: HyPE's PNG files and dump; minari",
            ),
            _flag("--max-steps", "N", "steps (default: 3000)", type=int),
        ],
    ),
    "train-focus": Command(
        "Find the objects and train their focus models.",
        "--env ALE/Pong-v5",
        "optionchain:train_focus",
        [*_RUN, _budget(f"{DEFAULT_STEPS} more"), *_TRAINING],
    ),
    "edit-objects": Command(
        "Correct a run's objects. Each flag but --player may be given several times.",
        "--rename Ball Puck",
        "optionchain:edit_objects",
        [
            _FOLDER,
            _GAME,
            _flag("--player", "NAME", "the object that the actions steer"),
            _flag("--rename", ("OLD", "NEW"), "it keeps every edge", nargs=2, action="append"),
            _flag("--drop", "NAME", "take away its name for good", nargs="+", action="extend"),
            _flag("--merge", ("A", "B"), "B is another look of A", nargs=2, action="append"),
            _flag(
                "--add",
                ("NAME", "STEP", "ROW", "COL"),
                "the thing at that pixel of that recorded step",
                nargs=4,
                action="append",
            ),
        ],
    ),
    "get-reward": Command(
        "Find an edge's changepoints, modes and rewards.",
        '--train-edge "Paddle->Ball"',
        "optionchain:get_reward",
        _NAMED_EDGE,
    ),
    "dump-focus": Command(
        "Write the objects' positions into a rollout folder: a dump, a CSV and a GIF.",
        "--record-rollouts my_rollouts",
        "optionchain:dump_focus",
        [
            *_RUN,
            _READ,
            _flag("--focus-dumps-name", "NAME", "default: focus_dumps.txt"),
            _flag("--csv", "FILE", "the tidy table (default: beside the dump)"),
            _flag("--video", "FILE", "a GIF, objects marked (default: beside it too)"),
        ],
    ),
    "generate-soft-dataset": Command(
        "Write what each option of an edge would do, in each recorded state.",
        '--train-edge "Paddle->Ball" --out soft.npz',
        "optionchain:generate_soft_dataset",
        [*_TEACHER, _flag("--out", "FILE", "an .npz file", required=True)],
    ),
    "distill": Command(
        "Train one small network to play as an edge, or the whole chain, does.",
        "--out runs/student --flatten --export student.pt2",
        "optionchain:distill",
        [
            *_TEACHER,
            _budget(DEFAULT_STEPS),
            _flag("--out", "DIR", "a new run folder for the student", required=True),
            _flag("--method", "NAME", "dagger (default), soft, bc, gail or dril"),
            _flag("--dataset", "FILE", "a soft dataset (default: made on the spot)"),
            _flag("--model-form", "FORM", "the student's network (default: basic)"),
            _flag("--export", "FILE", "a .pt2 file of a flat student with its focus"),
            *_SETTINGS,
            _BOARD,
        ],
    ),
    "sweep": Command(
        "Train and evaluate many environments and seeds, into one table.",
        "--suite atari100k --seeds 0 1 2 --out runs/atari --workers 2",
        "optionchain:sweep",
        [
            _flag(
                "--env",
                "ID",
                "Gymnasium ids, module:Id or module:function",
                "games",
                nargs="+",
                action="extend",
            ),
            _flag("--suite", "NAME", "atari100k: its 26 games", "games"),
            _flag("--seeds", "N", "default: 0", nargs="+", action="extend", type=int),
            _flag("--out", "DIR", "for the runs and results.csv (default: runs/sweep)"),
            _flag("--label", "TEXT", "this configuration's name in the table (default: default)"),
            _flag("--episodes", "N", "evaluation games a run (default: 10)", type=int),
            *_WORKERS,
            *_SETUP,
            _budget(DISCOVERY_STEPS),
            *_TRAINING,
            *_DISCOVERY,
            _BOARD,
        ],
    ),
    "report": Command(
        "Write one HTML page on a run, on several compared, or on sweeps' results.",
        "--run-dir runs/breakout --out report.html",
        "optionchain:write_report",
        [
            _flag(
                _RUN_DIR,
                "DIR",
                "one run, or several to compare (default: runs/<game>)",
                nargs="+",
                action="extend",
            ),
            _GAME,
            _flag(
                "--results",
                "FILE",
                "one or more results.csv of sweep, in place of runs",
                nargs="+",
                action="extend",
            ),
            _flag(
                "--episodes", "N", "evaluation games for each compared run (default: 10)", type=int
            ),
            _flag("--max-steps", "N", "cut each of those games here (default: 27000)", type=int),
            _flag("--out", "FILE", "default: report.html in the first run's or table's folder"),
        ],
    ),
    "settings": Command(
        "Print every setting with its meaning, as TOML that --settings reads.",
        "--set bounce.miss_cost=8",
        "optionchain.commands.settings:list_settings",
        [_flag(_RUN_DIR, "DIR", "show that run's values (default: the defaults)"), *_SETTINGS],
    ),
    "benchmark": Command(
        "Measure scores and speeds against their targets.",
        "--only champ",
        "optionchain.benchmark.suite:run_benchmark",
        [
            _flag(
                "--only",
                "PART",
                f"{', '.join(BENCHMARK_PARTS)} (default: all but the last seven)",
                nargs="+",
                choices=BENCHMARK_PARTS,
            ),
            _flag(
                "--seeds", "N", "default: 0 1 2; some parts use only the first", nargs="+", type=int
            ),
            _flag("--episodes", "N", "games a run (default: 10; atari 2)", type=int),
            _flag("--max-steps", "N", "steps a run (default: the part's own)", type=int),
            _flag("--learners", "NAME", "default: all ten", nargs="+", choices=LEARNERS),
            _flag(
                "--games",
                "GAME",
                "of atari, skills, transfer and vision (default: all 26)",
                nargs="+",
                choices=ATARI_100K,
            ),
            _flag(
                "--runs",
                "DIR",
                "trained runs for skills, vision and each seed of transfer (default: new)",
            ),
            _flag("--run-dir", "DIR", "a new folder to keep the runs in (default: keep none)"),
            *_WORKERS,
        ],
    ),
}

_TRUST = _flag(
    "--trust",
    "module:name",
    "allow a run to import and call this code, from now on",
    nargs="+",
    action="extend",
)
for _command in COMMANDS.values():
    _command.flags.append(_TRUST)


def build_parser(command: str, prog: str) -> argparse.ArgumentParser:
    """The parser of one command."""
    about, example, _, flags = COMMANDS[command]
    parser = argparse.ArgumentParser(
        prog=prog,
        description=about,
        epilog=f"example:\n  {prog} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    names = dict.fromkeys(flag.group for flag in flags if flag.group)
    groups = {name: parser.add_mutually_exclusive_group() for name in names}
    for flag in flags:
        (groups[flag.group] if flag.group else parser).add_argument(*flag.names, **flag.options)
    return parser
