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
    LEARNERS,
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
    "generate-soft-dataset": (
        "Write what each option of an edge would do, in each recorded state.",
        '--train-edge "Paddle->Ball" --out soft.npz',
    ),
    "distill": (
        "Train one small network to play as an edge, or the whole chain, does.",
        "--out runs/student --flatten --export student.pt2",
    ),
    "report": (
        "Write one HTML page that shows what a run learned, or compares several.",
        "--run-dir runs/breakout --out report.html",
    ),
    "benchmark": ("Measure scores and speeds against their targets.", "--only champ"),
}


def build_parser(command: str, prog: str) -> Parser:
    """The parser of one command."""
    description, example = COMMANDS[command]
    parser = Parser(
        prog=prog,
        description=description,
        epilog=f"example:\n  {prog} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    for add_flags in _FLAGS[command]:
        add_flags(parser)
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


def _edge(default: str) -> Callable[[Parser], object]:
    about = f'"Tail->Head", in quotes (default: {default})'
    return lambda parser: parser.add_argument("--train-edge", metavar="EDGE", help=about)


def _budget(default: str) -> Callable[[Parser], object]:
    about = f"cap on the run's total steps (default: {default})"
    return lambda parser: parser.add_argument("--max-steps", type=int, metavar="N", help=about)


def _rollouts(about: str) -> Callable[[Parser], object]:
    return lambda p: p.add_argument("--record-rollouts", type=Path, metavar="DIR", help=about)


def _add_training_flags(parser: Parser) -> None:
    _rollouts("rollouts to learn from; their steps are counted")(parser)
    about = "JSON with the layers of new focus models"
    parser.add_argument("--net-params", type=Path, metavar="FILE", help=about)


def _add_board_flag(parser: Parser) -> None:
    about = "also log the learning curves there, for TensorBoard (default DIR: tensorboard)"
    parser.add_argument(
        "--tensorboard", type=Path, nargs="?", const="tensorboard", metavar="DIR", help=about
    )


def _add_worker_flags(parser: Parser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--workers", type=_at_least(1), metavar="N", help="local processes (default: 1)")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, such as tcp://127.0.0.1:8786")


def _add_reward_flag(parser: Parser) -> None:
    about = "changepoint, bounce, push, block, score or module:Class (default: what the data show)"
    parser.add_argument("--reward-form", metavar="FORM", help=about)


def _add_edge_flags(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "--optimizer-form",
        metavar="FORM",
        help="the learner: mpc (default; race into Reward), dqn, ppo, a2c, trpo, cmaes, erl, ddpg, "
        "td3, sac or module:Class",
    )
    add(
        "--model-form",
        metavar="FORM",
        help="basic, linear, fourier, tabular, attention, image, population or module:Class "
        "(default: the learner's own)",
    )
    add("--behavior-policy", metavar="NAME", help="egq, egp, esq or esp (default: the learner's)")
    add("--state-names", nargs="*", metavar="NAME", help="the objects of the state's parts")
    add("--state-forms", nargs="*", metavar="FORM", help="one form for each of --state-names")
    add("--num-stack", type=int, metavar="N", help="steps in a state (default: the learner's own)")
    add(
        "--normalize",
        nargs="?",
        const="minmax",
        metavar="HOW",
        help="a network's scales: minmax (the flag alone), running or standard (default)",
    )
    add(
        "--hindsight",
        action=argparse.BooleanOptionalAction,
        help="hindsight experience replay, on an edge into blocks",
    )
    add("--load-weights", action="store_true", help="go on from the edge's saved weights")


def _add_evaluation_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("--episodes", type=_at_least(1), default=10, metavar="N", help="games (default: 10)")
    add("--video", type=Path, metavar="FILE", help="a GIF of the first game, objects marked")
    add("--max-steps", type=_at_least(1), metavar="N", help="cut each game here (default: 27000)")


def _add_recording_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    add(
        "--format",
        type=str.lower,
        choices=("optionchain", "hype", "png", "minari"),
        default="optionchain",
        help="our own (default); hype or png: HyPE's PNG files and dump; a Minari dataset",
    )
    add("--max-steps", type=_at_least(1), default=3000, metavar="N", help="steps (default: 3000)")


def _add_dump_flags(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "--focus-dumps-name", default="focus_dumps.txt", metavar="NAME", help="default: %(default)s"
    )
    add("--csv", type=Path, metavar="FILE", help="the tidy table (default: beside the dump)")
    add("--video", type=Path, metavar="FILE", help="a GIF, objects marked (default: beside it too)")


def _add_teacher_flags(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "--weighting-lambda",
        type=float,
        metavar="L",
        help="no probability exceeds 1 - L (default: 0.01)",
    )
    add("--flatten", action="store_true", help="the whole chain, over the game's own actions")


def _add_dataset_flags(parser: Parser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="an .npz file")


def _add_student_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="a new run folder for the student")
    add("--method", metavar="NAME", help="dagger (default), soft, bc, gail or dril")
    add("--dataset", type=Path, metavar="FILE", help="a soft dataset (default: made on the spot)")
    add("--model-form", metavar="FORM", help="the student's network (default: basic)")
    add("--export", type=Path, metavar="FILE", help="a .pt2 file of a flat student with its focus")


