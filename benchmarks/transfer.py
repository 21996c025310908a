"""A chain in a variant of its game: with no step, after a few, and against a run from nothing."""

from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import Row, evaluation, table_row, timed_training
from benchmarks.variants import variant_id

STEPS = 4000


class Variant(NamedTuple):
    env: str
    kwargs: str = "{}"
    kept: float | None = None
    """The target for the share of its score that the chain keeps with no step."""
    regained: float | None = None
    """The target for the share of its score that the chain has after `STEPS` of training."""


VARIANTS = {
    "Breakout": {
        "difficulty 1": Variant("ALE/Breakout-v5", '{"difficulty": 1}', kept=0.6),
        "recoloured": Variant(variant_id("Recoloured"), regained=0.8),
    },
    "Freeway": {"mode 1": Variant("ALE/Freeway-v5", '{"mode": 1}')},
    "Seaquest": {"difficulty 1": Variant("ALE/Seaquest-v5", '{"difficulty": 1}')},
}


def measure_transfer(source: Path, game: str, seed: int, episodes: int, folder: Path) -> Row:
    """Take the trained run `source` to each variant of its game."""
    row: Row = {"game": game, "seed": seed, "source": evaluation(source, seed, episodes)["mean"]}
    for name, (env, kwargs, _, _) in VARIANTS[game].items():
        scores = {"none": evaluation(source, seed, episodes, env=env, env_kwargs=kwargs)["mean"]}
        for start, flags in (("transfer", ("--from-run", str(source))), ("nothing", ())):
            run = folder / f"{name} from {start}"
            timed_training(
                "discover-chain", env, seed, STEPS, run, ("--env-kwargs", kwargs, *flags)
            )
            scores[start] = evaluation(run, seed, episodes)["mean"]
        row[name] = scores
    return row


def transfer_rows(runs: list[Row]) -> list[Row]:
    """Each share is the variant's mean score over the seeds, divided by the game's."""
    rows = []
    for game in dict.fromkeys(run["game"] for run in runs):
        seeds = [run for run in runs if run["game"] == game]
        whole = sum(run["source"] for run in seeds)
        rows.append(table_row(f"{game}: score", (run["source"] for run in seeds), ".1f"))
        for name, variant in VARIANTS[game].items():
            for start, words, least in (
                ("none", "with no step", variant.kept),
                ("transfer", f"after {STEPS:,} steps", variant.regained),
                ("nothing", f"after {STEPS:,} steps from nothing", None),
            ):
                what, scores = f"{game}, {name}, {words}", [run[name][start] for run in seeds]
                rows.append(table_row(f"{what}: score", scores, ".1f"))
                rows.append(table_row(f"{what}: share", [sum(scores) / (whole or 1)], ".0%", least))
    return rows
