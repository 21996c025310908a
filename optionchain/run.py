"""A run folder opened for training: its ledger, its rollouts and the game that feeds them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch

from object_recognition.focus import check_net_params
from optionchain.display import progress, say
from optionchain.naming import existing_run, role_names, run_path
from optionchain.settings import DEFAULT_STEPS, RunSettings
from rollouts.budget import StepLedger
from rollouts.environments import DEFAULT_ENV, EnvSettings, make_env
from rollouts.errors import UsageError
from rollouts.files import read_json, write_json
from rollouts.folders import open_rollouts
from rollouts.game import Game, play_randomly
from rollouts.recorder import Recorder
from rollouts.run_folder import RunFolder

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
    exploring: int = MAX_EXPLORING
    """The steps that the run may hold before random play stops."""
    another_look: int = ANOTHER_LOOK
    """Random steps between two searches."""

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


@contextmanager
def open_run(settings: RunSettings) -> Iterator[Run]:
    """Open or make the run folder. A mistake in `settings` is refused before any writing."""
    _check_device(settings.device)
    check_net_params(settings.net_params)
    path, known = run_path(settings), existing_run(settings)
    if known and settings.sticky not in (None, known.env.sticky):
        raise UsageError(
            f"The run in {path} was made with --sticky {known.env.sticky}. Leave out --sticky, or "
            "choose another --run-dir."
        )
    env = known.env if known else EnvSettings(settings.env_id or DEFAULT_ENV, settings.sticky or 0)
    with ExitStack() as stack:
        environment = stack.enter_context(make_env(env))
        game = Game(environment, settings.seed, max_game_steps=MAX_TRAINING_GAME)
        folder = known or RunFolder(path, env, game.spaces, role_names(settings.names))
        folder.check_spaces(game.spaces)
        if not known and folder.rollouts.exists():
            raise UsageError(
                f"{path} is no run, but holds {folder.rollouts.name}. Choose another --run-dir."
            )
        ledger = StepLedger(folder.ledger)
        recorder = Recorder(folder.rollouts, env.env_id, game.spaces)
        rng = np.random.default_rng([settings.seed, ledger.spent])
        run = Run(folder, settings, ledger, recorder, game, rng)
        default_cap = ledger.spent + DEFAULT_STEPS
        ledger.cap = default_cap if settings.max_steps is None else settings.max_steps
        if ledger.cap < MIN_STEPS:
            raise UsageError(
                f"A budget of {ledger.cap} steps is too small to find anything. --max-steps must "
                f"be {MIN_STEPS} or more; the default is {DEFAULT_STEPS:,}."
            )
        stack.callback(ledger.settle)
        _import_rollouts(run)
        folder.save()
        stack.callback(recorder.flush)
        advance = stack.enter_context(progress("Environment steps", ledger.remaining))
        game.restart(int(rng.integers(1 << 31)))
        game.ledger = ledger
        game.listeners += [recorder.add, lambda _: advance()]
        yield run


def _import_rollouts(run: Run) -> None:
    """Copy `--record-rollouts` into the run and charge for them, unless that was done before."""
    folder, source = run.folder, run.settings.record_rollouts
    if source is None or source.resolve() == folder.rollouts.resolve():
        return
    rollouts = open_rollouts(source)
    rollouts.check_fits(folder.env.env_id, folder.spaces)
    fingerprint = rollouts.fingerprint()
    done = []
    if folder.imports.exists():
        done = read_json(folder.imports, "fingerprints")["fingerprints"]
    if fingerprint in done:
        return
    if run.settings.max_steps is None:
        run.ledger.cap += len(rollouts)
    if len(rollouts) > run.ledger.remaining:
        raise UsageError(
            f"The {len(rollouts):,} steps in {source} count toward the budget, which "
            f"has {run.ledger.remaining:,} left. Raise --max-steps."
        )
    say(f"Copying {len(rollouts):,} steps from {source}. They count toward the budget.")
    folder.save()
    run.ledger.charge(len(rollouts))
    run.recorder.extend(rollouts)
    run.recorder.flush()
    write_json(folder.imports, {"fingerprints": [*done, fingerprint]})


def _check_device(name: str) -> None:
    kind, _, number = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (number or "0").isdecimal()):
        raise UsageError(f'Unknown device "{name}". Choices: "cpu", "cuda", "cuda:N".')
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise UsageError(
            f"--device {name} is not available: torch finds {torch.cuda.device_count()} GPUs. "
            "Use --device cpu."
        )
