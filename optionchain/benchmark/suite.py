"""The command `benchmark`: every measurement, beside its target."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from optionchain.benchmark import (
    agents,
    baselines,
    bounces,
    chains,
    champ,
    formats,
    learners,
    recipes,
    scaling,
    skills,
    students,
    transfer,
    vision,
)
from optionchain.benchmark.measuring import Row, find_run, table_row
from optionchain.benchmark.variants import VARIANTS, variant_id
from optionchain.defaults import (
    ATARI_100K,
    DEFAULT_STEPS,
    DISCOVERY_STEPS,
    LEARNERS,
    USUAL_PARTS,
)
from optionchain.run.request import Location, RunRequest, check_count, command
from options.play.threads import one_thread
from rollouts.envs.domains import MINI_BREAKOUT
from rollouts.envs.environments import DEFAULT_ENV
from rollouts.errors import UsageError
from rollouts.util.workers import Workers

EPISODES = 10

Measure = Callable[[Path], Any]
"""Makes what it needs in the new folder that it is given, so that any worker can run it."""


class Part(NamedTuple):
    runs: dict[str, Measure]
    """By the name of the folder that is kept."""
    rows: Callable[[list[Any]], list[Row]]


@command()
def run_benchmark(
    *,
    only: Sequence[str] = USUAL_PARTS,
    seeds: Sequence[int] = (0, 1, 2),
    episodes: int | None = None,
    max_steps: int | None = None,
    games: Sequence[str] = ATARI_100K,
    learners: Sequence[str] = LEARNERS,
    run_dir: Location | None = None,
    runs: Location | None = None,
    workers: int = 1,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Measure the chosen parts. `rows` is the table; the rest holds the figures behind it."""
    keep_in = RunRequest.of(locals()).run_dir
    check_count("--episodes", episodes)
    check_count("--seeds", min(seeds), least=0)
    if keep_in and keep_in.exists() and any(keep_in.iterdir()):
        raise UsageError(f"{keep_in} is not empty, and every run must start from nothing.")
    if runs:
        _check_runs(Path(runs), only, seeds, games)
    every_part = _parts(
        list(dict.fromkeys(seeds)),
        episodes,
        max_steps,
        games,
        learners,
        Path(runs) if runs else None,
    )
    parts = {name: part for name, part in every_part.items() if name in only}
    jobs = [
        (measure, keep_in / folder if keep_in else None)
        for part in parts.values()
        for folder, measure in part.runs.items()
    ]
    with Workers(workers, scheduler) as pool:
        measured = iter(list(pool.map(_run, jobs)))
    result: dict[str, Any] = {name: [next(measured) for _ in p.runs] for name, p in parts.items()}
    result["rows"] = [row for name, part in parts.items() for row in part.rows(result[name])]
    if "champ" in parts:
        (result["champ"],) = result["champ"]
    if "variants" in parts:
        result["variants"] = dict(zip(VARIANTS, result["variants"], strict=True))
    return result


def _check_runs(
    runs: Path, only: Sequence[str], seeds: Sequence[int], games: Sequence[str]
) -> None:
    """A missing run is reported before anything is measured, so that no result is lost to it."""
    for game in games:
        if "vision" in only or "skills" in only:
            find_run(f"ALE/{game}-v5", seeds[0], runs, any_seed=True)
        if "transfer" in only and game in transfer.VARIANTS:
            for seed in seeds:
                find_run(f"ALE/{game}-v5", seed, runs)


def _run(job: tuple[Measure, Path | None]) -> Any:
    measure, folder = job
    with one_thread(), TemporaryDirectory() as scratch:
        return measure(folder or Path(scratch, "run"))


