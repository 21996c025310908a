"""The commands of optionchain, and the pipeline behind them. See `options` for the Python API."""

__all__: list[str] = []
