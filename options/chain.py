"""`OptionChain`: the trained edges of a run."""

from collections.abc import Sequence

import numpy as np

from object_recognition.collection import ModelCollectionDAG
from object_recognition.objects import Objects
from object_recognition.tracking import Tracker
from options.edge import Edge
from options.executor import Executor
from options.multi_option import MultiOption
from options.policy import Policy
from options.proxy import ProxyEnvironment
from rewards import ChangepointReward
from rollouts.dumps import read_tracks
from rollouts.edges import ACTION, edge_name, get_edge
from rollouts.environments import make_env
from rollouts.errors import UsageError, unknown
from rollouts.files import PathLike
from rollouts.game import Game
from rollouts.run_folder import RunFolder


def fresh_edges(folder: RunFolder, objects: Objects) -> dict[str, Edge]:
    """The saved edges that were built on what is now below them, linked, the lowest first."""
    by_tail = {edge.tail: edge for edge in map(Edge.load, map(folder.edge, folder.saved_edges()))}
    edges: dict[str, Edge] = {}
    below, tail, foundation = None, ACTION, objects.identity
    while (edge := by_tail.pop(tail, None)) and edge.notes["built_from"] == foundation:
        edge.below, edges[edge.name] = below, edge
        below, tail, foundation = edge, edge.head, edge.notes["identity"]
    return edges


class OptionChain:
    """Focus models, and edges that each act through the one below. Open one with `load`.

    Wherever an edge is asked for, None means the top one.
    """

    def __init__(self, folder: RunFolder, objects: Objects) -> None:
        self._folder, self._objects = folder, objects
        self._edges = fresh_edges(folder, objects)
        self._stale = [name for name in folder.saved_edges() if name not in self._edges]

    @classmethod
    def load(cls, run_dir: PathLike) -> "OptionChain":
        """Open a run folder. This needs no environment."""
        folder = RunFolder.open(run_dir)
        if not folder.objects.exists():
            raise UsageError(f"The run in {folder.path} has found no objects yet. Run train_edge.")
        return cls(folder, Objects.load(folder.objects))

    @property
    def edges(self) -> list[str]:
        """The edges that are trained and not stale, the lowest first."""
        return list(self._edges)

    @property
    def top(self) -> str:
        """The highest edge that was trained. If it is stale, using it is an error."""
        if not self._edges and not self._stale:
            raise UsageError(f"The run in {self._folder.path} has no trained edge. Run train_edge.")
        return [*self._edges, *self._stale][-1]

    @property
    def focus_models(self) -> ModelCollectionDAG:
        return self._objects.models

    def num_options(self, edge: str | None = None) -> int:
        """One for each mode. A motion edge's "reach" is not counted."""
        return len(self.rewards(edge))

    def rewards(self, edge: str | None = None) -> list[ChangepointReward]:
        """The reward that defines each option."""
        return list(self._edge(edge).rewards)

    def multi_option(self, edge: str | None = None) -> MultiOption:
        return self._edge(edge).trained_options

    def states(self, edge: str | None, source: PathLike) -> tuple[np.ndarray, np.ndarray]:
        """`(states, resps)` for `determine_action`, from a dump or a folder with one."""
        return self._edge(edge).state.of(read_tracks(source))

    def policy(
        self,
        edge: str | None = None,
        option: int | None = None,
        parameter: Sequence[float] | np.ndarray | None = None,
        seed: int = 0,
    ) -> Policy:
        """Play one option, or reach the (row, col) `parameter`, or draw options by `seed`."""
        found = self._edge(edge)
        if option is not None:
            _check_option(found, option)
        target = None if parameter is None else np.asarray(parameter, float)
        if target is not None and (found.is_contact or option is not None or target.shape != (2,)):
            raise UsageError(
                f'A parameter is a (row, col) for "{self.edges[0]}" to reach, and comes without '
                "an option."
            )
        return Policy(self._executor(found, seed), self._folder.spaces, option, target)

    def environment(self, edge: str | None = None, option: int = 0) -> ProxyEnvironment:
        """One option's task, in a game of its own. Its steps are not charged to the run."""
        found = self._edge(edge)
        _check_option(found, option)
        game = Game(make_env(self._folder.env), seed=None)
        executor = self._executor(found, seed=None)
        executor.observe(game.frame)
        return ProxyEnvironment(game, executor, option)

    def _executor(self, edge: Edge, seed: int | None) -> Executor:
        return Executor(Tracker(self.focus_models, edge.objects), edge, np.random.default_rng(seed))

    def _edge(self, name: str | None) -> Edge:
        name = self.top if name is None else edge_name(*get_edge(name))
        if name in self._stale:
            raise UsageError(
                f'"{name}" is stale: what it acts through was retrained since. Run train_edge '
                f'--train-edge "{name}", or choose from {self.edges}.'
            )
        if name not in self._edges:
            raise unknown("or untrained edge", name, self._edges)
        return self._edges[name]


def _check_option(edge: Edge, option: int) -> None:
    if not isinstance(option, int | np.integer) or not 0 <= option < len(edge.rewards):
        choices = "; ".join(f"{i}: {reward.describe()}" for i, reward in enumerate(edge.rewards))
        raise UsageError(f'"{edge.name}" has no option {option!r}. Choices: {choices}.')
