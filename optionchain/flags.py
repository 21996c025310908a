"""Every flag of every command, declared once as a field of a dataclass.

The field `max_steps` is both the flag `--max-steps`, which `cli/arguments.py` derives from it, and
the keyword `max_steps` of the command's function. The first classes are groups that several
commands share. Each other class is one command's, and `--help` shows its docstring and `example`.

This module imports nothing heavy, so that `--help` is quick.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, field
from os import PathLike
from typing import Any

from optionchain.defaults import DEFAULT_NAMES, DEFAULT_STEPS, DISCOVERY_NAMES, DISCOVERY_STEPS

Location = str | PathLike[str]
Part = str | Callable[..., Any]
"""A name as its flag takes it, or the class or the function itself."""

REQUIRED = MISSING
"""In the place of a default: the flag must be given."""


def flag(default: Any, metavar: str | tuple[str, ...] | None, about: str, **options: Any) -> Any:
    """Declare a flag. `options` go to argparse's `add_argument`, except for two: `alias` is a
    second name, and flags that have the same `group` exclude each other."""
    if metavar:
        options["metavar"] = metavar
    return field(default=default, metadata={"help": about, **options})


def list_flag(default: Any, metavar: str, about: str, **options: Any) -> Any:
    """Declare a flag that takes several values, and may be repeated."""
    return flag(default, metavar, about, nargs="+", action="extend", **options)


@dataclass(frozen=True, kw_only=True)
class Flags:
    """The flag that every command takes."""

    example = ""
    trust: str | Sequence[str] = list_flag(
        (), "module:name", "allow a run to import and call this code, from now on"
    )


@dataclass(frozen=True, kw_only=True)
class FolderFlags(Flags):
    """The flags that say which run folder is meant."""

    run_dir: Location | None = flag(
        None, "DIR", "the run folder (default: runs/<game>)", alias="--changepoint-dir"
    )
    env: Part | None = flag(
        None,
        "ID",
        "a Gymnasium id, PettingZoo/game, module:Id or module:function "
        "(default: the run's, or ALE/Breakout-v5)",
    )


@dataclass(frozen=True, kw_only=True)
class GameFlags(Flags):
    """The flags that set up the environment and its objects."""

    env_kwargs: Mapping[str, Any] | str | None = flag(
        None, "JSON", "keywords for the environment (default: the run's, or none)"
    )
    objects: Part | None = flag(
        None, "SOURCE", "info or module:Name: your own objects, in place of vision"
    )
    sticky: float | None = flag(
        None, "P", "probability of sticky actions, for ALE/ ids (default: the run's, or 0)"
    )
    names: Sequence[str] | None = flag(
        None,
        "NAME",
        f"objects' names, by role (default: {' '.join(DEFAULT_NAMES)}; in discover_chain, a player "
        f"that neither bounces nor pushes anything is {DISCOVERY_NAMES[0]})",
        nargs="+",
    )
    device: str = flag(
        "cpu", "DEVICE", "where focus models train: cpu, cuda or cuda:N", group="device"
    )


@dataclass(frozen=True, kw_only=True)
class RunFlags(GameFlags, FolderFlags):
    """The flags of every command that works on one run."""

    seed: int | None = flag(0, "N", "the random seed")


@dataclass(frozen=True, kw_only=True)
class PoolingFlags(Flags):
    no_max_pool: bool = flag(
        False, None, "for ALE/ ids: use a step's last frame, not the maximum of its last two"
    )


@dataclass(frozen=True, kw_only=True)
class SettingsFlags(Flags):
    settings: Mapping[str, Any] | Location | None = flag(
        None, "FILE", "a TOML file of settings, as the command settings prints them"
    )
    set: Sequence[str] = list_flag((), "SECTION.NAME=VALUE", "any setting; it overrules --settings")


@dataclass(frozen=True, kw_only=True)
class WorkerFlags(Flags):
    workers: int = flag(1, "N", "local processes", group="workers")
    scheduler: str | None = flag(
        None, "ADDRESS", "a Dask scheduler, such as tcp://127.0.0.1:8786", group="workers"
    )


@dataclass(frozen=True, kw_only=True)
class TensorBoardFlags(Flags):
    tensorboard: Location | None = flag(
        None,
        "DIR",
        "also log the learning curves there, for TensorBoard (default DIR: tensorboard)",
        nargs="?",
        const="tensorboard",
    )


@dataclass(frozen=True, kw_only=True)
class KindFlags(Flags):
    edge_kinds: Sequence[Part] = list_flag((), "module:Class", "kinds of edge of your own")


@dataclass(frozen=True, kw_only=True)
class TrainingFlags(SettingsFlags, PoolingFlags, GameFlags):
    """The flags of every command that spends a run's steps."""

    max_steps: int | None = flag(
        None, "N", f"cap on the run's total steps (default: {DEFAULT_STEPS} more than it has)"
    )
    from_run: Location | None = flag(
        None, "DIR", "start a new run from the objects and edges of the run in DIR"
    )
    record_rollouts: Location | None = flag(
        None, "DIR", "rollouts to learn from; their steps are counted"
    )
    net_params: Location | Mapping[str, Any] | None = flag(
        None, "FILE", "JSON with the layers of new focus models"
    )