def _add_report_flags(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "--run-dir",
        "--changepoint-dir",
        type=Path,
        nargs="+",
        action="extend",
        metavar="DIR",
        help="one run, or several to compare (default: runs/<game>)",
    )
    add("--env", dest="env_id", metavar="ID", help="the game whose default run folder is meant")
    add("--out", type=Path, metavar="FILE", help="default: report.html in the first run folder")


def _add_benchmark_flags(parser: Parser) -> None:
    add = parser.add_argument
    parts = ", ".join(BENCHMARK_PARTS)
    add("--only", nargs="+", choices=BENCHMARK_PARTS, metavar="PART", help=f"default: {parts}")
    add(
        "--seeds",
        nargs="+",
        type=_at_least(0),
        metavar="N",
        help="default: 0 1 2; some parts use only the first",
    )
    add("--episodes", type=_at_least(1), metavar="N", help="games a run (default: 10; atari 2)")
    add("--max-steps", type=_at_least(1), metavar="N", help="steps a run (default: the part's own)")
    add("--learners", nargs="+", choices=LEARNERS, metavar="NAME", help="default: all ten")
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


_MORE = _budget(f"{DEFAULT_STEPS} more")
_READ = _rollouts("rollouts to read (default: the run's own)")
_TEACHER = _add_run_flags, _edge("the top one"), _READ, _add_teacher_flags
_FLAGS: dict[str, tuple[Callable[[Parser], object], ...]] = {
    "discover-chain": (
        *(_add_run_flags, _budget(str(DISCOVERY_STEPS)), _add_training_flags, _add_board_flag),
    ),
    "train-edge": (
        *(_add_run_flags, _edge("the second"), _MORE, _add_training_flags, _add_reward_flag),
        *(_add_edge_flags, _add_worker_flags, _add_board_flag),
    ),
    "evaluate": (_add_run_flags, _edge("the top one"), _add_evaluation_flags, _add_worker_flags),
    "record-rollouts": (_add_run_flags, _edge("random play"), _add_recording_flags),
    "train-focus": (_add_run_flags, _MORE, _add_training_flags),
    "get-reward": (
        _add_run_flags,
        _edge("the second"),
        _MORE,
        _add_training_flags,
        _add_reward_flag,
    ),
    "dump-focus": (_add_run_flags, _READ, _add_dump_flags),
    "generate-soft-dataset": (*_TEACHER, _add_dataset_flags),
    "distill": (*_TEACHER, _budget(str(DEFAULT_STEPS)), _add_student_flags, _add_board_flag),
    "report": (_add_report_flags,),
    "benchmark": (_add_benchmark_flags, _add_worker_flags),
}
