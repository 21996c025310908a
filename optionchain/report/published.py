"""Published scores on Atari 100k: each game's mean after 100,000 steps, without sticky actions.

`atari100k.csv` collects them from the authors' repositories: eloialonso/iris (IRIS, SPR,
EfficientZero), eloialonso/diamond, weipu-zhang/OC-STORM, leor-c/Simulus (Simulus, DreamerV3) and
BBF's `scores/RR8_BBF.csv`.
"""

import csv
import re
from dataclasses import dataclass
from importlib.resources import files

from rollouts.envs.environments import EnvSettings

STEPS = 100_000
TUNING_GAMES = (
    *("Alien", "Assault", "Asterix", "Boxing", "Breakout", "ChopperCommand", "Freeway"),
    *("Frostbite", "Jamesbond", "Kangaroo", "Pong", "Qbert", "Seaquest"),
)
"""The half of the suite on which optionchain's settings are chosen."""


@dataclass(frozen=True)
class Reference:
    """One game's scores for random play, for a human and for each published agent."""

    random: float
    human: float
    agents: dict[str, float]

    def normalised(self, score: float) -> float:
        return (score - self.random) / (self.human - self.random)


@dataclass(frozen=True)
class Published:
    """The best published mean after 100,000 steps."""

    score: float
    agent: str


def _read_references() -> dict[str, Reference]:
    references = {}
    for row in csv.DictReader((files(__package__) / "atari100k.csv").read_text().splitlines()):
        game = row.pop("game")
        scores = {name: float(cell) for name, cell in row.items()}
        references[game] = Reference(scores.pop("random"), scores.pop("human"), scores)
    return references


REFERENCES = _read_references()
AGENTS = tuple(REFERENCES["Pong"].agents)
_STICKY = {("Breakout", 0.25): Published(298.4, "BBF")}
"""Published scores by game and probability of sticky actions. docs/benchmarks.md has the source."""


def game_of(env_id: str) -> str | None:
    """The game of the suite that an id stands for, if any."""
    found = re.fullmatch(r"(?:ale_py:)?ale/(\w+)-v5", env_id.lower())
    return next((game for game in REFERENCES if found and game.lower() == found[1]), None)


def published_for(env: EnvSettings) -> Published | None:
    if not (game := game_of(env.title)):
        return None
    if env.sticky:
        return _STICKY.get((game, env.sticky))
    scores = REFERENCES[game].agents
    best = max(scores, key=scores.__getitem__)
    return Published(scores[best], best)
