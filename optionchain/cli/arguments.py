"""The table of commands, and the parser that each gets from its class in `optionchain.flags`."""

import argparse
from collections import defaultdict
from dataclasses import Field, fields
from typing import Any, NamedTuple

from optionchain import flags


class Command(NamedTuple):
    flags: type[flags.Flags]
    function: str
    """The function as `module:name`. It is imported only to run it, so that `--help` is quick."""


COMMANDS = {
    "discover-chain": Command(flags.DiscoverChainFlags, "optionchain:discover_chain"),
    "train-edge": Command(flags.TrainEdgeFlags, "optionchain:train_edge"),
    "evaluate": Command(flags.EvaluateFlags, "optionchain:evaluate"),
    "record-rollouts": Command(flags.RecordRolloutsFlags, "optionchain:record_rollouts"),
    "train-focus": Command(flags.TrainFocusFlags, "optionchain:train_focus"),
    "edit-objects": Command(flags.EditObjectsFlags, "optionchain:edit_objects"),
    "get-reward": Command(flags.GetRewardFlags, "optionchain:get_reward"),
    "dump-focus": Command(flags.DumpFocusFlags, "optionchain:dump_focus"),
    "generate-soft-dataset": Command(flags.SoftDatasetFlags, "optionchain:generate_soft_dataset"),
    "distill": Command(flags.DistillFlags, "optionchain:distill"),
    "sweep": Command(flags.SweepFlags, "optionchain:sweep"),
    "report": Command(flags.ReportFlags, "optionchain:write_report"),
    "settings": Command(flags.ListSettingsFlags, "optionchain.commands.settings:list_settings"),
}

_OPTIONS_BY_TYPE: dict[object, dict[str, Any]] = {
    int: {"type": int},
    int | None: {"type": int},
    float: {"type": float},
    float | None: {"type": float},
    bool: {"action": "store_true"},
    bool | None: {"action": argparse.BooleanOptionalAction},
}
"""How argparse reads a field of each type. A field of any other type is read as text."""


def build_parser(name: str, prog: str) -> argparse.ArgumentParser:
    """Build one command's parser. What it parses holds only the flags that were given."""
    command = COMMANDS[name]
    parser = argparse.ArgumentParser(
        prog=prog,
        description=command.flags.__doc__,
        epilog=f"example:\n  {prog} {command.flags.example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    groups: dict[str, Any] = defaultdict(parser.add_mutually_exclusive_group)
    for field in fields(command.flags):
        names, options = ["--" + field.name.replace("_", "-")], _options(field)
        if "alias" in options:
            names.append(options.pop("alias"))
        target = groups[options.pop("group")] if "group" in options else parser
        target.add_argument(*names, **options)
        if field.name == "device":
            target.add_argument(
                "--cuda", dest="device", action="store_const", const="cuda", help="--device cuda"
            )
            target.add_argument(
                "--gpu", dest="device", metavar="N", type="cuda:{}".format, help="--device cuda:N"
            )
    return parser


def _options(field: Field[Any]) -> dict[str, Any]:
    """Give argparse's options for a field, from its type, its default and its metadata."""
    options = _OPTIONS_BY_TYPE.get(field.type, {}) | dict(field.metadata)
    if field.default is flags.REQUIRED:
        options["required"] = True
    elif type(field.default) in (int, float, str):
        options["help"] += f" (default: {field.default})"
    return options
