"""Filling the templates of the report."""

from typing import Any

import jinja2

from optionchain.report import charts, graph
from optionchain.report.comparison import group_runs
from optionchain.report.exhibits import Exhibits
from optionchain.report.saved_run import SavedRun
from optionchain.report.scores import published_for, rate_interval
from optionchain.report.spending import Spending, edge_curves


def render_page(runs: list[SavedRun]) -> str:
    views, comparisons = [_view(run) for run in runs], _comparisons(runs) if len(runs) > 1 else []
    return _templates().get_template("page.html").render(views=views, comparisons=comparisons)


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
    }
    return templates


def _figure(value: float) -> str:
    """A number with one decimal or, under 10, with three significant digits."""
    return (
        f"{value:,.1f}".removesuffix(".0") if abs(value) >= 10 else f"{round(float(value), 4):.3g}"
    )
