"""The data that every layer shares: environments, recordings, tracks and factored states."""

from rollouts.edges import get_edge
from rollouts.envs.domains import register_domains
from rollouts.errors import UsageError
from rollouts.formats.folders import open_rollouts
from rollouts.state import GetState, compute_minmax, load_states

register_domains()

__all__ = ["GetState", "UsageError", "compute_minmax", "get_edge", "load_states", "open_rollouts"]
