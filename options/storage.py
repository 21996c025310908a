"""Edges on disk. docs/formats.md describes the files."""

from dataclasses import replace
from pathlib import Path

from object_recognition.objects import Objects
from options.approximators.base import OptionModel
from options.edge import Agent, Edge, Serve
from options.kinds import kind_name
from options.legacy.edge_format_1 import upgrade_edge
from options.legacy.value_nets import OldValueNet
from options.legacy.weights import upgrade_weights
from options.multi_option import MultiOption
from options.record import EdgeRecord, OptionStats
from options.state import EdgeState
from options.tables import models, objective_class
from rewards.table import rewards_from_json, rewards_to_json
from rollouts.errors import UsageError
from rollouts.settings import Settings
from rollouts.storage.keys import as_json, restored
from rollouts.storage.run_folder import RunFolder
from rollouts.storage.stages import loading_stage, save_stage
from rollouts.util.plugins import is_plugin, look_up, name_in
from rollouts.util.trust import allow

VERSION = 5
"""The format of an edge's files, and of the run's settings."""


def save_edge(edge: Edge, path: Path) -> None:
    learned, arrays = edge.model.save()
    is_old = isinstance(edge.model, OldValueNet)
    content = {
        "head": edge.head,
        "tail": edge.tail,
        "other_tails": edge.tails[:-1],
        "kind": kind_name(edge.kind),
        "state": edge.trained_options.state or edge.state,
        "rewards": rewards_to_json(edge.rewards),
        "serve": edge.serve,
        "model_form": OldValueNet.form if is_old else name_in(models, type(edge.model)),
        "model": learned,
        "through": edge.model.through,
        "tallies": edge.stats,
        "notes": edge.record,
        "settings": edge.settings.with_constants(),
    }
    of_model = edge.model.settings.with_constants()
    if as_json(of_model) != as_json(content["settings"]):  # as an earlier format may have
        content["model_settings"] = of_model
    save_stage(path, content, arrays, VERSION)


def load_edge(path: Path) -> Edge:
    """Read an edge, without the edges that it uses."""
    with loading_stage(path, VERSION) as (content, arrays):
        if content["format_version"] == 1:
            content = upgrade_edge(content, path)
        settings, rewards = Settings(content["settings"]), rewards_from_json(content["rewards"])
        form = look_up(f"model form in {path}:", content["model_form"], models, OptionModel)
        if form is models[OldValueNet.form] and "reads_sets" in content["model"]:
            form = OldValueNet
        trained_with = (
            Settings(content["model_settings"]) if "model_settings" in content else settings
        )
        model = form.from_saved(
            len(rewards), trained_with, content["model"], upgrade_weights(arrays)
        )
        model.through, state = content["through"], restored(EdgeState, content["state"])
        for _, name in state.forms:  # here, since a worker could not tell that they are stored
            if is_plugin(name):
                allow("state form", name)
        kind = objective_class(content["kind"])(settings)
        return kind.edge_type(
            content["head"],
            (*content["other_tails"], content["tail"]),
            kind=kind,
            state=state,
            rewards=rewards,
            record=restored(EdgeRecord, content["notes"]),
            serve=restored(Serve, content["serve"]) if content["serve"] else None,
            options=MultiOption.of(model, state),
            stats=[restored(OptionStats, stats) for stats in content["tallies"]],
        )


def saved_edge(folder: RunFolder | None, name: str) -> Edge | None:
    """`load_edge`, if the run has one of that name, fresh or stale."""
    return load_edge(folder.edge(name)) if folder and folder.edge(name).exists() else None


def fresh_edges(folder: RunFolder, objects: Objects) -> dict[str, Edge]:
    """The saved edges that were built on what is now below them, each with the edges it uses.

    They come lowest first and then oldest first, with those into `Reward` last. Of these the
    top one is the newest that is no runner-up.
    """
    saved = [load_edge(folder.edge(name)) for name in folder.saved_edges()]
    saved.sort(key=lambda edge: edge.record.env_steps)
    fresh: dict[str, Edge] = {}
    identities = [objects.identity]
    for index, identity in enumerate(identities):  # which grows
        for edge in saved:
            needed = edge.record.built_from
            if identity in needed and set(needed) <= set(identities[: index + 1]):
                uses = tuple(fresh[used] for used in needed if used in fresh)
                fresh[edge.record.identity] = replace(edge, uses=uses)
                identities.append(edge.record.identity)
    lower = [edge for edge in fresh.values() if not isinstance(edge, Agent)]
    agents = [edge for edge in fresh.values() if isinstance(edge, Agent)]
    agents.sort(key=lambda edge: (not edge.record.is_runner_up, edge.record.env_steps))
    return {edge.name: edge for edge in (*lower, *agents)}


def load_objects(folder: RunFolder) -> Objects:
    if not folder.objects.exists():
        raise UsageError(
            f"The run in {folder.path} has found no objects yet: it has no {folder.objects.name}. "
            "Run discover_chain or train_edge."
        )
    return Objects.load(folder.objects)


def lost_edges(folder: RunFolder) -> str:
    """A sentence on each edge of which only the weights are left."""
    files = {path.with_name("edge.json") for path in folder.path.glob("edges/*/weights-*")}
    return "".join(f" {path} is missing." for path in sorted(files) if not path.exists())