def _parts(
    seeds: list[int],
    episodes: int | None,
    max_steps: int | None,
    atari_games: Sequence[str],
    learner_names: Sequence[str],
    trained: Path | None,
) -> dict[str, Part]:
    games = episodes or EPISODES
    first, steps = seeds[0], max_steps or DEFAULT_STEPS
    budget, short = max_steps or DISCOVERY_STEPS, max_steps or chains.ATARI_STEPS

    def each_seed(
        name: str, steps: int, measure: Callable[..., Any], *given: Any
    ) -> dict[str, Measure]:
        return {f"{name}{seed}": partial(measure, *given, seed, games, steps) for seed in seeds}

    def each_case(
        prefix: str, steps: int, measure: Callable[..., Any], cases: Mapping[str, str]
    ) -> dict[str, Measure]:
        """`cases` gives each folder's name, and what `measure` is to be given for it."""
        runs: dict[str, Measure] = {}
        for name, case in cases.items():
            runs |= each_seed(prefix + name, steps, measure, case)
        return runs

    recipe_steps = max_steps or learners.RECIPE_STEPS
    return {
        "champ": Part(
            {"champ": lambda _: champ.measure_champ()}, lambda runs: champ.champ_rows(runs[0])
        ),
        "breakout": Part(
            each_seed("seed", steps, bounces.measure_run, DEFAULT_ENV), bounces.breakout_rows
        ),
        "variants": Part(
            {
                v.lower(): partial(bounces.measure_run, variant_id(v), first, games, steps)
                for v in VARIANTS
            },
            _variant_rows,
        ),
        **{
            name: Part(
                each_seed(name, budget, chains.measure_chain, case),
                partial(chains.chain_rows, name),
            )
            for name, case in chains.CASES.items()
        },
        "atari": Part(
            {
                g: partial(chains.measure_game, g, first, episodes or chains.ATARI_EPISODES, short)
                for g in atari_games
            },
            lambda runs: [chains.game_row(run) for run in runs],
        ),
        "vision": Part(
            {
                f"vision-{g}": partial(vision.measure_vision, g, first, short, trained)
                for g in atari_games
            },
            vision.vision_rows,
        ),
        "arcade": Part(
            {
                f"arcade{s}": partial(skills.measure_arcade, s, max_steps or skills.ARCADE_STEPS)
                for s in seeds
            },
            skills.arcade_rows,
        ),
        "grey-bounce": Part(
            {
                f"grey-bounce{s}": partial(skills.measure_grey, s, max_steps or skills.GREY_STEPS)
                for s in seeds
            },
            skills.grey_rows,
        ),
        "skills": Part(
            {
                f"skills-{g}": partial(skills.measure_skills, g, first, budget, trained)
                for g in atari_games
            },
            skills.skill_rows,
        ),
        "objects": Part(each_seed("objects", steps, recipes.measure_objects), recipes.object_rows),
        "transfer": Part(
            each_case(
                "transfer-",
                budget,
                partial(transfer.measure_transfer, trained),
                {game: game for game in transfer.VARIANTS if game in atari_games},
            ),
            transfer.transfer_rows,
        ),
        "other-envs": Part(
            each_case("", steps, recipes.measure_environment, recipes.RECIPES),
            recipes.environment_rows,
        ),
        "agents-pong": Part(
            each_seed("pong", budget, agents.measure_duel, agents.PONG), agents.duel_rows
        ),
        "agents-boxing": Part(
            each_seed("boxing", budget, agents.measure_duel, agents.BOXING), agents.duel_rows
        ),
        "agents-cooperative": Part(
            each_seed("cooperative", budget, agents.measure_cooperative), agents.cooperative_rows
        ),
        "agents-doubles": Part(
            each_case(
                "doubles-", budget, agents.measure_doubles, {name: name for name in agents.LEARNERS}
            ),
            agents.doubles_rows,
        ),
        "baselines": Part(
            each_seed("pixels", budget, baselines.measure_baseline, False)
            | each_seed("factored", budget, baselines.measure_baseline, True),
            baselines.baseline_rows,
        ),
        "learners": Part(
            each_case("", steps, learners.measure_learner, {name: name for name in learner_names}),
            learners.learner_rows,
        ),
        "recipe": Part(
            each_seed("recipe-mini", recipe_steps, learners.measure_recipe, MINI_BREAKOUT)
            | each_seed("recipe-breakout", recipe_steps, learners.measure_recipe, DEFAULT_ENV),
            learners.recipe_rows,
        ),
        "students": Part(
            each_seed("students", steps, students.measure_students), students.student_rows
        ),
        "methods": Part(
            each_seed("methods", steps, students.measure_methods), students.method_rows
        ),
        "formats": Part({"formats": lambda _: formats.measure_formats()}, lambda runs: runs[0]),
        "scaling": Part(
            {"scaling": partial(scaling.measure_scaling, first, steps)}, scaling.scaling_rows
        ),
        "workers": Part(
            {"workers": partial(scaling.measure_workers, first, games)}, scaling.worker_rows
        ),
    }


def _variant_rows(runs: list[Row]) -> list[Row]:
    named = zip(VARIANTS, runs, strict=True)
    return [table_row(f"Score, {name.lower()}", [run["mean"]], ".0f", 300) for name, run in named]
