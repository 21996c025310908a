"""A run folder opened for training: its ledger, its rollouts and the game that feeds them."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import torch

from object_recognition.focus.model import check_net_params
from optionchain.board import check_tensorboard
from optionchain.display import progress, say
from optionchain.importing import Import
from optionchain.locking import locked
from optionchain.naming import existing_run, role_names, run_path
from optionchain.settings import DEFAULT_STEPS, RunSettings
from rollouts.envs.environments import DEFAULT_ENV, EnvSettings, make_env
from rollouts.envs.game import Game, play_randomly
from rollouts.errors import UsageError
from rollouts.storage.files import read_json, write_json
from rollouts.storage.ledger import StepLedger
from rollouts.storage.recorder import Recorder
from rollouts.storage.run_folder import RunFolder
from rollouts.util.workers import Workers

MAX_TRAINING_GAME = 3000
"""Steps after which a training game is cut, so that a loop cannot eat the budget."""
MIN_STEPS = 200
"""No budget under this could show an object and what moves it."""
FIRST_LOOK = 2500
"""Random steps before the first search for objects, if that is at most half the budget."""
ANOTHER_LOOK = 1250
MAX_EXPLORING = 10_000
EXPLORING_SHARE = 0.75
"""Random play stops at this share of the budget, so that some is left for the options."""

T = TypeVar("T")


class NotFound(UsageError):
    """Something that random play did not show."""


class NotYetFound(UsageError):
    """Something that more random play, up to `worth` steps in all, might show."""

    def __init__(self, message: str, worth: int = MAX_EXPLORING) -> None:
        super().__init__(message)
        self.worth = worth


@dataclass
class Run:
    """Every step of `game` is charged to `ledger` and kept by `recorder`."""

    folder: RunFolder
    settings: RunSettings
    ledger: StepLedger
    recorder: Recorder
    game: Game
    rng: np.random.Generator
    workers: Workers
    resumed: bool
    """Whether the same command was interrupted here."""
    began_at: int
    """The ledger's count when the command was first given."""
    exploring: int = MAX_EXPLORING
    """The steps that the run may hold before random play stops."""
    another_look: int = ANOTHER_LOOK
    """Random steps between two searches."""

    _stage: str = "Objects"
    _stage_began: float = field(default_factory=time.perf_counter)
    _timed_steps: int = 0

    def __post_init__(self) -> None:
        self._timed_steps = self.ledger.spent

    def begin_stage(self, name: str) -> None:
        """Note what the stage before took. The time of one that took no step goes to the next."""
        if steps := self.ledger.spent - self._timed_steps:
            path, now = self.folder.timeline, time.perf_counter()
            stages = read_json(path, "stages")["stages"] if path.exists() else []
            seconds = round(now - self._stage_began, 1)
            stages.append({"name": self._stage, "env_steps": steps, "seconds": seconds})
            write_json(path, {"stages": stages})
            self._stage_began, self._timed_steps = now, self.ledger.spent
        self._stage = name

    def explore_until(self, attempt: Callable[[], T]) -> T:
        """Play at random, a stretch at a time, for as long as `attempt` raises `NotYetFound`."""
        if not self.settings.record_rollouts:
            self._explore(min(FIRST_LOOK, self.ledger.cap // 2) - self.recorder.steps)
        while True:
            try:
                if self.recorder.steps < MIN_STEPS // 2:
                    raise NotYetFound("There are too few steps to find anything.")
                return attempt()
            except NotYetFound as error:
                affordable = int(EXPLORING_SHARE * self.ledger.cap) - self.ledger.spent
                useful = min(error.worth, self.exploring) - self.recorder.steps
                if min(affordable, useful) <= 0:
                    advice = " The budget may be too small: raise --max-steps." * (useful > 0)
                    raise NotFound(
                        f"{error} ({self.recorder.steps:,} steps seen.){advice}"
                    ) from None
                self._explore(min(self.another_look, affordable, useful))

    def _explore(self, steps: int) -> None:
        if (steps := min(steps, self.ledger.remaining)) > 0:
            say(f"Playing {steps:,} random steps.")
            play_randomly(self.game, steps, self.rng)


def check_budget(max_steps: int | None) -> None:
    if max_steps is not None and max_steps < MIN_STEPS:
        raise UsageError(
            f"A budget of {max_steps} steps is too small to find anything. --max-steps must be "
            f"{MIN_STEPS} or more; the default is {DEFAULT_STEPS:,}."
        )


@contextmanager
def open_run(settings: RunSettings, job: str, prepaid: int = 0) -> Iterator[Run]:
    """Open or make the run folder. A mistake in `settings` is refused before any writing.

    `job` names the command. If the same was interrupted, its budget still holds. `prepaid` steps
    were taken elsewhere, and are charged to a run that has spent none.
    """
    _check_device(settings.device)
    check_net_params(settings.net_params)
    check_budget(settings.max_steps)
    check_tensorboard(settings.tensorboard)
    with locked(path := run_path(settings)), ExitStack() as stack:
        known = existing_run(settings)
        env = _environment(settings, known)
        environment = stack.enter_context(make_env(env))
        game = Game(environment, settings.seed, max_game_steps=MAX_TRAINING_GAME)
        folder = known or RunFolder(path, env, game.spaces, role_names(settings.names))
        folder.check_spaces(game.spaces)
        if not known and folder.rollouts.exists():
            raise UsageError(
                f"{path} is no run, but holds {folder.rollouts.name}. Choose another --run-dir."
            )
        workers = stack.enter_context(Workers(settings.workers, settings.scheduler))
        ledger, imported = StepLedger(folder.ledger), Import.of(settings, folder)
        pending = read_json(folder.pending, "cap", "began_at") if folder.pending.exists() else {}
        resumed = pending.get("job") == job and settings.max_steps in (None, pending["cap"])
        began_at = pending["began_at"] if resumed else ledger.spent
        owed = imported.owed if imported else prepaid * (not ledger.spent)
        owed *= ledger.spent == began_at  # it is the first thing that a command is charged
        ledger.cap = settings.max_steps or (
            pending["cap"] if resumed else ledger.spent + owed + DEFAULT_STEPS
        )
        if owed > ledger.remaining:
            raise UsageError(
                f"The {owed:,} steps in {settings.record_rollouts} count toward the budget, which "
                f"has {ledger.remaining:,} left. Raise --max-steps."
            )

        folder.save()
        write_json(folder.pending, {"job": job, "cap": ledger.cap, "began_at": began_at})
        for scrap in list(path.rglob(".partial-*")) if pending else []:
            scrap.unlink()
        recorder = Recorder(folder.rollouts, env.env_id, game.spaces)
        rng = np.random.default_rng([settings.seed, ledger.spent])
        run = Run(folder, settings, ledger, recorder, game, rng, workers, resumed, began_at)
        stack.callback(run.begin_stage, "")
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
            _conclude(run)
            raise
        _conclude(run)


def _conclude(run: Run) -> None:
    run.recorder.flush()
    run.folder.pending.unlink()


def _environment(settings: RunSettings, known: RunFolder | None) -> EnvSettings:
    if known and settings.sticky not in (None, known.env.sticky):
        raise UsageError(
            f"The run in {known.path} was made with --sticky {known.env.sticky}. Leave out "
            "--sticky, or choose another --run-dir."
        )
    return known.env if known else EnvSettings(settings.env_id or DEFAULT_ENV, settings.sticky or 0)


def _check_device(name: str) -> None:
    kind, _, number = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (number or "0").isdecimal()):
        raise UsageError(f'Unknown device "{name}". Choices: "cpu", "cuda", "cuda:N".')
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise UsageError(
            f"--device {name} is not available: torch finds {torch.cuda.device_count()} GPUs. "
            "Use --device cpu."
        )
