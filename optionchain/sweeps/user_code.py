"""Digests of all the user's code that an environment or a plug-in depends on.

A module is read from its file, with every module that it imports. What only the calling script has
defined is read from memory, so that an edit elsewhere in that script changes no digest.
"""

import ast
import dis
import hashlib
import json
import re
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import invalidate_caches, metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import gymnasium as gym

SCRIPT = ("__main__", "__mp_main__")
"""The calling script's names as a module. `multiprocessing` gives it the second."""
PACKAGES = ("changepoint", "object_recognition", "optionchain", "options", "rewards", "rollouts")
LIBRARIES = (
    *("ale_py", "cmaes", "cv2", "gymnasium", "numba", "numpy", "sb3_contrib", "scipy", "sklearn"),
    *("stable_baselines3", "torch"),
)
"""The import names of the libraries that optionchain trains and plays with."""
_SETTING_FIELDS = ("number", "count", "share", "positive")
"""The functions that declare a setting. Their second argument is only its description."""
_CLASS_BOOKKEEPING = (
    *("__dict__", "__doc__", "__firstlineno__", "__module__", "__slotnames__", "__weakref__"),
    *("__dataclass_fields__", "_abc_impl"),
)
"""The members of a class that do not affect what it does."""


@dataclass(frozen=True)
class UserCode:
    """The digests of what an environment, or a set of plug-ins, is made of. It is never saved."""

    values: str = ""
    """The digest of what was read from memory: registrations, and the script's definitions."""
    modules: dict[str, str] = field(default_factory=dict)
    """The digest of each of the user's modules, by its name."""
    libraries: dict[str, str] = field(default_factory=dict)
    """The version of each installed package that the modules import."""
    files: dict[str, str] = field(default_factory=dict)
    """The digest of each data file, by its path."""

    @classmethod
    def of(
        cls, roots: object, modules: Iterable[str] = (), files: Iterable[str] = ()
    ) -> "UserCode":
        """Follow `roots`, which may hold `module:Name`s, registered ids, classes and functions."""
        invalidate_caches()
        reader = _Reader()
        values = digest_of(reader.describe(roots))
        for name in modules:
            reader.follow_module(name)
        return cls(values, reader.modules, reader.libraries, {f: file_digest(f) for f in files})

    @property
    def digest(self) -> str:
        """One digest of everything, which does not depend on where the files lie."""
        files = sorted((Path(path).name, digest) for path, digest in self.files.items())
        return digest_of([self.values, self.modules, self.libraries, files])

    def edited(self) -> list[str]:
        """Name the modules and files that are no longer, or not on this machine, as they were."""
        modules = [name for name, digest in self.modules.items() if _module_digest(name) != digest]
        here = [path for path in self.files if Path(path).is_file()]
        return modules + [path for path in here if file_digest(path) != self.files[path]]


