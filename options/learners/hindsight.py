"""Fitting the planners' models to whatever happened, wanted or not."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit
from sklearn.linear_model import LogisticRegression

from changepoint.interaction import MIN_MOVE
from options.models.arrival import FAR, ArrivalModel, Arrivals
from options.models.dynamics import Dynamics, encode
from options.models.outcome import Meetings, OutcomeModel
from options.models.regressor import Regressor
from options.serving import LOST_AFTER
from options.task import Experience
from rewards import BounceReward
from rollouts.tracks import differences, look_ahead

FIRST_UPDATES, LATER_UPDATES = 700, 300
LEADS = (-0.15, 0, 0.1, 0.25, 0.5, 0.75, 1)
SWINGS = (0, 0.5, 1, 1.5, 2)
"""The values tried for the `OutcomeModel`'s settings of those names."""


def fit_dynamics(
    experience: Experience,
    name: str,
    columns: tuple[np.ndarray, np.ndarray],
    shape: tuple[int, int],
    previous: Dynamics | None,
    rng: np.random.Generator,
) -> Dynamics:
    """Fit how the object `name` follows the edge's own actions, going on from `previous`.

    `columns` are the state's columns to read, and those of the position. `shape` is the number of
    the edge's actions, and the horizon.
    """
    (inputs, position), (num_choices, horizon) = columns, shape
    path, starts = experience.tracks.path(name), experience.tracks.starts
    plans = np.stack([look_ahead(experience.choices, starts, h) for h in range(horizon)], axis=1)
    known = np.logical_and.accumulate(plans >= 0, axis=1)
    moves = np.stack([look_ahead(path, starts, h + 1) - path for h in range(horizon)], axis=1)
    moves[~known] = np.nan
    rows = ~np.isnan(moves[:, 0, 0])
    x = encode(experience.states[rows][:, inputs], np.where(known, plans, -1)[rows], num_choices)
    y = moves[rows].reshape(len(x), -1)
    scale = np.full(2 * horizon, max(np.nanstd(y[:, :2], axis=0).max() * 2, 1))
    net = previous.net if previous else Regressor.start(x, scale, rng)
    net.fit(x, y, LATER_UPDATES if previous else FIRST_UPDATES, rng)
    limits = np.nanquantile(path, [0.002, 0.998], axis=0)
    return Dynamics(net, inputs, position, limits, num_choices)


