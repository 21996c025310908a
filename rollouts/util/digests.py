"""Digests of Python values, code included, that are the same in every process."""

import dis
import hashlib
import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from numbers import Number
from types import CodeType, FunctionType, ModuleType
from typing import Any

import gymnasium as gym

_BOOKKEEPING = (
    *("__dict__", "__doc__", "__firstlineno__", "__module__", "__slotnames__", "__weakref__"),
    *("__dataclass_fields__", "_abc_impl"),
)
"""The members of a class that do not affect what it does."""


def digest_of(content: object) -> str:
    """Hash anything that JSON can hold, to 12 hexadecimal digits."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


class ValueReader:
    """Writes a value out for JSON, with all the values on which its behaviour depends.

    Args:
        is_read: given a module's name, whether its functions and classes count by their code and
            by the globals that they use. Those of any other module count by their names.
    """

    def __init__(self, is_read: Callable[[str], bool]) -> None:
        self.modules: set[str] = set()
        """The names of the modules that the values have led to."""
        self._is_read = is_read
        self._seen: dict[int, tuple[int, object]] = {}
        """By `id`, each value's serial number and the value, held so that no other gets the id."""

    def describe(self, value: object) -> object:
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        if value is None or isinstance(value, str | Number | gym.Space):
            return repr(value)
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        if not isinstance(value, tuple | frozenset | CodeType):  # which Python shares by chance
            self._seen[id(value)] = len(self._seen), value
        return [self.describe(part) for part in self.parts(value)]

    def parts(self, value: Any) -> Iterable[object]:
        """List the values that a value is made of."""
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return [value.__name__]
        if isinstance(value, type | FunctionType):
            return self._definition(value)
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_exceptiontable
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, cached_property):
            return [value.func]
        if isinstance(value, Mapping):
            return [] if value is os.environ else list(value.items())
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, list | tuple | deque):
            return [type(value), *value]
        if hasattr(type(value), "__get__") or callable(value):
            with suppress(AttributeError):  # a static or class method, or `cache` or numba's
                return [value.__wrapped__]
        try:
            return [value.__reduce_ex__(4)]
        except Exception:  # a lock, an open file, or anything else with no state to compare
            return [type(value).__qualname__]

    def _definition(self, value: type | FunctionType) -> list[object]:
        self.modules.add(module := value.__module__ or "")
        if not self._is_read(module) and "<" not in value.__qualname__:
            return [module, value.__qualname__]
        if isinstance(value, type):
            members = (item for item in vars(value).items() if item[0] not in _BOOKKEEPING)
            return [value.__bases__, *sorted(members)]
        parts: list[object] = [value.__code__, value.__defaults__, value.__kwdefaults__]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # it is not assigned yet
                parts.append(cell.cell_contents)
        return parts + self._globals(value) if self._is_read(module) else parts

    def _globals(self, function: FunctionType) -> list[object]:
        """List the globals that a function uses, and the attributes that it reads from modules."""
        code, namespace = function.__code__, function.__globals__
        used = [namespace[name] for name in names_used("LOAD_GLOBAL", code) if name in namespace]
        opened = set()
        for value in used:  # it grows, as for `package.module.CONSTANT`
            if type(value) is ModuleType and self._is_read(value.__name__) and value not in opened:
                opened.add(value)
                names = names_used("LOAD_ATTR", code) + names_used("LOAD_METHOD", code)
                used += [vars(value)[name] for name in names if name in vars(value)]
        return used


@cache
def names_used(operation: str, code: CodeType) -> tuple[str, ...]:
    """The names that an operation is given in some code, and in the functions within it."""
    names = {each.argval for each in dis.get_instructions(code) if each.opname == operation}
    inner = (names_used(operation, c) for c in code.co_consts if isinstance(c, CodeType))
    return tuple(sorted(names.union(*inner)))
