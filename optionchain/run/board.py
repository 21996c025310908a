"""`--tensorboard`: the learning curves again, as event files."""

from pathlib import Path

from options.training.curve import COLUMNS, Point
from rollouts.edges import edge_folder
from rollouts.errors import UsageError


def check_tensorboard(folder: Path | None) -> None:
    if folder:
        try:
            import tensorboard  # noqa: F401
        except ImportError:
            raise UsageError(
                '--tensorboard needs TensorBoard. In a checkout: pip install ".[tensorboard]"'
            ) from None


class Board:
    """An edge's curve, for TensorBoard."""

    def __init__(self, folder: Path, name: str) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(str(folder / edge_folder(name)))
        self.close = self._writer.close

    def add_point(self, point: Point) -> None:
        for metric, value in zip(COLUMNS[1:], point[1:], strict=True):
            if value is not None:
                self._writer.add_scalar(metric, value, point.env_steps)
        self._writer.flush()
