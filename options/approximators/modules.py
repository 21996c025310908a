"""Making, saving and loading torch modules."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from rollouts.errors import UsageError


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw first weights from this seed, and leave torch's global generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def weights_of(module: nn.Module) -> dict[str, np.ndarray]:
    """The module's parameters and buffers by name, as arrays that share their memory."""
    return {name: tensor.numpy() for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, arrays: Mapping[str, np.ndarray]) -> None:
    """Copy what `weights_of` gave into the module."""
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        raise UsageError(f"The stored weights do not fit the net's layers. {cause}") from None
