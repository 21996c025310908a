"""Soft datasets: what each option of an edge would do in each state."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rollouts.errors import UsageError
from rollouts.storage.files import (
    FORMAT_VERSION,
    PathLike,
    check_version,
    read_arrays,
    write_arrays,
)
from rollouts.storage.keys import key, restored, stored

DEFAULT_LAMBDA = 0.01
"""The default label smoothing: no action gets a probability above 1 - λ."""
HELD_OUT_SHARE = 0.1
"""The share of a dataset that a student is tested on, and not trained on."""


def check_lambda(weighting_lambda: float, num_actions: int) -> None:
    if not 0 <= weighting_lambda <= 1 - 1 / num_actions + 1e-12:
        raise UsageError(
            f"The weighting lambda must be from 0 to 1 - 1/{num_actions} = "
            f"{1 - 1 / num_actions:.3g} for {num_actions} actions, not {weighting_lambda}: beyond "
            "that, the best action would become the least likely."
        )


def smooth_weight(probs: np.ndarray, weighting_lambda: float = DEFAULT_LAMBDA) -> np.ndarray:
    """Cut each row's top probability to 1 - λ, and share the excess equally among the others.

    `probs` is (..., actions), and is left as it is.
    """
    probs = np.asarray(probs, np.result_type(np.asarray(probs), np.float32))
    check_lambda(weighting_lambda, count := probs.shape[-1])
    is_top = np.arange(count) == probs.argmax(axis=-1)[..., None]
    excess = np.maximum(probs.max(axis=-1, keepdims=True) - (1 - weighting_lambda), 0)
    return probs + np.where(is_top, -excess, excess / max(count - 1, 1))


@dataclass(frozen=True)
class SoftDataset:
    """N states, with each option's action probabilities in each.

    Only the first two fields are required. docs/formats.md describes the file.
    """

    states: np.ndarray = key("states")
    """float32 (N, D): the states."""
    soft_actions: np.ndarray = key("soft_actions")
    """float32 (options, N, actions): the teacher's probabilities."""
    parameters: np.ndarray | None = key("parameters", None)
    """(N, 2): each state's goal, if the edge takes one."""
    games: np.ndarray | None = key("games", None)
    """(N,): the number of the game that each state is from."""
    taken: np.ndarray | None = key("taken", None)
    """(N,): the recorded action, as one of the edge's own; -1 if it was none of them."""
    achieved: np.ndarray | None = key("achieved", None)
    """(N,): the option whose reward came next, or the block hit next; -1 if the play failed."""
    resps: np.ndarray | None = key("resps", None)
    """(parts,): the lengths of a state's parts."""
    column_names: np.ndarray | None = key("column_names", None)
    option_names: np.ndarray | None = key("option_names", None)
    action_names: np.ndarray | None = key("action_names", None)
    about: dict[str, Any] = field(default_factory=dict)
    """The `edge`, the `env`, `flatten`, `weighting_lambda`, and the `unpaid_steps` behind it."""

    def __len__(self) -> int:
        return len(self.states)

    def save(self, path: PathLike) -> None:
        arrays = {name: value for name, value in stored(self).items() if value is not None}
        arrays |= {"about": json.dumps(self.about), "format_version": FORMAT_VERSION}
        write_arrays(Path(path), arrays)

    @classmethod
    def load(cls, path: Path) -> "SoftDataset":
        arrays: dict[str, Any] = read_arrays(path)
        check_version({"format_version": float(arrays.get("format_version", FORMAT_VERSION))}, path)
        if missing := [name for name in ("states", "soft_actions") if name not in arrays]:
            raise UsageError(f"{path} is no soft dataset: it lacks {' and '.join(missing)}.")
        try:
            about = dict(json.loads(str(arrays.get("about", "{}"))))
        except (ValueError, TypeError):
            raise UsageError(f'{path} is damaged: its "about" is no JSON object.') from None
        dataset = restored(cls, arrays, about=about)
        dataset._check(path)
        return replace(dataset, states=dataset.states.astype(np.float32, copy=False))

    def held_out(self, share: float, rng: np.random.Generator) -> np.ndarray:
        """Return a bool (N,) mask of whole games that make up about `share` of the data, or of the
        end of the data if no games do."""
        end = np.arange(len(self)) >= (1 - share) * len(self)
        if self.games is None:
            return end
        least, most = share / 2, min(2 * share, (1 + share) / 2)
        games, sizes = np.unique(self.games, return_counts=True)
        order = rng.permutation(len(games))
        order = order[sizes[order] <= most * len(self)]
        if not len(order):
            return end
        count = np.abs(sizes[order].cumsum() - share * len(self)).argmin() + 1
        whole = np.isin(self.games, games[order[:count]])
        return whole if least <= whole.mean() <= most else end

    def _check(self, path: Path) -> None:
        states, probs = self.states, self.soft_actions
        if states.ndim != 2 or probs.ndim != 3 or probs.shape[1] != len(states) or not probs.size:
            raise UsageError(
                f"{path}: states must be (N, D) and soft_actions (options, N, actions), not "
                f"{states.shape} and {probs.shape}."
            )
        for name in ("states", "soft_actions", "parameters", "games", "taken", "achieved"):
            if (values := getattr(self, name)) is None:
                continue
            if values.dtype.kind not in "fiu" or not np.isfinite(values).all():
                raise UsageError(f"{path}: {name} must hold finite numbers.")
            shape = (len(states), 2) if name == "parameters" else (len(states),)
            if name not in ("states", "soft_actions") and values.shape != shape:
                raise UsageError(f"{path}: {name} must be {shape}, not {values.shape}.")
        if probs.min() < 0 or not np.allclose(probs.sum(axis=2), 1, atol=1e-2):
            raise UsageError(f"{path}: the rows of soft_actions are not probabilities.")
