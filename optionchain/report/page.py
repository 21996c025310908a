"""The command `report`: fill the templates, and write the page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from changepoint.interaction import MIN_TRIAL_Z, MIN_Z
from optionchain.report import charts, graph
from optionchain.report.comparison import group_runs
from optionchain.report.exhibits import Exhibits
from optionchain.report.saved_run import SavedRun
from optionchain.report.scores import published_for, rate_interval
from optionchain.report.spending import Spending, edge_curves
from optionchain.run import MAX_TRAINING_GAME
from rollouts.edges import REWARD
from rollouts.errors import UsageError
from rollouts.storage.files import replacing

DEFAULT_NAME = "report.html"


def write_report(run_dirs: Sequence[Path], out: Path | None) -> dict[str, Any]:
    """Write one page about the runs: to `out`, or else into the first run's folder."""
    if not run_dirs:
        raise UsageError("A report needs a run. Give --run-dir.")
    out = out or run_dirs[0] / DEFAULT_NAME
    if out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"The report is a web page, so --out {out} must end in .html or .htm.")
    if out.is_dir():
        raise UsageError(f"--out {out} is a folder. Name a file.")
    places = [path.resolve() for path in run_dirs]
    if twice := next((path for path in places if places.count(path) > 1), None):
        raise UsageError(f"The run in {twice} is given twice.")
    runs = [SavedRun.open(path) for path in run_dirs]
    page = (
        _templates()
        .get_template("page.html")
        .render(
            views=[_view(run) for run in runs],
            comparisons=_comparisons(runs) if len(runs) > 1 else [],
        )
    )
    with replacing(out) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return {"out": str(out), "runs": [str(path) for path in run_dirs]}


def _view(run: SavedRun) -> dict[str, Any]:
    """What `run.html` is given."""
    spending, published = Spending.of(run), published_for(run.folder.env)
    curve = charts.learning_curve(run.games, spending.spans(), published) if run.games else None
    return {
        "run": run,
        "graph": graph.Graph.of(run),
        "spending": spending,
        "published": published,
        "curve": curve,
        "edge_curves": {name: charts.edge_curve(c) for name, c in edge_curves(run).items()},
        "exhibits": Exhibits.of(run),
    }


def _comparisons(runs: list[SavedRun]) -> list[dict[str, Any]]:
    """What `comparison.html` is given: one for each environment, whose scores share an axis."""
    comparisons = []
    for env in dict.fromkeys(run.folder.env for run in runs):
        groups = group_runs([run for run in runs if run.folder.env == env])
        curves = {i: curve for i, group in enumerate(groups) if (curve := group.curve())}
        published = published_for(env)
        chart = charts.group_curves(curves, published) if curves else None
        comparisons.append({"env": env, "groups": groups, "published": published, "chart": chart})
    return comparisons


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("optionchain", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "thousands": "{:,.0f}".format,
        "percent": "{:.0%}".format,
        "figure": _figure,
        "arrow": lambda name: str(name).replace("->", " \N{RIGHTWARDS ARROW} "),
    }
    templates.globals |= {
        "colour": charts.colour,
        "rate_interval": rate_interval,
        "NODE": (graph.NODE_WIDTH, graph.NODE_HEIGHT),
        "REWARD": REWARD,
        "MIN_Z": MIN_Z,
        "MIN_TRIAL_Z": MIN_TRIAL_Z,
        "MAX_TRAINING_GAME": MAX_TRAINING_GAME,
    }
    return templates


def _figure(value: float) -> str:
    """A number with one decimal or, under 10, with three significant digits."""
    return (
        f"{value:,.1f}".removesuffix(".0") if abs(value) >= 10 else f"{round(float(value), 4):.3g}"
    )
