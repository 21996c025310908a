"""What an arrival leads to, given how the tail meets it: a model, fitted to every approach."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit

from options.approximators.base import softmax
from options.kinds.bounce.arrival import UNRECOGNISED, Approaches, Arrivals
from rewards import BounceReward
from rollouts.storage.keys import array, key

LEADS = (-0.5, -0.15, 0.0, 0.1, 0.25, 0.5, 0.75, 1.0)
"""The values of `OutcomeModel.lead` that a fit tries."""
CURVATURES = (0.0, 0.5, 1.0, 1.5, 2.0)
"""The values of `OutcomeModel.curvature` that a fit tries."""
OUTLIER_SHARE = 0.01
"""The share of approaches that tracking may have misread, added to each likelihood."""
COARSE_C, PRECISE_C = 3.0, 15.0
"""The inverse L2 penalty of the mode's logistic regression, for a coarse and a precise tail."""


class Contacts(NamedTuple):
    """N arrivals, each met by P paths of the tail. All is measured along the line of contact."""

    offsets: np.ndarray
    """(N, P): the head's place minus the tail's, in pixels."""
    relative_velocities: np.ndarray
    """(N, P): how fast that offset grows, in pixels a step."""
    speeds: np.ndarray
    """(N, 1): the head's speed towards the line."""
    risks: np.ndarray | float = 0.0
    """(N, P): by how much the log chance of a bounce falls, since the tail may be late."""


@dataclass(frozen=True)
class OutcomeModel:
    """Predicts whether a contact bounces, and into which mode.

    logit P(bounce) = (half-width - |offset - centre|) / blur. The moment of contact is known only
    roughly, so all three terms depend on the relative velocity: see `margins`.
    """

    lead: float = key("lead")
    """The tail's place counts this many steps before the head reaches the line."""
    curvature: float = key("swing")
    """How far the tail's path bends within a step, for each pixel by which it lags."""
    centre: float = key("centre")
    """The safest offset."""
    delay: float = key("delay")
    """Steps after `lead` at which a hit or a miss is decided."""
    half_width: float = key("reach")
    """The distance from `centre` at which half the arrivals bounce, at no relative velocity."""
    sweep: float = key("sweep")
    """Steps for which relative motion can still bring head and tail together."""
    blur: float = key("blur")
    """Pixels over which the odds of a bounce fall by a factor of e, at the tail's end."""
    jitter: float = key("jitter")
    """The uncertainty of the moment of contact, in steps."""
    weights: np.ndarray = array("weights")
    """(features, modes): a logistic regression of the mode, given a bounce."""
    thickness: float = key("thickness", 0.0)
    """Pixels past the line for which the head can still be hit. A slow one gives more time."""

    def meet(self, tail: np.ndarray, intended: np.ndarray, arrivals: Arrivals) -> Contacts:
        """Work out how each of P paths of the tail meets each of N arrivals.

        `tail`, (N, P, T + 1), is the tail's place at steps 0 to T. `intended`, (N, P, T), is how
        far each step's option would have moved it without lag. Contact falls between two steps, and
        a lagging tail keeps its old direction for a part of the step before it turns.
        """
        when = np.clip(arrivals.times - self.lead, 0, intended.shape[2] - 1e-6)
        rows, step, part = np.arange(len(when)), when.astype(int), when[:, None] % 1
        start = tail[rows, :, step]
        move = tail[rows, :, step + 1] - start
        bend = self.curvature * (move - intended[rows, :, step])
        return Contacts(
            arrivals.places[:, None] - (start + part * move + part * (1 - part) * bend),
            arrivals.drifts[:, None] - (move + (1 - 2 * part) * bend),
            arrivals.speeds[:, None],
        )

    def margins(self, contacts: Contacts) -> np.ndarray:
        """Return the (N, P) log odds of a bounce."""
        offsets, velocities, speeds, _ = contacts
        passing = np.minimum(self.thickness / speeds, 1) / 2
        width = self.half_width + (self.sweep + passing) * np.abs(velocities)
        miss = np.abs(offsets + (self.delay + passing) * velocities - self.centre)
        return (width - miss) / np.hypot(self.blur, self.jitter * velocities)

    def log_bounce(self, contacts: Contacts) -> np.ndarray:
        return log_expit(self.margins(contacts)) - contacts.risks

    def features(self, contacts: Contacts, arrivals: Arrivals) -> np.ndarray:
        """Return the (N, P, features) inputs of the logistic regression of the mode."""
        x = np.clip((contacts.offsets - self.centre) / self.half_width, -1, 1)
        side = np.tanh(4 * x / (1 + np.abs(contacts.relative_velocities) / (2 * self.half_width)))
        slope = np.tanh(arrivals.drifts / arrivals.speeds)
        given = [np.ones_like(slope), slope, np.abs(slope), np.log(arrivals.speeds) - 1]
        columns = [column[:, None] for column in (*given, 2 * arrivals.corners)]
        return np.stack(np.broadcast_arrays(*columns, x, side, np.abs(x)), axis=-1)

    def mode_chances(self, contacts: Contacts, arrivals: Arrivals) -> np.ndarray:
        """Return the (N, P, modes) probability of each mode, given a bounce."""
        return softmax(self.features(contacts, arrivals) @ self.weights)


