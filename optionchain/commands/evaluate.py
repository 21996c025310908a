"""The command `evaluate`, which plays for free and learns nothing."""

import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from optionchain.agents.commands import by_agent, for_agent, for_agents
from optionchain.commands.command import command
from optionchain.commands.results import ByAgent
from optionchain.commands.video import MAX_FRAMES, Clip
from optionchain.discovery.names import open_edge
from optionchain.flags import EvaluateFlags, Location
from optionchain.run.display import progress, say
from optionchain.run.others import mention_random
from optionchain.run.request import RunRequest, check_count
from options import MultiOption, OptionChain
from options.approximators.function import FunctionModel
from options.play.policy import acting_in
from options.play.threads import one_thread
from options.play.usage import Usage
from rollouts.envs.collector import collect_episode
from rollouts.envs.environments import MAX_GAME_STEPS, EnvSettings, agents_of
from rollouts.envs.game import Game
from rollouts.envs.joint import JointGame
from rollouts.envs.recipe import EnvRecipe
from rollouts.errors import UsageError
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.storage.files import write_json
from rollouts.storage.run_folder import RunFolder, stored_env
from rollouts.supplied import Supplied
from rollouts.util.plugins import name_of
from rollouts.util.workers import Workers

RANDOM = "random"
FILM_BYTES = 1 << 30
"""The most memory that the frames of a video may take, before they are encoded."""


@dataclass(frozen=True)
class EvaluationResult(ByAgent):
    """In a game of several agents, `scores` and `mean` are averaged over the agents."""

    edge: str
    scores: list[float]
    mean: float
    steps: list[int]
    distinct_games: int
    cut_short: int
    video: str | None
    protocol: dict[str, Any]
    option_shares: list[dict[str, Any]] = field(default_factory=list)
    """For each `edge` whose options the agent called, their share of the `play` and `score`."""


@dataclass(frozen=True)
class _GameJob:
    chain: OptionChain
    edge: str
    env: EnvRecipe
    seed: int
    max_steps: int
    others: dict[str, OptionChain]
    """The chains that play the other agents, by name. An agent with none acts at random."""
    filmed_steps: int = 0


@dataclass
class _GameResult:
    score: float = 0.0
    steps: int = 0
    cut_short: bool = False
    checksum: int = 0
    """A checksum of the game's frames, which tells repeated games from distinct ones."""
    frames: list[tuple[np.ndarray, Supplied | None, str | None, int]] = field(default_factory=list)
    """A video's frames, each with any supplied objects, the option in words, and the action."""
    usage: Usage = field(default_factory=Usage)


def _evaluate_each(
    command: Callable[[EvaluateFlags], EvaluationResult], folder: AgentsFolder, flags: EvaluateFlags
) -> EvaluationResult:
    """Evaluate each agent of a run in turn. With no opponent, all turns repeat the same games."""
    if out := flags.out:
        _check_out(Path(out), folder.owns)
    results = {}
    for agent in folder.agents:
        kept = folder.of(agent).evaluation if out and not flags.policy else None
        results[agent] = for_agent(command, folder, flags, agent, out=kept)
    scores = [fmean(game) for game in zip(*(one.scores for one in results.values()), strict=True)]
    protocol = {k: v for k, v in results[agent].protocol.items() if k != "agent"}
    if "opponent" in protocol:  # who acts at random then differs from one agent's turn to the next
        protocol.pop("random_agents", None)
    result = by_agent(results, scores=scores, mean=fmean(scores), protocol=protocol)
    if out:
        write_json(Path(out), asdict(result) | {"seed": flags.seed})
    return result


