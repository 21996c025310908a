"""What the commands can be told. None means "as the run folder has it, or else the default"."""

from dataclasses import dataclass
from pathlib import Path

DEFAULT_STEPS = 20_000
DISCOVERY_STEPS = 100_000
DEFAULT_NAMES = ("Paddle", "Ball", "Block")
_CHAINS = ("breakout", "sticky", "grey", "pong", "freeway", "boxing", "mini", "pushing")
BENCHMARK_PARTS = (
    *("breakout", "variants", "champ", *(f"chain-{name}" for name in _CHAINS), "atari"),
    *("baselines", "learners", "recipe", "students", "methods", "formats", "scaling", "workers"),
)
LEARNERS = ("mpc", "dqn", "ppo", "a2c", "trpo", "cmaes", "erl", "ddpg", "td3", "sac")
ATARI_100K = (
    *("Alien", "Amidar", "Assault", "Asterix", "BankHeist", "BattleZone", "Boxing", "Breakout"),
    *("ChopperCommand", "CrazyClimber", "DemonAttack", "Freeway", "Frostbite", "Gopher", "Hero"),
    *("Jamesbond", "Kangaroo", "Krull", "KungFuMaster", "MsPacman", "Pong", "PrivateEye", "Qbert"),
    *("RoadRunner", "Seaquest", "UpNDown"),
)


@dataclass(frozen=True)
class RunSettings:
    """Which run, and what one command may spend on it."""

    run_dir: Path | None = None
    """By default a folder under `runs/`, named after the environment."""
    env_id: str | None = None
    sticky: float | None = None
    names: tuple[str, ...] | None = None
    """For the object that `Action` moves, the one that it affects, and so on."""
    seed: int = 0
    max_steps: int | None = None
    """The cap on the folder's total. By default, `DEFAULT_STEPS` more than it has spent."""
    record_rollouts: Path | None = None
    """Rollouts to learn from, for which the run is charged."""
    device: str = "cpu"
    """Where focus models are trained."""
    net_params: Path | None = None
    """A JSON file with the layers of new focus models. By default they suit each object's size."""
    workers: int = 1
    """Local processes for population members and evaluation games."""
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers take their place."""
    tensorboard: Path | None = None
    """A folder to log the learning curves to, besides the run's CSV files."""


@dataclass(frozen=True)
class EdgeSettings:
    """How to train an edge."""

    optimizer_form: str | None = None
    """By default "race" on an edge into `Reward`, and otherwise "mpc"."""
    model_form: str | None = None
    """By default, the learner's own for this kind of edge."""
    reward_form: str | None = None
    """By default, the one that the data support. It and the two above may be `module:Class`."""
    state_names: tuple[str, ...] = ()
    """With `state_forms`: parts of the state besides those that the learner needs."""
    state_forms: tuple[str, ...] = ()
    num_stack: int | None = None
    """Steps in a state. By default 3 for `mpc`, 4 for `race`, and 1 or 2 for a network."""
    behavior_policy: str | None = None
    """How the learner explores. By default, in its own way."""
    normalize: str | None = None
    """How a network's inputs are scaled. By default "standard"."""
    hindsight: bool = False


@dataclass(frozen=True)
class DistillSettings:
    """What to ask a teacher, and how to train its student."""

    weighting_lambda: float = 0.01
    """No action gets a probability above 1 - this."""
    flatten: bool = False
    """Use the game's own actions, and the state of the whole chain."""
    method: str = "dagger"
    model_form: str = "basic"
    dataset: Path | None = None
    """By default, one is made from the rollouts."""
    export: Path | None = None
    """Where to write the flat student for `torch.export.load`."""


@dataclass(frozen=True)
class BenchmarkSettings:
    """What to measure. None means each part's own."""

    only: tuple[str, ...] = BENCHMARK_PARTS
    seeds: tuple[int, ...] = (0, 1, 2)
    episodes: int | None = None
    max_steps: int | None = None
    games: tuple[str, ...] = ATARI_100K
    """Of the part "atari"."""
    learners: tuple[str, ...] = LEARNERS
    """Of the part "learners"."""
