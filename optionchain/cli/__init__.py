"""From a command line to a command's function, and from its result or error to the terminal."""

import argparse
import json
import os
import pkgutil
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from typing import Any

from optionchain.cli import text
from optionchain.cli.arguments import COMMANDS, build_parser

__all__ = ["main", "run_command"]


def main(argv: Sequence[str] | None = None) -> int:
    """`optionchain <command> ...`. Returns the exit status."""
    listing = "\n".join(f"  {name:23}{command.flags.__doc__}" for name, command in COMMANDS.items())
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


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Only the result goes to stdout, though an environment may print, here or in a worker."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def _valid_json(content: dict[str, Any]) -> str:
    """Write JSON with null in place of NaN and infinity, which JSON does not have."""
    return json.dumps(json.loads(json.dumps(content), parse_constant=lambda _: None))


def _in_words(command: str, content: dict[str, Any]) -> str:
    """Describe a result for a person, with one paragraph for each agent if there are several."""
    describe = getattr(text, command.replace("-", "_"))
    if agents := content.get("agents"):
        return "\n\n".join(f"Agent {name}\n{describe(result)}" for name, result in agents.items())
    return describe(content)


def _run(command: str, flags: dict[str, Any], prog: str) -> int:
    from optionchain.discovery.names import is_cut_off
    from rollouts import UsageError

    as_json = flags.pop("json", False)
    try:
        with _printing_to_stderr():
            result = pkgutil.resolve_name(COMMANDS[command].function)(**flags)
    except (UsageError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    content = asdict(result)
    words = _in_words(command, content)
    print(_valid_json(content) if as_json else words)
    if "edges" in content and "run_dir" in content:
        shown = (
            "optionchain report" if prog.startswith("optionchain") else "python scripts/report.py"
        )
        hint = f"{shown} --run-dir {shlex.quote(content['run_dir'])}"
        print(f"To see what was learned: {hint}", file=sys.stderr)
    if is_cut_off(edge := flags.get("train_edge")):
        print(
            f'{words}\n\nThe shell read the ">" after "{edge}" as a redirection, and sent this '
            f'result to a file named after the head. Put quotes around the edge: "{edge}>Head".',
            file=sys.stderr,
        )
    return 1 if content.get("failed") else 0
