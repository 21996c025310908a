"""Each command as a function whose keywords are its flags. See docs/python.md.

Each function is imported when it is first used, so that importing this package is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# ruff: noqa: F401
if TYPE_CHECKING:  # for editors and type checkers
    from optionchain.commands.discover import discover_chain
    from optionchain.commands.distill import distill, generate_soft_dataset
    from optionchain.commands.dump import dump_focus
    from optionchain.commands.edit import edit_objects
    from optionchain.commands.evaluate import evaluate
    from optionchain.commands.focus import train_focus
    from optionchain.commands.record import record_rollouts
    from optionchain.commands.report import write_report
    from optionchain.commands.sweep import sweep
    from optionchain.commands.train import get_reward, train_edge
    from rollouts import UsageError
    from rollouts.util.trust import trust

_HOMES = {
    "UsageError": "rollouts",
    "discover_chain": "optionchain.commands.discover",
    "distill": "optionchain.commands.distill",
    "dump_focus": "optionchain.commands.dump",
    "edit_objects": "optionchain.commands.edit",
    "evaluate": "optionchain.commands.evaluate",
    "generate_soft_dataset": "optionchain.commands.distill",
    "get_reward": "optionchain.commands.train",
    "record_rollouts": "optionchain.commands.record",
    "sweep": "optionchain.commands.sweep",
    "train_edge": "optionchain.commands.train",
    "train_focus": "optionchain.commands.focus",
    "trust": "rollouts.util.trust",
    "write_report": "optionchain.commands.report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'optionchain' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
