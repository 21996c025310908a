"""Running a small torch module on one step's inputs, without the cost of torch's calls.

Between two steps of a game torch's code leaves the processor's cache, and a forward pass then takes
several times as long as the same arithmetic in NumPy. So the calls that the module's own `forward`
makes are recorded once, and repeated in NumPy on the same memory. No net is written a second time.

Without it, 15,000 steps of `discover_chain` on Asterix take 24% more CPU time, and 20,000 steps on
Breakout take 11% more.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from rollouts.util.compiled import compiled

Calls = list[Callable[[], Any]]
MAX_RECORDED = 50_000
"""Inputs with more numbers than this go through torch, since a recording keeps all its memory."""


class NumpyForward:
    """Gives a module's outputs for float32 arrays, and is quick when their shapes repeat.

    The recording follows weights that change in place. The module's `forward` may branch on the
    shapes of its inputs, but not on their values.
    """

    def __init__(self) -> None:
        self._recorded_shapes: list[tuple[int, ...]] = []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy begins with no recording, since this one points at the original's weights."""
        return NumpyForward, ()

    def __call__(self, module: nn.Module, *inputs: np.ndarray) -> np.ndarray:
        """`module` must be the same in every call."""
        shapes = [array.shape for array in inputs]
        if shapes != self._recorded_shapes:
            tensors = [torch.tensor(array, dtype=torch.float32) for array in inputs]
            if sum(array.size for array in inputs) > MAX_RECORDED:
                with torch.no_grad():
                    return np.asarray(module(*tensors).numpy())
            with torch.no_grad(), _Recorder() as recorder:
                output = module(*tensors)
            self._calls, self._recorded_shapes = recorder.calls, shapes
            self._inputs, self._output = _as_arrays(tensors), _as_arrays(output)
        for recorded, array in zip(self._inputs, inputs, strict=True):
            recorded[...] = array
        for call in self._calls:
            call()
        return np.array(self._output)


class _Recorder(TorchFunctionMode):
    """Notes, for each torch call, how to compute its result again into the same memory."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: Calls = []

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        given = _tensors([*args, *kwargs.values()])
        versions = [tensor._version for tensor in given]
        result = func(*args, **kwargs)
        is_in_place = versions != [tensor._version for tensor in given]
        memory = {tensor.untyped_storage().data_ptr() for tensor in given}
        is_view = all(one.untyped_storage().data_ptr() in memory for one in _tensors(result))
        if is_in_place or not is_view:
            try:
                self.calls += _IN_NUMPY[func](*_as_arrays([result, *args]), **kwargs)
            except (KeyError, TypeError):  # any other call, or any other use of one, stays in torch
                self.calls.append(partial(_in_torch, result, func, args, kwargs))
        return result


@torch.no_grad()
def _in_torch(result: Any, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    for old, new in zip(_tensors(result), _tensors(func(*args, **kwargs)), strict=True):
        old.copy_(new)


def _tensors(nested: Any) -> list[Tensor]:
    if isinstance(nested, list | tuple):
        return [tensor for part in nested for tensor in _tensors(part)]
    return [nested] if isinstance(nested, Tensor) else []


def _as_arrays(nested: Any) -> Any:
    if isinstance(nested, list | tuple):
        return [_as_arrays(part) for part in nested]
    return nested.detach().numpy() if isinstance(nested, Tensor) else nested


def _binary(ufunc: np.ufunc) -> Callable[..., Calls]:
    return lambda out, a, b: [partial(ufunc, a, b, out)]


def _affine(out: np.ndarray, bias: np.ndarray | None, x: np.ndarray, weight: np.ndarray) -> Calls:
    product = partial(np.matmul, x, weight, out)
    return [product] if bias is None else [product, partial(np.add, out, bias, out)]


def _layer_norm(
    out: np.ndarray, x: np.ndarray, shape: list[int], weight: Any, bias: Any, eps: float
) -> Calls:
    if x.ndim != 2 or len(shape) != 1 or weight is not None or bias is not None:
        raise TypeError
    return [partial(_standardise_rows, x, eps, out)]


@compiled
def _standardise_rows(x: np.ndarray, eps: float, out: np.ndarray) -> None:
    for n, row in enumerate(x):
        mean, scale = row.mean(), (row.var() + eps) ** -0.5
        for unit, value in enumerate(row):
            out[n, unit] = (value - mean) * scale


def _clamp(out: np.ndarray, x: np.ndarray, least: float, most: float) -> Calls:
    return [partial(np.maximum, x, least, out=out), partial(np.minimum, out, most, out=out)]


def _silu(out: np.ndarray, x: np.ndarray, inplace: bool) -> Calls:
    return [lambda: np.multiply(x, expit(x), out)]


def _pad(out: np.ndarray, x: np.ndarray, pad: list[int], mode: str, value: Any) -> Calls:
    if len(pad) != 2 or pad[0] != 0 or pad[1] < 0 or mode != "constant":
        raise TypeError
    return [partial(out.fill, value or 0), partial(np.copyto, out[..., : x.shape[-1]], x)]


_IN_NUMPY: dict[Any, Callable[..., Calls]] = {
    functional.linear: lambda out, x, weight, bias=None: _affine(out, bias, x, weight.T),
    functional.relu: lambda out, x, inplace: [partial(np.maximum, x, np.zeros_like(x), out=out)],
    functional.layer_norm: _layer_norm,
    functional.silu: _silu,
    functional.pad: _pad,
    torch.tanh: lambda out, x: [partial(np.tanh, x, out)],
    Tensor.clamp: _clamp,
    torch.baddbmm: _affine,
    torch.cat: lambda out, parts, dim: [partial(np.concatenate, parts, dim, out)],
    Tensor.sum: lambda out, x, *, dim: [partial(np.add.reduce, x, dim, None, out)],
    Tensor.amax: lambda out, x, *, dim: [partial(np.maximum.reduce, x, dim, None, out)],
    Tensor.add: _binary(np.add),
    Tensor.sub: _binary(np.subtract),
    Tensor.mul: _binary(np.multiply),
    Tensor.div: _binary(np.divide),
    Tensor.matmul: _binary(np.matmul),
}
"""By torch function: what turns its result and its arguments, as arrays, into calls of NumPy."""