def digest_of(content: object) -> str:
    """Hash anything that JSON can hold, to 12 hexadecimal digits."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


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


class _Reader:
    """Collects the modules that values lead to, and all that those import, without running any."""

    def __init__(self) -> None:
        self.modules: dict[str, str] = {}
        self.libraries: dict[str, str] = {}
        self._named_packages: set[str] = set()
        """Packages that a `module:Name` names. They count as the user's even if installed."""
        self._seen: dict[int, tuple[int, object]] = {}
        """By `id`, each value's serial number and the value, held so that no other gets the id."""

    def describe(self, value: object) -> object:
        """Write a value out for JSON, the same in every process, and follow what it names."""
        if isinstance(value, str):
            return [value, *map(self.describe, self._named_by(value))]
        if value is None or isinstance(value, bytes | Number | gym.Space):
            return repr(value)
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        return [self.describe(part) for part in self._parts(value)]

    def _named_by(self, text: str) -> list[object]:
        """Follow a `module:Name`, and give what a name stands for in the script or in Gymnasium."""
        if not re.fullmatch(r"([\w.]+:)?[\w./-]+", text):
            return []
        module, _, name = text.rpartition(":")
        if module in SCRIPT and hasattr(sys.modules["__main__"], name.partition(".")[0]):
            return [getattr(sys.modules["__main__"], name.partition(".")[0])]
        self._named_packages.add(module.partition(".")[0])
        self.follow_module(module)
        return list(specs_of(text))

    def _parts(self, value: Any) -> Iterable[object]:
        """List the values on which a value's behaviour depends."""
        if isinstance(value, ModuleType):
            self.follow_module(value.__name__)
            return [value.__name__]
        if isinstance(value, type | FunctionType):
            module = value.__module__ or ""
            self.follow_module(module)
            if module not in SCRIPT and "<" not in value.__qualname__:
                return [module, value.__qualname__]
            return _class_parts(value) if isinstance(value, type) else _function_parts(value)
        if isinstance(value, CodeType):
            for instruction in dis.get_instructions(value):
                if instruction.opname == "IMPORT_NAME":
                    for name in ("", *value.co_names):  # `from package import module`
                        self.follow_module(f"{instruction.argval}.{name}".rstrip("."))
            return [value.co_code, value.co_consts, value.co_names]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, cached_property):
            return [value.func]
        if isinstance(value, Mapping):
            return list(value.items())
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, list | tuple):
            return value
        if callable(value) and hasattr(value, "__wrapped__"):  # as by `cache` or numba
            return [value.__wrapped__]
        try:
            return [value.__reduce_ex__(4)]
        except Exception:  # a lock, an open file, or anything else with no state to compare
            return [type(value).__qualname__]

    def follow_module(self, name: str) -> None:
        """Record a user's module and all that it imports, or an installed package's release."""
        package = name.partition(".")[0]
        if not package or package in (*SCRIPT, *PACKAGES, *LIBRARIES) or name in self.modules:
            return
        if not (spec := _find_module(name)) or not spec.has_location or not spec.origin:
            return
        if is_installed(spec.origin) and package not in self._named_packages:
            if package not in sys.stdlib_module_names:
                self.libraries[package] = library_version(package)
            return
        self.modules[name] = _module_digest(name)
        self.follow_module(name.rpartition(".")[0])
        with suppress(SyntaxError, ValueError):  # a compiled module, or one that cannot run
            parent = name if spec.submodule_search_locations else name.rpartition(".")[0]
            for node in ast.walk(ast.parse(Path(spec.origin).read_bytes())):
                for imported in _imported_by(node, parent):
                    self.follow_module(imported)


def _class_parts(cls: type) -> list[object]:
    members = {name: each for name, each in vars(cls).items() if name not in _CLASS_BOOKKEEPING}
    return [cls.__bases__, sorted(members.items())]


def _function_parts(function: FunctionType) -> list[object]:
    """Give a function's code and defaults, and the values of the outer variables that it uses."""
    parts: list[object] = [function.__code__, function.__defaults__, function.__kwdefaults__]
    if function.__module__ in SCRIPT:
        names = sorted(_globals_of(function.__code__) & function.__globals__.keys())
        parts += [function.__globals__[name] for name in names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is not assigned yet
            parts.append(cell.cell_contents)
    return parts


def _globals_of(code: CodeType) -> set[str]:
    names = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    return names.union(*(_globals_of(c) for c in code.co_consts if isinstance(c, CodeType)))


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


def _find_module(name: str) -> ModuleSpec | None:
    """Find a module as `find_spec` does, but without importing the packages above it."""
    package, *inner = name.split(".")
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):
        return None
    for part in inner:
        if not spec or not spec.submodule_search_locations:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec


def _module_digest(name: str) -> str:
    if not (spec := _find_module(name)) or not spec.origin or not Path(spec.origin).is_file():
        return ""
    try:
        return digest_of(bare_code(Path(spec.origin).read_bytes()))
    except (SyntaxError, ValueError):  # a compiled module, or one that cannot run
        return file_digest(spec.origin)
