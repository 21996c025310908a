"""The method that all pairs of a sweep share: as keywords, as cells of a row, and its plug-ins."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from object_recognition.focus.model import check_net_params
from optionchain.defaults import DISCOVERY_STEPS
from optionchain.run.configuration import SECTIONS, Configuration
from optionchain.run.request import RunRequest
from optionchain.sweeps.version import given_rollouts
from options import OptionChain
from rollouts.settings import DEFAULTS
from rollouts.storage.ledger import StepLedger
from rollouts.util.plugins import is_plugin


def training_keywords(
    request: RunRequest, configuration: Configuration, no_options: bool, flags: dict[str, Any]
) -> dict[str, Any]:
    """Give the keywords of `discover_chain`, with files read and defaults filled in, so that one
    method always has the same keywords. Every setting is given, as a worker may have other
    defaults."""
    rollouts = request.record_rollouts
    inherits_sticky = request.from_run and request.sticky is None
    # Retired settings that `--from-run` has are left out. Each pair inherits them from that run.
    settings = {section.section: asdict(configuration.settings[section]) for section in SECTIONS}
    return {
        **flags,
        "env_kwargs": request.env_kwargs,
        "objects": request.objects,
        "from_run": str(request.from_run.absolute()) if request.from_run else None,
        "max_steps": request.max_steps or DISCOVERY_STEPS,
        "sticky": None if inherits_sticky else float(request.sticky or 0),
        "no_max_pool": bool(request.no_max_pool),
        "no_options": bool(no_options),
        "names": list(request.role_names) if request.names else None,
        "device": request.device,
        "record_rollouts": str(rollouts.absolute()) if rollouts else None,
        "net_params": check_net_params(request.net_params) if request.net_params else None,
        "settings": settings,
        "edge_kinds": list(configuration.user_kinds),
    }


def setup_cells(
    training: dict[str, Any], configuration: Configuration, source: OptionChain | None
) -> dict[str, Any]:
    """Describe the training for the table's `SETUP` columns, with no path."""
    rollouts = training["record_rollouts"]
    others = {
        "--optimizer-form": training.get("optimizer_form"),
        "--reward-form": training.get("reward_form"),
        "--edge-kinds": " ".join(training["edge_kinds"]),
        "--names": " ".join(training["names"] or ()),
        "--net-params": training["net_params"] and json.dumps(training["net_params"]),
        "--device": training["device"] != "cpu" and training["device"],
        "--record-rollouts": rollouts and f"({len(given_rollouts(Path(rollouts))[0])} steps)",
    }
    from_run = ""
    if source:
        steps = StepLedger(source.folder.ledger).spent
        from_run = f"{Path(training['from_run']).resolve().name} ({steps} steps)"
    return {
        "max_steps": training["max_steps"],
        "objects": training["objects"] or "",
        "no_options": training["no_options"],
        "from_run": from_run,
        "settings": " ".join(_unusual_settings(configuration)),
        "flags": " ".join(f"{flag} {value}" for flag, value in others.items() if value),
    }


def _unusual_settings(configuration: Configuration) -> Iterator[str]:
    """Yield `section.name=value` for each setting that does not have its default."""
    defaults = DEFAULTS.in_full(SECTIONS).values
    for section, values in sorted(configuration.settings.values.items()):
        for name, value in sorted(values.items()):
            if name in defaults.get(section, {}):
                is_unusual = value != defaults[section][name]
            else:  # a retired setting, which counts if the user of `--from-run` had changed it
                is_unusual = name in configuration.changes.get(section, {})
            # The default precision is the processor's, which a reader of the table cannot know.
            if is_unusual or (section, name) == ("values", "precision"):
                yield f"{section}.{name}={json.dumps(value, separators=(',', ':'))}"


def plugin_names(names: list[str | None], source: OptionChain | None) -> list[str]:
    """Pick the user's own parts from these names, and from those in the edges of `--from-run`."""
    if source:
        for chain in [*map(source.of, source.agents)] or [source]:
            for config in (chain.edge(name).record.config for name in chain.edges):
                forms = config.optimizer_form, config.model_form, config.reward_form
                names = [*names, *forms, *config.state_forms]
    return [name for name in dict.fromkeys(names) if name and is_plugin(name)]
