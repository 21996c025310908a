"""Summaries of `results.csv` for each label: game by game, and over all games."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

import numpy as np

from optionchain.report import aggregates
from optionchain.report.aggregates import Aggregate
from optionchain.report.published import REFERENCES, STEPS, TUNING_GAMES, Reference, game_of
from optionchain.sweeps.results import SETUP, Row, cell_text, read_results
from rollouts.errors import UsageError
from rollouts.util.masking import masked

FULL_BUDGET = 0.9
"""A run that used this share of its budget counts as having used all of it."""
_DEPARTURES: tuple[tuple[Callable[[Row], object], str], ...] = (
    (lambda row: row.sticky, "had sticky actions, and published agents had none"),
    (lambda row: row.max_pool is False, "saw frames without pooling (--no-max-pool)"),
    (lambda row: row.objects, "were given their objects (--objects), and did not find them"),
    (lambda row: row.from_run, "began from another run (--from-run), whose steps are not counted"),
    (lambda row: "--record-rollouts" in row.flags, "began from given play (--record-rollouts)"),
    (lambda row: row.no_options, "were trained without options (--no-options)"),
)
"""Tests for a row that departs from the default method or protocol, each with its caveat."""


@dataclass(frozen=True)
class Headline:
    """Aggregates of human-normalised scores, over the games of Atari 100k that are there."""

    games: int
    iqm_over_games: Aggregate | None
    iqm_over_runs: Aggregate | None
    median: Aggregate | None
    mean: Aggregate | None
    above_human: int
    iqm_tuning_games: Aggregate | None
    iqm_other_games: Aggregate | None

    @classmethod
    def of(cls, by_game: Mapping[str, np.ndarray]) -> "Headline":
        runs = list(by_game.values())
        tuning = [seeds for game, seeds in by_game.items() if game in TUNING_GAMES]
        others = [seeds for game, seeds in by_game.items() if game not in TUNING_GAMES]
        return cls(
            len(runs),
            Aggregate.of(aggregates.iqm_over_games, runs),
            Aggregate.of(aggregates.iqm_over_runs, runs),
            Aggregate.of(aggregates.median, runs),
            Aggregate.of(aggregates.mean, runs),
            aggregates.above_human(runs) if runs else 0,
            Aggregate.of(aggregates.iqm_over_games, tuning),
            Aggregate.of(aggregates.iqm_over_games, others),
        )


@dataclass(frozen=True)
class Summary(Headline):
    """One label's aggregates, costs and caveats, as `report --json` gives them."""

    label: str
    """The label, followed by the version if its rows come from several experiments."""
    setup: str
    runs: int
    missing_games: list[str]
    other_envs: dict[str, float]
    """The raw mean of each environment that has no published score."""
    cpu_over_emulation: float | None
    """Training's CPU time over that of bare emulation, in the median environment."""
    peak_gib: float | None
    """The highest peak memory of any run."""
    caveats: list[str]


@dataclass(frozen=True)
class EnvResult:
    """The seeds of one environment."""

    name: str
    reference: Reference | None
    rows: list[Row]

    @property
    def mean(self) -> float:
        return fmean(row.mean for row in self.rows)

    @property
    def cpu_seconds(self) -> float | None:
        known = [row.cpu_seconds for row in self.rows if row.cpu_seconds is not None]
        return fmean(known) if known else None

    @property
    def cpu_over_emulation(self) -> float | None:
        times = [(row.cpu_seconds, row.emulation_seconds) for row in self.rows]
        ratios = [cpu / emulation for cpu, emulation in times if cpu and emulation]
        return fmean(ratios) if ratios else None

    @property
    def peak_gib(self) -> float | None:
        return _most(row.peak_gib for row in self.rows)


