"""The digest that says which method made a row: its source, its libraries and its inputs."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from optionchain.run.saved import run_digest
from optionchain.sweeps.user_code import LIBRARIES, bare_code, library_version
from options.distillation.settings import DistillSettings
from rollouts.formats.folders import holds_rollouts, open_rollouts
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.storage.keywords import by_name
from rollouts.storage.run_folder import RunFolder
from rollouts.storage.steps import Rollouts
from rollouts.util.digests import digest_of

ROOT = Path(__file__).parents[2]
METHOD = (
    *(f"{name}/**/*.py" for name in ("changepoint", "object_recognition", "options", "rewards")),
    "rollouts/**/*.py",
    "optionchain/agents/**/*.py",
    "optionchain/discovery/**/*.py",
    "optionchain/run/**/*.py",
    "optionchain/commands/discover.py",
    "optionchain/commands/focus.py",
    "optionchain/commands/evaluate.py",
    "optionchain/sweeps/training.py",
)
"""The code that trains and plays, except for `NOT_METHOD`."""
NOT_METHOD = ("options/distillation/", "optionchain/run/display.py")


def method_digest(training: Mapping[str, Any]) -> str:
    """Digest optionchain's code and the keywords of `discover_chain`, with each path's content."""
    flags = dict(training, device=training["device"].partition(":")[0])
    flags["settings"] = training["settings"] | {DistillSettings.section: None}
    if rollouts := training["record_rollouts"]:
        given = given_rollouts(Path(rollouts))
        flags["record_rollouts"] = [_rollouts_digest(each, training["objects"]) for each in given]
    if source := training["from_run"]:
        flags["from_run"] = agents_digest(Path(source))
    if keywords := training["env_kwargs"]:
        flags["env_kwargs"] = by_name(keywords)
    return digest_of([source_digest(ROOT), [library_version(name) for name in LIBRARIES], flags])


def source_digest(root: Path) -> str:
    """Digest the code under `root` that trains and plays."""
    names = {path.relative_to(root).as_posix() for part in METHOD for path in root.glob(part)}
    counted = (name for name in names if not name.startswith(NOT_METHOD))
    return digest_of({name: bare_code((root / name).read_text("utf-8")) for name in counted})


def agents_digest(run_dir: Path) -> str:
    """Digest each agent of a run. Evaluating it, reporting on it or moving it changes nothing."""
    whole = AgentsFolder.find(run_dir)
    folders = map(whole.of, whole.agents) if whole else [RunFolder.open(run_dir)]
    return digest_of([run_digest(folder) for folder in folders])


def given_rollouts(folder: Path) -> list[Rollouts]:
    """Open `--record-rollouts`: one recording, or one for each agent."""
    inner = [] if holds_rollouts(folder) else sorted(folder.glob("*/"))
    return [open_rollouts(each) for each in list(filter(holds_rollouts, inner)) or [folder]]


def _rollouts_digest(rollouts: Rollouts, objects: str | None) -> list[str]:
    outcomes = [rollouts.rewards, rollouts.starts, rollouts.terminated, rollouts.lives]
    digest = hashlib.sha256(np.array(outcomes, float).tobytes())
    return [rollouts.fingerprint(objects), digest.hexdigest()]
