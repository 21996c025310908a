"""The command `settings`."""

import json
from dataclasses import asdict, dataclass, fields

from optionchain.commands.command import command
from optionchain.flags import ListSettingsFlags
from optionchain.run.configuration import SECTIONS, Configuration
from optionchain.run.request import RunRequest
from rollouts.settings import Values, allowed


@dataclass(frozen=True)
class SettingsResult:
    values: Values
    toml: str
    """The values as TOML, each with its meaning and its range."""


@command(ListSettingsFlags)
def list_settings(flags: ListSettingsFlags) -> SettingsResult:
    """List the values that training would use: in `run_dir`, or in a new run."""
    request = RunRequest.of(vars(flags))
    chosen = Configuration.of(request, request.required_run() if flags.run_dir else None).settings
    values = {section.section: asdict(chosen[section]) for section in SECTIONS}
    lines = []
    for section in SECTIONS:
        lines += [f"# {section.__doc__}", f"[{section.section}]"]
        for setting in fields(section):
            lines.append(f"# {setting.metadata['about']} [{allowed(setting)}]")
            lines.append(f"{setting.name} = {json.dumps(values[section.section][setting.name])}")
        lines.append("")
    return SettingsResult(values, "\n".join(lines))