@dataclass(frozen=True)
class Standing:
    label: str
    envs: list[EnvResult]

    @classmethod
    def of(cls, label: str, rows: Iterable[Row]) -> "Standing":
        by_name, versions = defaultdict(list), defaultdict(set)
        for row in (rows := sorted(rows, key=lambda row: row.seed)):
            versions[row.env].add(row.env_version)
        for row in rows:  # an environment that was edited is another environment
            is_edited = row.env_version and len(versions[row.env] - {""}) > 1
            name = f"{row.env_version}: {row.env}" if is_edited else row.env
            by_name[game_of(row.env) or name].append(row)
        for name, seeds in by_name.items():
            if len({row.seed for row in seeds}) < len(seeds):
                ids = " and ".join(sorted({row.env for row in seeds}))
                raise UsageError(f'"{label}" has one seed of {name} twice, as {ids}. Keep one.')
        envs = [
            EnvResult(name, REFERENCES[name] if game_of(seeds[0].env) else None, seeds)
            for name, seeds in sorted(by_name.items())
        ]
        return cls(label, envs)

    @property
    def rows(self) -> list[Row]:
        return [row for env in self.envs for row in env.rows]

    @property
    def setup(self) -> str:
        """How the label's runs were trained, as far as the rows say."""
        return "; ".join(sorted({_setup_of(row) for row in self.rows} - {""}))

    @property
    def games(self) -> list[EnvResult]:
        """The environments that are games of Atari 100k."""
        return [env for env in self.envs if env.reference]

    def normalised(self) -> dict[str, np.ndarray]:
        """Each game's (seeds,) human-normalised scores."""
        return {
            env.name: np.array([env.reference.normalised(row.mean) for row in env.rows])
            for env in self.envs
            if env.reference
        }

    def published(self, agent: str) -> dict[str, np.ndarray]:
        """A published agent's (1,) human-normalised score on each of the label's games."""
        return {
            env.name: np.array([env.reference.normalised(env.reference.agents[agent])])
            for env in self.envs
            if env.reference
        }

    def summary(self) -> Summary:
        scores = self.normalised()
        ratios = [env.cpu_over_emulation for env in self.envs if env.cpu_over_emulation]
        return Summary(
            **vars(Headline.of(scores)),
            label=self.label,
            setup=self.setup,
            runs=len(self.rows),
            missing_games=[game for game in REFERENCES if game not in scores],
            other_envs={masked(env.name): env.mean for env in self.envs if not env.reference},
            cpu_over_emulation=median(ratios) if ratios else None,
            peak_gib=_most(env.peak_gib for env in self.envs),
            caveats=self._caveats(),
        )

    def _caveats(self) -> list[str]:
        caveats, rows = [], self.rows
        if 0 < len(self.games) < len(REFERENCES):
            caveats.append(
                f"Incomplete: {len(self.games)} of the {len(REFERENCES)} games. These aggregates "
                "cannot be compared with those of the whole suite."
            )
        if len(seeds := {len(env.rows) for env in self.envs}) > 1:
            caveats.append(f"Incomplete: games have from {min(seeds)} to {max(seeds)} seeds.")
        if len(versions := {row.version.lower() for row in rows}) > 1:
            caveats.append(f"The rows come from {len(versions)} versions of the method.")
        caveats += self._caveats_on_steps()
        for departs, words in _DEPARTURES:
            if count := sum(bool(departs(row)) for row in rows):
                who = "Runs" if count == len(rows) else f"{count} of the {len(rows)} runs"
                caveats.append(f"{who} {words}.")
        return caveats

    def _caveats_on_steps(self) -> list[str]:
        """Caveats for runs whose steps differ from the published budget, or from each other's."""
        caveats, published = [], f"and published agents {STEPS:,}."
        in_suite = [row.env_steps for game in self.games for row in game.rows if row.env_steps]
        least, most = min(in_suite, default=STEPS), max(in_suite, default=STEPS)
        if not FULL_BUDGET * STEPS <= most <= STEPS:
            caveats.append(f"Runs took up to {most:,} steps, {published}")
        if least < min(most, FULL_BUDGET * STEPS):
            caveats.append(f"A run took only {least:,} steps, {published}")
        steps = [row.env_steps for row in self.rows if row.env_steps]
        if len(steps) > len(in_suite) and min(steps) < FULL_BUDGET * max(steps):
            caveats.append(f"Runs took from {min(steps):,} to {max(steps):,} steps.")
        if 0 < len(steps) < len(self.rows):
            unknown = len(self.rows) - len(steps)
            caveats.append(f"The steps of {unknown} of the {len(self.rows)} runs are not given.")
        return caveats


def _setup_of(row: Row) -> str:
    values = {name: getattr(row, name) for name in SETUP}
    return ", ".join(f"{name} {cell_text(value)}" for name, value in values.items() if value)


def _experiments(label: str, rows: Sequence[Row]) -> list[Standing]:
    """Pool a label's rows, or split them by version if they differ in setup or repeat a run."""
    by_version, versions_of_pair = defaultdict(list), defaultdict(set)
    for row in rows:
        by_version[row.version.lower()].append(row)
        versions_of_pair[game_of(row.env) or row.env, row.seed].add(row.version.lower())
    setups = {
        (_setup_of(row), row.sticky or 0, row.max_pool is False) for row in rows if row.max_steps
    }
    repeats = any(len(versions) > 1 for versions in versions_of_pair.values())
    if len(by_version) == 1 or (len(setups) < 2 and not repeats):
        return [Standing.of(label, rows)]
    return [
        Standing.of(f"{label} ({version or 'no version'})", version_rows)
        for version, version_rows in by_version.items()
    ]


def read_standings(paths: Sequence[Path]) -> list[Standing]:
    """Read a standing for each experiment. Files that disagree on a row are kept apart."""
    by_label: dict[str, dict[Path, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for path in paths:
        if not (rows := read_results(path)):
            raise UsageError(f"{path} has no rows yet.")
        for row in rows:
            by_label[row.label][path].append(row)
    standings = []
    for label, by_file in by_label.items():
        rows = [row for file_rows in by_file.values() for row in file_rows]
        merged = {row.key: row for row in rows}
        if all(merged[row.key] == row for row in rows):
            standings += _experiments(label, list(merged.values()))
        else:
            for path, file_rows in by_file.items():
                standings += _experiments(f"{label} ({path})", file_rows)
    return standings


def _most(values: Iterable[float | None]) -> float | None:
    return max(filter(None, values), default=None)
