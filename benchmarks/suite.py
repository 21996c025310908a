"""The benchmark's parts, and the function that runs the chosen ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks import (
    agents,
    bounces,
    chains,
    champ,
    formats,
    learners,
    reach,
    recipes,
    skills,
    students,
    timing,
    transfer,
    vision,
)
from benchmarks.learners import LEARNERS
from benchmarks.measuring import Row, find_run
from benchmarks.variants import VARIANTS
from optionchain.defaults import ATARI_100K
from options.play.threads import one_thread
from rollouts.envs.domains import MINI_BREAKOUT
from rollouts.envs.environments import DEFAULT_ENV
from rollouts.errors import UsageError
from rollouts.util.workers import Workers

DEFAULT_PARTS = (
    *("breakout", "variants", "champ", "arcade", *chains.CASES, "objects"),
    *("learners", "recipe", "students", "methods", "formats", "timing"),
)
PARTS_ON_TRAINED_RUNS = ("reach", "skills", "transfer", "vision")
"""The parts that measure the Atari runs in the folder `--runs`."""
PARTS_WITH_OTHER_PACKAGES = ("other-envs", "agents-pong", "agents-doubles")
PARTS = (*DEFAULT_PARTS, *PARTS_ON_TRAINED_RUNS, *PARTS_WITH_OTHER_PACKAGES)

SHORT_TRAINING, LONG_TRAINING = 20_000, 100_000
"""Steps of a run, unless `--max-steps` is given."""

Measure = Callable[[Path], Any]
"""One job for a worker. It is given a new folder to make its runs in, and returns its figures."""


@dataclass(frozen=True)
class Request:
    """The command line's flags. `command_line.build_parser` says what each means."""

    only: Sequence[str] = DEFAULT_PARTS
    seeds: Sequence[int] = (0, 1, 2)
    episodes: int = 10
    max_steps: int | None = None
    games: Sequence[str] = ATARI_100K
    learners: Sequence[str] = LEARNERS
    run_dir: Path | None = None
    runs: Path | None = None
    workers: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        for flag, value, least in (
            ("--seeds", min(self.seeds), 0),
            ("--episodes", self.episodes, 1),
            ("--max-steps", self.max_steps, 1),
            ("--workers", self.workers, 1),
        ):
            if value is not None and value < least:
                raise UsageError(f"{flag} must be at least {least}, and is {value}.")
        if self.run_dir and self.run_dir.exists() and any(self.run_dir.iterdir()):
            raise UsageError(f"{self.run_dir} is not empty, and every run must start from nothing.")


class Part(NamedTuple):
    jobs: dict[str, Measure]
    """The part's jobs, by the name of the folder in `--run-dir` that each is given."""
    rows: Callable[[list[Any]], list[Row]]
    """Turns the jobs' figures, in order, into lines of the table."""


def run_benchmark(request: Request) -> dict[str, Any]:
    """Measure the chosen parts. The result has each part's figures, and the table as `rows`."""
    every_part = _training_parts(request) | _parts_on_trained_runs(request)
    parts = {name: part for name, part in every_part.items() if name in request.only}
    jobs = [
        (measure, request.run_dir / folder if request.run_dir else None)
        for part in parts.values()
        for folder, measure in part.jobs.items()
    ]
    with Workers(request.workers, request.scheduler) as pool:
        measured = iter(list(pool.map(_run, jobs)))
    result: dict[str, Any] = {name: [next(measured) for _ in p.jobs] for name, p in parts.items()}
    result["rows"] = [row for name, part in parts.items() for row in part.rows(result[name])]
    return result


def _run(job: tuple[Measure, Path | None]) -> Any:
    measure, folder = job
    with one_thread(), TemporaryDirectory() as scratch:
        return measure(folder or Path(scratch, "run"))