def fit_outcome(
    tail: np.ndarray,
    intended: np.ndarray,
    approaches: Approaches,
    reward: BounceReward,
    precise: bool,
) -> OutcomeModel:
    """Fit which contacts bounce, and into which mode.

    `tail` and `intended` are (N,), along the line of contact: see `OutcomeModel.meet`. Where the
    tail is `precise`, offsets are known well, and the borders between modes may be sharp.
    """
    touch = reward.contact.half_width
    c = PRECISE_C if precise else COARSE_C
    across = float(np.abs(reward.contact.normal) @ reward.contact.touch)
    window = approaches.steps[:, None] + np.arange(-1, 3)
    # Play can fall into a loop, and the hundredth time round says no more than the first.
    seen = np.column_stack([tail[window], *approaches.arrivals, approaches.modes])
    _, distinct = np.unique(np.round(seen), axis=0, return_index=True)
    distinct = distinct[approaches.modes[distinct] != UNRECOGNISED]
    # A tail that is seen to move far faster than it can was misread.
    leaps = np.abs(np.diff(tail[window[distinct]], axis=1)).max(axis=1, initial=0)
    distinct = distinct[leaps <= 2 * np.abs(intended).max()]
    window, modes = window[distinct, None], approaches.modes[distinct]
    arrivals = approaches.arrivals.take(distinct)
    arrivals = arrivals._replace(times=arrivals.times + 1)  # the window begins a step earlier
    bounced = modes >= 0

    def fit(lead: float, curvature: float) -> tuple[float, OutcomeModel]:
        model = OutcomeModel(
            lead, curvature, 0, 0, touch, 0.02, touch / 8, 0.05, np.empty(0), across
        )
        contacts = model.meet(tail[window], intended[window[..., :-1]], arrivals)
        edge_loss, model = _fit_edges(model, contacts, bounced[:, None])
        features = model.features(contacts, arrivals)[bounced, 0]
        mode_loss, weights = _fit_modes(features, modes[bounced], len(reward.modes), c)
        prior = 2 * lead**2 + (curvature - 1) ** 2
        return edge_loss + mode_loss + prior, replace(model, weights=weights)

    lead = min(LEADS, key=lambda lead: fit(lead, 1)[0])
    return min((fit(lead, curvature) for curvature in CURVATURES), key=lambda fitted: fitted[0])[1]


def _fit_edges(
    guess: OutcomeModel, contacts: Contacts, bounced: np.ndarray
) -> tuple[float, OutcomeModel]:
    """Find the maximum a posteriori ends of the tail, under a prior around `guess`.

    Returns the loss and the fitted model.
    """
    from scipy.optimize import minimize  # slow, and play has no use for it

    def vary(change: np.ndarray) -> OutcomeModel:
        """Each of the seven changes is in standard deviations of its prior."""
        centre, later, wider, longer, softer, shakier, thicker = change.tolist()
        return replace(
            guess,
            centre=centre * guess.half_width / 20,
            delay=later / 10,
            half_width=guess.half_width * math.exp(wider / 8),
            sweep=guess.sweep * math.exp(longer / 2),
            blur=guess.blur * math.exp(softer / 3),
            jitter=guess.jitter * math.exp(shakier / 2),
            thickness=guess.thickness * math.exp(thicker / 2),
        )

    def loss(change: np.ndarray) -> float:
        log_chances = log_expit(np.where(bounced, 1, -1) * vary(change).margins(contacts))
        # A few approaches may be misread, and must not blur the edges for all.
        return float(change @ change / 2 - np.logaddexp(log_chances, np.log(OUTLIER_SHARE)).sum())

    best = minimize(loss, np.zeros(7), method="L-BFGS-B", bounds=[(-4, 4)] * 7, tol=1e-4)
    return float(best.fun), vary(best.x)


def _fit_modes(
    features: np.ndarray, modes: np.ndarray, num_modes: int, c: float
) -> tuple[float, np.ndarray]:
    """Fit a logistic regression of the mode. Returns its loss and (features, modes) weights."""
    from sklearn.linear_model import LogisticRegression  # slow, and play has no use for it

    if num_modes == 1:
        return 0.0, np.zeros((features.shape[1], 1))
    # One made-up, featureless bounce of each mode makes sure that all are known.
    x = np.vstack([features, np.eye(features.shape[1])[[0] * num_modes]])
    y = np.append(modes, np.arange(num_modes))
    fitted = LogisticRegression(C=c, fit_intercept=False, max_iter=500).fit(x, y)
    weights = fitted.coef_.T if num_modes > 2 else fitted.coef_.T * [0, 1]
    return float(-fitted.predict_log_proba(x)[np.arange(len(y)), y].sum()), weights
