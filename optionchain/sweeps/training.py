"""From a pair to its row, in this process: training, or the rest of it, and then evaluation."""

import time
import traceback
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from optionchain.commands.discover import discover_chain
from optionchain.commands.evaluate import evaluate, fair_opponent
from optionchain.commands.results import TrainingResult
from optionchain.sweeps.costs import Costs, emulation_seconds, metering
from optionchain.sweeps.environment import has_changed
from optionchain.sweeps.pair import Pair
from optionchain.sweeps.results import Row
from optionchain.sweeps.version import agents_digest, method_digest
from rollouts.edges import REWARD, get_edge
from rollouts.errors import UsageError
from rollouts.storage.files import read_json, write_json

COSTS_FILE, TRAINED_FILE, LOCK_FILE = "costs.json", "trained.json", ".sweep.lock"
"""The files that a sweep adds to a run folder."""
TRAINED_VERSION = 2


def attempt(pair: Pair, measures_memory: bool) -> Row | str:
    """Train and evaluate a pair. Return its row, or the reason why it has none."""
    try:
        pair.run_dir.mkdir(parents=True, exist_ok=True)
        with FileLock(pair.run_dir / LOCK_FILE, blocking=False):
            return _evaluated(pair, _trained(pair, measures_memory))
    except Timeout:
        return "Another sweep is working on this pair."
    except (UsageError, OSError) as error:
        return str(error)
    except Exception as error:  # a fault in one game must not end the others
        traceback.print_exc()
        return f"{type(error).__name__}: {error}"


def _trained(pair: Pair, measures_memory: bool) -> dict[str, Any]:
    """Train the pair's run, unless that is done, and return what its row says of the training."""
    if method_digest(pair.training) != pair.method:
        raise UsageError(
            "The source is not that which the sweep began with: it was edited since, or this "
            "worker has another release. Its libraries, --from-run and --record-rollouts count too."
        )
    if edited := pair.env.code.edited() + pair.plugins.edited():
        raise UsageError(
            f"{edited[0]} was edited since the sweep began, or this worker has another copy."
        )
    if has_changed(pair.env):
        raise UsageError(
            f"{pair.env.title} plays otherwise than when the sweep began. A file or a variable "
            "that it reads was changed since, or this worker has another."
        )
    path = pair.run_dir / TRAINED_FILE
    if not path.exists():
        board = Path(pair.tensorboard, pair.place) if pair.tensorboard else None
        with metering(pair.run_dir / COSTS_FILE, measures_memory):
            run = discover_chain(
                run_dir=pair.run_dir,
                env=pair.env.env_id,
                seed=pair.seed,
                tensorboard=board,
                **pair.training,
            )
        content = _summary(run) | {"agents": agents_digest(pair.run_dir)}
        write_json(path, content, TRAINED_VERSION)
    trained = read_json(path, "env_steps", "edges", "strategy", "agents", version=TRAINED_VERSION)
    if trained["agents"] != agents_digest(pair.run_dir):
        raise UsageError(
            "Its run was trained further or edited after the sweep had trained it. Move that "
            "folder away, and the pair is trained again."
        )
    return trained


def _summary(run: TrainingResult) -> dict[str, Any]:
    """Give a run's steps, edges and strategy. Several agents' are prefixed with their names."""
    results = {f"{name}:": result for name, result in run.agents.items()} or {"": run}
    edges, strategies = [], []
    for prefix, result in results.items():
        edges += [prefix + edge for edge in result.edges]
        if strategy := _strategy(result):
            strategies.append(f"{prefix} {strategy}".strip())
    return {"env_steps": run.env_steps, "edges": edges, "strategy": "; ".join(strategies)}


def _strategy(run: TrainingResult) -> str:
    """Name the winner of the agent's race, if it had one. A run with no agent is refused."""
    agents = [edge for edge in run.edges if get_edge(edge)[0] == REWARD]
    if not agents:
        raise UsageError(f"No agent was found. {run.message or ''}".strip())
    race = run.races.get(agents[-1])
    return race[0]["strategy"] if race else ""


def _evaluated(pair: Pair, trained: dict[str, Any]) -> Row:
    costs, started = Costs.read(pair.run_dir / COSTS_FILE), time.process_time()
    opponent = fair_opponent(pair.run_dir)
    games = evaluate(
        run_dir=pair.run_dir, seed=pair.seed, episodes=pair.episodes, opponent=opponent
    )
    eval_seconds = time.process_time() - started
    return Row(
        label=pair.label,
        env=pair.env.title,
        seed=pair.seed,
        mean=games.mean,
        env_steps=trained["env_steps"],
        cpu_seconds=round(costs.cpu_seconds, 2),
        scores=games.scores,
        edges=trained["edges"],
        version=pair.version,
        strategy=trained["strategy"],
        distinct_games=games.distinct_games,
        cut_short=games.cut_short,
        eval_seconds=round(eval_seconds, 2),
        emulation_seconds=round(emulation_seconds(pair.run_dir, trained["env_steps"]), 2),
        peak_gib=round(costs.peak_gib, 2) or None,
        sticky=games.protocol.get("sticky"),
        env_version=pair.env_version,
        max_pool=games.protocol.get("max_pool"),
        **pair.cells,
    )