@dataclass(frozen=True, kw_only=True)
class DiscoveryFlags(TensorBoardFlags, KindFlags, TrainingFlags):
    """The flags that `discover_chain` and `sweep` share."""

    max_steps: int | None = flag(DISCOVERY_STEPS, "N", "cap on the run's total steps")
    no_options: bool = flag(False, None, "the ablation: learn the score with no edge below it")
    optimizer_form: Part | None = flag(
        None, "FORM", "the learner of each edge that it can train, as in train-edge"
    )
    reward_form: Part | None = flag(
        None, "FORM", "a kind in place of its rivals, or module:Class for its kind"
    )


@dataclass(frozen=True, kw_only=True)
class ReadingFlags(RunFlags):
    """The flags of a command that applies a trained run to recorded steps."""

    record_rollouts: Location | None = flag(
        None, "DIR", "rollouts to read (default: the run's own)"
    )


@dataclass(frozen=True)
class TeacherFlags(ReadingFlags):
    """The flags that say which edge is to be imitated, and how."""

    train_edge: str | None = flag(None, "EDGE", '"Tail->Head", in quotes (default: the top edge)')
    _: KW_ONLY
    weighting_lambda: float = flag(0.01, "L", "no probability exceeds 1 - L")
    flatten: bool = flag(False, None, "imitate the whole chain, over the game's own actions")


@dataclass(frozen=True, kw_only=True)
class TrainFocusFlags(TrainingFlags, RunFlags):
    """Find the objects and train their focus models."""

    example = "--env ALE/Pong-v5"
    seed: int | None = flag(None, "N", "the random seed (default: the run's, or 0)")


@dataclass(frozen=True, kw_only=True)
class DiscoverChainFlags(DiscoveryFlags, TrainFocusFlags):
    """Find the objects and what affects what, and train an agent that scores."""

    example = "--env ALE/Pong-v5"


@dataclass(frozen=True)
class GetRewardFlags(KindFlags, TrainFocusFlags):
    """Find an edge's changepoints, modes and rewards."""

    example = '--train-edge "Paddle->Ball"'
    train_edge: str | None = flag(None, "EDGE", '"Tail->Head", in quotes (default: the second)')
    _: KW_ONLY
    reward_form: Part | None = flag(
        None,
        "FORM",
        "changepoint, bounce, push, block, touch, avoid, ride, spawn, hit, score or module:Class "
        "(default: what the data show)",
    )


@dataclass(frozen=True, kw_only=True)
class TrainEdgeFlags(TensorBoardFlags, WorkerFlags, GetRewardFlags):
    """Train an edge, first building whatever it needs that is missing."""

    example = '--train-edge "Paddle->Ball"'
    optimizer_form: Part | None = flag(
        None,
        "FORM",
        "the learner: mpc (default; values for events; race into Reward), dqn, ppo, a2c, trpo, "
        "cmaes, erl, ddpg, td3, sac, maddpg, merl or module:Class",
    )
    model_form: Part | None = flag(
        None,
        "FORM",
        "basic, linear, fourier, tabular, attention, image, population or module:Class "
        "(default: the learner's)",
    )
    behavior_policy: str | None = flag(
        None, "NAME", "egq, egp, esq or esp (default: the learner's)"
    )
    state_names: Sequence[str] | None = flag(
        None, "NAME", "the objects of the state's parts", nargs="*"
    )
    state_forms: Sequence[Part] | None = flag(
        None, "FORM", "one form for each of --state-names", nargs="*"
    )
    num_stack: int | None = flag(None, "N", "steps in a state (default: the learner's)")
    normalize: str | bool | None = flag(
        None,
        "HOW",
        "how a network's inputs are scaled: minmax (the flag alone), running or standard (default)",
        nargs="?",
        const="minmax",
    )
    hindsight: bool | None = flag(None, None, "hindsight experience replay, on an edge into blocks")
    load_weights: bool = flag(False, None, "go on from the edge's saved weights")


@dataclass(frozen=True)
class EvaluateFlags(WorkerFlags, PoolingFlags, RunFlags):
    """Play whole games with a trained chain. Nothing is learned."""

    example = "--episodes 3 --video play.gif"
    train_edge: str | None = flag(None, "EDGE", '"Tail->Head", in quotes (default: the top edge)')
    _: KW_ONLY
    episodes: int = flag(10, "N", "games to play")
    max_steps: int | None = flag(None, "N", "cut each game after N steps (default: 27000)")
    out: Location | None = flag(
        None, "FILE", "keep the result as JSON; the run's report then leads with it"
    )
    policy: Part | None = flag(None, "module:name", "your function, in place of the edge's model")
    opponent: Location | None = flag(
        None, "WHO", "who plays the other agents: random, or the folder of a run"
    )
    video: Location | None = flag(None, "FILE", "a GIF of the first game, objects marked")


