"""What the rows of `results.csv` say of each label, game by game and in all."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

import numpy as np

from optionchain.report import aggregates
from optionchain.report.aggregates import Aggregate
from optionchain.report.published import REFERENCES, STEPS, TUNING_GAMES, Reference, game_of
from optionchain.sweeps.results import Row, read_results
from rollouts.errors import UsageError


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
    """Of one label, as `report --json` gives it."""

    label: str
    runs: int
    missing_games: list[str]
    other_envs: dict[str, float]
    """The raw mean of each environment that has no published score."""
    cpu_over_emulation: float | None
    """In the median environment."""
    peak_gib: float | None
    """Of the run that took most."""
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
        by_name = defaultdict(list)
        for row in sorted(rows, key=lambda row: row.seed):
            by_name[game_of(row.env) or row.env].append(row)
        for name, own in by_name.items():
            if len({row.seed for row in own}) < len(own):
                ids = " and ".join(sorted({row.env for row in own}))
                raise UsageError(f'"{label}" has one seed of {name} twice, as {ids}. Keep one.')
        envs = [
            EnvResult(name, REFERENCES[name] if game_of(seeds[0].env) else None, seeds)
            for name, seeds in sorted(by_name.items())
        ]
        return cls(label, envs)

    @property
    def games(self) -> list[EnvResult]:
        """Those of Atari 100k."""
        return [env for env in self.envs if env.reference]

    def normalised(self) -> dict[str, np.ndarray]:
        """By game, (seeds,) scores."""
        return {
            env.name: np.array([env.reference.normalised(row.mean) for row in env.rows])
            for env in self.envs
            if env.reference
        }

    def published(self, agent: str) -> dict[str, np.ndarray]:
        """A published agent's on the same games, (1,) each."""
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
            runs=sum(len(env.rows) for env in self.envs),
            missing_games=[game for game in REFERENCES if game not in scores],
            other_envs={env.name: env.mean for env in self.envs if not env.reference},
            cpu_over_emulation=median(ratios) if ratios else None,
            peak_gib=_most(env.peak_gib for env in self.envs),
            caveats=self._caveats(),
        )

    def _caveats(self) -> list[str]:
        caveats, rows = [], [row for game in self.games for row in game.rows]
        if 0 < len(self.games) < len(REFERENCES):
            caveats.append(
                f"Incomplete: {len(self.games)} of the {len(REFERENCES)} games. These aggregates "
                "cannot be compared with those of the whole suite."
            )
        if len(seeds := {len(game.rows) for game in self.games}) > 1:
            caveats.append(f"Incomplete: games have from {min(seeds)} to {max(seeds)} seeds.")
        if len(versions := {row.version for env in self.envs for row in env.rows}) > 1:
            caveats.append(f"The rows come from {len(versions)} versions of the method.")
        steps = [row.env_steps for row in rows if row.env_steps]
        if steps and not 0.9 * STEPS <= max(steps) <= STEPS:
            caveats.append(f"Runs took up to {max(steps):,} steps, and published agents {STEPS:,}.")
        elif steps and min(steps) < 0.5 * STEPS:
            caveats.append(f"A run took only {min(steps):,} steps, and published agents {STEPS:,}.")
        if any(row.sticky for row in rows):
            caveats.append("Runs had sticky actions, and published agents had none.")
        return caveats


def read_standings(paths: Sequence[Path]) -> list[Standing]:
    """One for each label. Where files disagree on one of its rows, each file's is kept apart."""
    by_label: dict[str, dict[Path, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for path in paths:
        if not (rows := read_results(path)):
            raise UsageError(f"{path} has no rows yet.")
        for row in rows:
            by_label[row.label][path].append(row)
    standings = []
    for label, by_file in by_label.items():
        rows = [row for own in by_file.values() for row in own]
        merged = {row.key: row for row in rows}
        if all(merged[row.key] == row for row in rows):
            standings.append(Standing.of(label, merged.values()))
        else:
            standings += [Standing.of(f"{label} ({path})", own) for path, own in by_file.items()]
    return standings


def _most(values: Iterable[float | None]) -> float | None:
    return max(filter(None, values), default=None)
