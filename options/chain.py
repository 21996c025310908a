"""`OptionChain`: the trained edges of a run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.objects import Objects
from options.budget import Budget
from options.edge import Edge
from options.multi_option import MultiOption
from options.play.executor import Executor, TrackedGame
from options.play.monitor import Command
from options.play.policy import Policy
from options.play.proxy import ProxyEnvironment
from options.play.threads import one_thread
from options.storage import fresh_edges, load_objects, lost_edges
from options.world.model import WorldModel
from options.world.rule_finding import find_rules
from options.world.rules import Rule, saved_rules
from rewards.base import Reward
from rollouts.edges import ACTION, REWARD, edge_name, get_edge, same_edge
from rollouts.envs.environments import make_env, make_parallel_env
from rollouts.envs.game import Game
from rollouts.errors import TooLittleData, UsageError, unknown
from rollouts.formats.dumps import read_tracks
from rollouts.formats.folders import holds_rollouts, open_rollouts
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.storage.files import PathLike
from rollouts.storage.run_folder import RunFolder, allowed_env
from rollouts.storage.steps import Rollouts
from rollouts.tracks import Tracks


class OptionChain:
    """Focus models, and edges that each act through those below. Open one with `load`.

    Wherever an edge is asked for, None means the top one. A run of several `agents` has a chain
    for each, which `of` gives. Its own edges, objects and rewards are the first agent's.
    """

    def __init__(
        self, folder: RunFolder, objects: Objects, whole: AgentsFolder | None = None
    ) -> None:
        self.folder, self.objects, self._whole = folder, objects, whole
        self._edges = fresh_edges(folder, objects)
        self._stale = [name for name in folder.saved_edges() if name not in self._edges]

    @classmethod
    def load(cls, run_dir: PathLike) -> "OptionChain":
        """Open a run folder. This needs no environment."""
        whole = AgentsFolder.find(run_dir)
        folder = whole.of(whole.agents[0]) if whole else RunFolder.open(run_dir)
        return cls(folder, load_objects(folder), whole)

    @property
    def agents(self) -> list[str]:
        """The players of a PettingZoo environment; none for one of Gymnasium's."""
        return list(self._whole.agents if self._whole else filter(None, [self.folder.env.agent]))

    def of(self, agent: str) -> "OptionChain":
        """The chain of one of the `agents`."""
        if str(agent) not in self.agents:
            raise unknown("agent", agent, self.agents)
        return self.load(self._whole.path_of(str(agent))) if self._whole else self

    @property
    def edges(self) -> list[str]:
        """The edges that are trained and not stale, the lowest first."""
        return list(self._edges)

    @property
    def top(self) -> str:
        """The highest edge that was trained. If it is stale, using it is an error."""
        if not self._edges and not self._stale:
            raise UsageError(
                f"The run in {self.folder.path} has no trained edge. Run train_edge."
                + lost_edges(self.folder)
            )
        agents = [name for name in (*self._stale, *self._edges) if get_edge(name)[0] == REWARD]
        known = {ACTION, *self.objects.names}  # an edge of a dropped object is stale for good
        stale = [n for n in self._stale if {get_edge(n)[0], *get_edge(n)[1]} <= known]
        return (agents or stale or self.edges or self._stale)[-1]

    @property
    def focus_models(self) -> ModelCollectionDAG:
        """The focus models of the single objects."""
        return self.objects.models

    @cached_property
    def rules(self) -> list[Rule]:
        """What the run's steps show about the game, the commonest rule first.

        Training stores them if it follows scenes. If none has, or the objects were edited since,
        they are found here, which takes a look at all the run's frames.
        """
        if (saved := saved_rules(self.folder, self.objects)) and saved.is_complete:
            return saved.rules
        if not holds_rollouts(self.folder.rollouts):
            return []
        rollouts, edges = open_rollouts(self.folder.rollouts), list(self._edges.values())
        settings = edges[-1].settings if edges else self.objects.settings
        return find_rules(
            self._tracks(rollouts, maps=False), rollouts, self.objects, edges, settings
        )

    def num_options(self, edge: str | None = None) -> int:
        """The number of an edge's options, one for each mode. A motion edge's "reach" is not
        counted."""
        return len(self.rewards(edge))

    def rewards(self, edge: str | None = None) -> list[Reward]:
        """The reward that defines each option."""
        return list(self.edge(edge).rewards)

    def multi_option(self, edge: str | None = None) -> MultiOption:
        return self.edge(edge).trained_options

    def tracks(self, rollouts: PathLike | None = None) -> Tracks:
        """All objects, with rewards, lives and scenes, in a rollout folder: by default, its own."""
        recorded = open_rollouts(self.folder.rollouts if rollouts is None else rollouts)
        return self._tracks(recorded, maps=True)

    def _tracks(self, recorded: Rollouts, maps: bool) -> Tracks:
        recorded.match_to(self.folder.env.env_id, self.folder.spaces)
        objects = self.objects
        if not objects.catalogue:  # as in format 1
            steps = np.arange(min(len(recorded), objects.settings[Budget].max_control_steps))
            objects = replace(objects, catalogue=objects.catalogue_for(recorded, steps))
        return objects.tracker(scenes=True, maps=maps).follow(recorded, 0, recorded.frames())

    def states(self, edge: str | None, source: PathLike) -> tuple[np.ndarray, np.ndarray]:
        """`(states, resps)` for `determine_action`, from a dump or a folder with one."""
        found, tracks = self.edge(edge), read_tracks(source)
        folder = Path(source) if Path(source).is_dir() else Path(source).parent
        if found.state.reads_scenes:
            recorded = open_rollouts(folder) if holds_rollouts(folder) else None
            if recorded and np.array_equal(recorded.actions, tracks.actions):
                recorded.match_to(self.folder.env.env_id, self.folder.spaces)
                tracks = found.tracker(self.objects).follow(recorded, 0, recorded.frames())
            else:
                tracks = self.objects.with_scenes(tracks)
        frames = (
            np.array(list(open_rollouts(folder).frames())) if found.state.needs_frames else None
        )
        return found.state.of(tracks, frames)

    def policy(
        self,
        edge: str | None = None,
        option: int | None = None,
        parameter: Sequence[float] | np.ndarray | None = None,
        seed: int = 0,
        agent: str | None = None,
    ) -> Policy:
        """Play one option, or reach or hit the (row, col) `parameter`, or draw by `seed`."""
        if agent is not None:
            return self.of(agent).policy(edge, option, parameter, seed)
        if self._whole:
            raise UsageError(f"This run has the agents {self.agents}. Give policy(agent=NAME).")
        found = self.edge(edge)
        if option is not None:
            _check_option(found, option)
        goal, fixed = self._goal(found, parameter), None
        if goal is not None and option is not None and not found.goals:
            raise UsageError("A position to reach comes without an option.")
        if goal is not None:
            fixed = Command(found.name, goal=goal)
        elif option is not None and not found.goals:  # whose one option needs a goal
            fixed = Command(found.name, int(option))
        moves_player = found.head == self.objects.player and found.tails == (ACTION,)
        if goal is not None and moves_player and self.world:
            tracker = self.objects.tracker(found.objects, scenes=True, maps=True)
            executor = Executor(tracker, found, np.random.default_rng(seed), world=self.world)
            return Policy(executor, self.folder.spaces, fixed)
        return Policy(self._executor(found, seed), self.folder.spaces, fixed)

    @cached_property
    def world(self) -> WorldModel | None:
        """The model through which the player's "reach" plans, which is fitted on first use.

        None if the run has no player or no map, no edge that reads scenes, or too few steps.
        """
        objects, edges = self.objects, list(self._edges.values())
        catalogue = None if objects.supply else objects.catalogue
        if not (objects.player and catalogue and catalogue.segmenter.finds_sprites):
            return None
        if not (any(edge.reads_scenes for edge in edges) and holds_rollouts(self.folder.rollouts)):
            return None
        rollouts = open_rollouts(self.folder.rollouts)
        rollouts.match_to(self.folder.env.env_id, self.folder.spaces)
        try:
            with one_thread():
                return WorldModel.fit(objects, rollouts, edges[-1].settings)
        except TooLittleData:
            return None

    def make_env(self) -> Any:
        """The game, as the run saw it: a Gymnasium environment, or for several `agents` a
        parallel one. Its steps are not charged to the run."""
        if self._whole:
            return make_parallel_env(allowed_env(self._whole.env))
        return make_env(allowed_env(self.folder.env))

    def environment(
        self,
        edge: str | None = None,
        option: int = 0,
        parameter: Sequence[float] | np.ndarray | None = None,
    ) -> ProxyEnvironment:
        """One option's task, in a game of its own. Its steps are not charged to the run."""
        found = self.edge(edge)
        _check_option(found, option)
        if parameter is not None and not found.goals:
            raise UsageError(f'The rewards of "{found.name}" take no parameter.')
        goal = self._goal(found, parameter)
        game = Game(make_env(allowed_env(self.folder.env)), seed=None)
        tracked = TrackedGame(game, self._executor(found, seed=None))
        return ProxyEnvironment(tracked, range(option, option + 1), goal, found.model.steers)

    def _goal(
        self, edge: Edge, parameter: Sequence[float] | np.ndarray | None
    ) -> np.ndarray | None:
        """A user's `parameter`, checked, as a position in pixels."""
        goal = _check_parameter(edge, parameter)
        return (
            self.objects.units.to_pixels(goal) if self.objects.supply and goal is not None else goal
        )

    def _executor(self, edge: Edge, seed: int | None) -> Executor:
        return Executor(edge.tracker(self.objects), edge, np.random.default_rng(seed))

    def edge(self, name: str | None = None) -> Edge:
        """All that is known of a fresh edge. This is for optionchain's own commands."""
        name = self.top if name is None else edge_name(*get_edge(name))
        name = next((e for e in [*self._edges, *self._stale] if same_edge(e, name)), name)
        if name in self._stale:
            raise UsageError(
                f'"{name}" is stale: an edge that it uses was retrained since, or an object '
                f'edited. Run train_edge --train-edge "{name}", or choose from {self.edges}.'
                + lost_edges(self.folder)
            )
        if name not in self._edges:
            error = unknown("or untrained edge", name, self._edges)
            raise UsageError(f"{error}{lost_edges(self.folder)}")
        return self._edges[name]


def _check_option(edge: Edge, option: int) -> None:
    if not isinstance(option, int | np.integer) or not 0 <= option < len(edge.rewards):
        choices = "; ".join(f"{i}: {reward.describe()}" for i, reward in enumerate(edge.rewards))
        raise UsageError(f'"{edge.name}" has no option {option!r}. Choices: {choices}.')


def _check_parameter(
    edge: Edge, parameter: Sequence[float] | np.ndarray | None
) -> np.ndarray | None:
    if parameter is None:
        return None
    goal = np.asarray(parameter, float)
    if (edge.below and not edge.goals) or goal.shape != (2,) or not np.isfinite(goal).all():
        raise UsageError(
            f'A parameter is a (row, col): for "{edge.stack()[0].name}" to reach, or for an edge '
            "into blocks to hit."
        )
    return goal