def _training_parts(request: Request) -> dict[str, Part]:
    """The parts that make their own runs."""

    def each_seed(name: str, measure: Callable[..., Any], steps: int) -> dict[str, Measure]:
        steps = request.max_steps or steps
        return {
            f"{name}{seed}": partial(measure, seed, request.episodes, steps)
            for seed in request.seeds
        }

    def first_seed(name: str, measure: Callable[..., Any], steps: int) -> dict[str, Measure]:
        steps = request.max_steps or steps
        return {name: partial(measure, request.seeds[0], request.episodes, steps)}

    def each_case(
        name: str, measure: Callable[..., Any], cases: Sequence[str], steps: int
    ) -> dict[str, Measure]:
        """One job for each case, with the first seed."""
        seed, steps = request.seeds[0], request.max_steps or steps
        return {
            f"{name}{number}": partial(measure, case, seed, request.episodes, steps)
            for number, case in enumerate(cases)
        }

    short, long = SHORT_TRAINING, LONG_TRAINING
    ball_games = MINI_BREAKOUT, DEFAULT_ENV
    return {
        "champ": Part({"champ": lambda _: champ.measure_champ()}, champ.champ_rows),
        "breakout": Part(
            each_seed("breakout", bounces.measure_breakout, short), bounces.breakout_rows
        ),
        "variants": Part(
            each_case("variant", bounces.measure_variant, list(VARIANTS), short),
            bounces.variant_rows,
        ),
        **{
            name: Part(each_case(name, chains.measure_chain, [name], long), chains.chain_rows)
            for name in chains.CASES
        },
        "arcade": Part(
            each_seed("arcade", skills.measure_arcade, skills.ARCADE_STEPS), skills.arcade_rows
        ),
        "objects": Part(each_seed("objects", recipes.measure_objects, short), recipes.object_rows),
        "other-envs": Part(
            each_case("other-env", recipes.measure_environment, recipes.ENVIRONMENTS, short),
            recipes.environment_rows,
        ),
        "agents-pong": Part(first_seed("pong", agents.measure_pong, long), agents.pong_rows),
        "agents-doubles": Part(
            each_case("doubles", agents.measure_doubles, agents.LEARNERS, long), agents.doubles_rows
        ),
        "learners": Part(
            each_case("learner", learners.measure_learner, request.learners, short),
            learners.learner_rows,
        ),
        "recipe": Part(
            each_case("recipe", learners.measure_recipe, ball_games, learners.RECIPE_STEPS),
            learners.recipe_rows,
        ),
        "students": Part(
            first_seed("students", students.measure_students, short), students.student_rows
        ),
        "methods": Part(
            first_seed("methods", students.measure_methods, short), students.method_rows
        ),
        "formats": Part({"formats": lambda _: formats.measure_formats()}, lambda jobs: jobs[0]),
        "timing": Part(
            {"timing": partial(timing.measure_timing, request.seeds[0])}, timing.timing_rows
        ),
    }


def _parts_on_trained_runs(request: Request) -> dict[str, Part]:
    """The chosen parts that read `--runs`. A missing run is reported before any is measured."""
    chosen = [name for name in PARTS_ON_TRAINED_RUNS if name in request.only]
    if not chosen:
        return {}
    if not request.runs:
        raise UsageError(
            f"The part {chosen[0]} measures trained runs. Make them with `python scripts/sweep.py "
            "--suite atari100k --seeds 0 1 2 --out DIR`, and give --runs DIR/default."
        )
    parts, first_seed = {}, request.seeds[0]
    for name, measure, rows in (
        ("vision", vision.measure_vision, vision.vision_rows),
        ("reach", reach.measure_reach, reach.reach_rows),
        ("skills", skills.measure_skills, skills.skill_rows),
    ):
        if name in chosen:
            parts[name] = Part({}, rows)
            for game in request.games:
                run = find_run(f"ALE/{game}-v5", first_seed, request.runs, any_seed=True)
                parts[name].jobs[f"{name}-{game}"] = partial(measure, run, game, first_seed)
    if "transfer" in chosen:
        parts["transfer"] = Part({}, transfer.transfer_rows)
        for game in [game for game in transfer.VARIANTS if game in request.games]:
            for seed in request.seeds:
                run = find_run(f"ALE/{game}-v5", seed, request.runs)
                job = partial(transfer.measure_transfer, run, game, seed, request.episodes)
                parts["transfer"].jobs[f"transfer-{game}{seed}"] = job
    return parts
