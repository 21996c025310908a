"""A run folder opened for training: its ledger, its rollouts and the game that feeds them."""

import gc
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from object_recognition.focus.model import check_net_params
from optionchain.defaults import DEFAULT_STEPS
from optionchain.run.board import check_tensorboard
from optionchain.run.configuration import Configuration
from optionchain.run.display import progress, say
from optionchain.run.importing import Import
from optionchain.run.locking import check_folder, locked
from optionchain.run.others import OpponentPool, comparing_rewards, keep_version, play_at_random
from optionchain.run.request import RunRequest
from optionchain.run.timeline import Timeline
from options.agent.settings import QUICKEST_PRECISION, ValueSettings
from options.budget import RANDOM_SHARE, Budget, part
from options.storage import saved_edge
from rollouts.envs.collector import play_randomly
from rollouts.envs.environments import make_env
from rollouts.envs.game import Game
from rollouts.envs.joint import JointGame
from rollouts.errors import UsageError
from rollouts.formats.folders import INDEX
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.storage.files import PARTIAL, read_json, write_json
from rollouts.storage.ledger import StepLedger
from rollouts.storage.recorder import Recorder
from rollouts.storage.run_folder import RUN_FILE, RunFolder
from rollouts.util.workers import Workers

MIN_STEPS = 200
"""No budget under this could show an object and what moves it."""
MIN_EDGE_STEPS = 50
"""No edge above the lowest is trained on fewer steps."""
MORE_RANDOM_STEPS = 1250
"""Random steps between two searches for the evidence of a named edge."""
MAX_PIXELS, MAX_ACTIONS = 1920 * 1080, 1000
"""The most pixels of a frame, and actions of a game, in training. Memory grows with both."""


class NotFound(UsageError):
    """Something that random play did not show."""


@dataclass
class Run:
    """An open run. Every step of `game` is charged to `ledger` and kept by `recorder`."""

    folder: RunFolder
    request: RunRequest
    configuration: Configuration
    ledger: StepLedger
    recorder: Recorder
    game: Game
    rng: np.random.Generator
    workers: Workers
    resumed: bool
    """Whether the same command was interrupted here."""
    began_at: int
    """The ledger's count when the command was first given."""
    others: list["Run"] = field(default_factory=list)
    """The runs of the game's other agents, which share this one's ledger and record the same
    steps."""
    comparison: dict[str, Any] | None = None
    """How a new edge did against one that the run had, once their contest is over."""

    def __post_init__(self) -> None:
        self.budget = self.configuration.settings[Budget]
        self._random_stretch = MORE_RANDOM_STEPS
        self.started, self._timeline = time.perf_counter(), Timeline(self.folder, self.ledger)

    def begin_discovery(self) -> None:
        """Play at random in longer stretches, but for fewer steps, since many edges are to come."""
        self.budget = self.budget.for_discovery(self.ledger.cap)
        self._random_stretch = self.budget.first_random_steps

    def begin_stage(self, name: str) -> None:
        self._timeline.begin(name)

    def flush(self) -> None:
        """Write every agent's steps in hand."""
        for run in (self, *self.others):
            run.recorder.flush()

    def can_train(self, edge: str, steps: int) -> bool:
        """Whether so many steps are enough to begin on an edge, or it was begun already."""
        return steps >= MIN_EDGE_STEPS or self.folder.training(edge).exists()

    def explore_first(self) -> None:
        """Play the random steps that come before any search, unless rollouts were given."""
        had_rollouts = self.resumed and self.folder.imports.exists() and self.recorder.steps > 0
        if not (self.request.record_rollouts or had_rollouts):
            steps = self.budget.first_exploration(self.ledger.cap) - self.recorder.steps
            self._play_randomly(steps)

    def explore(self, useful_steps: int) -> bool:
        """Play some more at random, if that is affordable and the run has under `useful_steps`
        steps."""
        affordable = part(RANDOM_SHARE, self.ledger.cap) - self.ledger.spent
        return self._play_randomly(
            min(self._random_stretch, affordable, self._useful(useful_steps))
        )

    def not_found(self, lack: str, useful_steps: int) -> NotFound:
        """The error for when `explore` has given up."""
        advice = (
            " The budget may be too small: raise --max-steps."
            if self._useful(useful_steps) > 0
            else ""
        )
        return NotFound(f"{lack} ({self.recorder.steps:,} steps seen.){advice}")

    def _useful(self, useful_steps: int) -> int:
        return min(useful_steps, self.budget.max_random_steps) - self.recorder.steps

    def _play_randomly(self, steps: int) -> bool:
        if (steps := min(steps, self.ledger.remaining)) > 0:
            say(f"Playing {steps:,} random steps.")
            play_randomly(self.game, steps, self.rng, self.budget.random_hold)
        return steps > 0


