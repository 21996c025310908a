"""A run's settings and its own kinds of edge: what it has saved, with what a command adds."""

import ast
import inspect
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from changepoint.settings import SECTIONS as CHANGEPOINT
from object_recognition.settings import SECTIONS as VISION
from optionchain.legacy.settings import split_ineffective, without_retired
from optionchain.run.display import say
from optionchain.run.request import RunRequest
from optionchain.run.settings import AgentSettings
from options import EdgeKind, Learner, edge_kinds, learning_algorithms
from options.agent.objective import ScoreObjective
from options.distillation.settings import DistillSettings
from options.kinds import kind_class
from options.storage import VERSION
from options.tables import SECTIONS as OPTIONS
from rewards.settings import SECTIONS as REWARDS
from rollouts.errors import UsageError, unknown
from rollouts.settings import DEFAULTS, Section, Settings, Values
from rollouts.storage.files import blaming, read_json, read_text, write_json
from rollouts.storage.keys import as_json
from rollouts.storage.run_folder import RunFolder
from rollouts.util.plugins import look_up, name_of

SECTIONS: tuple[type[Section], ...] = (
    *VISION,
    *CHANGEPOINT,
    *REWARDS,
    *OPTIONS,
    DistillSettings,
    AgentSettings,
)


@dataclass(frozen=True)
class Configuration:
    settings: Settings
    """The settings, with every value written out."""
    user_kinds: tuple[str, ...]
    """The user's own kinds of edge, as `module:Class`."""
    changes: dict[str, dict[str, Any]]
    """The values that the user chose. The others are the defaults that the run began with."""
    retired: tuple[str, ...] = ()
    """The settings of training that the user had changed in the run, and that are constants now."""

    @classmethod
    def of(cls, request: RunRequest, folder: RunFolder | None) -> "Configuration":
        """Lay a request's settings and kinds over those of its run, and refuse any mistake in
        them."""
        saved: dict[str, Any] = {"changes": {}, "edge_kinds": [], "values": {}}
        if folder and folder.settings.exists():
            saved |= read_json(folder.settings, "changes", "edge_kinds", version=VERSION)
        usual = DEFAULTS.in_full(SECTIONS).values
        is_file = not isinstance(request.settings, Mapping)
        given = _overlaid(
            without_retired(_by_section(_from_table(request)), usual, is_file),
            without_retired(_by_section(_from_assignments(request)), usual, is_file=False),
        )
        Settings(given).check_names(SECTIONS)
        with blaming(folder.settings if folder else Path()):
            before, _ = split_ineffective(_overlaid(saved["values"], saved["changes"]), usual)
            chosen_before, retired = split_ineffective(saved["changes"], usual)
        changes = _overlaid(chosen_before)
        settings = Settings(_overlaid(before, given)).in_full(SECTIONS)
        for section, values in given.items():
            chosen = changes.setdefault(section, {})
            for name in values:
                value, default = settings.values[section][name], usual[section][name]
                if as_json(value) == as_json(before.get(section, {}).get(name, default)):
                    continue
                if name in chosen and value == default:
                    del chosen[name]
                else:
                    chosen[name] = value
        names = [name_of(kind, edge_kinds) for kind in request.edge_kinds] or saved["edge_kinds"]
        built_in = *edge_kinds, ScoreObjective.form
        user_kinds = tuple(name for name in dict.fromkeys(names) if name not in built_in)
        _check_kinds(user_kinds)
        changes = {section: values for section, values in changes.items() if values}
        return cls(settings, user_kinds, changes, tuple(retired))

    @property
    def kinds(self) -> list[EdgeKind]:
        return [kind_class(name)(self.settings) for name in (*edge_kinds, *self.user_kinds)]

    @property
    def objectives(self) -> list[EdgeKind | ScoreObjective]:
        """All that a learner may be asked to train: the `kinds`, and the agent's objective."""
        return [*self.kinds, ScoreObjective(self.settings)]

    def mention_retired(self) -> None:
        """Tell the user which of the run's changed settings have no effect on further training."""
        if self.retired:
            say(f"This run had changed settings that are constants now: {', '.join(self.retired)}.")

    def save(self, folder: RunFolder) -> None:
        content = {
            "edge_kinds": self.user_kinds,
            "changes": self.changes,
            "values": self.settings.values,
        }
        write_json(folder.settings, content, VERSION)


