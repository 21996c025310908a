"""The command `settings`."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

from optionchain.run.configuration import SECTIONS, Configuration
from optionchain.run.request import Location, RunRequest, SettingsGiven, command
from rollouts.settings import Values, allowed


@dataclass(frozen=True)
class SettingsResult:
    values: Values
    toml: str
    """The same, each with its meaning and its range."""


@command()
def list_settings(
    *,
    run_dir: Location | None = None,
    settings: SettingsGiven | None = None,
    set: Sequence[str] = (),
) -> SettingsResult:
    """The values that training would use: in that run, or in a new one."""
    request, lines = RunRequest.of(locals()), []
    chosen = Configuration.of(request, request.required_run() if run_dir else None).settings
    values = {section.section: asdict(chosen[section]) for section in SECTIONS}
    for section in SECTIONS:
        lines += [f"# {section.__doc__}", f"[{section.section}]"]
        for setting in fields(section):
            lines.append(f"# {setting.metadata['about']} [{allowed(setting)}]")
            lines.append(f"{setting.name} = {json.dumps(values[section.section][setting.name])}")
        lines.append("")
    return SettingsResult(values, "\n".join(lines))
