"""DAgger's labels: of what the student met, and of what it very nearly did. They cost no steps."""

from dataclasses import replace

import numpy as np

from options.distillation.dataset import smooth_weight
from options.distillation.fitting import Examples
from options.distillation.labelling import tracked_pieces
from options.distillation.settings import DistillSettings
from options.distillation.teacher import Teacher
from options.training.task import EdgeTask
from rollouts.tracks import Tracks, differences


def relabel(task: EdgeTask, teacher: Teacher, first: int, weighting_lambda: float) -> Examples:
    """Of the task's steps from `first` on. Few steps decide a game, so those are varied most."""
    tracks, rng, own = task.data.tracks(), task.rng, task.settings[DistillSettings]
    met = _ask(task, teacher, tracks, first, np.arange(len(tracks)) >= first)
    used = met.targets.max(axis=(0, 1)) > 0.5
    critical = np.zeros(len(tracks), bool)
    least = met.targets[..., used].min(axis=(1, 2), initial=1)
    critical[first:] = least < own.hedge / 2 / max(used.sum(), 1)
    if critical[first:].mean() > 0.5:  # this teacher does not tell the two apart
        critical[:] = False
    settled = np.arange(len(tracks)) % own.variation_steps >= teacher.state.memory
    for _ in range(0 if teacher.needs_frames else own.variations):
        chosen = settled & (critical | (rng.random(len(tracks)) < own.ordinary_share))
        met += _ask(
            task, teacher, _varied(tracks, teacher.singles, own.variation_steps, rng), first, chosen
        )
    return replace(met, targets=smooth_weight(met.targets, weighting_lambda))


def _ask(
    task: EdgeTask, teacher: Teacher, tracks: Tracks, first: int, chosen: np.ndarray
) -> Examples:
    """At the bool (N,) `chosen` steps."""
    model, start = task.network, first
    inputs = [np.empty((0, model.blueprint.layout.pixels + model.blueprint.layout.columns))]
    probs = [np.empty((model.num_options, 0, teacher.num_actions))]
    for piece, lead, frames in tracked_pieces(
        teacher, tracks, task.data.rollouts().frames(), first
    ):
        rows = lead + np.flatnonzero(chosen[start : (start := start + len(piece) - lead)])
        if len(rows):
            drawn = teacher.draw_goals(piece, task.rng)
            goals = None if drawn is None else drawn[rows]
            inputs.append(model.inputs(teacher.state.of(piece, frames)[0][rows], goals))
            probs.append(teacher.probs(piece, frames, rows, goals, task.settings[DistillSettings]))
    joined = np.concatenate(probs, axis=1, dtype=np.float32).transpose(1, 0, 2)
    return Examples(np.concatenate(inputs, dtype=np.float32), joined)


def _varied(tracks: Tracks, names: list[str], hold: int, rng: np.random.Generator) -> Tracks:
    """Each object is moved by up to about one of its own steps, for `hold` steps at a time."""
    positions = tracks.positions.copy()
    for name in names:
        if np.isnan(moves := np.abs(differences(path := tracks.path(name), tracks.starts))).all():
            continue
        spans = len(tracks) // hold + 1
        offsets = (
            rng.normal(size=(spans, 2))
            * rng.random((spans, 1))
            * np.nanquantile(moves, 0.95, axis=0)
        )
        moved = path + offsets.repeat(hold, axis=0)[: len(path)]
        moved = moved.clip(np.nanmin(path, axis=0), np.nanmax(path, axis=0))
        np.copyto(positions[:, tracks.names.index(name)], moved, where=~np.isnan(moved))
    return replace(tracks, positions=positions)