def _overlaid(*layers: Values) -> dict[str, dict[str, Any]]:
    """Values by section and name. A later layer overrules an earlier one."""
    merged: dict[str, dict[str, Any]] = {}
    for layer in layers:
        for section, values in layer.items():
            merged.setdefault(section, {}).update(values)
    return merged


def _by_section(named: Iterator[tuple[str, Any]]) -> dict[str, dict[str, Any]]:
    """Values by section and name, from pairs of `section.name` and a value."""
    values: dict[str, dict[str, Any]] = {}
    for full_name, value in named:
        section, _, name = full_name.strip().lower().partition(".")
        if not name:
            raise _without_section(section)
        values.setdefault(section, {})[name] = value
    return values


def _from_table(request: RunRequest) -> Iterator[tuple[str, Any]]:
    """Each `section.name` of `--settings`, with its value."""
    table = request.settings or {}
    if not isinstance(table, Mapping | str | PathLike):
        raise UsageError(f"settings must be a mapping or the path of a TOML file, not {table!r}.")
    if not isinstance(table, Mapping):
        try:
            table = tomllib.loads(read_text(Path(table)))
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{request.settings} is not valid TOML: {error}.") from None
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from ((f"{name}.{key}", each) for key, each in value.items())
        else:
            yield str(name), value


def _from_assignments(request: RunRequest) -> Iterator[tuple[str, Any]]:
    """Each `section.name` of `--set`, with its value."""
    for assignment in request.set:
        name, _, value = assignment.partition("=")
        try:
            yield name, ast.literal_eval(value.strip())
        except (SyntaxError, TypeError, ValueError):
            raise UsageError(
                "--set takes SECTION.NAME=VALUE, with a number or a [list] of them, not "
                f'"{assignment}".'
            ) from None


def _without_section(name: str) -> UsageError:
    sections = DEFAULTS.in_full(SECTIONS).values
    meant = [f'"{section}.{name}"' for section, values in sections.items() if name in values]
    hint = f"Did you mean {' or '.join(meant)}?" if meant else "The command settings lists them."
    return UsageError(f'A setting is named SECTION.NAME, and not "{name}". {hint}')


def _check_kinds(names: Sequence[str]) -> None:
    kinds, forms = [kind_class(name) for name in names], list(edge_kinds)
    for name, kind in zip(names, kinds, strict=True):
        missing = sorted(kind.__abstractmethods__) if inspect.isabstract(kind) else []
        if not isinstance(getattr(kind, "form", None), str):
            missing.append("form")
        if missing:
            raise UsageError(f'The edge kind "{name}" lacks {" and ".join(missing)}.')
        if kind.form in forms:
            raise UsageError(f'The edge kind "{name}" needs another form: "{kind.form}" is taken.')
        forms.append(kind.form)
    for name, kind in zip(names, kinds, strict=True):
        for listing in (kind.stands_on, kind.supersedes, [kind.backs_up] if kind.backs_up else []):
            if isinstance(listing, str):
                raise UsageError(f'In the edge kind "{name}", write ("{listing}",) with a comma.')
            if strange := [form for form in listing if form not in forms]:
                raise unknown(f'form in the edge kind "{name}":', strange[0], forms)
        what = f'default_learner of "{name}":'
        learner = look_up(what, kind.default_learner, learning_algorithms, Learner)()
        if not learner.model_forms(kind()):
            raise UsageError(f'The {what} "{kind.default_learner}" cannot train it. Try "ppo".')
