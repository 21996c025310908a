"""The true state of Breakout and MiniBreakout, which nothing that learns may read; and a
chain's play scored against it."""

from dataclasses import dataclass
from typing import cast

import ale_py
import numpy as np

from options import OptionChain
from options.play.policy import acting_in
from rollouts.envs.collector import collect
from rollouts.envs.domains.mini_breakout import MiniBreakout
from rollouts.envs.game import Game

HOLD = 3
"""Steps for which a paddle option is held before its motion is judged."""
NAMES = ("Paddle", "Ball")
TOLERANCE = 2.0
"""Pixels from the true centre within which a sighting is right."""
BRICK_ROWS = (55, 95)
"""Rows of the ball's centre at which it overlaps the rows of bricks."""
PADDLE_ROW = 190.5
PADDLE_COLUMNS = (16, 150)
PADDLE_SPEED = 23
"""Pixels that Breakout's paddle moves in a step."""
NEAR = 6
"""Rows from MiniBreakout's paddle within which a ball that turns upwards was returned."""
BRICKS = np.array([(59.5 + 6 * row, 11.5 + 8 * col) for row in range(6) for col in range(18)])


def true_positions(game: Game) -> np.ndarray:
    """The (2, 2) centres of the paddle and the ball. The ball's is NaN if it is not drawn."""
    world = game.env.unwrapped
    if isinstance(world, MiniBreakout):
        return np.array([world.paddle.centre, world.ball.centre])
    ram = cast(ale_py.AtariEnv, world).ale.getRAM().astype(int)
    width = 16 if ram[108] & 8 else 12
    ball = (ram[101] + 10.5, ram[99] - 48.5) if 0 < ram[101] <= 185 else (np.nan, np.nan)
    return np.array([(PADDLE_ROW, ram[72] - 47 + (width - 1) / 2), ball])


def standing_bricks(frame: np.ndarray) -> np.ndarray:
    """Which of `BRICKS` are drawn, as bool (108,). The ball cannot hide both ends of one."""
    rows, cols = BRICKS.astype(int).T
    return np.asarray(frame[rows, cols - 3].any(axis=1) & frame[rows, cols + 4].any(axis=1))


def true_blocks(game: Game) -> tuple[np.ndarray, np.ndarray]:
    """The (K, 2) centres of the blocks, and bool (K,): which of them stand."""
    world = game.env.unwrapped
    if isinstance(world, MiniBreakout):
        return np.array(world.blocks)[:, :2], np.array(world.blocks)[:, 2] > 0
    return BRICKS, standing_bricks(game.frame)


@dataclass(frozen=True)
class TrackedPlay:
    """N steps of an edge. Row t is the state before action t."""

    truth: np.ndarray
    """The (N, 2, 2) centres from `true_positions`."""
    seen: np.ndarray
    """The (N, 2, 2) centres that the focus models found."""
    options: np.ndarray
    """The option that was running at each step, (N,)."""


def track_play(chain: OptionChain, steps: int, seed: int, edge: str | None = None) -> TrackedPlay:
    policy, tracker = chain.policy(edge, seed=seed), chain.objects.tracker(NAMES)
    rows = []
    with chain.make_env() as env:
        game = Game(env, seed)
        choose = acting_in(game, policy)

        def act(frame: np.ndarray) -> int:
            seen = tracker.sight(frame, not game.steps, action=game.last_action).positions
            truth, action = true_positions(game), choose(frame)
            rows.append((truth, seen, policy.option))
            return action

        for _ in collect(game, act, steps):
            pass
    return TrackedPlay(*map(np.array, zip(*rows, strict=True)))


def f_score(truth: np.ndarray, seen: np.ndarray) -> float:
    """The F-score of (N, 2) sightings, NaN where absent.

    A sighting in the wrong place counts as both a false alarm and a miss.
    """
    hits = (np.linalg.norm(truth - seen, axis=1) <= TOLERANCE).sum()
    return float(2 * hits / max((~np.isnan(truth[:, 0])).sum() + (~np.isnan(seen[:, 0])).sum(), 1))


