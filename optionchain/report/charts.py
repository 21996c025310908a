"""The charts, as SVG `data:` addresses.

No name, path or other text of a run is given to matplotlib, which would read `$...$` in it as
mathematics. Legends with such text are HTML, and share `COLOURS` with the charts.
"""

import io
from collections.abc import Sequence
from itertools import cycle

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from optionchain.report.aggregates import THRESHOLDS
from optionchain.report.clips import data_address, in_colour
from optionchain.report.published import Published
from optionchain.report.scores import Estimate, Games
from rewards.changepoint_reward import Modes

COLOURS = (
    *("#2563eb", "#e8710a", "#12926b", "#c2368f", "#7c5ce0"),
    *("#b08900", "#0e9bb5", "#d13b3b", "#66788a"),
)
"""The colours of options, of stages and of groups of runs, in order."""
INK, MUTED, RULE = "#1c2430", "#5b6676", "#e3e7ed"
WIDTH = 5.0
"""A chart's width in inches. Two fit side by side on a desktop, and one on a phone."""
STYLE: dict = {
    "font.size": 10.5,
    "svg.hashsalt": "optionchain",  # so that the same run gives the same page
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#aab2be",
    "axes.labelcolor": MUTED,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "figure.constrained_layout.use": True,
}
CURVE_PANELS: dict[str, dict[str, str | None]] = {
    "rate": {"success_rate": "success", "contact_rate": "contact"},
    "mean reward": {"mean_reward": None},
    "game score": {"game_score": None},
}
"""The panels of an edge's curve: the columns in each, with their names in its legend."""


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