def check_request(request: RunRequest) -> None:
    """Refuse what is wrong with a request to train, whatever the run."""
    _check_device(request.device)
    check_net_params(request.net_params)
    check_tensorboard(request.tensorboard)
    if request.tensorboard:
        check_folder("--tensorboard", request.tensorboard)
    if request.max_steps is not None and request.max_steps < MIN_STEPS:
        raise UsageError(
            f"A budget of {request.max_steps} steps is too small to find anything. --max-steps "
            f"must be {MIN_STEPS} or more; the default is {DEFAULT_STEPS:,}."
        )


@contextmanager
def open_run(request: RunRequest, job: str, taken_elsewhere: int = 0) -> Iterator[Run]:
    """Open or make the run folder. A mistake in the request is refused before any writing.

    `job` names the command. If the same was interrupted, its budget still holds. Steps that were
    `taken_elsewhere` are charged to a run that has spent none.
    """
    check_request(request)
    with locked(path := request.path), ExitStack() as stack:
        gc.freeze()  # or every full collection would walk all the objects of torch's modules
        stack.callback(gc.unfreeze)
        known = request.existing_run()
        env, configuration = request.environment(known), Configuration.of(request, known)
        if known and env.max_pool != known.env.max_pool:
            raise UsageError(
                f"The run in {path} was made with pooled frames. Leave out --no-max-pool, or "
                "choose another --run-dir."
            )
        if known and env != known.env:
            raise UsageError(
                f"The run in {path} was made with --sticky {known.env.sticky}. Leave out --sticky, "
                "or choose another --run-dir."
            )
        environment = stack.enter_context(make_env(env))
        game = Game(
            environment, request.seed, max_game_steps=configuration.settings[Budget].max_game_steps
        )
        folder = known or RunFolder(path, env, game.spaces, request.role_names, request.seed)
        folder = request.remembered_in(folder)
        if not folder.objects.exists():
            request = replace(request, net_params=folder.net_params)
        folder.check_spaces(game.spaces)
        _check_limits(folder)
        for file in (folder.rollouts, folder.objects, folder.ledger):
            if not known and file.exists():
                raise UsageError(
                    f"{path} is no run, since it has no {RUN_FILE}, but holds {file.name}. Choose "
                    "another --run-dir."
                )
        workers = stack.enter_context(Workers(request.workers, request.scheduler))
        ledger, imported = StepLedger(folder.ledger), Import.of(request, folder)
        recorder = _open_recorder(folder, ledger)
        pending = read_json(folder.pending, "cap", "began_at") if folder.pending.exists() else {}
        resumed = pending.get("job") == job and request.max_steps in (None, pending["cap"])
        began_at = pending["began_at"] if resumed else ledger.spent
        owed = imported.owed if imported else taken_elsewhere
        if ledger.spent != (began_at if imported else 0):  # it is a command's first charge
            owed = 0
        ledger.cap = request.max_steps or (
            pending["cap"] if resumed else ledger.spent + owed + DEFAULT_STEPS
        )
        if owed > ledger.remaining:
            raise UsageError(
                f"The {owed:,} steps in {request.record_rollouts} count toward the budget, which "
                f"has {ledger.remaining:,} left. Raise --max-steps."
            )

        folder.save()
        configuration.mention_retired()
        configuration.save(folder)
        if pending.get("job") != job:
            drop_draft(folder)
        write_json(folder.pending, {"job": job, "cap": ledger.cap, "began_at": began_at})
        for scrap in list(path.rglob(f"{PARTIAL}*")) if pending else []:
            scrap.unlink()
        if ledger.spent:
            _mention_seed(folder, request.seed)
        if configuration.settings[ValueSettings].precision < QUICKEST_PRECISION:
            say(
                "This run trains its value nets in bfloat16, which is slow on this processor. "
                "--set values.precision=32 changes that."
            )
        rng = np.random.default_rng([request.seed, ledger.spent])
        run = Run(
            folder, request, configuration, ledger, recorder, game, rng, workers, resumed, began_at
        )
        stack.callback(run.begin_stage, "")
        _open_others(run, stack)
        stack.callback(ledger.settle)
        ledger.charge(owed)
        if imported:
            imported.copy_into(recorder)
        advance = stack.enter_context(progress("Environment steps", ledger.remaining))
        game.restart(int(rng.integers(1 << 31)))
        game.ledger = ledger
        game.listeners += [recorder.add, lambda _: advance()]
        # After any other error the steps in hand may be torn, and are left: they stay counted.
        try:
            yield run
        except UsageError:
            _conclude(run, known)
            raise
        _conclude(run, known)