def vision_scores(play: TrackedPlay) -> dict[str, float]:
    truth, seen = play.truth[:, 1], play.seen[:, 1]
    among = (truth[:, 0] > BRICK_ROWS[0]) & (truth[:, 0] < BRICK_ROWS[1])
    return {
        "paddle": f_score(play.truth[:, 0], play.seen[:, 0]),
        "ball, away from the bricks": f_score(truth[~among], seen[~among]),
        "ball, among the bricks": f_score(truth[among], seen[among]),
        "ball, everywhere": f_score(truth, seen),
    }


def bounce_scores(chain: OptionChain, play: TrackedPlay) -> dict[str, float]:
    """The shares of true bounces that went to the side asked for, and nearest to its mode."""
    ball, modes = play.truth[:, 1], chain.edge().modes
    moves = np.diff(ball, axis=0)
    turned = (moves[:-2, 0] > 0) & (moves[1:-1, 0] <= 0) & (moves[2:, 0] < 0)
    steps = np.flatnonzero(turned & (ball[1:-2, 0] > PADDLE_ROW - 20))
    asked, leaving = play.options[steps], moves[steps + 2]
    sides = np.sign(modes.headings[asked, 1]) == np.sign(leaving[:, 1])
    count = max(len(steps), 1)
    exact = modes.classify(leaving) == asked
    return {"side": sides.sum() / count, "mode": exact.sum() / count, "bounces": len(steps)}


def return_rates(chain: OptionChain, edge: str, steps: int, seed: int) -> dict[str, float]:
    """The shares of MiniBreakout's falling balls that were `returned`, and returned `as_asked`.

    With the lowest edge, this is the floor that random options set. Any mode then counts as asked
    for, by its chance of being drawn.
    """
    modes = chain.edge("Paddle->Ball").modes
    play = track_play(chain, steps + 1, seed, edge)  # one more, to see where the last step led
    paddle, ball = play.truth[:, 0], play.truth[:, 1]
    moves = np.diff(ball, axis=0)
    lost = moves[:, 0] < -NEAR  # it is served again at once, from far above
    turned = (moves[:-1, 0] > 0) & (moves[1:, 0] < 0) & ~lost[1:]
    returns = 1 + np.flatnonzero(turned & (paddle[1:-1, 0] - ball[1:-1, 0] < NEAR))
    as_asked = len(returns) / len(modes)
    if edge == "Paddle->Ball":
        as_asked = int((modes.classify(moves[returns]) == play.options[returns]).sum())
    balls = max(len(returns) + int(lost.sum()), 1)
    return {"balls": balls, "returned": len(returns) / balls, "as_asked": as_asked / balls}


def paddle_scores(chain: OptionChain, holds: int, seed: int) -> dict[str, float]:
    """For each paddle option, the share of holds away from walls that end in its true motion."""
    edge, rng = chain.edges[0], np.random.default_rng(seed)
    rewards = chain.rewards(edge)
    policies = [chain.policy(edge, option=option) for option in range(len(rewards))]
    outcomes: list[list[bool]] = [[] for _ in rewards]
    with chain.make_env() as env:
        game = Game(env, seed)
        for _ in range(holds):
            option = rng.integers(len(rewards))
            direction = np.round(chain.edge(edge).modes.headings[option, 1])
            columns = [true_positions(game)[0, 1]]
            policies[option].reset()
            steps = rng.choice([1, HOLD])  # single steps vary where the holds begin
            for _ in collect(game, policies[option].act, steps):
                columns.append(true_positions(game)[0, 1])
            span = columns[0], columns[0] + direction * HOLD * PADDLE_SPEED
            if steps == HOLD and PADDLE_COLUMNS[0] < min(span) <= max(span) < PADDLE_COLUMNS[1]:
                move = columns[-1] - columns[-2]
                outcomes[option].append(np.sign(move) * (abs(move) > TOLERANCE) == direction)
    return {
        r.describe(): float(np.mean(o or [False])) for r, o in zip(rewards, outcomes, strict=True)
    }
