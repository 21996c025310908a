"""The command `record_rollouts`, which plays for free."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from optionchain.agents.commands import by_agent
from optionchain.commands.command import command
from optionchain.commands.evaluate import game_seed
from optionchain.commands.results import ByAgent
from optionchain.discovery.names import is_cut_off, open_edge
from optionchain.flags import RecordRolloutsFlags
from optionchain.run.display import progress, say
from optionchain.run.locking import locked
from optionchain.run.others import play_at_random
from optionchain.run.request import RunRequest
from options import OptionChain
from options.edge import Edge
from options.play.policy import acting_in
from rollouts.edges import REWARD, get_edge
from rollouts.envs.collector import collect, random_policy
from rollouts.envs.environments import EnvSettings, agents_of, make_env
from rollouts.envs.game import Game
from rollouts.envs.joint import Actor, JointGame
from rollouts.envs.pictures import find_wrapper
from rollouts.formats.folders import holds_rollouts, open_rollouts
from rollouts.formats.hype import TruePositions
from rollouts.formats.minari import check_installed, dataset_id
from rollouts.formats.recording import PENDING, Recording, check_free
from rollouts.formats.writers import format_named
from rollouts.storage import journal
from rollouts.storage.agents_folder import AgentsFolder, file_name
from rollouts.storage.keys import stored
from rollouts.storage.run_folder import RunFolder


@dataclass(frozen=True)
class RecordingResult(ByAgent):
    out: str
    format: str
    env: str
    played_by: str
    steps: int
    games: int
    minari: dict[str, str] | None
    """The `datasets_path` and the `dataset_id` with which Minari opens the recording."""


@dataclass(frozen=True)
class _Player:
    """An agent that is recorded. With no edge it plays at random."""

    env: EnvSettings
    out: Path
    chain: OptionChain | None = None
    edge: Edge | None = None

    def job(self, form: str, seed: int) -> dict[str, Any]:
        edge = [self.edge.name, self.edge.record.identity] if self.edge else None
        env = stored(self.env)
        del env["legacy"]  # it is no flag, and older unfinished recordings lack it
        return {"env": env, "format": form, "seed": seed, "edge": edge}

    def actor(self, game: Game, seed: int) -> Actor:
        if not (self.chain and self.edge):
            return random_policy(game.spaces.num_actions, np.random.default_rng(seed))
        self.chain.folder.check_spaces(game.spaces)
        return acting_in(game, self.chain.policy(self.edge.name, seed=seed))

    def result(self, form: str, recording: Recording | None) -> RecordingResult:
        """Describe the folder. With no `recording`, it was finished before an interruption."""
        rollouts = recording.recorder.read() if recording else open_rollouts(self.out)
        env_id, starts = self.env.env_id, rollouts.starts
        minari = {"datasets_path": str(self.out.resolve()), "dataset_id": dataset_id(env_id)}
        return RecordingResult(
            str(self.out),
            form,
            env_id,
            self.edge.name if self.edge else "random actions",
            len(starts),
            int(starts.sum()),
            minari if form == "minari" else None,
        )


@command(RecordRolloutsFlags)
def record_rollouts(flags: RecordRolloutsFlags) -> RecordingResult:
    """Record random play or, if `train_edge` is given, that edge's. An interrupted recording goes
    on, with a new game. In a game of several agents, each gets a folder in `out`."""
    request = RunRequest.of(vars(flags))
    form, out = format_named(flags.format), Path(flags.out)
    players = _players(request, flags.train_edge, out)
    seed = first_seed = request.seed
    if form == "minari":
        check_installed()
    if out.is_file():
        check_free(out, {})

    def watched(environment: gym.Env) -> gym.Env:
        return TruePositions(environment) if form == "hype" else environment

    with ExitStack() as stack:
        for player in players.values():
            stack.enter_context(locked(player.out, "--out"))
        journal.finish(out / journal.STEPS)
        finished = _finished(players)
        unfinished = {name: player for name, player in players.items() if name not in finished}
        for player in unfinished.values():
            check_free(player.out, player.job(form, first_seed))
        first = next(iter(players.values())).env
        game = Game(watched(stack.enter_context(make_env(first))), first_seed)
        everyone = JointGame.around(game, first, watched)
        games = everyone.games
        play_at_random(everyone, [name for name in games if name not in players])
        joint = JointGame({name: games[name] for name in players})
        recordings = {}
        for name, player in unfinished.items():
            truth = find_wrapper(games[name].env, TruePositions)
            recordings[name] = Recording(player.out, form, first.env_id, games[name].spaces, truth)
            games[name].listeners.append(recordings[name].add)
        joint.keep_in_step([recording.recorder for recording in recordings.values()])
        if done := max(recording.recorder.steps for recording in recordings.values()):
            say(f"Going on after the {done:,} steps in {out}.")
            joint.restart(seed := game_seed(first_seed, done))
        actors = {n: p.actor(games[n], seed + i) for i, (n, p) in enumerate(players.items())}
        for name, player in unfinished.items():
            stack.enter_context(recordings[name].running(player.job(form, first_seed)))
        steps = 0 if finished else max(int(flags.max_steps) - done, 0)
        with progress("Recording", steps) as advance:
            for _ in collect(joint, lambda seen: {n: actors[n](seen[n]) for n in seen}, steps):
                advance()
        results = {
            name: player.result(form, recordings.get(name)) for name, player in players.items()
        }
    result = next(iter(results.values()))
    return result if result.out == str(out) else by_agent(results, out=str(out))


def _finished(players: dict[str, _Player]) -> list[str]:
    """The agents whose folders were complete when an interruption left another's unfinished.

    All the steps were taken by then, so the others' folders need only be written out.
    """
    unfinished = [name for name, player in players.items() if (player.out / PENDING).exists()]
    if not any(any(players[name].out.rglob("chunk*.npz")) for name in unfinished):
        return []
    return [
        n for n, player in players.items() if n not in unfinished and holds_rollouts(player.out)
    ]


def _players(request: RunRequest, edge: str | None, out: Path) -> dict[str, _Player]:
    """Say who is recorded, by agent. If the run folder is that of one agent among several, the
    other agents play at random and are not recorded."""
    uses_run = request.run_dir or edge
    if whole := AgentsFolder.find(request.path if uses_run else None):
        players = {}
        for agent in whole.agents:
            agent_request = replace(request, run_dir=whole.path_of(agent))
            agent_edge = edge and _edge_of_agent(whole.of(agent), edge)
            players[agent] = _players(agent_request, agent_edge, out / file_name(agent))[agent]
        return players
    trained = open_edge(request, edge) if edge else ()
    known = request.existing_run() if uses_run else None
    env = request.environment(known)
    if not known and (agents := agents_of(env)):
        return {a: _Player(replace(env, agent=a), out / file_name(a)) for a in agents}
    return {env.agent or "": _Player(env, out, *trained)}


def _edge_of_agent(folder: RunFolder, edge: str) -> str:
    """Give the edge that one agent plays. Agents' edges into `Reward` may have different tails, so
    any edge into `Reward` stands for this agent's own."""
    if edge in folder.saved_edges() or is_cut_off(edge) or get_edge(edge)[0] != REWARD:
        return edge
    top = OptionChain.load(folder.path).top
    return top if get_edge(top)[0] == REWARD else edge