def find_walls(places: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """(2,): where the head turns back along an axis, from its (N,) places on it.

    It turns between two frames, so each wall is where a line going in meets the line coming out.
    """
    low, high = np.nanquantile(places, [0.001, 0.999]) + np.array([-0.5, 0.5])
    inward = differences(places, starts)
    outward = look_ahead(inward, starts, 2)
    turns = (places + look_ahead(places, starts, 1) + inward) / 2
    mirrored = (np.abs(inward + outward) < 1) & (np.abs(inward) > MIN_MOVE)
    walls = []
    for end, side in ((low, -1), (high, 1)):
        seen = turns[mirrored & (inward * side > 0) & (np.abs(turns - end) < 2 * np.abs(inward))]
        walls.append(np.median(seen) if len(seen) >= 3 else end)
    return np.array(walls if walls[0] < walls[1] else [low, high])


@dataclass(frozen=True)
class Approaches:
    """The A times that the head came to the line of contact, whether it was hit or missed."""

    steps: np.ndarray
    """(A,): the last step before each."""
    arrivals: Arrivals
    """As seen from that step."""
    modes: np.ndarray
    """(A,): the mode of the bounce, or -1 for a miss."""


def find_approaches(
    experience: Experience, arrival: ArrivalModel, reward: BounceReward
) -> Approaches:
    tracks = experience.tracks
    straight = arrival.extrapolate(experience.states)
    # A little more than a step, since the head may turn just short of the line.
    due = (straight.times >= 0) & (straight.times < 1.3)
    steps = np.flatnonzero(due)
    steps = steps[np.diff(steps, prepend=-LOST_AFTER) > 3]
    steps = steps[steps < len(tracks) - reward.window]
    shown = reward.determine_changed(reward.get_trajectories(tracks), tracks.starts)
    modes = shown[steps[:, None] + np.arange(1, reward.window + 1)].max(axis=1, initial=-1)
    return Approaches(steps, straight.take(steps), modes)


def fit_arrival_net(
    experience: Experience,
    arrival: ArrivalModel,
    approaches: Approaches,
    previous: Regressor | None,
    rng: np.random.Generator,
) -> Regressor | None:
    """Teach a net each state's next arrival, as a correction to the straight line."""
    steps, games = np.arange(len(experience.states)), np.cumsum(experience.tracks.starts)
    straight = arrival.extrapolate(experience.states)
    steps = steps[(steps <= approaches.steps.max(initial=-1)) & (straight.times >= 1)]
    coming = np.searchsorted(approaches.steps, steps)
    same_game = games[steps] == games[approaches.steps[coming]]
    steps, coming = steps[same_game], coming[same_game]
    if not len(steps):
        return None
    times = np.minimum(approaches.steps[coming] - steps + approaches.arrivals.times[coming], FAR)
    truth = np.stack([times, approaches.arrivals.places[coming]], axis=1)
    errors = (truth - np.stack(straight[:2], axis=1)[steps]) / straight.times[steps, None]
    x = arrival.features(experience.states, straight)[steps]
    net = previous or Regressor.start(x, np.array([0.1, 1]), rng)
    net.fit(x, errors, LATER_UPDATES, rng)
    return net


def fit_outcome(
    tail: np.ndarray, pushes: np.ndarray, approaches: Approaches, reward: BounceReward
) -> OutcomeModel:
    """Fit which meetings bounce, and into which mode.

    `tail` and `pushes` are (N,), along the line of contact: see `OutcomeModel.meet`.
    """
    touch = float(np.abs(reward.contact.tangent) @ reward.contact.touch)
    window = approaches.steps[:, None] + np.arange(-1, 3)
    # Play can fall into a loop, and the hundredth time round says no more than the first.
    looks = np.column_stack([tail[window], *approaches.arrivals, approaches.modes])
    _, distinct = np.unique(np.round(looks), axis=0, return_index=True)
    window, modes = window[distinct, None], approaches.modes[distinct]
    arrivals = approaches.arrivals.take(distinct)
    arrivals = arrivals._replace(times=arrivals.times + 1)  # the window begins a step earlier
    bounced = modes >= 0

    def fit(lead: float, swing: float) -> tuple[float, OutcomeModel]:
        model = OutcomeModel(lead, swing, 0, 0, touch, 0.1, touch / 8, 0.05, np.empty(0))
        meetings = model.meet(tail[window], pushes[window[..., :-1]], arrivals)
        edge_loss, model = _fit_edges(model, meetings, bounced[:, None])
        features = model.features(meetings, arrivals)[bounced, 0]
        mode_loss, weights = _fit_modes(features, modes[bounced], len(reward.modes))
        prior = 2 * lead**2 + (swing - 1) ** 2
        return edge_loss + mode_loss + prior, replace(model, weights=weights)

    lead = min(LEADS, key=lambda lead: fit(lead, 1)[0])
    return min((fit(lead, swing) for swing in SWINGS), key=lambda fitted: fitted[0])[1]


def _fit_edges(
    guess: OutcomeModel, meetings: Meetings, bounced: np.ndarray
) -> tuple[float, OutcomeModel]:
    """The most probable edges of the tail, under a prior around `guess`; and their loss."""

    def vary(change: np.ndarray) -> OutcomeModel:
        """Each of the six changes is in standard deviations of its prior."""
        centre, later, wider, longer, softer, shakier = change.tolist()
        return replace(
            guess,
            centre=centre * guess.reach / 20,
            delay=later / 10,
            reach=guess.reach * math.exp(wider / 8),
            sweep=guess.sweep * math.exp(longer / 2),
            blur=guess.blur * math.exp(softer / 3),
            jitter=guess.jitter * math.exp(shakier / 2),
        )

    def loss(change: np.ndarray) -> float:
        log_chances = log_expit(np.where(bounced, 1, -1) * vary(change).margins(meetings))
        # One approach in a hundred may be misread, and must not blur the edges for all.
        return float(change @ change / 2 - np.logaddexp(log_chances, np.log(0.01)).sum())

    best = minimize(loss, np.zeros(6), method="L-BFGS-B", bounds=[(-4, 4)] * 6, tol=1e-4)
    return float(best.fun), vary(best.x)


def _fit_modes(features: np.ndarray, modes: np.ndarray, num_modes: int) -> tuple[float, np.ndarray]:
    """The loss and the (features, modes) weights of a logistic regression."""
    if num_modes == 1:
        return 0.0, np.zeros((features.shape[1], 1))
    # One made-up, featureless bounce of each mode makes sure that all are known.
    x = np.vstack([features, np.eye(features.shape[1])[[0] * num_modes]])
    y = np.append(modes, np.arange(num_modes))
    fitted = LogisticRegression(C=3, fit_intercept=False, max_iter=500).fit(x, y)
    weights = fitted.coef_.T if num_modes > 2 else fitted.coef_.T * [0, 1]
    return float(-fitted.predict_log_proba(x)[np.arange(len(y)), y].sum()), weights