@matplotlib.rc_context(STYLE)
def learning_curve(
    games: Games, spans: Sequence[tuple[int, int, int]], published: Published | None
) -> str:
    """Plot each training game's score over the stages.

    `spans` holds each stage's first step, last step and colour index.
    """
    figure, axes = _score_axes(published)
    for first, last, index in spans:
        axes.axvspan(first, last, color=colour(index), alpha=0.09, linewidth=0)
        axes.axvspan(first, last, 0.98, 1, color=colour(index), linewidth=0)
    size = 24 if len(games) < 300 else 6
    for label, chosen, face in (
        ("whole game", games.whole, INK),
        ("cut short", ~games.whole, "white"),
    ):
        if chosen.any():
            points = games.ends[chosen], games.scores[chosen]
            axes.scatter(*points, size, face, edgecolors=INK, lw=0.8, alpha=0.6, label=label)
    axes.plot(games.ends, games.running_mean(), color=INK, lw=1.6, label="running mean")
    axes.set_xlim(left=0)
    figure.legend(loc="outside upper center", ncols=2 if published else 3)
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def group_curves(
    curves: dict[int, tuple[np.ndarray, Estimate]], published: Published | None
) -> str:
    """Plot each group's mean score against steps.

    `curves` maps a group's colour index to its (points,) steps and its scores there.
    """
    figure, axes = _score_axes(published)
    for index, (steps, score) in curves.items():
        axes.plot(steps, score.mean, color=colour(index), lw=1.8)
        if score.margin is not None:
            band = score.mean - score.margin, score.mean + score.margin
            axes.fill_between(steps, *band, color=colour(index), alpha=0.16, linewidth=0)
    axes.set_xlim(left=0)
    if published:
        figure.legend(loc="outside upper center")
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def performance_profiles(
    ours: dict[int, tuple[np.ndarray, np.ndarray | None]], published: dict[str, np.ndarray]
) -> str:
    """Plot the share of runs above each normalised score.

    `ours` maps a colour index to (thresholds,) shares and their (2, thresholds) interval, if any.
    `published` maps an agent's name to its shares.
    """
    figure = Figure((WIDTH, 3.7))
    axes = figure.subplots()
    for (agent, shares), style in zip(published.items(), cycle((":", "--", "-."))):
        axes.plot(THRESHOLDS, shares, style, color=MUTED, lw=1, label=agent)
    for index, (shares, band) in ours.items():
        axes.plot(THRESHOLDS, shares, color=colour(index), lw=1.8)
        if band is not None:
            low, high = band
            axes.fill_between(THRESHOLDS, low, high, color=colour(index), alpha=0.16, linewidth=0)
    axes.set_xscale("symlog", linthresh=1, base=2, linscale=1)
    axes.set_xticks([0, 0.5, 1, 2, 4, 8], ["0", "0.5", "1", "2", "4", "8"])
    axes.set(xlim=(0, THRESHOLDS[-1]), ylim=(0, 1.02))
    axes.set(xlabel="normalised score (logarithmic above 1)", ylabel="runs above that score")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=len(published))
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def game_scores(ours: dict[str, np.ndarray], agent: str, published: dict[str, np.ndarray]) -> str:
    """Plot each game's normalised scores, the best game first.

    `ours` has (seeds,) scores for each game, and `published` the (1,) score of `agent`.
    """
    games = sorted(ours, key=lambda game: -ours[game].mean())
    figure = Figure((2 * WIDTH, 4.3))
    axes = figure.subplots()
    means = [ours[game].mean() for game in games]
    axes.bar(games, means, color=colour(0), alpha=0.35, label="optionchain, mean")
    places = np.repeat(np.arange(len(games)), [len(ours[game]) for game in games])
    seeds = np.concatenate([ours[game] for game in games])
    axes.scatter(places, seeds, 10, colour(0), label="each seed")
    axes.scatter(
        games, [published[game] for game in games], 170, colour(1), marker="_", label=agent
    )
    axes.axhline(1, color=MUTED, lw=1, linestyle="--", label="human")
    axes.set_yscale("symlog", linthresh=1, base=2, linscale=2)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_yticks([0.5], minor=True)
    axes.yaxis.set_minor_formatter("{x:g}")
    axes.set_ylabel("normalised score\n(logarithmic above 1)")
    axes.set_xticks(range(len(games)), games, rotation=45, ha="right", rotation_mode="anchor")
    axes.grid(False, axis="x")
    axes.margins(x=0.01)
    figure.legend(loc="outside upper center", ncols=4)
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def edge_curve(curve: dict[str, np.ndarray]) -> str:
    """Plot an edge's training curve, with a panel for each of `CURVE_PANELS` that has data."""
    panels = {title: lines for title, lines in CURVE_PANELS.items() if lines.keys() & curve.keys()}
    figure = Figure((WIDTH, 0.8 + 1.2 * len(panels)))
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, lines) in zip(column, panels.items(), strict=True):
        for index, (name, label) in enumerate(lines.items()):
            if name in curve:
                known = np.isfinite(curve[name])
                points = curve["env_steps"][known], curve[name][known]
                axes.plot(*points, ".-", color=colour(index), lw=1.4, label=label)
        axes.set_ylabel(title)
        if len(lines) > 1:
            axes.set_ylim(-0.05, 1.05)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            figure.legend(loc="outside upper center", ncols=2)
    _steps_along(column[-1])
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def trajectory(
    frame: np.ndarray, path: np.ndarray, starts: np.ndarray, first: int, changes: np.ndarray
) -> str:
    """Draw an (N, 2) path on its frame and against time, with (C,) changepoints marked.

    The path begins at step `first`. The line breaks where the object is absent, and at the
    bool (N,) `starts` of games.
    """
    steps = first + np.arange(len(path))
    line = np.insert(np.column_stack([steps, path]), np.flatnonzero(starts), np.nan, axis=0)
    figure = Figure((WIDTH, 2.7))
    axes = figure.subplot_mosaic([["frame", "row"], ["frame", "column"]], width_ratios=(2, 3))
    axes["frame"].imshow(in_colour(frame) // 2, interpolation="none")
    axes["frame"].plot(line[:, 2], line[:, 1], color="white", lw=0.9, scalex=False, scaley=False)
    axes["frame"].plot(*path[changes].T[::-1], "o", color=colour(1), ms=3.5)
    axes["frame"].set_axis_off()
    for name, values, drawn in zip(("row", "column"), path.T, line.T[1:], strict=True):
        axes[name].plot(line[:, 0], drawn, color=INK, lw=1.1)
        axes[name].plot(steps[changes], values[changes], "o", color=colour(1), ms=3.5)
        # An object that keeps to one row must not have its measurement noise blown up.
        low, high = np.nanmin(values) - 5, np.nanmax(values) + 5
        axes[name].set(ylabel=name, ylim=(high, low) if name == "row" else (low, high))
        axes[name].xaxis.set_major_locator(MaxNLocator(3, integer=True))
    axes["row"].sharex(axes["column"])
    axes["row"].tick_params(labelbottom=False)
    axes["column"].xaxis.set_major_formatter("{x:,.0f}")
    axes["column"].set_xlabel("step")
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def mode_arrows(modes: Modes, velocities: np.ndarray, labels: np.ndarray) -> str:
    """Draw each mode's velocity as an arrow, over (S, 2) measured velocities and their modes."""
    figure = Figure((3.5, 3.5))
    axes = figure.subplots()
    reach = 1.45 * max(modes.speeds.max(), 1)
    distinct = np.unique(np.column_stack([velocities.round(1), labels]), axis=0)
    shades = [colour(int(label)) for label in distinct[:, 2]]
    axes.scatter(distinct[:, 1], distinct[:, 0], 14, shades, alpha=0.35, linewidths=0)
    for mode, (row, col) in enumerate(modes.velocities):
        arrow = {"arrowstyle": "-|>", "color": colour(mode), "lw": 2, "shrinkA": 0, "shrinkB": 0}
        if modes.headings[mode].any():
            axes.annotate("", (col, row), (0, 0), arrowprops=arrow)
        row, col = (row, col) + 0.14 * reach * modes.headings[mode]
        badge = {"boxstyle": "circle,pad=0.2", "color": colour(mode)}
        axes.text(col, row, str(mode), color="white", ha="center", va="center", bbox=badge, size=9)
    axes.set(xlim=(-reach, reach), ylim=(reach, -reach), aspect="equal")
    axes.set(xlabel="columns per step", ylabel="rows per step")
    axes.locator_params(nbins=5)
    return _svg(figure)


def _score_axes(published: Published | None) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH, 3.7))
    axes = figure.subplots()
    axes.set_ylabel("score of a training game")
    axes.margins(y=0.12)
    _steps_along(axes)
    if published:
        label = f"{published.agent}: {published.score}"
        axes.axhline(published.score, color=MUTED, lw=1.2, linestyle="--", label=label)
    return figure, axes


def _steps_along(axes: Axes) -> None:
    axes.set_xlabel("environment steps of the run")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _svg(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None})
    return data_address("svg+xml", content.getvalue())
