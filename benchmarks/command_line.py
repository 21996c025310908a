"""The flags of `python scripts/benchmark.py`, and the table that it prints."""

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.learners import LEARNERS
from benchmarks.measuring import Row
from benchmarks.suite import DEFAULT_PARTS, PARTS, Request, run_benchmark
from optionchain import UsageError, trust
from optionchain.defaults import ATARI_100K


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python scripts/benchmark.py",
        description="Measure the figures of docs/benchmarks.md, and print each beside its target.",
        epilog="example: %(prog)s --only champ",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    left_out = ", ".join(name for name in PARTS if name not in DEFAULT_PARTS)
    parser.add_argument(
        "--only",
        metavar="PART",
        nargs="+",
        choices=PARTS,
        help=f"the parts to run: {', '.join(PARTS)} (default: all but {left_out})",
    )
    parser.add_argument(
        "--seeds",
        metavar="N",
        nargs="+",
        type=int,
        help="the seeds to train with; some parts use only the first (default: 0 1 2)",
    )
    parser.add_argument(
        "--episodes", metavar="N", type=int, help="games that each run plays (default: 10)"
    )
    parser.add_argument(
        "--max-steps", metavar="N", type=int, help="training steps of each run (default: by part)"
    )
    parser.add_argument(
        "--learners",
        metavar="NAME",
        nargs="+",
        choices=LEARNERS,
        help="the learners that the part `learners` compares (default: all ten)",
    )
    parser.add_argument(
        "--games",
        metavar="GAME",
        nargs="+",
        choices=ATARI_100K,
        help="the Atari games that reach, skills, transfer and vision measure (default: all 26)",
    )
    parser.add_argument(
        "--runs",
        metavar="DIR",
        type=Path,
        help="the folder of trained Atari runs that reach, skills, transfer and vision need",
    )
    parser.add_argument(
        "--run-dir",
        metavar="DIR",
        type=Path,
        help="a new folder to keep the runs in (default: keep none)",
    )
    parser.add_argument(
        "--workers", metavar="N", type=int, help="runs to measure at a time (default: 1)"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="measure on this Dask cluster")
    parser.add_argument(
        "--trust",
        metavar="module:name",
        nargs="+",
        action="extend",
        help="allow a stored run to import and call this code",
    )
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Print the result to stdout and progress to stderr, and return the exit status."""
    flags = vars(build_parser().parse_args(argv))
    as_json = flags.pop("json", False)
    try:
        for name in flags.pop("trust", ()):
            trust(name)
        with redirect_stdout(sys.stderr):
            result = run_benchmark(Request(**flags))
    except (UsageError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    if as_json:
        nan_as_null = json.loads(json.dumps(result), parse_constant=lambda _: None)
        print(json.dumps(nan_as_null))
    else:
        print(markdown_table(result["rows"]))
    return 0


def markdown_table(rows: list[Row]) -> str:
    lines = ["| what | measured | target | met |", "|---|---|---|---|"]
    for row in rows:
        met = {True: "yes", False: "NO", None: ""}[row["met"]]
        lines.append(f"| {row['what']} | {row['measured']} | {row['target']} | {met} |")
    return "\n".join(lines)
