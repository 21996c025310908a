"""Digests of all the user's code that an environment or a plug-in depends on.

A module is read from its file, with every module that it imports. What only the calling script has
defined is read from memory, so that an edit elsewhere in that script changes no digest.
"""

import ast
import hashlib
import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import invalidate_caches, metadata
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType
from typing import Any

import gymnasium as gym

from rollouts.envs.recipe import SCRIPT
from rollouts.util.digests import ValueReader, digest_of, names_used
from rollouts.util.trust import find_module

PACKAGES = ("changepoint", "object_recognition", "optionchain", "options", "rewards", "rollouts")
LIBRARIES = (
    *("ale_py", "cmaes", "cv2", "gymnasium", "numba", "numpy", "sb3_contrib", "scipy", "sklearn"),
    *("stable_baselines3", "torch"),
)
"""The import names of the libraries that optionchain trains and plays with."""
_SETTING_FIELDS = ("number", "count", "share", "positive")
"""The functions that declare a setting. Their second argument is only its description."""


@dataclass(frozen=True)
class UserCode:
    """The digests of the code of an environment, or of a set of plug-ins. It is never saved."""

    digest: str
    """One digest of everything, which does not depend on where the files lie."""
    modules: dict[str, str]
    """The digest of each of the user's modules, by its name."""

    @classmethod
    def of(cls, roots: object, modules: Iterable[str] = ()) -> "UserCode":
        """Follow `roots`, which may hold `module:Name`s, registered ids, classes and functions."""
        invalidate_caches()
        reader = _Reader()
        values = reader.describe(roots)
        for name in sorted(reader.modules.union(modules)):
            reader.follow_module(name)
        named = (reader.texts - {"_"}).intersection(os.environ)  # a shell sets `_` for each command
        variables = {name: os.environ[name] for name in named}
        return cls(digest_of([values, reader.sources, reader.libraries, variables]), reader.sources)

    def edited(self) -> list[str]:
        """Name the modules that are no longer, or not on this machine, as they were."""
        return [name for name, digest in self.modules.items() if _module_digest(name) != digest]


def file_digest(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def library_version(name: str) -> str:
    """Give an installed package's release, without a build such as `+cpu`."""
    versions = {metadata.version(each).partition("+")[0] for each in _distributions().get(name, ())}
    return " ".join(sorted(versions))


_distributions = cache(metadata.packages_distributions)


@cache
def bare_code(source: str | bytes) -> str:
    """Strip Python source of layout, comments, docstrings and the descriptions of settings."""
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


def specs_of(env_id: str) -> list[gym.envs.registration.EnvSpec]:
    """List the registrations that an id can mean. It may have a module, and lack its version."""
    name = env_id.rpartition(":")[2]
    return [
        spec for spec in gym.registry.values() if name in (spec.id, spec.id.rpartition("-v")[0])
    ]


def is_installed(path: str | Path) -> bool:
    """Tell whether a file is of the standard library, or of a package that is not editable."""
    is_standard = Path(path).is_relative_to(sysconfig.get_path("stdlib"))
    return is_standard or not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)


class _Reader(ValueReader):
    """Collects the modules that values lead to, and all that those import, without running any."""

    def __init__(self) -> None:
        super().__init__(lambda module: module in SCRIPT)
        self.sources: dict[str, str] = {}
        """The digest of each of the user's modules."""
        self.libraries: dict[str, str] = {}
        """The release of each installed package that those import."""
        self.texts: set[str] = set()
        """The strings in the code and the values. Any of them may name an environment variable."""
        self._named_packages: set[str] = set()
        """Packages that a `module:Name` names. They count as the user's even if installed."""

    def describe(self, value: object) -> object:
        if isinstance(value, str):
            self.texts.add(value)
            return [value, *map(self.describe, self._named_by(value))]
        return super().describe(value)

    def parts(self, value: Any) -> Iterable[object]:
        if isinstance(value, CodeType):
            for module in names_used("IMPORT_NAME", value):  # also `from package import module`
                self.modules |= {module, *(f"{module}.{name}" for name in value.co_names)}
        return super().parts(value)

    def _named_by(self, text: str) -> list[object]:
        """Follow a `module:Name`, and give what a name stands for in the script or in Gymnasium."""
        if not re.fullmatch(r"([\w.]+:)?[\w./-]+", text):
            return []
        module, _, name = text.rpartition(":")
        if module in SCRIPT and hasattr(sys.modules["__main__"], name.partition(".")[0]):
            return [getattr(sys.modules["__main__"], name.partition(".")[0])]
        self._named_packages.add(module.partition(".")[0])
        self.modules.add(module)
        return list(specs_of(text))

    def follow_module(self, name: str) -> None:
        """Record a user's module and all that it imports, or an installed package's release."""
        package = name.partition(".")[0]
        if not package or package in (*SCRIPT, *PACKAGES, *LIBRARIES) or name in self.sources:
            return
        if not (spec := find_module(name)) or not spec.has_location or not spec.origin:
            return
        if is_installed(spec.origin) and package not in self._named_packages:
            if package not in sys.stdlib_module_names:
                self.libraries[package] = library_version(package)
            return
        self.sources[name] = _module_digest(name)
        self.follow_module(name.rpartition(".")[0])
        with suppress(SyntaxError, ValueError):  # a compiled module, or one that cannot run
            parent = name if spec.submodule_search_locations else name.rpartition(".")[0]
            for node in ast.walk(ast.parse(Path(spec.origin).read_bytes())):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    self.texts.add(node.value)
                for imported in _imported_by(node, parent):
                    self.follow_module(imported)


def _imported_by(node: ast.AST, package: str) -> list[str]:
    """Name the modules that a statement may import, or that a `module:Name` in a string names."""
    match node:
        case ast.Import(names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module, names, level):
            with suppress(ImportError):
                base = resolve_name("." * level + (module or ""), package)
                return [base, *(f"{base}.{alias.name}" for alias in names)]
        case ast.Constant(str(text)) if re.fullmatch(r"[\w.]+:[\w./-]+", text):
            return [text.partition(":")[0]]
    return []


def _module_digest(name: str) -> str:
    if not (spec := find_module(name)) or not spec.origin or not Path(spec.origin).is_file():
        return ""
    try:
        return digest_of(bare_code(Path(spec.origin).read_bytes()))
    except (SyntaxError, ValueError):  # a compiled module, or one that cannot run
        return file_digest(spec.origin)
