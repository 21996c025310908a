"""How the other agents play while one of them trains."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from optionchain.run.display import say
from optionchain.run.saved import copy_stages
from optionchain.run.settings import AgentSettings
from options import OptionChain
from options.budget import Budget
from options.play.policy import acting_in
from options.storage import load_objects
from rollouts.edges import REWARD, get_edge
from rollouts.envs.collector import random_policy
from rollouts.envs.game import Game
from rollouts.envs.joint import Actor, JointGame
from rollouts.settings import Settings
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.storage.run_folder import RUN_FILE, RunFolder
from rollouts.storage.steps import Step

POOL_STEPS = 250
"""Steps after which the version that plays an opponent is drawn again."""


def trained_chain(folder: RunFolder) -> OptionChain | None:
    """An agent's chain; None while it has no edge to play."""
    chain = OptionChain(folder, load_objects(folder)) if folder.objects.exists() else None
    return chain if chain and chain.edges else None


def play_at_random(joint: JointGame, names: Sequence[str]) -> None:
    """Let these agents act at random, and tell the user so."""
    for name in names:
        joint.set_random(name)
    mention_random(names)


def play_beside(joint: JointGame, player: str, chains: Mapping[str, OptionChain | None]) -> None:
    """Let all agents but the `player` play their `chains`. One that has none acts at random."""
    others = {name: chains.get(name) for name in joint.games if name != player}
    for name, chain in others.items():
        if chain:
            joint.set_actor(name, acting_in(joint.games[name], chain.policy(chain.edges[-1])))
    play_at_random(joint, [name for name, chain in others.items() if not chain])


def mention_random(names: Sequence[str]) -> None:
    """Tell the user which other agents act at random, if any do."""
    if names:
        say(f"Other agents act at random in these games: {', '.join(names)}.")


def keep_version(folder: RunFolder) -> None:
    """Copy all that an agent plays with, before it is trained again."""
    chain = trained_chain(folder)
    if not chain or get_edge(top := chain.edges[-1])[0] != REWARD:
        return
    place = folder.versions / str(chain.edge(top).record.env_steps)
    if not place.exists():
        draft = place.with_name(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        copy_stages(folder, chain.edges, draft)
        shutil.copyfile(folder.path / RUN_FILE, draft / RUN_FILE)
        draft.rename(place)


@contextmanager
def comparing_rewards(whole: AgentsFolder, joint: JointGame, leading_agent: str) -> Iterator[None]:
    """Sum the products of the leading agent's rewards with each other's, which tell opponents from
    partners."""
    products = {name: 0.0 for name in joint.games if name != leading_agent}
    leader = joint.games[leading_agent]

    def add(step: Step) -> None:
        for name in products:
            if (game := joint.games[name]).steps == leader.steps:  # or it has left
                products[name] += step.reward * game.reward

    leader.listeners.append(add)
    try:
        yield
    finally:
        whole.add_reward_products(leading_agent, products)


class OpponentPool:
    """Plays an agent by its latest chain, or if it is an opponent, at times by an earlier one.

    An opponent's first version is random play, for which None stands. The pool draws anew within a
    game, so that every game of the learner's is about as hard.
    """

    def __init__(
        self,
        folder: RunFolder,
        game: Game,
        is_opposed: bool,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        versions = map(OptionChain.load, sorted(folder.versions.glob("[0-9]*")))
        self._earlier = [None, *versions] if is_opposed else []
        self._latest = self.playing = trained_chain(folder)
        if not self._latest:
            say(f"{folder.env.agent} has no trained edge yet, and acts at random.")
        elif is_opposed:
            say(f"{folder.env.agent} also plays as its earlier versions, of which one is random.")
        self._game, self._rng, self._steps = game, rng, 0
        self._pool_share = settings[AgentSettings].pool_share
        self._random_hold = settings[Budget].random_hold
        self._act = self._actor()

    def __call__(self, frame: np.ndarray) -> int:
        if self._earlier and self._steps % POOL_STEPS == 0:
            drawn = self._latest
            if self._rng.random() < self._pool_share:
                drawn = self._earlier[int(self._rng.integers(len(self._earlier)))]
            if drawn is not self.playing:
                self.playing = drawn
                self._act = self._actor()
        self._steps += 1
        return self._act(frame)

    def _actor(self) -> Actor:
        if not (chain := self.playing):
            return random_policy(self._game.spaces.num_actions, self._rng, self._random_hold)
        policy = chain.policy(chain.edges[-1], seed=int(self._rng.integers(1 << 31)))
        return acting_in(self._game, policy)
