"""The command `report`."""

from dataclasses import dataclass, field
from pathlib import Path

from optionchain.commands.command import command
from optionchain.commands.evaluate import evaluate, fair_opponent
from optionchain.flags import Location, ReportFlags
from optionchain.report.comparison import Evaluation, ranked
from optionchain.report.page import render_page, render_results
from optionchain.report.saved_run import SavedRun
from optionchain.report.standings import Summary, read_standings
from optionchain.run.display import say
from optionchain.run.request import RunRequest, check_count, listed
from rollouts.errors import UsageError
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.storage.files import replacing

EVALUATION_SEED = 0
"""The seed of the games that compare runs, whatever seed each run was trained with."""


@dataclass(frozen=True)
class ReportResult:
    out: str
    runs: list[str]
    ranking: list[Evaluation] = field(default_factory=list)
    """If several runs were given, their scores: by environment, the best first."""
    labels: list[Summary] = field(default_factory=list)
    """If `results` were given, the aggregates of each label in them."""


@command(ReportFlags)
def write_report(flags: ReportFlags) -> ReportResult:
    """Write one page about one run, several, or sweeps' `results`: by default, beside the first.

    Several runs each play `episodes` evaluation games, which `max_steps` cuts short.
    """
    check_count("--episodes", flags.episodes or 0)
    check_count("--max-steps", flags.max_steps)
    if flags.results is not None:
        if flags.run_dir is not None or flags.env is not None:
            raise UsageError("--results makes a page of its own. Leave out --run-dir and --env.")
        return _report_results([Path(path) for path in listed(flags.results)], flags.out)
    if flags.run_dir is None:
        run_dirs = [RunRequest.of({"env": flags.env}).path]
    else:
        run_dirs = [Path(path) for path in listed(flags.run_dir)]
    if not run_dirs:
        raise UsageError("A report needs a run. Give --run-dir.")
    page = _page_path(flags.out, run_dirs[0])
    places = [path.resolve() for path in run_dirs]
    if twice := next((path for path in places if places.count(path) > 1), None):
        raise UsageError(f"The run in {twice} is given twice.")
    runs = [SavedRun.open(folder) for path in run_dirs for folder in _of_each_agent(path)]
    evaluations = [_evaluation(run, flags) for run in runs] if len(run_dirs) > 1 else []
    _write(page, render_page(runs, evaluations))
    return ReportResult(str(page), [str(path) for path in run_dirs], ranked(evaluations))


def _of_each_agent(path: Path) -> list[Path]:
    whole = AgentsFolder.find(path)
    return [whole.path_of(agent) for agent in whole.agents] if whole else [path]


def _report_results(paths: list[Path], out: Location | None) -> ReportResult:
    if not paths:
        raise UsageError("--results needs a results.csv, as the command sweep writes one.")
    page = _page_path(out, paths[0].parent)
    standings = read_standings(paths)
    _write(page, render_results(standings, paths))
    return ReportResult(str(page), [], labels=[standing.summary() for standing in standings])


def _evaluation(run: SavedRun, flags: ReportFlags) -> Evaluation:
    """Play a run's games. A run that cannot play is still shown, with the reason."""
    path, env_id = run.folder.path, run.folder.env.env_id
    say(f"Evaluating {path}.")
    try:
        games = evaluate(
            run_dir=path,
            seed=EVALUATION_SEED,
            episodes=flags.episodes,
            max_steps=flags.max_steps,
            opponent=fair_opponent(run.folder.parent),
        )
    except UsageError as error:
        return Evaluation(str(path), env_id, problem=str(error))
    return Evaluation(
        str(path), env_id, games.mean, games.scores, games.distinct_games, games.cut_short
    )


def _page_path(out: Location | None, folder: Path) -> Path:
    path = Path(out or folder / "report.html")
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"The report is a web page, so --out {path} must end in .html or .htm.")
    if path.is_dir():
        raise UsageError(f"--out {path} is a folder. Name a file.")
    return path


def _write(path: Path, page: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
