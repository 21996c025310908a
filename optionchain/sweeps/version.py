"""The digest that says which method made a row: its source, its settings and its flags."""

import ast
import hashlib
import inspect
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from options import OptionChain
from rollouts.formats.folders import holds_rollouts, open_rollouts
from rollouts.util.plugins import is_plugin, look_up

ROOT = Path(__file__).parents[2]
METHOD = (
    *(f"{name}/**/*.py" for name in ("changepoint", "object_recognition", "options", "rewards")),
    "rollouts/**/*.py",
    "optionchain/agents/**/*.py",
    "optionchain/discovery/**/*.py",
    "optionchain/run/**/*.py",
    "optionchain/commands/train.py",
    "optionchain/commands/evaluate.py",
)
NOT_METHOD = ("options/distillation/", "optionchain/run/display.py")
_SETTING_FIELDS = ("number", "count", "share", "positive")


def method_digest(training: Mapping[str, Any]) -> str:
    """For the keywords of `discover_chain`, with settings as values and not as files.

    It begins with a letter, so that no spreadsheet takes it for a number.
    """
    flags = dict(training, device=training["device"].partition(":")[0])
    if rollouts := training["record_rollouts"]:
        of_agents = [] if holds_rollouts(Path(rollouts)) else sorted(Path(rollouts).glob("*/"))
        folders = [folder for folder in of_agents if holds_rollouts(folder)] or [rollouts]
        flags["record_rollouts"] = [open_rollouts(folder).fingerprint() for folder in folders]
    if source := training.get("from_run"):
        chain = OptionChain.load(source)
        flags["from_run"] = [
            [own.objects.identity, *(own.edge(e).record.identity for e in own.edges)]
            for own in [*map(chain.of, chain.agents)] or [chain]
        ]
    others = (training.get(flag) or "" for flag in ("objects", "optimizer_form", "reward_form"))
    kinds = [_source_of(name) for name in (*training["edge_kinds"], *filter(is_plugin, others))]
    content = json.dumps([source_digest(ROOT), flags, kinds], sort_keys=True)
    return "v" + hashlib.sha256(content.encode()).hexdigest()[:12]


def source_digest(root: Path) -> str:
    """Of the code under `root` that trains and plays."""
    names = {path.relative_to(root).as_posix() for part in METHOD for path in root.glob(part)}
    digest = hashlib.sha256()
    for name in sorted(names):
        if not name.startswith(NOT_METHOD):
            digest.update(f"{name}\n{bare_code((root / name).read_text('utf-8'))}\n".encode())
    return digest.hexdigest()


@cache
def bare_code(source: str) -> str:
    """Without layout, comments, docstrings and the descriptions of settings."""
    return ast.unparse(_WithoutProse().visit(ast.parse(source)))


class _WithoutProse(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        match node.value:
            case ast.Call(ast.Name(function), [_, ast.Constant(str()) as about, *_]):
                if function in _SETTING_FIELDS:
                    about.value = ""
        return node


def _source_of(name: str) -> str:
    """Of the module of a user's own class. One typed at a prompt has none."""
    with suppress(OSError, TypeError):
        return bare_code(Path(inspect.getfile(look_up("class", name, {}))).read_text("utf-8"))
    return ""
