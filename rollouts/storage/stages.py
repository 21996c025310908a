"""Saving a stage of a run: a JSON file and its weights, replaced together or not at all."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from rollouts.errors import UsageError
from rollouts.storage.files import (
    FORMAT_VERSION,
    blaming,
    damaged,
    read_json,
    replacing,
    write_json,
)


def digest(content: bytes) -> str:
    """A short name for some content."""
    return hashlib.sha256(content).hexdigest()[:16]


def save_stage(
    path: Path,
    content: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    version: int = FORMAT_VERSION,
) -> None:
    """Write weights under a new name, then the JSON file that points to them, then drop the old."""
    tensors = {name: np.array(array, order="C") for name, array in arrays.items()}
    data = safetensors.numpy.save(tensors, metadata={"format_version": str(FORMAT_VERSION)})
    weights = path.with_name(_weights_name(data))
    with replacing(weights) as scratch:
        scratch.write_bytes(data)
    write_json(path, {**content, "weights": weights.name}, version)
    for old in set(path.parent.glob("weights-*.safetensors")) - {weights}:
        old.unlink()


@contextmanager
def loading_stage(
    path: Path, version: int = FORMAT_VERSION
) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """Give what `save_stage` wrote, and blame the file if the block finds it incomplete."""
    content = read_json(path, "weights", version=version)
    with blaming(path):
        weights = path.with_name(Path(content["weights"]).name)
    try:
        data = weights.read_bytes()
        arrays = safetensors.numpy.load(data)
    except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
        raise damaged(weights, error) from None
    if weights.name != _weights_name(data):
        raise damaged(weights, "its content does not match the digest in its name.")
    with blaming(path):
        yield content, arrays


def _weights_name(data: bytes) -> str:
    return f"weights-{digest(data)}.safetensors"


def nest(groups: Mapping[str, Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Join groups of arrays into one, under the names `group.name`."""
    return {f"{group}.{name}": a for group, part in groups.items() for name, a in part.items()}


def unnest(arrays: Mapping[str, np.ndarray], group: str) -> dict[str, np.ndarray]:
    """One of the groups that `nest` joined."""
    prefix = f"{group}."
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def check_shapes(
    name: str, arrays: Mapping[str, np.ndarray], shapes: Mapping[str, tuple[int, ...]]
) -> None:
    """Refuse the arrays of that name unless they have the given shapes."""
    for key, shape in shapes.items():
        if arrays[key].shape != shape:
            raise UsageError(
                f"The weights do not fit: {name}.{key} has the shape {arrays[key].shape}, "
                f"not {shape}."
            )
