"""From a command line to a command, and from its result or error to the terminal."""

import argparse
import json
import shlex
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from optionchain import reports
from optionchain.arguments import COMMANDS, build_parser
from optionchain.settings import BenchmarkSettings, DistillSettings, EdgeSettings, RunSettings


def main(argv: Sequence[str] | None = None) -> int:
    """`optionchain <command> ...`. Returns the exit status."""
    listing = "\n".join(f"  {name:23}{about}" for name, (about, _) in COMMANDS.items())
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

    try:
        return _run(command, flags, prog)
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from the last checkpoint.", file=sys.stderr)
        return 130


def _run(command: str, flags: dict[str, Any], prog: str) -> int:
    from optionchain.naming import is_cut_off
    from rollouts import UsageError

    try:
        result, text = _dispatch(command, flags)
    except (UsageError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(json.dumps(result) if flags["json"] else text)
    if "edges" in result and "run_dir" in result:
        shown = (
            "optionchain report" if prog.startswith("optionchain") else "python scripts/report.py"
        )
        hint = f"{shown} --run-dir {shlex.quote(result['run_dir'])}"
        print(f"To see what was learned: {hint}", file=sys.stderr)
    if is_cut_off(edge := flags.get("train_edge")):
        print(
            f'{text}\n\nThe shell read the ">" after "{edge}" as a redirection, and sent this '
            f'result to a file named after the head. Put quotes around the edge: "{edge}>Head".',
            file=sys.stderr,
        )
    return 0


def _dispatch(command: str, flags: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The command's result, and the same as text."""
    from optionchain.naming import run_path
    from options.threads import use_one_thread

    sys.path.append(str(Path.cwd()))  # so that module:Name finds a file in the working folder
    use_one_thread()
    if command == "report":
        from optionchain.report.page import write_report

        paths = flags["run_dir"] or [run_path(RunSettings(env_id=flags["env_id"]))]
        return (result := write_report(paths, flags["out"])), reports.page(result)
    if command == "benchmark":
        from optionchain.benchmark.suite import run_benchmark

        chosen = BenchmarkSettings(**_given(flags, BenchmarkSettings))
        result = run_benchmark(chosen, RunSettings(**_given(flags, RunSettings)))
        return result, reports.benchmark(result)

    from optionchain import discovery, distilling, dumping, pipeline, playing, recording

    run, edge = RunSettings(**_given(flags, RunSettings)), flags.get("train_edge")
    how, teaching = _given(flags, EdgeSettings), DistillSettings(**_given(flags, DistillSettings))
    match command:
        case "discover-chain":
            result, report = discovery.discover_chain(run), reports.discovery
        case "train-edge":
            result = pipeline.train_edge(run, edge, how, flags["load_weights"])
            report = reports.training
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
        case "generate-soft-dataset":
            result = distilling.write_soft_dataset(run, edge, teaching, flags["out"])
            report = reports.dataset
        case _:
            result, report = distilling.distill(run, edge, teaching, flags["out"]), reports.student
    return result, report(result)


def _given(flags: dict[str, Any], settings: type) -> dict[str, Any]:
    """The fields of a settings class that the command line set."""
    values = {field.name: flags.get(field.name) for field in fields(settings)}
    return {k: tuple(v) if isinstance(v, list) else v for k, v in values.items() if v is not None}