@command(EvaluateFlags)
@for_agents(_evaluate_each)
def evaluate(flags: EvaluateFlags) -> EvaluationResult:
    """Play whole games with an edge, by default the top one. `max_steps` cuts each game short.

    The environment may be any with the run's spaces. Only `out` writes to the run: a copy of the
    result, for its report. Other agents play as the run has trained them; or as the `opponent` run
    has, or if that is "random", uniformly at random.
    """
    request = RunRequest.of(vars(flags))
    check_count("--episodes", flags.episodes or 0)
    cut = min(request.max_steps or MAX_GAME_STEPS, MAX_GAME_STEPS)
    chain, edge = open_edge(
        replace(request, run_dir=request.path, env=None, env_kwargs=None), flags.train_edge
    )
    clip = Clip(Path(flags.video), chain.objects) if flags.video else None
    if out := flags.out:
        is_copy = not flags.policy and Path(out).resolve() == chain.folder.evaluation.resolve()
        _check_out(Path(out), lambda path: chain.folder.owns(path) and not is_copy)
    if policy := name_of(flags.policy, {}) if flags.policy else None:
        model = FunctionModel(edge.model.num_options, edge.model.settings)
        model.setup(policy, edge.model, edge.num_actions)
        edge.options = MultiOption.of(model, edge.trained_options.state)
    played = request.other_environment(chain.folder)
    recipe = EnvRecipe.of(played)
    others = _other_chains(chain.folder, flags.opponent)
    agents = agents_of(played) if played.agent else ()
    random_agents = [name for name in agents if name != played.agent and name not in others]
    mention_random(random_agents)
    seeds = [game_seed(request.seed, episode) for episode in range(flags.episodes)]
    jobs = [_GameJob(chain, edge.name, recipe, seed, cut, others) for seed in seeds]
    if clip:
        frame_bytes = int(np.prod(chain.folder.spaces.frame_shape))
        jobs[0] = replace(jobs[0], filmed_steps=min(MAX_FRAMES, FILM_BYTES // frame_bytes))
    games = []
    with (
        Workers(request.workers, request.scheduler) as pool,
        progress("Games", len(jobs)) as advance,
    ):
        for game in pool.map(_play_game, jobs):
            games.append(game)
            advance()
    if clip:
        last_action = None
        for frame, supplied, caption, action in games[0].frames:
            clip.add(frame, caption=caption, supplied=supplied, action=last_action)
            last_action = action
        clip.save()
    usage = Usage.joined(game.usage for game in games)
    shares = usage.shares(name for name in chain.edges if usage.steps[name] and name != edge.name)
    changes = {
        "policy": policy,
        "opponent": flags.opponent and str(flags.opponent),
        "random_agents": random_agents,
    }
    result = EvaluationResult(
        edge.name,
        [game.score for game in games],
        fmean(game.score for game in games),
        [game.steps for game in games],
        len({game.checksum for game in games}),
        sum(game.cut_short for game in games),
        str(flags.video) if flags.video else None,
        played.protocol() | {"max_game_steps": cut} | {k: v for k, v in changes.items() if v},
        [{"edge": name, "play": play, "score": score} for name, play, score in shares],
    )
    if out:
        content = asdict(result) | {
            "seed": request.seed,
            "identity": edge.record.identity,
            "env": played.title,
        }
        write_json(Path(out), content)
        if not policy:
            write_json(chain.folder.evaluation, _without_paths(content, played))
    return result


def _without_paths(result: dict[str, Any], played: EnvSettings) -> dict[str, Any]:
    """Copy an evaluation's result for the run's own folder, which holds no path."""
    protocol = dict(result["protocol"])
    if protocol.get("opponent", RANDOM).lower() != RANDOM:
        protocol["opponent"] = "another run"
    env = stored_env(played)
    if env.keywords:
        protocol["env_kwargs"] = env.keywords
    return result | {"video": None, "protocol": protocol, "env": env.title}


def fair_opponent(run_dir: Path | None) -> str | None:
    """Choose `--opponent` for comparing runs. It is "random" if the run's agents are opposed,
    because their scores against each other say little."""
    whole = AgentsFolder.find(run_dir)
    is_opposed = whole and any(whole.are_opposed(*pair) for pair in combinations(whole.agents, 2))
    return RANDOM if is_opposed else None


def _other_chains(folder: RunFolder, opponent: Location | None) -> dict[str, OptionChain]:
    """Load the chains that play a run's other agents, by name."""
    if opponent is not None and not folder.env.agent:
        raise UsageError(f"--opponent needs a game of several agents, and not {folder.env.env_id}.")
    if isinstance(opponent, str) and opponent.lower() == RANDOM:
        return {}
    whole = AgentsFolder.find(folder.parent if opponent is None else opponent)
    if opponent is not None and not (whole and folder.env.agent in whole.agents):
        raise UsageError(
            f'--opponent takes "{RANDOM}", or a run of a game that has the agent '
            f"{folder.env.agent}. {opponent} is neither."
        )
    if not whole:
        return {}
    if whole.env.objects != folder.env.objects:
        raise UsageError(f"The runs in {opponent} and {folder.path} differ in their --objects.")
    if whole.env.title != folder.env.title:
        say(f"The opponent was trained on {whole.env.title}, and not on {folder.env.title}.")
    return {a: OptionChain.load(whole.path_of(a)) for a in whole.agents if a != folder.env.agent}


def _check_out(out: Path, is_taken: Callable[[Path], bool]) -> None:
    if out.suffix.lower() != ".json" or out.is_dir():
        raise UsageError(f"--out writes a JSON file, so {out} must be a file that ends in .json.")
    if is_taken(out):
        raise UsageError(f"--out {out} is a name that the run needs. Choose another.")


def _play_game(job: _GameJob) -> _GameResult:
    result = _GameResult()
    with one_thread(), job.env.make() as env:
        game = Game(env, job.seed, max_game_steps=job.max_steps)
        job.chain.folder.check_spaces(game.spaces)
        joint = JointGame.around(game, job.env.settings)
        seeds = {name: job.seed + index for index, name in enumerate(joint.games)}
        for name in joint.games.keys() - {job.env.settings.agent or "", *job.others}:
            joint.set_random(name)
        for name, chain in job.others.items():
            if name not in joint.games:
                raise UsageError(f"{job.env.settings.title} has no agent {name}.")
            chain.folder.check_spaces(joint.games[name].spaces)
            joint.set_actor(name, acting_in(joint.games[name], chain.policy(seed=seeds[name])))
        policy = job.chain.policy(job.edge, seed=seeds[job.env.settings.agent or ""])
        objects = game.objects
        for step in collect_episode(game, acting_in(game, policy), job.max_steps):
            result.usage.add(policy.edge, step.reward)
            result.checksum = zlib.crc32(step.observation.data, result.checksum)
            if objects:
                result.checksum = zlib.crc32(objects.values.tobytes(), result.checksum)
            if len(result.frames) < job.filmed_steps:
                result.frames.append((step.observation, objects, policy.description, step.action))
            objects = game.objects
    return replace(result, score=game.score, steps=game.steps, cut_short=game.truncated)


def game_seed(seed: int, episode: int) -> int:
    """A seed for one game, so that no game depends on those before it."""
    return int(np.random.SeedSequence(seed, spawn_key=(episode,)).generate_state(1)[0] >> 1)
