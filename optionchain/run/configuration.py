"""A run's settings and its own kinds of edge: what it has saved, with what a command adds."""

import ast
import inspect
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from changepoint.settings import SECTIONS as CHANGEPOINT
from object_recognition.settings import SECTIONS as VISION
from optionchain.run.request import RunRequest
from optionchain.run.settings import NamingSettings
from options import EdgeKind, edge_kinds
from options.distillation.settings import DistillSettings
from options.kinds import kind_class
from options.storage import VERSION
from options.tables import SECTIONS as OPTIONS
from rewards.settings import SECTIONS as REWARDS
from rollouts.errors import UsageError
from rollouts.settings import DEFAULTS, Section, Settings
from rollouts.storage.files import blaming, read_json, read_text, write_json
from rollouts.storage.run_folder import RunFolder
from rollouts.util.plugins import name_of

SECTIONS: tuple[type[Section], ...] = (
    *VISION,
    NamingSettings,
    *CHANGEPOINT,
    *REWARDS,
    *OPTIONS,
    DistillSettings,
)


@dataclass(frozen=True)
class Configuration:
    settings: Settings
    """With every value written out."""
    own_kinds: tuple[str, ...]
    """As `module:Class`."""

    @classmethod
    def of(cls, request: RunRequest, folder: RunFolder | None) -> "Configuration":
        """Any mistake in the request is refused here."""
        saved: dict[str, Any] = {"changes": {}, "edge_kinds": []}
        if folder and folder.settings.exists():
            saved = read_json(folder.settings, "changes", "edge_kinds", version=VERSION)
        given: dict[str, dict[str, Any]] = {}
        for name, value in _given(request):
            section, _, own = name.strip().lower().partition(".")
            given.setdefault(section, {})[own] = value
        Settings(given).check_names(SECTIONS)
        with blaming(folder.settings if folder else Path()):
            values = {
                s: saved["changes"].get(s, {}) | given.get(s, {})
                for s in {*saved["changes"], *given}
            }
        names = [*saved["edge_kinds"], *(name_of(kind, edge_kinds) for kind in request.edge_kinds)]
        own_kinds = tuple(name for name in dict.fromkeys(names) if name not in edge_kinds)
        for name in own_kinds:
            _check_kind(name)
        return cls(Settings(values).in_full(SECTIONS), own_kinds)

    @property
    def kinds(self) -> list[EdgeKind]:
        return [kind_class(name)(self.settings) for name in (*edge_kinds, *self.own_kinds)]

    @property
    def changes(self) -> dict[str, dict[str, Any]]:
        """The values that are not the defaults. Only these carry over to the next command."""
        usual = DEFAULTS.in_full(SECTIONS).values
        changed = {
            section: {
                name: value for name, value in values.items() if value != usual[section][name]
            }
            for section, values in self.settings.values.items()
        }
        return {section: values for section, values in changed.items() if values}

    def save(self, folder: RunFolder) -> None:
        content = {
            "edge_kinds": self.own_kinds,
            "changes": self.changes,
            "values": self.settings.values,
        }
        write_json(folder.settings, content, VERSION)


def _given(request: RunRequest) -> Iterator[tuple[str, Any]]:
    """Each `section.name` with its value: those of `--settings`, and then those of `--set`."""
    table = request.settings or {}
    if not isinstance(table, Mapping):
        try:
            table = tomllib.loads(read_text(Path(table)))
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{request.settings} is not valid TOML: {error}.") from None
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from ((f"{name}.{own}", each) for own, each in value.items())
        else:
            yield str(name), value
    for assignment in request.set:
        name, _, value = assignment.partition("=")
        try:
            yield name, ast.literal_eval(value.strip())
        except (SyntaxError, ValueError):
            raise UsageError(
                "--set takes SECTION.NAME=VALUE, with a number or a [list] of them, not "
                f'"{assignment}".'
            ) from None


def _check_kind(name: str) -> None:
    kind = kind_class(name)
    missing = sorted(kind.__abstractmethods__) if inspect.isabstract(kind) else []
    if not isinstance(getattr(kind, "form", None), str):
        missing.append("form")
    if missing:
        raise UsageError(f'The edge kind "{name}" lacks {" and ".join(missing)}.')
