"""Weights from before version 4 of `edge.json`, when two of the nets were no torch modules."""

from collections.abc import Callable

import numpy as np

from rollouts.storage.stages import unnest

Arrays = dict[str, np.ndarray]


def upgrade_weights(arrays: Arrays) -> Arrays:
    """Give every value net and regressor among an edge's arrays the names that its module has."""
    arrays = _converted(arrays, ("each0", "each1", "direct", "mix"), _value_net)
    return _converted(arrays, ("skip", "output_scale", "w0"), _regressor)


def _converted(
    arrays: Arrays, marks: tuple[str, ...], convert: Callable[[Arrays], Arrays]
) -> Arrays:
    """Replace each group of arrays that holds all the names in `marks`."""
    for group in {name.rpartition(".")[0] for name in arrays}:
        if all(f"{group}.{mark}" in arrays for mark in marks):
            new = convert(unnest(arrays, group))
            arrays = {name: a for name, a in arrays.items() if not name.startswith(f"{group}.")}
            arrays |= {f"{group}.{name}": a for name, a in new.items()}
    return arrays


def _value_net(old: Arrays) -> Arrays:
    heads = len(old["b2"]) // len(old["mix"])
    return {
        "instance_layers.0.weight": old["each0"].T,
        "instance_layers.2.weight": old["each1"].T,
        "from_set.weight": old["w0"].T,
        "from_set.bias": old["b0"],
        "from_context.weight": old["context"].T,
        "trunk.2.weight": old["w1"].T,
        "trunk.2.bias": old["b1"],
        "heads.weight": np.vstack([old["w2"], old["direct"]]).T.reshape(heads, len(old["mix"]), -1),
        "heads.bias": old["b2"].reshape(heads, -1),
        "heads.mix": old["mix"].T,
        "prior": old["prior"],
    }


def _regressor(old: Arrays) -> Arrays:
    new = {name: old[name] for name in ("mean", "spread", "output_scale")}
    members = len(old["skip"]) if old["skip"].ndim == 3 else 1
    for layer in range(3):
        weight = old[f"w{layer}"]
        new[f"layers.{2 * layer}.weight"] = weight.reshape(members, *weight.shape[-2:])
        new[f"layers.{2 * layer}.bias"] = old[f"b{layer}"].reshape(members, 1, -1)
    return new | {"skip": old["skip"].reshape(members, *old["skip"].shape[-2:])}
