"""What `distill` refuses, before it writes anything."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from options import OptionChain, models
from options.approximators.network import NetworkModel
from options.distillation.dataset import SoftDataset
from options.distillation.methods import FROM_ACTIONS, METHODS
from options.distillation.teacher import Teacher
from rollouts.edges import same_edge
from rollouts.errors import UsageError, unknown
from rollouts.storage.files import is_within, read_json
from rollouts.storage.run_folder import RUN_FILE, RunFolder
from rollouts.util.plugins import look_up

MIN_STATES = 20


def check_student(teacher: Teacher, method: str, model_form: str) -> None:
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    is_network = issubclass(look_up("model form", model_form, models, NetworkModel), NetworkModel)
    if not is_network or (model_form == "image") != teacher.state.needs_frames:
        raise UsageError(
            f'A student cannot be a "{model_form}" here. It is a network, such as "basic"; and '
            '"image" if, and only if, its states hold frames.'
        )


def check_out(out: Path, chain: OptionChain, recipe: dict[str, Any], origin: str) -> None:
    """Refuse an `out` that is neither new nor the interrupted training of this same student."""
    if is_within(out, chain.folder.path):
        raise UsageError(f"--out must lie outside the teacher's folder, and {out} does not.")
    if not out.exists() or (out.is_dir() and not any(out.glob("[!.]*"))):
        return
    begun = replace(chain.folder, path=out)
    if not begun.student.exists() or not recipe.items() <= read_json(begun.student).items():
        raise UsageError(f"{out} exists and is not an empty folder. Choose another --out.")
    if (out / RUN_FILE).exists() and RunFolder.open(out).origin not in (None, origin):
        raise UsageError(
            f"{out} holds a student that was begun with another teacher, other data or another "
            "--weighting-lambda. Choose another --out."
        )


def check_dataset(dataset: SoftDataset, teacher: Teacher, chain: OptionChain, method: str) -> None:
    about, edge = dataset.about, teacher.edge
    problem = f'The dataset does not fit "{edge.name}"{", flattened" if teacher.flat else ""}:'
    if not same_edge(about.get("edge", edge.name), edge.name):
        raise UsageError(f'{problem} it was made for "{about["edge"]}". Give that as --train-edge.')
    resp = teacher.resp(chain.folder.spaces.frame_shape)
    names = teacher.names(resp)
    found = {
        "the environment": (about.get("env", chain.folder.env.env_id), chain.folder.env.env_id),
        "the number of options": (dataset.soft_actions.shape[0], len(edge.rewards)),
        "the number of actions": (dataset.soft_actions.shape[2], teacher.num_actions),
        "the length of a state": (dataset.states.shape[1], int(resp.sum())),
        "the number of parameters": (
            0 if dataset.parameters is None else 2,
            2 if edge.goals else 0,
        ),
    }
    for key, expected in names.items():
        if (stored := getattr(dataset, key)) is not None:
            pairs = zip(stored.ravel().tolist(), expected.tolist(), strict=False)
            found[f"one of its {key}"] = next(((a, b) for a, b in pairs if a != b), (0, 0))
    for what, (has, needs) in found.items():
        if has != needs:
            raise UsageError(f"{problem} {what} is {has!r}, where the edge has {needs!r}.")
    if len(dataset) < MIN_STATES:
        raise UsageError(f"{len(dataset)} states are too few to learn from and to hold some out.")
    if method in FROM_ACTIONS:
        taken, achieved = dataset.taken, dataset.achieved
        if taken is None or achieved is None or ((taken >= 0) & (achieved >= 0)).sum() < MIN_STATES:
            raise UsageError(
                f'"{method}" needs recorded actions that show the options at work, and these '
                "data have too few. Record the edge's play, or use --flatten if it aims at blocks."
            )
