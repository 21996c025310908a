"""Reading supplied objects from the chunks of rollout format 3."""

from collections.abc import Iterator
from pathlib import Path

from rollouts.storage.files import damaged, read_arrays
from rollouts.supplied import Supplied


def objects_of_version_3(
    path: Path, steps: int, names: tuple[str, ...], source: str
) -> Iterator[Supplied] | None:
    """Read a chunk's objects from one table of steps by names. None if it has no such table."""
    table = read_arrays(path, "objects", optional=True).get("objects")
    if table is None:
        return None
    if table.shape != (steps, len(names), 5):
        raise damaged(path, f"its objects have the shape {table.shape}.")
    return (Supplied(source, names, values) for values in table)
