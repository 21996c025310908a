"""Focus models that another agent, which sees the same pictures, has trained already."""

from collections.abc import Mapping

import numpy as np

from object_recognition.focus.model import ModelFocusCNN
from object_recognition.focus.trainer import FocusTrainer
from object_recognition.objects import Objects
from object_recognition.proposals.singles import ObjectProposal
from optionchain.run.run import Run

TRIAL_STEPS = 1000
"""Steps in which another agent's focus model is tried."""
MIN_AGREEMENT = 0.97
"""The share of those steps in which it must agree with this agent's proposals, to be shared."""


def shared_models(
    run: Run, trainer: FocusTrainer, singles: Mapping[str, ObjectProposal], steps: np.ndarray
) -> dict[str, ModelFocusCNN]:
    """For each proposal of a survey of those `steps`, another agent's model that finds it, if any.

    Nothing is shared if `--net-params` asks for new models.
    """
    shared = {}
    for other in run.others:
        folder, rollouts = other.folder, run.recorder.read()
        if folder.spaces.frame_shape != run.folder.spaces.frame_shape:
            continue
        if not folder.objects.exists() or run.request.net_params:
            continue
        theirs, tried = Objects.load(folder.objects), np.arange(steps[:TRIAL_STEPS][-1] + 1)
        tracker = theirs.tracker(theirs.singles)
        tracker.singles.filters = {}  # only the models are shared
        tracks = tracker.follow(rollouts, 0, rollouts.frames_at(tried))
        for known in theirs.models.names:
            path = np.full((len(steps), 2), np.nan)
            path[:TRIAL_STEPS] = tracks.path(known)[steps[:TRIAL_STEPS]]
            for name, proposal in singles.items():
                agrees = trainer.agrees(proposal, path, theirs.models[known])
                agrees = agrees[proposal.steps < TRIAL_STEPS]
                if agrees.size and agrees.mean() >= MIN_AGREEMENT:
                    model = shared[name] = theirs.models[known]
                    model.moves = proposal.moves(
                        rollouts.actions[steps], rollouts.spaces.num_actions
                    )
    return shared
