"""From a command line to a command, and from its result or error to the terminal."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from optionchain import reports
from optionchain.arguments import COMMANDS, build_parser
from optionchain.settings import BenchmarkSettings, EdgeSettings, RunSettings


def main(argv: Sequence[str] | None = None) -> int:
    """`optionchain <command> ...`. Returns the exit status."""
    listing = "\n".join(f"  {name:17}{about}" for name, (about, _) in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="optionchain",
        description="Learn a chain of readable skills from a game's pixels.",
        epilog=f"commands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="command")
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="see optionchain <command> --help")
    args = parser.parse_args(argv)
    return run_command(args.command, args.flags, prog=f"optionchain {args.command}")


def run_command(command: str, argv: Sequence[str] | None = None, prog: str | None = None) -> int:
    """Run one command. The result goes to stdout, and all else to stderr."""
    prog = prog or f"python scripts/{command.replace('-', '_')}.py"
    flags = vars(build_parser(command, prog).parse_args(argv))

    from optionchain.naming import is_cut_off
    from rollouts import UsageError

    try:
        result, text = _dispatch(command, flags)
    except (UsageError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. Finished stages are saved.", file=sys.stderr)
        return 130
    print(json.dumps(result) if flags["json"] else text)
    if is_cut_off(edge := flags.get("train_edge")):
        print(
            f'{text}\n\nThe shell read the ">" after "{edge}" as a redirection, and sent this '
            f'result to a file named after the head. Put quotes around the edge: "{edge}>Head".',
            file=sys.stderr,
        )
    return 0


def _dispatch(command: str, flags: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The command's result, and the same as text."""
    import cv2
    import torch
    from threadpoolctl import threadpool_limits

    from optionchain import discovery, dumping, pipeline, playing, recording
    from optionchain.benchmark.suite import run_benchmark

    sys.path.append(str(Path.cwd()))  # so that --env module:Id finds a file in the working folder
    # The arrays are small: more threads are no faster, and would make results depend on the cores.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    threadpool_limits(1)

    run, edge = RunSettings(**_given(flags, RunSettings)), flags.get("train_edge")
    how = _given(flags, EdgeSettings)
    match command:
        case "discover-chain":
            result, report = discovery.discover_chain(run), reports.discovery
        case "train-edge":
            result, report = pipeline.train_edge(run, edge, how), reports.training
        case "train-focus":
            result, report = pipeline.train_focus(run), reports.training
        case "get-reward":
            result, report = pipeline.get_reward(run, edge, EdgeSettings(**how)), reports.rewards
        case "evaluate":
            result = playing.evaluate(run, edge, flags["episodes"], flags["video"])
            report = reports.evaluation
        case "record-rollouts":
            result = recording.record_rollouts(
                run, flags["out"], flags["max_steps"], edge, flags["format"]
            )
            report = reports.recording
        case "dump-focus":
            result = dumping.dump_focus(
                run, flags["focus_dumps_name"], flags["csv"], flags["video"]
            )
            report = reports.dump
        case _:
            chosen = BenchmarkSettings(**_given(flags, BenchmarkSettings))
            result, report = run_benchmark(chosen, run.run_dir), reports.benchmark
    return result, report(result)


def _given(flags: dict[str, Any], settings: type) -> dict[str, Any]:
    """The fields of a settings class that the command line set."""
    values = {field.name: flags.get(field.name) for field in fields(settings)}
    return {k: tuple(v) if isinstance(v, list) else v for k, v in values.items() if v is not None}
