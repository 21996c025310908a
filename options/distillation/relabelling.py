"""DAgger's labels, for the student's steps and for variations of them. They cost no steps."""

from dataclasses import replace

import numpy as np

from options.distillation.dataset import smooth_weight
from options.distillation.fitting import Examples
from options.distillation.labelling import tracked_pieces
from options.distillation.settings import DistillSettings
from options.distillation.teacher import HEDGE_SHARE, Teacher
from options.training.task import EdgeTask
from rollouts.tracks import Tracks, differences

VARIATION_STEPS = 40
"""Steps for which each random displacement of the objects is held."""
ORDINARY_SHARE = 0.1
"""The share of the steps with no fatal action that are also labelled with the objects moved."""


def relabel(task: EdgeTask, teacher: Teacher, first: int, weighting_lambda: float) -> Examples:
    """Label the task's steps from `first` on, and variations of them with the objects moved.

    Every step that has a fatal action is varied, since those few steps decide a game.
    """
    tracks, rng = task.data.tracks(), task.rng
    met = _ask(task, teacher, tracks, first, np.arange(len(tracks)) >= first)
    used = met.targets.max(axis=(0, 1)) > 0.5
    critical = np.zeros(len(tracks), bool)
    least = met.targets[..., used].min(axis=(1, 2), initial=1)
    critical[first:] = least < HEDGE_SHARE / 2 / max(used.sum(), 1)
    if critical[first:].mean() > 0.5:  # this teacher does not tell fatal actions from worse ones
        critical[:] = False
    settled = np.arange(len(tracks)) % VARIATION_STEPS >= teacher.state.memory
    if not teacher.needs_frames:  # objects cannot be moved in a frame
        for _ in range(task.settings[DistillSettings].variations):
            chosen = settled & (critical | (rng.random(len(tracks)) < ORDINARY_SHARE))
            varied = _varied(tracks, teacher.singles, rng)
            met += _ask(task, teacher, varied, first, chosen)
    return replace(met, targets=smooth_weight(met.targets, weighting_lambda))


def _ask(
    task: EdgeTask, teacher: Teacher, tracks: Tracks, first: int, chosen: np.ndarray
) -> Examples:
    """Ask the teacher for labels at the bool (N,) `chosen` steps."""
    model, start = task.network, first
    inputs = [np.empty((0, model.blueprint.layout.pixels + model.blueprint.layout.columns))]
    probs = [np.empty((model.num_options, 0, teacher.num_actions))]
    for piece, lead, frames in tracked_pieces(
        teacher, tracks, task.data.rollouts().frames(), first
    ):
        stop = start + len(piece) - lead
        rows = lead + np.flatnonzero(chosen[start:stop])
        start = stop
        if len(rows):
            drawn = teacher.draw_goals(piece, task.rng)
            goals = None if drawn is None else drawn[rows]
            inputs.append(model.inputs(teacher.state.of(piece, frames)[0][rows], goals))
            probs.append(teacher.probs(piece, frames, rows, goals, hedged=True))
    joined = np.concatenate(probs, axis=1, dtype=np.float32).transpose(1, 0, 2)
    return Examples(np.concatenate(inputs, dtype=np.float32), joined)


def _varied(tracks: Tracks, names: list[str], rng: np.random.Generator) -> Tracks:
    """Move each object at random by up to about one of its steps, for `VARIATION_STEPS` each."""
    positions = tracks.positions.copy()
    for name in names:
        if np.isnan(moves := np.abs(differences(path := tracks.path(name), tracks.starts))).all():
            continue
        spans = len(tracks) // VARIATION_STEPS + 1
        offsets = (
            rng.normal(size=(spans, 2))
            * rng.random((spans, 1))
            * np.nanquantile(moves, 0.95, axis=0)
        )
        moved = path + offsets.repeat(VARIATION_STEPS, axis=0)[: len(path)]
        moved = moved.clip(np.nanmin(path, axis=0), np.nanmax(path, axis=0))
        np.copyto(positions[:, tracks.names.index(name)], moved, where=~np.isnan(moved))
    return replace(tracks, positions=positions)
