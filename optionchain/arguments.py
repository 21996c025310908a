"""The command line's grammar. It imports nothing heavy, so that `--help` is quick."""

import argparse
from collections.abc import Callable
from pathlib import Path

from optionchain.settings import (
    ATARI_100K,
    BENCHMARK_PARTS,
    DEFAULT_NAMES,
    DEFAULT_STEPS,
    DISCOVERY_STEPS,
)

Parser = argparse.ArgumentParser

COMMANDS = {
    "discover-chain": (
        "Find the objects and what affects what, and train an agent that scores.",
        "--env ALE/Pong-v5",
    ),
    "train-edge": (
        "Train an edge, first building whatever it needs that is missing.",
        '--train-edge "Paddle->Ball"',
    ),
    "evaluate": (
        "Play whole games with a trained chain. Nothing is learned or changed.",
        "--episodes 3 --video play.gif",
    ),
    "record-rollouts": (
        "Record random play, or with --train-edge a trained edge's.",
        "--out my_rollouts --max-steps 3000",
    ),
    "train-focus": ("Find the objects and train their focus models.", "--env ALE/Pong-v5"),
    "get-reward": (
        "Find an edge's changepoints, modes and rewards.",
        '--train-edge "Paddle->Ball"',
    ),
    "dump-focus": (
        "Write the objects' positions into a rollout folder: a dump, a CSV and a GIF.",
        "--record-rollouts my_rollouts",
    ),
    "benchmark": ("Measure scores and speeds against their targets.", "--only champ"),
}


def build_parser(command: str, prog: str) -> Parser:
    """The parser of one command."""
    description, example = COMMANDS[command]
    parser = Parser(
        prog=prog, description=description, epilog=f"example: {prog} {example}", allow_abbrev=False
    )
    add = parser.add_argument
    add("--json", action="store_true", help="print the result as one JSON object")
    if command == "benchmark":
        _add_benchmark_flags(parser)
        return parser
    _add_run_flags(parser)
    if command == "discover-chain":
        _add_training_flags(parser, str(DISCOVERY_STEPS))
    if command in ("train-edge", "train-focus", "get-reward"):
        _add_training_flags(parser, f"{DEFAULT_STEPS} more")
    if command not in ("discover-chain", "train-focus", "dump-focus"):
        default = {"record-rollouts": "random play", "evaluate": "the top one"}.get(
            command, "the second"
        )
        add("--train-edge", metavar="EDGE", help=f'"Tail->Head", in quotes (default: {default})')
    if command in ("train-edge", "get-reward"):
        add(
            "--reward-form",
            metavar="FORM",
            help="changepoint, bounce, push, block or score (default: what the data show)",
        )
    if command == "train-edge":
        _add_edge_flags(parser)
    if command == "evaluate":
        add("--episodes", type=_at_least(1), default=10, metavar="N", help="games (default: 10)")
        add(
            "--video",
            type=Path,
            metavar="FILE",
            help="a GIF of the first game's start, objects marked",
        )
        add(
            "--max-steps",
            type=_at_least(1),
            metavar="N",
            help="cut each game here (default: 27000)",
        )
    if command == "record-rollouts":
        add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
        add(
            "--format",
            type=str.lower,
            choices=("optionchain", "hype", "png", "minari"),
            default="optionchain",
            help="our own (default); hype or png: HyPE's PNG files and dump; a Minari dataset",
        )
        add(
            "--max-steps",
            type=_at_least(1),
            default=3000,
            metavar="N",
            help="steps (default: 3000)",
        )
    if command == "dump-focus":
        add("--record-rollouts", type=Path, metavar="DIR", help="rollouts (default: the run's own)")
        add(
            "--focus-dumps-name",
            default="focus_dumps.txt",
            metavar="NAME",
            help="default: %(default)s",
        )
        add("--csv", type=Path, metavar="FILE", help="the tidy table (default: beside the dump)")
        add(
            "--video",
            type=Path,
            metavar="FILE",
            help="a GIF of the first steps, objects marked (default: beside the dump)",
        )
    return parser


def _add_run_flags(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "--env",
        dest="env_id",
        metavar="ID",
        help="a Gymnasium id, or module:Id (default: the run's, or ALE/Breakout-v5)",
    )
    add("--run-dir", "--changepoint-dir", type=Path, metavar="DIR", help="default: runs/<game>")
    add("--seed", type=_at_least(0), default=0, metavar="N", help="default: 0")
    add(
        "--sticky",
        type=float,
        metavar="P",
        help="sticky actions, for ALE/ ids (default: the run's, or 0)",
    )
    add(
        "--names",
        nargs="+",
        metavar="NAME",
        help=f"objects' names, by role (default: {' '.join(DEFAULT_NAMES)})",
    )
    device = parser.add_mutually_exclusive_group().add_argument
    device(
        "--device",
        default="cpu",
        help="where focus models train: cpu, cuda or cuda:N. Play uses the CPU",
    )
    device("--cuda", dest="device", action="store_const", const="cuda", help="--device cuda")
    device("--gpu", dest="device", type="cuda:{}".format, metavar="N", help="--device cuda:N")


def _add_training_flags(parser: Parser, default_steps: str) -> None:
    add = parser.add_argument
    add(
        "--max-steps",
        type=int,
        metavar="N",
        help=f"cap on the run's total steps (default: {default_steps})",
    )
    add(
        "--record-rollouts",
        type=Path,
        metavar="DIR",
        help="rollouts to learn from; their steps are counted",
    )
    add("--net-params", type=Path, metavar="FILE", help="JSON with the layers of new focus models")


def _add_edge_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("--optimizer-form", metavar="FORM", help="the learner (default: mpc, or race into Reward)")
    add("--model-form", metavar="FORM", help="the model (default: the learner's own)")
    add("--state-names", nargs="*", metavar="NAME", help="objects of further parts of the state")
    add("--state-forms", nargs="*", metavar="FORM", help="one form for each of --state-names")
    add(
        "--num-stack", type=int, metavar="N", help="steps in a state (default: 3, or 4 into Reward)"
    )


def _add_benchmark_flags(parser: Parser) -> None:
    add = parser.add_argument
    parts = ", ".join(BENCHMARK_PARTS)
    add("--only", nargs="+", choices=BENCHMARK_PARTS, metavar="PART", help=f"default: {parts}")
    add(
        "--seeds",
        nargs="+",
        type=_at_least(0),
        metavar="N",
        help="default: 0 1 2; variants and atari use the first",
    )
    add("--episodes", type=_at_least(1), metavar="N", help="games a run (default: 10; atari 2)")
    add("--max-steps", type=_at_least(1), metavar="N", help="steps a run (default: the part's own)")
    add("--games", nargs="+", choices=ATARI_100K, metavar="GAME", help="of atari (default: all 26)")
    add(
        "--run-dir",
        type=Path,
        metavar="DIR",
        help="a new folder to keep the runs in (default: keep none)",
    )


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be {least} or more, not {text}")
        return int(text)

    return whole_number