@dataclass(frozen=True)
class RecordRolloutsFlags(PoolingFlags, RunFlags):
    """Record random play, or with --train-edge a trained edge's."""

    example = "--out my_rollouts --max-steps 3000"
    train_edge: str | None = flag(None, "EDGE", '"Tail->Head", in quotes (default: random play)')
    _: KW_ONLY
    out: Location = flag(REQUIRED, "DIR", "a new or empty folder")
    format: str = flag(
        "optionchain", "NAME", "optionchain; hype or png, for HyPE's PNG files and dump; or minari"
    )
    max_steps: int = flag(3000, "N", "steps to record")


@dataclass(frozen=True, kw_only=True)
class EditObjectsFlags(FolderFlags):
    """Correct a run's objects. Each flag but --player may be given several times."""

    example = "--rename Ball Puck"
    player: str | None = flag(None, "NAME", "the object that the actions steer")
    rename: Mapping[str, str] | Sequence[Any] = flag(
        (), ("OLD", "NEW"), "rename an object, which keeps its edges", nargs=2, action="append"
    )
    drop: str | Sequence[str] = list_flag((), "NAME", "take away an object's name")
    merge: Sequence[Any] = flag(
        (), ("A", "B"), "treat B as another appearance of A", nargs=2, action="append"
    )
    add: Sequence[Any] = flag(
        (),
        ("NAME", "STEP ROW COL"),
        "name the thing at that pixel of that recorded step; NAME alone undoes a drop or a merge",
        nargs="+",
        action="append",
    )


@dataclass(frozen=True, kw_only=True)
class DumpFocusFlags(ReadingFlags):
    """Write the objects' positions into a rollout folder: a dump, a CSV and a GIF."""

    example = "--record-rollouts my_rollouts"
    focus_dumps_name: str = flag("focus_dumps.txt", "NAME", "the dump's file name")
    csv: Location | None = flag(None, "FILE", "the tidy table (default: beside the dump)")
    video: Location | None = flag(None, "FILE", "a GIF, objects marked (default: beside the dump)")


@dataclass(frozen=True, kw_only=True)
class SoftDatasetFlags(TeacherFlags):
    """Write what each option of an edge would do, in each recorded state."""

    example = '--train-edge "Paddle->Ball" --out soft.npz'
    out: Location = flag(REQUIRED, "FILE", "an .npz file")


@dataclass(frozen=True, kw_only=True)
class DistillFlags(TensorBoardFlags, SettingsFlags, TeacherFlags):
    """Train one small network to play as an edge, or the whole chain, does."""

    example = "--out runs/student --flatten --export student.pt2"
    out: Location = flag(REQUIRED, "DIR", "a new run folder for the student")
    max_steps: int | None = flag(
        None, "N", f"cap on the student's total steps (default: {DEFAULT_STEPS})"
    )
    method: str = flag("dagger", "NAME", "dagger, soft, bc, gail or dril")
    dataset: Location | None = flag(None, "FILE", "a soft dataset (default: made on the spot)")
    model_form: Part = flag("basic", "FORM", "the student's network")
    export: Location | None = flag(None, "FILE", "a .pt2 file of a flat student with its focus")


@dataclass(frozen=True, kw_only=True)
class SweepFlags(WorkerFlags, DiscoveryFlags):
    """Train and evaluate many environments and seeds, into one table."""

    example = "--suite atari100k --seeds 0 1 2 --out runs/atari --workers 2"
    env: Part | Sequence[Part] | None = list_flag(
        None, "ID", "Gymnasium ids, module:Id or module:function", group="games"
    )
    suite: str | None = flag(None, "NAME", "atari100k, for its 26 games", group="games")
    seeds: int | Sequence[int] = list_flag((0,), "N", "one run for each (default: 0)", type=int)
    out: Location = flag("runs/sweep", "DIR", "the folder for the runs and results.csv")
    label: str = flag("default", "TEXT", "this configuration's name in the table")
    episodes: int = flag(10, "N", "evaluation games for each run")


@dataclass(frozen=True)
class ReportFlags(Flags):
    """Write one HTML page on a run, on several compared, or on sweeps' results."""

    example = "--run-dir runs/breakout --out report.html"
    run_dir: Location | Sequence[Location] | None = list_flag(
        None,
        "DIR",
        "one run, or several to compare (default: runs/<game>)",
        alias="--changepoint-dir",
    )
    _: KW_ONLY
    env: Part | None = flag(None, "ID", "the game whose default run folder is meant")
    results: Location | Sequence[Location] | None = list_flag(
        None, "FILE", "one or more results.csv of sweep, in place of runs"
    )
    episodes: int = flag(10, "N", "evaluation games for each compared run")
    max_steps: int | None = flag(None, "N", "cut each game after N steps (default: 27000)")
    out: Location | None = flag(
        None, "FILE", "the page (default: report.html in the first run's or table's folder)"
    )


@dataclass(frozen=True, kw_only=True)
class ListSettingsFlags(SettingsFlags):
    """Print every setting with its meaning, as TOML that --settings reads."""

    example = "--set bounce.miss_cost=8"
    run_dir: Location | None = flag(
        None, "DIR", "show this run's values in place of the defaults", alias="--changepoint-dir"
    )