def drop_draft(folder: RunFolder) -> None:
    """Remove what another command was training when it was interrupted. Its steps stay."""
    if folder.draft.edges.exists():
        say("An interrupted training is dropped. Its steps stay, and can be learned from again.")
    shutil.rmtree(folder.draft.stages, ignore_errors=True)


def _open_others(run: Run, stack: ExitStack) -> None:
    """Open the runs of the game's other agents. Each plays what it has learned so far, and records
    every step."""
    leader, joint = run.folder.env.agent or "", JointGame.around(run.game, run.folder.env)
    if not (whole := AgentsFolder.find(run.folder.parent)):
        play_at_random(joint, [name for name in joint.games if name != leader])
        return
    settings = run.configuration.settings
    for index, name in enumerate(whole.agents):
        if name == leader:
            continue
        folder, game = whole.of(name), joint.games[name]
        stack.enter_context(locked(folder.path))
        folder.check_spaces(game.spaces)
        if whole.pending.exists():  # the command is for all, and may be interrupted in this turn
            folder = run.request.remembered_in(folder)
            folder.save()
            Configuration.of(run.request, folder).save(folder)
        rng = np.random.default_rng([run.request.seed, run.ledger.spent, 1 + index])
        recorder = _open_recorder(folder, run.ledger)
        other = replace(run, folder=folder, recorder=recorder, game=game, rng=rng, others=[])
        other.begin_stage(f"The turn of {leader}")
        stack.callback(other.begin_stage, "")
        run.others.append(other)
        game.ledger = run.ledger
        game.listeners.append(recorder.add)
        is_opposed = whole.are_opposed(leader, name)
        if is_opposed:
            keep_version(run.folder)
        joint.set_actor(name, OpponentPool(folder, game, is_opposed, settings, rng))
    joint.keep_in_step([one.recorder for one in (run, *run.others)])
    stack.enter_context(comparing_rewards(whole, joint, leader))


def _check_limits(folder: RunFolder) -> None:
    (height, width, _), name = folder.spaces.frame_shape, folder.env.env_id
    if height * width > MAX_PIXELS:
        raise UsageError(
            f"{name} has frames of {height}x{width} pixels, and the limit for training is "
            f"{MAX_PIXELS:,} in all. Shrink them with gymnasium.wrappers.ResizeObservation."
        )
    if folder.spaces.num_actions > MAX_ACTIONS:
        raise UsageError(
            f"{name} has {folder.spaces.num_actions:,} actions, and the limit for training is "
            f"{MAX_ACTIONS:,}."
        )


def _open_recorder(folder: RunFolder, ledger: StepLedger) -> Recorder:
    """Open a run's recorder, and restore a lost index or ledger from the steps that are stored."""
    had_index = (folder.rollouts / INDEX).exists()
    recorder = Recorder(folder.rollouts, folder.env.env_id, folder.spaces)
    if recorder.recovered and not had_index:
        say(f"{folder.rollouts / INDEX} was missing, and is restored from the chunks.")
    if recorder.steps:
        recorder.read().check_rewards()
    if recorder.steps > ledger.spent:
        say(f"{folder.ledger} was missing or behind, and now counts the recorded steps.")
        ledger.overrun(recorder.steps - ledger.spent)
    return recorder


def _mention_seed(folder: RunFolder, seed: int) -> None:
    """Tell the user that another seed on the same folder is no second experiment."""
    first = folder.seed
    if first is None and (edges := folder.saved_edges()):
        edge = saved_edge(folder, edges[0])
        first = edge.record.seed if edge else None
    if seed != (first or 0):
        say(
            f"The run in {folder.path} was not begun with --seed {seed}. It goes on from what it "
            "has, and this seed governs only its further steps. For an independent run, choose "
            "another --run-dir."
        )


def _conclude(run: Run, before: RunFolder | None) -> None:
    """End a command. One that took no step leaves the run's methods as they were `before`."""
    run.flush()
    if before and before.discoveries and run.ledger.spent == run.began_at:
        replace(RunFolder.open(run.folder.path), discoveries=before.discoveries).save()
    run.folder.pending.unlink()


def _check_device(name: str) -> None:
    kind, _, number = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (number or "0").isdecimal()):
        raise UsageError(f'Unknown device "{name}". Choices: "cpu", "cuda", "cuda:N".')
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise UsageError(
            f"--device {name} is not available: torch finds {torch.cuda.device_count()} GPUs. "
            "Use --device cpu."
        )
