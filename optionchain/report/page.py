"""Filling the templates of the report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from optionchain.report import aggregates, charts, graph
from optionchain.report.candidates import Candidates
from optionchain.report.comparison import Evaluation, group_runs
from optionchain.report.exhibits import Exhibits
from optionchain.report.published import AGENTS, REFERENCES, TUNING_GAMES, published_for
from optionchain.report.saved_run import SavedRun
from optionchain.report.scores import rate_interval
from optionchain.report.spending import Spending, edge_curves
from optionchain.report.standings import Headline, Standing
from rollouts.util.masking import masked

BEST_AGENT = "BBF"
"""The published agent with the highest IQM over games."""
PROFILED_AGENTS = ("SPR", "DIAMOND", BEST_AGENT)
SHRUNKEN = "Published agents look at a shrunken frame, and optionchain at the full 210x160 one."


def render_page(runs: list[SavedRun], evaluations: list[Evaluation]) -> str:
    """Render the runs, and compare them if `evaluations` has one for each.

    The agents of one multi-agent run come with no evaluations, and are not compared.
    """
    views = [_view(run) for run in runs]
    comparisons = _comparisons(list(zip(runs, evaluations, strict=True))) if evaluations else []
    template = _templates().get_template("page.html")
    return template.render(views=views, comparisons=comparisons, names=_folder_names(runs))


def _folder_names(runs: list[SavedRun]) -> dict[Path, str]:
    """A name for each run's folder: the shortest ends of their paths that tell them apart.

    A report lies in a run folder and is passed on, so it shows no whole path.
    """
    parts = {run.folder.path: run.folder.path.resolve().parts for run in runs}
    length = 1
    while len({each[-length:] for each in parts.values()}) < len(set(parts.values())):
        length += 1
    return {path: "/".join(each[-length:]) for path, each in parts.items()}


def render_results(standings: Sequence[Standing], paths: Sequence[Path]) -> str:
    views = [
        {
            "standing": standing,
            "summary": standing.summary(),
            "published": {agent: Headline.of(standing.published(agent)) for agent in AGENTS},
            "chart": _game_scores(standing),
        }
        for standing in standings
    ]
    template = _templates().get_template("results.html")
    return template.render(views=views, paths=paths, profiles=_profiles(standings))


def _game_scores(standing: Standing) -> str | None:
    if not standing.games:
        return None
    return charts.game_scores(standing.normalised(), BEST_AGENT, standing.published(BEST_AGENT))


def _profiles(standings: Sequence[Standing]) -> str | None:
    ours, published = {}, {}
    for index, standing in enumerate(standings):
        if runs := list(standing.normalised().values()):
            ours[index] = aggregates.profile(runs), aggregates.interval(aggregates.profile, runs)
    for agent in PROFILED_AGENTS:
        runs = [np.array([game.normalised(game.agents[agent])]) for game in REFERENCES.values()]
        published[agent] = aggregates.profile(runs)
    return charts.performance_profiles(ours, published) if ours else None


def _view(run: SavedRun) -> dict[str, Any]:
    """The values that the template `run.html` needs."""
    spending, published = Spending.of(run), published_for(run.folder.env)
    curve = charts.learning_curve(run.games, spending.spans(), published) if run.games else None
    return {
        "run": run,
        "graph": graph.Graph.of(run),
        "spending": spending,
        "published": published,
        "curve": curve,
        "edge_curves": {name: charts.edge_curve(c) for name, c in edge_curves(run).items()},
        "candidates": Candidates.of(run),
        "exhibits": Exhibits.of(run),
    }


def _comparisons(evaluated: list[tuple[SavedRun, Evaluation]]) -> list[dict[str, Any]]:
    """The values that the template `comparison.html` needs, for each environment."""
    comparisons = []
    for env in dict.fromkeys(run.env for run, _ in evaluated):
        groups = group_runs([(run, games) for run, games in evaluated if run.env == env])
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
        "masked": masked,
        "arrow": lambda name: str(name).replace("->", " \N{RIGHTWARDS ARROW} "),
    }
    templates.globals |= {
        "colour": charts.colour,
        "rate_interval": rate_interval,
        "SHRUNKEN": SHRUNKEN,
        "TUNING_GAMES": TUNING_GAMES,
        "NODE": (graph.NODE_WIDTH, graph.NODE_HEIGHT),
    }
    return templates


def _figure(value: float) -> str:
    """A number with one decimal or, under 10, with three significant digits."""
    return f"{value:,.1f}".removesuffix(".0") if abs(value) >= 10 else f"{value:.3g}"
